import json
import struct

import numpy as np
import pytest

import tensordoc

from helpers.builders import codes, document, ones, raw_gguf, write_gguf, write_layout, write_safetensors

OUT, IN = 64, 256
FOUR_BITS = {"quantization_config": {"config_groups": {"g": {"weights": {"num_bits": 4}}}}}
PACKED = [
    (
        "GPTQ 4-bit",
        {"qweight": ("I32", 32, OUT), "qzeros": ("I32", 2, 8), "scales": (2, OUT), "g_idx": ("I32", IN)},
        {},
    ),
    ("GPTQ 3-bit", {"qweight": ("I32", 24, OUT), "qzeros": ("I32", 2, 6), "scales": (2, OUT)}, {}),
    ("AWQ 4-bit", {"qweight": ("I32", IN, 8), "qzeros": ("I32", 2, 8), "scales": (2, OUT)}, {}),
    (
        "bitsandbytes NF4",
        {"weight": ("BF16", 4096, 1), "weight.absmax": (256,), "weight.quant_state.bitsandbytes__nf4": ("U8", 80)},
        {},
    ),
    ("bitsandbytes 8-bit", {"weight": ("I8", OUT, IN), "SCB": (OUT,), "weight_format": ("U8",)}, {}),
    ("compressed-tensors 4-bit", {"weight_packed": ("I32", OUT, 32), "weight_scale": (OUT, 2)}, FOUR_BITS),
    (
        "NVFP4",
        {"weight": ("U8", OUT, 128), "weight_scale": ("F8_E4M3", OUT, 16), "weight_scale_2": (), "input_scale": ()},
        {},
    ),
    ("MXFP4", {"blocks": ("U8", OUT, 8, 16), "scales": ("U8", OUT, 8)}, {}),
    (
        "MLX 8-bit",
        {"weight": ("U32", OUT, 64), "scales": (OUT, 4), "biases": (OUT, 4)},
        {"quantization": {"bits": 4, "x.experts.up": {"bits": 8}}},
    ),
    ("FP8", {"weight": ("F8_E4M3", OUT, IN), "weight_scale_inv": (1, 2)}, {}),
    ("FP4 experts", {"weight": ("I8", OUT, 128), "scale": ("F8_E8M0", OUT, 8)}, {"expert_dtype": "fp4"}),
    ("EXL3 3-bit", {"trellis": ("I16", 16, 4, 48), "suh": (IN,), "svh": (OUT,), "mcg": ("I32",)}, {}),
    ("MXFP6", {"weight_packed": ("U8", OUT, 192), "weight_scale": ("U8", OUT, 8)}, {}),
    ("MXFP8", {"weight": ("F8_E4M3", OUT, IN), "weight_scale": ("U8", OUT, 8)}, {}),
    ("NVFP4", {"weight": ("U8", OUT, 128), "weight_scale": ("F8_E4M3", 128, 16)}, {}),
    ("MLX MXFP4", {"weight": ("U32", OUT, 32), "scales": ("U8", OUT, 8)}, {}),
    ("MLX NVFP4", {"weight": ("U32", OUT, 32), "scales": ("U8", OUT, 16)}, {}),
    ("MLX MXFP8", {"weight": ("U32", OUT, 64), "scales": ("U8", OUT, 8)}, {"quantization": {"bits": 4}}),
    (
        "GPTQ 8-bit",
        {"qweight": ("I32", 64, OUT), "qzeros": ("I32", 2, 16), "scales": (2, OUT)},
        {"quantization_config": {"bits": 4, "dynamic": {"up": {"bits": 8}}}},
    ),
    ("AWQ 4-bit", {"qweight": ("I32", OUT, 32), "qzeros": ("I32", OUT, 1), "scales": (OUT, 8)}, {}),
    ("torchao FP8", {"_weight_qdata": ("F8_E4M3", OUT, IN), "_weight_scale": (OUT, 1)}, {}),
    (
        "torchao INT8",
        {
            "_weight_qdata": ("I8", OUT, IN),
            "_weight_scale": (OUT, 1),
            "_weight_zero_point": ("I8", OUT, 1),
            "_weight_act_pre_scale": (IN,),
        },
        {},
    ),
    (
        "torchao 4-bit",
        {"_weight_qdata": ("I8", OUT, 128), "_weight_scale": (2, OUT), "_weight_zero_point": (2, OUT)},
        {},
    ),
    (
        "torchao NVFP4",
        {"_weight_qdata": ("U8", OUT, 128), "_weight_scale": ("F8_E4M3", 32, 64), "_weight_per_tensor_scale": ()},
        {},
    ),
    (
        "torchao FP8",
        {
            "_a_qdata": ("F8_E4M3", 2, 16, IN),
            "_a_scale": (2, 16, 1),
            "_b_qdata": ("F8_E4M3", 2, 16, IN),
            "_b_scale": (2, 16, 1),
        },
        {},
    ),
    (
        "quanto INT8",
        {"weight._data": ("I8", OUT, IN), "weight._scale": (OUT, 1), "input_scale": (), "output_scale": ()},
        {},
    ),
    (
        "quanto 4-bit",
        {"weight._data._data": ("U8", 64, 128), "weight._scale": (128, 1), "weight._shift": (128, 1)},
        {},
    ),
    (
        "quanto 2-bit",
        {"weight._data._data": ("U8", 32, 128), "weight._scale": (128, 1), "weight._shift": (128, 1)},
        {},
    ),
    ("HQQ", {"W_q": ("U8", 128, 64), "scale": (256, 1), "zero": (256, 1), "packing": ("U8", 7)}, {}),
    (
        "HQQ 2-bit",
        {"W_q": ("U8", 16, 256), "scale": (1, 256)},
        {"quantization_config": {"quant_config": {"weight_quant_params": {"nbits": 2}}}},
    ),
    (
        "SVDQuant 4-bit",
        {
            "qweight": ("I8", OUT, 128),
            "wscales": (4, OUT),
            "smooth_factor": (IN,),
            "proj_down": (IN, 8),
            "proj_up": (OUT, 8),
        },
        {},
    ),
    (
        "SVDQuant NVFP4",
        {
            "qweight": ("I8", OUT, 128),
            "wscales": ("F8_E4M3", 16, OUT),
            "wtscale": (1,),
            "smooth": (IN,),
            "lora_down": (IN, 8),
            "lora_up": (OUT, 8),
        },
        {},
    ),
    ("AWQ 4-bit", {"qweight": ("I32", 16, 128), "wscales": (4, OUT), "wzeros": (4, OUT)}, {}),
    ("AWQ 4-bit", {"qweight": ("I16", 16, IN), "scales": (8, OUT), "scaled_zeros": (8, OUT)}, {}),
    (
        "BitNet ternary",
        {"weight": ("U8", 16, IN), "weight_scale": (1,)},
        {"quantization_config": {"quant_method": "bitnet"}},
    ),
]


