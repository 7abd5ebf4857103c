"""How far apart the weights of pairs of tensors are."""

import math
from collections.abc import Sequence
from itertools import groupby

from tensordoc.analysis.differences import Distance
from tensordoc.analysis.packing import Packing
from tensordoc.analysis.pairing import Pair
from tensordoc.model import Checkpoint
from tensordoc.options import Meter
from tensordoc.sources.concurrent import concurrently
from tensordoc.values.decoding import chunks, decode, obstacle, sum_of_products
from tensordoc.values.measure import workers

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)


def distances(
    sides: Sequence[Checkpoint], packings: Sequence[Packing], pairs: Sequence[Pair], meter: Meter | None
) -> tuple[list[Distance], dict[str, str]]:
    """The distance of each pair that can be compared, and by name the reason for each that cannot."""
    not_compared, comparable = {}, []
    for pair in pairs:
        obstacles = map(obstacle, sides, (pair.before, pair.after), packings)
        if reason := "its shape changed" if pair.is_reshaped else next(filter(None, obstacles), None):
            not_compared[pair.after.name] = reason
        else:
            comparable.append(pair)
    remote = [side.files[0].source.remote for side in sides]
    counted = remote if any(remote) else [True, True]  # A download is announced by its own size.

    def size(pair: Pair) -> int:
        return pair.before.bytes * counted[0] + pair.after.bytes * counted[1]

    advance = meter(sum(map(size, comparable)), any(remote)) if meter else lambda _: None

    def compare_chunk(job: tuple[Pair, int, int]) -> tuple[Pair, tuple[float, ...]]:
        pair, start, count = job
        before, after = decode(sides[0], pair.before, start, count), decode(sides[1], pair.after, start, count)
        advance(size(pair) * count // pair.before.elements)
        with np.errstate(all="ignore"):
            finite = np.isfinite(before) & np.isfinite(after)
            unlike = 0
            if not finite.all():
                unlike = int(np.sum(~finite & (before != after) & ~(np.isnan(before) & np.isnan(after))))
                before, after = before[finite], after[finite]
            change = after - before
            factors = ((before, before), (after, after), (before, after), (change, change))
            return pair, (*(sum_of_products(*each) for each in factors), unlike)

    jobs = ((pair, *chunk) for pair in comparable for chunk in chunks(pair.before.elements, any(remote)))
    results = groupby(concurrently(compare_chunk, jobs, workers(any(remote))), lambda result: result[0])
    found = [_distance(pair, *map(sum, zip(*(sums for _, sums in parts), strict=True))) for pair, parts in results]
    return found, not_compared


def _distance(pair: Pair, before: float, after: float, both: float, change: float, unlike: float) -> Distance:
    """From the sums of squares and products. `unlike` counts the places where only one side is NaN or infinite."""
    if unlike or not math.isfinite(before + after + change):
        return Distance(pair, math.inf if unlike or change else 0.0, None if unlike or change else 1.0)
    if not change:
        return Distance(pair, 0.0, 1.0)
    cosine = max(-1.0, min(both / math.sqrt(before) / math.sqrt(after), 1.0)) if before and after else None
    return Distance(pair, math.sqrt(change / before) if before else math.inf, cosine)
