"""How the values of two tensors with equally many elements differ."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.model import Tensor
from tensordoc.weights.decoding import Numbers, block_of, numbers_of
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.importance import Importance
from tensordoc.weights.layers import Layer, run_of
from tensordoc.weights.rounding import Probe
from tensordoc.weights.spans import Chunk, chunks
from tensordoc.weights.sums import suits_float32, sum_of_products

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)


class Sums(NamedTuple):
    """These are sums of squares and products, over the places where both values are finite."""

    before: float = 0.0
    after: float = 0.0
    both: float = 0.0
    change: float = 0.0
    weighted_before: float = 0.0
    weighted_change: float = 0.0
    # These count the places where one side has such a value, and the other does not have the same.
    nans_before: int = 0
    nans_after: int = 0
    infinities_before: int = 0
    infinities_after: int = 0
    nans_in_both: int = 0
    infinities_in_both: int = 0
    # In a merge, these are the squares of the adapter's update, and its products with what was really added.
    update: float = 0.0
    merged: float = 0.0

    @staticmethod
    def total(parts: Sequence["Sums"]) -> "Sums":
        return Sums._make(sum(column) for column in zip(*parts, strict=True))


def same_bytes(
    readers: Sequence[TensorReader], tensors: Sequence[Tensor], is_remote: bool, decodes: bool
) -> Sums | None:
    """Returns None as soon as a chunk differs. The tensors must be of one size, and only one is decoded."""
    first, second, parts = bytearray(), bytearray(), [Sums()]
    for start, length in chunks(tensors[0].bytes, is_remote, block_of(tensors[0].type)[1] if decodes else 1):
        if length != len(first):
            first, second = bytearray(length), bytearray(length)
        readers[0].read_into(tensors[0], start, memoryview(first))
        readers[1].read_into(tensors[1], start, memoryview(second))
        if first != second:
            return None
        if decodes:
            with np.errstate(all="ignore"):
                values = numbers_of(readers[0], tensors[0], np.frombuffer(first, np.uint8))
                squares = sum_of_products(values, values)
                is_plain = suits_float32(squares) or not values.any()
                parts.append(
                    Sums(squares, squares, squares) if is_plain else _sums(values, values, values - values, None)
                )
    return Sums.total(parts)


def sums_of_chunks(
    layers: Sequence[Layer], span: list[Chunk], importance: Importance | None, probe: Probe, unmerged: Layer | None
) -> list[Sums]:
    """`unmerged` is the first layer without the adapter's update, if it has one."""
    columns, results = importance.columns() if importance else np.empty(0), []
    with np.errstate(all="ignore"):
        for start, count in span:
            weights = importance.of_chunk(columns, start, count) if importance else None
            before, after = (run_of(layer, start, count) for layer in layers)
            if before.dtype != after.dtype:
                before, after = before.astype(np.float64), after.astype(np.float64)
            change, update = after - before, None
            sums = _sums(before, after, change, weights)
            if unmerged:
                update = before - run_of(unmerged, start, count)
                squares = sum_of_products(update, update)
                sums = sums._replace(update=squares, merged=squares + sum_of_products(change, update))
            if sums.change:
                probe.look(start, (before, after), change, update)
            results.append(sums)
            del before, after, change  # The next chunk then gets the same memory, which is still in the cache.
    return results


def _sums(before: Numbers, after: Numbers, change: Numbers, weights: Numbers | None) -> Sums:
    """Sums in float32 where that is accurate, and otherwise in float64, with NaN and infinity counted apart."""
    sums = _sums_of_finite(before, after, change, weights)
    is_change_sound = suits_float32(sums.change) or np.array_equal(before, after)
    if is_change_sound and suits_float32(sums.before) and suits_float32(sums.after):
        return sums
    finite = np.isfinite(before) & np.isfinite(after)
    nan_in_both = np.isnan(before) & np.isnan(after)
    unlike = ~finite & (before != after) & ~nan_in_both
    kept = [side[finite].astype(np.float64) for side in (before, after)]
    return _sums_of_finite(
        kept[0], kept[1], kept[1] - kept[0], None if weights is None else weights[finite]
    )._replace(
        nans_before=int(np.isnan(before[unlike]).sum()),
        nans_after=int(np.isnan(after[unlike]).sum()),
        infinities_before=int(np.isinf(before[unlike]).sum()),
        infinities_after=int(np.isinf(after[unlike]).sum()),
        nans_in_both=int(nan_in_both.sum()),
        infinities_in_both=int((np.isinf(before) & ~unlike).sum()),
    )


def _sums_of_finite(before: Numbers, after: Numbers, change: Numbers, weights: Numbers | None) -> Sums:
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
