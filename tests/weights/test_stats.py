import tracemalloc

import gguf
import ml_dtypes
import numpy as np
import pytest

from helpers.builders import (
    PEBBLE,
    codes,
    document,
    entry,
    noise,
    ones,
    raw_gguf,
    raw_safetensors,
    write_gguf,
    write_layout,
    write_safetensors,
)

DTYPES = {"BF16": ml_dtypes.bfloat16, "F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E5M2": ml_dtypes.float8_e5m2}
DTYPES |= {
    "F16": np.float16,
    "F32": np.float32,
    "F64": np.float64,
    "I8": np.int8,
    "I64": np.int64,
    "BOOL": np.bool_,
}


def expected(values):
    values = values.astype(np.float64)
    finite = values[np.isfinite(values)]
    counts = {"nan": np.isnan(values).sum(), "inf": np.isinf(values).sum(), "zeros": (values == 0).sum()}
    return pytest.approx(
        {"min": finite.min(), "max": finite.max(), "mean": finite.mean(), "std": finite.std(), **counts}, rel=1e-6
    )


@pytest.mark.parametrize("name", DTYPES)
def test_plain_types_agree_with_numpy(tmp_path, name):
    values = (noise(600_000) * 20 + 3).astype(DTYPES[name])
    (tmp_path / "m").write_bytes(raw_safetensors({"w": entry(0, values.nbytes, [600_000], name)}, values.tobytes()))
    assert document(tmp_path / "m", stats=True)["tensors"]["w"]["stats"] == expected(values)


def test_every_type_that_gguf_can_dequantise(tmp_path):
    tensors, truth = {}, {}
    for kind, (block, size) in gguf.GGML_QUANT_SIZES.items():
        data = np.random.default_rng(0).integers(0, 256, (8, size), np.uint8)
        if block > 1 and kind.name not in ("Q8_1", "Q8_K", "Q1_0"):
            with np.errstate(all="ignore"):
                truth[kind.name] = expected(gguf.quants.dequantize(data, kind))
            tensors[kind.name] = (data, kind.name)
    report = document(write_gguf(tmp_path / "m.gguf", tensors), stats=True)
    assert {name: tensor["stats"] for name, tensor in report["tensors"].items()} == truth


@pytest.mark.parametrize("name", ["F32", "BF16"])
@pytest.mark.parametrize(
    "values",
    [
        noise(300_001) * 1e-25,
        noise(300_001) * 1e25,
        noise(300_001) * 1e-2 + 1,
        np.resize([0.1, -0.1, 0.1], 300_001),
        np.concatenate(([3e3], noise(300_000) * 1e-2)),
        noise(300_001) - noise(300_001).mean(),
    ],
    ids=["tiny", "huge", "large mean", "repeating", "outlier", "no mean"],
)
def test_values_that_are_hard_for_float32(tmp_path, name, values):
    values = values.astype(DTYPES[name])
    (tmp_path / "m").write_bytes(raw_safetensors({"w": entry(0, values.nbytes, [300_001], name)}, values.tobytes()))
    stats, exact = document(tmp_path / "m", stats=True)["tensors"]["w"]["stats"], values.astype(np.float64)
    assert (stats["mean"], stats["std"]) == pytest.approx((exact.mean(), exact.std()), rel=1e-5, abs=0)


def test_big_endian_weights(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {"w": noise(64)}, endianess=gguf.GGUFEndian.BIG)
    assert document(path, stats=True)["tensors"]["w"]["stats"] == expected(noise(64))


def test_one_nan_in_the_middle_fails_a_strict_run(tmp_path, run):
    values = noise(1000, 1000)
    values[500, 1], values[900, 0] = np.nan, -np.inf
    path = write_safetensors(tmp_path / "m", {"broken": values, "fine": noise(4, 4), "lost": np.full(3, np.nan)})
    result = run(path, "--stats", "--strict", "--json")
    assert (result.status, codes(result.json["warnings"])) == (1, ["nan", "inf"])
    assert result.json["tensors"]["broken"]["stats"] == expected(values)
    assert result.json["tensors"]["lost"]["stats"]["mean"] is None
    assert "broken (1)" in result.err
    assert run(path, "--stats", "--strict", "--match", "fine").status == 0


def test_what_cannot_be_decoded_is_never_clean(tmp_path, run):
    (tmp_path / "a").write_bytes(raw_gguf([("fork", (256,), 137, 0), ("cut", (64,), 0, 96)], data=bytes(100)))
    write_layout(tmp_path / "b", {"x.qweight": ("I32", 8, 8), "x.qzeros": ("I32", 1, 1), "x.scales": (1, 8)})
    tensors = document(tmp_path / "a", stats=True)["tensors"] | document(tmp_path / "b", stats=True)["tensors"]
    reasons = {name: tensor["not_read"] for name, tensor in tensors.items() if "not_read" in tensor}
    assert reasons == {"fork": "no decoder for IQ2_K", "cut": "cut short"}
    assert "stats" not in tensors["x.scales"]
    assert "not read" in run(tmp_path / "a", "--stats").out


@pytest.mark.parametrize("tucker", [False, True])
def test_the_norm_of_a_loras_update(tmp_path, tucker):
    up, down, mid = (
        noise(20, 4, 1, 1),
        noise(4, 30, *((1, 1) if tucker else (3, 3)), seed=1),
        noise(4, 4, 3, 3, seed=2),
    )
    parts = {"lora_up.weight": up, "lora_down.weight": down, "alpha": np.array(2, np.float32)}
    tensors = {
        f"blocks.0.q.{part}": values
        for part, values in (parts | ({"lora_mid.weight": mid} if tucker else {})).items()
    }
    tensors |= {
        "blocks.1.q.lora_up.weight": np.zeros((8, 2), np.float32),
        "blocks.1.q.lora_down.weight": ones(2, 8),
    }
    report = document(write_safetensors(tmp_path / "m", tensors), stats=True)
    inner = np.einsum("ijkl,jb->ibkl", mid, down[:, :, 0, 0]) if tucker else down
    norm = 0.5 * np.linalg.norm(up.reshape(20, 4) @ inner.reshape(4, -1))
    assert report["adapter"]["update_norms"] == pytest.approx({"blocks.0": norm, "blocks.1": 0}, rel=1e-5)
    assert codes(report["notes"]) == ["buffers", "all_zero"]


def test_memory_does_not_grow_with_the_tensor(tmp_path):
    path = write_layout(tmp_path / "m", {"w": (2**13, 2**13)})
    tracemalloc.start()
    zeros = document(path, stats=True)["tensors"]["w"]["stats"]["zeros"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (zeros, peak < 100e6) == (2**26, True)


def test_every_output_shows_the_figures(run):
    figure = f"{document(PEBBLE, stats=True)['tensors']['token_embd.weight']['stats']['std']:.4g}"
    for output in ("--markdown", "--text", "--html"):
        assert figure in run(PEBBLE, "--stats", "--detail", "full", output).out
    page = run(PEBBLE, "--stats", "--html").out
    assert ("Magnitude by block" in page, page.count('class="histogram"')) == (True, 29)
