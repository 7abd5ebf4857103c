import json

import gguf
import ml_dtypes
import numpy as np
import pytest

import tensordoc
from tensordoc.weights import gathering

from helpers.builders import codes, document, noise, write_gguf, write_safetensors
from helpers.layers import layer, weights

RANDOM = np.random.default_rng(0)
UP, DOWN = (f"model.layers.0.mlp.{name}_proj" for name in ("up", "down"))


def stream(values, bits):
    """Packs each row into words, lowest bit first."""
    planes = np.unpackbits(values.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.ascontiguousarray(np.packbits(planes.reshape(len(values), -1), axis=1, bitorder="little")).view("<i4")


def gptq(bits=4, module=UP):
    """Returns a module's tensors, and the weights that they hold."""
    levels, zeros = RANDOM.integers(0, 2**bits, (32, 64)), RANDOM.integers(1, 2**bits, (4, 32))
    scales, groups = RANDOM.random((4, 32), np.float32), RANDOM.permutation(64).astype(np.int32) // 16
    parts = {
        "qweight": stream(levels, bits).T,
        "qzeros": stream(zeros - 1, bits),
        "scales": scales,
        "g_idx": groups,
    }
    plain = np.ascontiguousarray((levels - zeros[groups].T) * scales[groups].T, np.float32)
    return {f"{module}.{name}": np.ascontiguousarray(part) for name, part in parts.items()}, plain


def model(folder, tensors, **config):
    write_safetensors(folder / "model.safetensors", tensors)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_gptq_in_activation_order(tmp_path, bits):
    parts, plain = gptq(bits)
    np.testing.assert_allclose(weights(model(tmp_path, parts), f"{UP}.qweight"), plain, rtol=1e-6)


def test_awq(tmp_path):
    levels, zeros = RANDOM.integers(0, 16, (64, 16)), RANDOM.integers(0, 16, (2, 16))
    scales, order = RANDOM.random((2, 16), np.float32), np.arange(16).reshape(2, 4, 2).transpose(0, 2, 1).ravel()
    parts = {"qweight": stream(levels[:, order], 4), "qzeros": stream(zeros[:, order], 4), "scales": scales}
    path = model(tmp_path, {f"{UP}.{name}": part for name, part in parts.items()})
    expected = (levels - zeros.repeat(32, 0)) * scales.repeat(32, 0)
    np.testing.assert_allclose(weights(path, f"{UP}.qweight"), expected.T, rtol=1e-6)


def test_a_packed_weight_is_measured_and_its_scales_are_not(tmp_path):
    parts, plain = gptq()
    found = {
        name: each.get("stats") for name, each in document(model(tmp_path, parts), stats=True)["tensors"].items()
    }
    assert found.pop(f"{UP}.qweight")["std"] == pytest.approx(plain.std())
    assert list(found.values()) == [None] * 3


def test_a_packed_weight_pairs_with_the_plain_one(tmp_path):
    parts, plain = gptq()
    found = tensordoc.diff(
        model(tmp_path / "a", {f"{UP}.weight": plain * 2}), model(tmp_path / "b", parts), values=True
    )
    assert [each.relative_error for each in found.distances] == [pytest.approx(0.5)]
    assert found.is_wholly_compared


def test_equal_codes_with_other_scales_differ(tmp_path):
    parts, _ = gptq()
    other = parts | {f"{UP}.scales": parts[f"{UP}.scales"] * 3}
    found = tensordoc.diff(model(tmp_path / "a", parts), model(tmp_path / "b", other), values=True)
    assert ([each.relative_error for each in found.distances], found.not_compared) == ([pytest.approx(2)], {})


def test_a_packing_with_no_decoder_gets_no_figure(tmp_path):
    parts, _ = gptq()
    config = {"quantization_config": {"quant_method": "gptq", "checkpoint_format": "marlin"}}
    first = model(tmp_path / "a", parts, **config)
    second = model(tmp_path / "b", parts | {f"{UP}.scales": parts[f"{UP}.scales"] * 3}, **config)
    found = tensordoc.diff(first, second, values=True)
    assert not found.distances
    assert found.not_compared[f"{UP}.qweight"] == "no decoder for GPTQ 4-bit"
    assert tensordoc.diff(first, first, values=True).is_same
    assert codes(document(first, stats=True)["warnings"]) == ["nothing_read"]


def test_a_scale_of_activations_is_a_difference(tmp_path):
    def fp8(folder, scale):
        parts = {"weight": noise(8, 8).astype(ml_dtypes.float8_e4m3fn), "weight_scale": np.float32([2])}
        return model(folder, {f"{UP}.{n}": v for n, v in (parts | {"input_scale": np.float32([scale])}).items()})

    found = tensordoc.diff(fp8(tmp_path / "a", 1), fp8(tmp_path / "b", np.nan), values=True)
    assert list(found.not_compared) == [f"{UP}.input_scale"]
    assert "nan" in codes(document(tmp_path / "b", stats=True)["warnings"])


def test_a_zeroed_packed_matrix_is_a_warning(tmp_path):
    parts, _ = gptq()
    parts[f"{UP}.scales"] *= 0
    assert "zeroed_weights" in codes(document(model(tmp_path, parts), stats=True)["warnings"])


@pytest.mark.parametrize(
    ("part", "damage"),
    [("qzeros", lambda each: each[:3]), ("scales", lambda each: each[:2]), ("g_idx", lambda each: each + 1)],
)
def test_parts_that_disagree_are_named_and_the_rest_is_measured(tmp_path, part, damage):
    parts = gptq()[0] | gptq(module=DOWN)[0]
    parts[f"{UP}.{part}"] = damage(parts[f"{UP}.{part}"])
    found = document(model(tmp_path, parts), stats=True)
    (message,) = (each["message"] for each in found["warnings"] if each["code"] == "packing_mismatch")
    assert UP in message
    assert [name for name, each in found["tensors"].items() if each.get("stats")] == [f"{DOWN}.qweight"]


def test_gguf_pairs_with_packed_layers(tmp_path):
    made = [gptq(module=f"model.layers.{block}.mlp.up_proj") for block in range(2)]
    plain = {f"blk.{block}.ffn_up.weight": matrix for block, (_, matrix) in enumerate(made)}
    packed = model(tmp_path / "b", made[0][0] | made[1][0])
    found = tensordoc.diff(write_gguf(tmp_path / "a.gguf", plain), packed, values=True)
    assert [each.relative_error for each in found.distances] == [pytest.approx(0, abs=1e-6)] * 2


def test_a_fused_packed_matrix_pairs_with_its_plain_pieces(tmp_path):
    parts, matrix = gptq(module=UP.replace("up_", "gate_up_"))
    plain = {f"{UP.replace('up_', 'gate_')}.weight": matrix[:16], f"{UP}.weight": matrix[16:]}
    found = tensordoc.diff(model(tmp_path / "a", plain), model(tmp_path / "b", parts), values=True)
    assert [each.relative_error for each in found.distances] == [pytest.approx(0, abs=1e-6)] * 2


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4"])
def test_steps_bound_the_rounding_and_are_not_much_wider(tmp_path, kind):
    plain = noise(16, 256)
    found = layer(write_gguf(tmp_path / "a.gguf", {"w.weight": (plain, kind)}), "w.weight")
    stored = gguf.quants.quantize(plain, gguf.GGMLQuantizationType[kind])
    np.testing.assert_array_equal(
        found.read(0, 16), gguf.quants.dequantize(stored, gguf.GGMLQuantizationType[kind])
    )
    assert 0.25 < np.quantile(np.abs(found.read(0, 16) - plain) / found.steps(0, 16), 0.95) < 0.52


@pytest.mark.parametrize("shape", [(70, 5000), (5000, 70)])
def test_a_transposed_matrix_is_gathered_in_bands(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(gathering, "_ALL_BANDS", 2**17)
    monkeypatch.setattr(gathering, "_SLAB", 2**13)
    plain = noise(*shape)
    sides = (model(tmp_path / side, {"w.weight": each.copy()}) for side, each in (("a", plain), ("b", plain.T)))
    assert [each.relative_error for each in tensordoc.diff(*sides, values=True).distances] == [0]
