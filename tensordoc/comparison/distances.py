"""How far apart the weights of pairs of tensors are."""

import math
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.comparison.changes import Distance
from tensordoc.matching.tensors import Pair
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.sizes.packing import Packing
from tensordoc.sources.concurrent import concurrently
from tensordoc.weights.decoding import chunks, decode, is_too_large_to_gather, obstacle, sum_of_products
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.measure import workers
from tensordoc.weights.ranges import in_stored_order, in_torch_order, is_whole

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)


class _Sums(NamedTuple):
    """Of the squares and products in one chunk."""

    before: float
    after: float
    both: float
    change: float
    unlike: int  # places where only one of the two is NaN or infinite


def distances(
    models: Sequence[Checkpoint], packings: Sequence[Packing], pairs: Sequence[Pair], meter: Meter | None
) -> tuple[list[Distance], dict[str, str]]:
    """The distance of each pair that can be compared, and by name the reason for each that cannot."""
    not_compared, comparable, opaque = {}, [], {}
    for pair in pairs:
        reason = _why_not_decoded(models, packings, pair)
        if not reason:
            comparable.append(pair)
        elif _have_like_bytes(models, pair):
            opaque[pair] = reason
        else:
            not_compared[pair.after.name] = reason
    readers = [TensorReader(model) for model in models]
    remote = [model.files[0].source.remote for model in models]
    counted = remote if any(remote) else [True, True]  # A download is announced by its own size.

    def size(pair: Pair) -> int:
        tensors = (pair.before, pair.after)
        return sum(tensor.bytes for tensor, is_counted in zip(tensors, counted, strict=True) if is_counted)

    advance = meter(sum(map(size, [*comparable, *opaque])), any(remote)) if meter else lambda _: None

    def compare_chunk(job: tuple[Pair, int, int]) -> tuple[Pair, _Sums]:
        pair, start, count = job
        first, second = _aligned(pair)
        before, after = decode(readers[0], first, start, count), decode(readers[1], second, start, count)
        advance(size(pair) * count // pair.before.elements)
        return pair, _sums(before, after)

    jobs = ((pair, *chunk) for pair in comparable for chunk in chunks(pair.before.elements, any(remote)))
    results = groupby(concurrently(compare_chunk, jobs, workers(any(remote))), lambda result: result[0])
    found = [_distance(pair, [sums for _, sums in parts]) for pair, parts in results]
    for pair, reason in opaque.items():
        if _have_same_bytes(readers, pair):
            found.append(Distance(pair, 0.0, 1.0))
        else:
            not_compared[pair.after.name] = f"their bytes differ; {reason}"
        advance(size(pair))
    # Float64 cannot tell apart every two 64-bit integers.
    for position, distance in enumerate(found):
        pair = distance.pair
        is_wide = pair.before.type == pair.after.type in ("I64", "U64") and models[0].endian == models[1].endian
        if is_wide and not distance.relative_error and not _have_same_bytes(readers, pair):
            found[position] = Distance(pair, sys.float_info.epsilon, 1.0)
    return found, not_compared


def _why_not_decoded(models: Sequence[Checkpoint], packings: Sequence[Packing], pair: Pair) -> str | None:
    if pair.is_reshaped:
        return "its shape changed"
    if reason := next(filter(None, map(obstacle, models, (pair.before, pair.after), packings)), None):
        return reason
    if pair.before.details.scheme != pair.after.details.scheme:
        return "their quantisation differs, and scales are not applied"
    return "too large a view to gather" if any(map(is_too_large_to_gather, _aligned(pair))) else None


def _sums(before: np.ndarray, after: np.ndarray) -> _Sums:
    finite = np.isfinite(before) & np.isfinite(after)
    unlike = 0
    if not finite.all():
        unlike = int(np.sum(~finite & (before != after) & ~(np.isnan(before) & np.isnan(after))))
        before, after = before[finite], after[finite]
    with np.errstate(all="ignore"):
        change = after - before
        squares = sum_of_products(before, before), sum_of_products(after, after)
        return _Sums(*squares, sum_of_products(before, after), sum_of_products(change, change), unlike)


def _aligned(pair: Pair) -> tuple[Tensor, Tensor]:
    """The two with their elements in one order, and in the stored one where that will do."""
    before, after = pair.before, pair.after
    if before.details.is_transposed != after.details.is_transposed:
        return in_torch_order(before), in_torch_order(after)
    if (before.shape, before.details.strides) == (after.shape, after.details.strides):
        return in_stored_order(before), in_stored_order(after)
    return before, after


def _have_like_bytes(models: Sequence[Checkpoint], pair: Pair) -> bool:
    """Whether comparing the stored bytes is possible and means something."""
    if pair.is_reshaped or (pair.before.type, pair.before.bytes) != (pair.after.type, pair.after.bytes):
        return False
    is_turned = pair.before.details.is_transposed != pair.after.details.is_transposed
    if is_turned or any(map(is_too_large_to_gather, _aligned(pair))):
        return False
    return all(
        model.files[tensor.file].source.serves_ranges and is_whole(model, tensor)
        for model, tensor in zip(models, (pair.before, pair.after), strict=True)
    )


def _have_same_bytes(readers: Sequence[TensorReader], pair: Pair) -> bool:
    before, after = _aligned(pair)
    return all(
        readers[0].read(before, start, length) == readers[1].read(after, start, length)
        for start, length in chunks(before.bytes, is_remote=True)
    )


def _distance(pair: Pair, parts: Sequence[_Sums]) -> Distance:
    before, after = sum(part.before for part in parts), sum(part.after for part in parts)
    both, change = sum(part.both for part in parts), sum(part.change for part in parts)
    if any(part.unlike for part in parts) or (change and not math.isfinite(before + after + change)):
        return Distance(pair, math.inf, None)
    if not change:
        return Distance(pair, 0.0, 1.0)
    cosine = max(-1.0, min(both / math.sqrt(before) / math.sqrt(after), 1.0)) if before and after else None
    return Distance(pair, math.sqrt(change / before) if before else math.inf, cosine)