@pytest.mark.parametrize(("scheme", "parts", "config"), PACKED, ids=[case[0] for case in PACKED])
def test_packed_weights_are_unpacked_and_their_scales_left_out(tmp_path, scheme, parts, config):
    shapes = {f"x.experts.up.{part}": shape for part, shape in parts.items()} | {"x.experts.up.bias": (OUT,)}
    report = document(write_layout(tmp_path / "m", shapes, config=config))
    assert (report["quantisation"], report["totals"]["parameters"]) == (scheme, OUT * IN + OUT)


@pytest.mark.parametrize(
    ("shapes", "config"),
    [
        ({"x.weight": ("U32", OUT, 32), "x.scales": (OUT, 4)}, {}),
        ({"x.weight_packed": ("I32", OUT, 32), "x.weight_scale": (OUT, 2)}, {}),
        ({"x.codes": ("I16", OUT, 32)}, {"quantization_config": {"quant_method": "aqlm"}}),
        ({"x.codes": ("I16", OUT, 32)}, {}),
        ({"x.weight": ("U8", OUT, 128)}, {}),
        ({"x.weight": ("I32", OUT, 32), "x.weight_scale": (OUT, 2)}, {}),
        ({"x.weight": ("I8", OUT, 128), "x.weight_group_scales_v2": (OUT, 2)}, {}),
        ({"x.weight": ("I8", OUT, 128), "x.weight_scale": (OUT,), "x.second_scale": (OUT, 2)}, {}),
        ({"x.weight": ("I8", OUT, 128), "x.weight_scale": (OUT,)}, {"quantization_config": {"bits": 4}}),
        ({"x.w": ("U8", OUT, 128), "x.w_scale": (OUT,), "y.weight": ("F8_E4M3", 4, 4), "y.scale": ()}, {}),
        ({"x.qweight": ("U8", OUT, 128), "x.scales": ("U8", OUT, 8)}, {}),
    ],
)
def test_what_shapes_cannot_decide_is_unknown(tmp_path, shapes, config):
    report = document(write_layout(tmp_path / "m", shapes, config=config))
    assert (report["totals"]["parameters"], report["totals"]["bits_per_weight"]) == (None, None)
    assert codes(report["notes"]) == ["parameters_unknown"]


