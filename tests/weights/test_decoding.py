import gguf
import ml_dtypes
import numpy as np
import pytest

from tensordoc.weights.floats import widen
from tensordoc.weights.quants import dequantise

FLOATS = {
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("only_finite", [False, True])
def test_every_value_of_a_narrow_float(name, only_finite):
    width = np.dtype(FLOATS[name]).itemsize
    stored = np.arange(256**width, dtype=f"u{width}").view(FLOATS[name])
    if only_finite:
        stored = stored[np.isfinite(stored.astype(np.float32))]
    widened = widen(name, stored.view(np.uint8), np.empty(stored.size, np.float32))
    np.testing.assert_array_equal(widened, stored.astype(np.float32))


def test_four_bit_floats_come_low_half_first():
    widened = widen("F4", np.array([0x21, 0xF7], np.uint8), np.empty(4, np.float32))
    assert widened.tolist() == [0.5, 1, 6, -6]


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"])
@pytest.mark.parametrize("blocks", [1, 301])
def test_our_decoders_give_exactly_what_gguf_gives(name, blocks):
    kind = gguf.GGMLQuantizationType[name]
    block, size = gguf.GGML_QUANT_SIZES[kind]
    data = np.random.default_rng(0).integers(0, 256, blocks * size, np.uint8)
    with np.errstate(all="ignore"):
        weights = dequantise(name, data, np.empty(blocks * block, np.float32))
        np.testing.assert_array_equal(weights, gguf.quants.dequantize(data, kind))
