"""Each decoder gives what its packing's own library does."""

import json

import numpy as np
import pytest

from helpers.layers import weights

torch = pytest.importorskip("torch")
save_file = pytest.importorskip("safetensors.torch").save_file
WEIGHT = torch.randn(48, 160, generator=torch.Generator().manual_seed(0))


def assert_decodes(folder, parts, expected, config=None):
    save_file({f"proj.{name}": part.contiguous() for name, part in parts.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"quantization_config": config or {}}))
    np.testing.assert_allclose(weights(folder, f"proj.{next(iter(parts))}"), expected.float(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_bitsandbytes_4bit(tmp_path, kind, is_nested):
    functional = pytest.importorskip("bitsandbytes.functional")
    codes, state = functional.quantize_4bit(WEIGHT, blocksize=64, quant_type=kind, compress_statistics=is_nested)
    parts = {"weight": codes} | {f"weight.{name}": part for name, part in state.as_dict(packed=True).items()}
    assert_decodes(tmp_path, parts, functional.dequantize_4bit(codes, state))


def test_bitsandbytes_int8(tmp_path):
    functional = pytest.importorskip("bitsandbytes.functional")
    codes, scales, _ = functional.int8_vectorwise_quant(WEIGHT.half())
    assert_decodes(tmp_path, {"weight": codes, "SCB": scales}, functional.int8_vectorwise_dequant(codes, scales))


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_compressed_tensors_with_zero_points(tmp_path, bits):
    pack = pytest.importorskip("compressed_tensors.compressors").pack_to_int32
    library = pytest.importorskip("compressed_tensors.quantization")
    scheme = library.QuantizationArgs(num_bits=bits, group_size=32, symmetric=False)
    half = 2 ** (bits - 1)
    codes, zeros = (torch.randint(-half, half, shape, dtype=torch.int8) for shape in ((48, 160), (48, 5)))
    parts = {
        "weight_packed": pack(codes, bits),
        "weight_scale": WEIGHT[:, :5].abs(),
        "weight_zero_point": pack(zeros, bits, packed_dim=0),
        "weight_shape": torch.tensor(codes.shape),
    }
    assert_decodes(tmp_path, parts, library.dequantize(codes, parts["weight_scale"], zeros, scheme))


@pytest.mark.parametrize(("mode", "bits"), [*(("affine", bits) for bits in (2, 3, 4, 5, 6, 8)), ("mxfp4", 4)])
def test_mlx(tmp_path, mode, bits):
    mx = pytest.importorskip("mlx.core")
    settings = {"group_size": 32, "bits": bits, "mode": mode}
    packed = mx.quantize(mx.array(WEIGHT.numpy()), **settings)
    parts = dict(
        zip(("weight", "scales", "biases"), (torch.tensor(np.array(each)) for each in packed), strict=False)
    )
    expected = np.array(mx.dequantize(*packed, **settings).astype(mx.float32))
    assert_decodes(tmp_path, parts, torch.tensor(expected), settings)


def test_fp8_in_blocks_that_do_not_divide_the_matrix(tmp_path):
    codes, scales = WEIGHT.to(torch.float8_e4m3fn), WEIGHT[:2, :3].abs()
    expected = codes.float() * scales.repeat_interleave(32, 0).repeat_interleave(64, 1)[:48, :160]
    config = {"quant_method": "fp8", "weight_block_size": [32, 64]}
    assert_decodes(tmp_path, {"weight": codes, "weight_scale_inv": scales}, expected, config)


def test_gpt_oss_pairs_with_the_experts_that_transformers_decodes(tmp_path):
    import tensordoc

    convert = pytest.importorskip("transformers.integrations.mxfp4").convert_moe_packed_tensors
    blocks = torch.randint(0, 256, (3, 64, 2, 16), dtype=torch.uint8)
    scales = torch.randint(120, 130, (3, 64, 2), dtype=torch.uint8)
    name, paths = "model.layers.0.mlp.experts.down_proj", [tmp_path / f"{side}.safetensors" for side in "ab"]
    save_file({name: convert(blocks, scales).contiguous()}, paths[0])
    save_file({f"{name}_blocks": blocks, f"{name}_scales": scales}, paths[1])
    assert [each.relative_error for each in tensordoc.diff(*paths, values=True).distances] == [0]