def test_a_learned_scale_is_a_parameter(tmp_path):
    shapes = {"key_norm.scale": (128,), "x.weight": ("F8_E4M3", 4, 4), "x.scale": ()}
    assert document(write_layout(tmp_path / "m", shapes))["totals"]["parameters"] == 144


def test_ggmls_f8_is_a_tensor_type_and_a_file_type(tmp_path):
    tensors = [("blk.0.ffn_up.weight", (8, 4), 43, 0), ("blk.0.ffn_up.scale", (1,), 0, 32)]
    path, data = tmp_path / "m.gguf", b"\x40" * 32 + struct.pack("<f", 1.5) + bytes(28)
    path.write_bytes(raw_gguf(tensors, [("general.file_type", 4, struct.pack("<I", 42))], data))
    report = document(path, stats=True)
    assert (report["quantisation"], report["totals"]["parameters"], report["warnings"]) == ("F8_E4M3", 32, [])
    assert report["tensors"]["blk.0.ffn_up.weight"]["stats"]["mean"] == 3


def test_ggmls_f8_is_a_cache_type(tmp_path):
    sizes = {"block_count": 2, "embedding_length": 64, "attention.head_count": 2, "context_length": 256}
    metadata = {f"llama.{key}": size for key, size in sizes.items()}
    path = write_gguf(tmp_path / "m.gguf", {"blk.0.attn_k.weight": ones(64, 64)}, metadata)
    assert document(path, cache_type="f8_e4m3")["memory"]["kv_cache_bytes"] == 2 * 256 * 2 * 64


def test_an_importance_matrix_has_no_parameters(tmp_path):
    tensors = {
        f"blk.0.ffn_up.weight.{statistic}": ones(12) for statistic in ("in_sum2", "counts", "in_sum", "stats")
    }
    report = document(write_gguf(tmp_path / "m.gguf", tensors, {"general.type": "imatrix"}))
    assert (report["totals"]["elements"], report["totals"]["parameters"]) == (48, 0)


def unpacked(path):
    report = document(path)
    return report["quantisation"], report["totals"]["parameters"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((OUT, 60), ("compressed-tensors 4-bit", OUT * 60)),
        ((2**40, 2**40), ("compressed-tensors", None)),
        ((OUT, 2**40), ("compressed-tensors", None)),
        ((OUT, -64), ("compressed-tensors", None)),
        ((1, 1), ("compressed-tensors", None)),
    ],
)
def test_a_recorded_shape_must_fit_its_tensor(tmp_path, shape, expected):
    tensors = {"x.weight_packed": ones(OUT, 8, dtype=np.int32), "x.weight_shape": np.array(shape)}
    assert unpacked(write_safetensors(tmp_path / "m", tensors)) == expected


@pytest.mark.parametrize(
    ("parts", "settings"),
    [
        ({"qweight": ("I32", 8, OUT), "qzeros": ("I32", 1, 2), "scales": (1, OUT)}, {"bits": 4}),
        ({"qweight": ("I32", 8, OUT), "qzeros": ("I32", 1, 2), "scales": (1, OUT)}, {}),
        ({"qweight": ("I32", 8, OUT), "qzeros": ("I32", 1, 0), "scales": (1, OUT)}, {}),
        ({"qweight": ("I32", 8, OUT), "qzeros": ("I32", 1, 16), "scales": (1, OUT)}, {"bits": 4}),
        ({"qweight": ("I32", 8, OUT), "qzeros": ("I32", 1, 8), "scales": (1, OUT), "g_idx": ("I32", IN)}, {}),
        ({"qweight": ("I32", IN, 5), "qzeros": ("I32", 1, 8), "scales": (1, OUT)}, {}),
        ({"trellis": ("I16", 16, 4, 3)}, {}),
        ({"q_weight": ("I32", 2, OUT), "q_invperm": ("I32", 4096)}, {}),
        ({"blocks": ("U8", OUT, 8, 16), "scales": ("U8", OUT, 3)}, {}),
        ({"weight": ("U8", 8192, 1), "weight.absmax": (100,)}, {}),
    ],
)
def test_tensors_that_contradict_each_other_give_no_count(tmp_path, parts, settings):
    shapes = {f"x.{part}": shape for part, shape in parts.items()}
    report = document(write_layout(tmp_path / "m", shapes, config={"quantization_config": settings}))
    assert report["totals"]["parameters"] is None
    assert "-bit" not in report["quantisation"].replace("bitsandbytes 4-bit", "")
    assert "contradict each other" in report["notes"][0]["message"]


