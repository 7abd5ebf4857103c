"""How the values of two tensors with equally many elements differ."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.model import Tensor
from tensordoc.reading.formats.plain_types import LEAST_F16
from tensordoc.weights.decoding import Numbers, decode
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.importance import Importance
from tensordoc.weights.layers import Layer, run_of
from tensordoc.weights.spans import Chunk, chunks
from tensordoc.weights.sums import suits_float32, sum_of_products

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_SAMPLE = 1024  # values of a chunk


class Sums(NamedTuple):
    """These are sums of squares and products, over the places where both values are finite."""

    before: float
    after: float
    both: float
    change: float
    weighted_before: float = 0.0
    weighted_change: float = 0.0
    # These count the places where one side has such a value, and the other does not have the same.
    nans_before: int = 0
    nans_after: int = 0
    infinities_before: int = 0
    infinities_after: int = 0
    nans_in_both: int = 0
    beyond_rounding: int = 0  # sampled values that moved further than a change of type would move them

    @staticmethod
    def total(parts: Sequence["Sums"]) -> "Sums":
        return Sums._make(sum(column) for column in zip(*parts, strict=True))


def have_same_bytes(readers: Sequence[TensorReader], tensors: Sequence[Tensor], is_remote: bool) -> bool:
    """The tensors must be of one size. Reading stops at the first chunk that differs."""
    first, second = bytearray(), bytearray()
    for start, length in chunks(tensors[0].bytes, is_remote):
        if length != len(first):
            first, second = bytearray(length), bytearray(length)
        readers[0].read_into(tensors[0], start, memoryview(first))
        readers[1].read_into(tensors[1], start, memoryview(second))
        if first != second:
            return False
    return True


def begins_with_nan(reader: TensorReader, tensor: Tensor) -> bool:
    """Training that diverges fills whole tensors with NaN, so their first values show it."""
    return bool(np.isnan(decode(reader, tensor, 0, min(tensor.elements, _SAMPLE))).any())


def sums_of_chunks(
    layers: Sequence[Layer],
    span: list[Chunk],
    importance: Importance | None,
    rounding: float,
) -> list[Sums]:
    """`rounding` is the relative error that the change of type explains."""
    columns, results = importance.columns() if importance else np.empty(0), []
    with np.errstate(all="ignore"):
        for start, count in span:
            weights = importance.of_chunk(columns, start, count) if importance else None
            before, after = (run_of(layer, start, count) for layer in layers)
            sums = _sums(before, after, weights)
            if rounding and sums.change:
                sums = sums._replace(beyond_rounding=_count_beyond_rounding(before, after, rounding))
            results.append(sums)
            del before, after  # The next chunk then gets the same memory, which is still in the processor's cache.
    return results


def _count_beyond_rounding(before: Numbers, after: Numbers, rounding: float) -> int:
    """Rounding moves each value in proportion to its size. Training moves small values as far as large ones."""
    stride = before.size // _SAMPLE | 1  # Odd, so that the sample does not follow one column.
    before, after = before[::stride], after[::stride]
    allowed = 2 * rounding * np.abs(before) + LEAST_F16  # Twice, since some converters truncate.
    return int(np.count_nonzero(np.abs(after - before) > allowed))


def _sums(before: Numbers, after: Numbers, weights: Numbers | None) -> Sums:
    """Sums in float32 where that is accurate, and otherwise in float64, with NaN and infinity counted apart."""
    sums = _sums_of_finite(before, after, weights)
    is_change_sound = suits_float32(sums.change) or np.array_equal(before, after)
    if is_change_sound and suits_float32(sums.before) and suits_float32(sums.after):
        return sums
    finite = np.isfinite(before) & np.isfinite(after)
    nan_in_both = np.isnan(before) & np.isnan(after)
    unlike = ~finite & (before != after) & ~nan_in_both
    kept = [side[finite].astype(np.float64) for side in (before, after)]
    return _sums_of_finite(kept[0], kept[1], None if weights is None else weights[finite])._replace(
        nans_before=int(np.isnan(before[unlike]).sum()),
        nans_after=int(np.isnan(after[unlike]).sum()),
        infinities_before=int(np.isinf(before[unlike]).sum()),
        infinities_after=int(np.isinf(after[unlike]).sum()),
        nans_in_both=int(nan_in_both.sum()),
    )


def _sums_of_finite(before: Numbers, after: Numbers, weights: Numbers | None) -> Sums:
    if before.dtype != after.dtype:
        before, after = before.astype(np.float64), after.astype(np.float64)
    change = after - before
    of_before, of_after, of_change = (sum_of_products(each, each) for each in (before, after, change))
    # Where the two are close, as they mostly are, the law of cosines saves a pass and loses no digits.
    both = (of_before + of_after - of_change) / 2 if of_change < of_before / 2 else sum_of_products(before, after)
    sums = Sums(before=of_before, after=of_after, both=both, change=of_change)
    if weights is None:
        return sums
    return sums._replace(
        weighted_before=sum_of_products(before * weights, before),
        weighted_change=sum_of_products(change * weights, change),
    )
