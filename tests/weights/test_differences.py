import ml_dtypes
import numpy as np
import pytest

import tensordoc

from helpers.builders import entry, noise, raw_safetensors

NAMES = {np.dtype(ml_dtypes.bfloat16): "BF16", np.dtype("f2"): "F16", np.dtype("f4"): "F32", np.dtype("f8"): "F64"}
WEIGHTS = noise(600_001).astype(np.float32)
ONE_CHANGED = np.concatenate((WEIGHTS[:-1], np.float32([5])))


def distance(folder, before, after):
    for name, values in (("a", before), ("b", after)):
        header = {"w": entry(0, values.nbytes, [values.size], NAMES[values.dtype])}
        (folder / name).write_bytes(raw_safetensors(header, values.tobytes()))
    (found,) = tensordoc.diff(folder / "a", folder / "b", values=True).distances
    return found


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (WEIGHTS, WEIGHTS.astype(ml_dtypes.bfloat16)),
        (WEIGHTS.astype("f2"), WEIGHTS.astype(ml_dtypes.bfloat16)),
        (WEIGHTS, np.nextafter(WEIGHTS, np.float32(9))),
        (WEIGHTS, ONE_CHANGED),
        (WEIGHTS, WEIGHTS[::-1] + np.float32(0.1) * WEIGHTS),
        (WEIGHTS * np.float32(1e-24), ONE_CHANGED * np.float32(1e-24)),
        (WEIGHTS * np.float32(1e24), ONE_CHANGED * np.float32(1e24)),
        (WEIGHTS.astype("f8") * (1 + 1e-12), WEIGHTS),
    ],
    ids=["rounded", "two types", "last bit", "last value", "unrelated", "tiny", "huge", "float64"],
)
def test_the_figures_agree_with_float64(tmp_path, before, after):
    found = distance(tmp_path, before, after)
    first, second = before.astype(np.float64), after.astype(np.float64)
    error = np.linalg.norm(second - first) / np.linalg.norm(first)
    cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    assert (found.relative_error, found.cosine) == pytest.approx((error, cosine), rel=1e-6, abs=0)


def test_equal_bytes_are_not_decoded(tmp_path, monkeypatch):
    monkeypatch.delattr("tensordoc.weights.differences.run_of")
    assert distance(tmp_path, WEIGHTS, WEIGHTS).relative_error == 0


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_a_value_that_is_not_finite_is_named_with_its_side(tmp_path, value, word):
    broken = WEIGHTS.copy()
    broken[400_000] = value
    found = distance(tmp_path, WEIGHTS, broken)
    assert (found.non_finite, found.is_non_finite_before, found.is_non_finite_after) == (word, False, True)
    np.testing.assert_equal(found.relative_error, value)
    assert distance(tmp_path, broken, broken.astype("f8")).relative_error == 0