def test_a_learned_scale_beside_a_ggml_type_is_a_parameter(tmp_path):
    tensors = {"blk.0.ffn_down_exps.weight": (ones(4, 32), "Q8_0"), "blk.0.ffn_down_exps.scale": ones(4)}
    assert unpacked(write_gguf(tmp_path / "m.gguf", tensors))[1] == 132


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((128, 256), ("HQQ 3-bit", 32768)), ((128, 512), ("HQQ", None)), ((2**40, 2**40), ("HQQ", None))],
)
def test_hqq_records_its_shape_and_width(tmp_path, shape, expected):
    tensors = {"x.W_q": ones(52, 64, dtype=np.int32), "x.shape": np.array(shape), "x.nbits": np.array(3, np.int32)}
    assert unpacked(write_safetensors(tmp_path / "m", tensors)) == expected


def test_torchaos_padded_tiles_need_its_metadata(tmp_path):
    shapes = {"x._weight_qdata": ("I32", 8, 8, 32, 4), "x._weight_scale_and_zero": (8, OUT, 2)}
    record = json.dumps({"_type": "Int4TilePackedTo4dTensor", "_data": {"shape": [OUT, IN]}})
    assert unpacked(write_layout(tmp_path / "a", shapes, {"x.weight": record})) == ("torchao 4-bit", OUT * IN)
    assert unpacked(write_layout(tmp_path / "b", shapes)) == ("torchao 4-bit", None)


def test_a_schemes_words_are_ordinary_in_other_models(tmp_path):
    shapes = {
        "x.weight": ("F8_E4M3", 4, 4),
        "x.scale": (),
        "x.proj_up": (4, 4),
        "x.shape": (4,),
        "x.output_scale": (4,),
    }
    assert unpacked(write_layout(tmp_path / "m", shapes)) == ("FP8", 40)


@pytest.mark.parametrize("where", ["tensor", "metadata"])
@pytest.mark.parametrize(
    ("declared", "columns", "expected"),
    [
        ("int8_tensorwise", IN, ("INT8", OUT * IN)),
        ("convrot_w4a4", 128, ("ComfyUI ConvRot W4A4", OUT * IN)),
        ("asym_w4a8_int8", 128, ("ComfyUI W4A8", OUT * IN)),
        ("w6a8_int8", 192, ("ComfyUI W6A8", OUT * IN)),
        ("w3a8", 96, ("ComfyUI w3a8", None)),
    ],
)
def test_comfyui_declares_each_layers_format(tmp_path, where, declared, columns, expected):
    layer, record, metadata = "model.diffusion_model.x", {"format": declared}, None
    tensors = {f"{layer}.weight": ones(OUT, columns, dtype=np.int8), f"{layer}.weight_s_channel": ones(OUT)}
    if where == "tensor":
        tensors[f"{layer}.comfy_quant"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    else:
        metadata = {"_quantization_metadata": json.dumps({"layers": {"x": record}})}
    assert unpacked(write_safetensors(tmp_path / "m", tensors, metadata)) == expected


def test_bytes_whose_marker_cannot_be_read_are_unknown(tmp_path):
    shapes = {"x.weight": ("I8", OUT, 128), "x.weight_scale": (OUT,), "x.comfy_quant": ("U8", 40)}
    assert unpacked(write_layout(tmp_path / "m", shapes)) == ("ComfyUI", None)


def test_masks_indices_and_plain_bytes_do_not_look_packed(tmp_path):
    shapes = {"x.attn.bias": ("U8", 2, 4, 4), "x.relative_position_index": ("I32", 4, 4), "x.logit_scale": (2,)}
    shapes |= {"embeddings": ("I8", 4, 4), "y.weight": ("I8", 4, 4)}
    assert "parameters_unknown" not in codes(document(write_layout(tmp_path / "m", shapes))["notes"])


def test_an_unknown_packing_has_no_bits_per_weight_in_its_row(tmp_path):
    path = write_layout(tmp_path / "m", {"x.weight": ("U32", OUT, 32), "x.scales": (OUT, 4)})
    rows = [row for section in tensordoc.describe(tensordoc.read(path)).sections for row in section.rows]
    assert {row.name: (row.types[0].bits, row.types[0].is_unknown) for row in rows} == {
        "x.weight": (None, True),
        "x.scales": (16, False),
    }


def test_a_count_that_takes_in_padding_is_called_an_estimate(tmp_path):
    shapes = {"x.q_weight": ("I32", 32, OUT), "x.q_invperm": ("I32", IN)}
    report = document(write_layout(tmp_path / "m", shapes))
    assert report["totals"]["parameters"] == OUT * IN
    assert "parameters_estimated" in codes(report["notes"])
