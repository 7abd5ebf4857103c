"""A few values of each tensor, by which to find it in another model under any name."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import LEAST_F16
from tensordoc.reading.sources.concurrent import concurrently
from tensordoc.weights.layers import layer_of, run_of
from tensordoc.weights.spans import workers

import numpy as np  # isort: skip  (after layers, which explains a missing numpy)

_SAMPLES = 6
_RUN = 256  # elements read for each sample
_BATCH = 64  # tensors that a thread takes at once
_SLACK = 4  # A few values may be rounded by more than the whole tensor is.


class Fingerprint(NamedTuple):
    tensor: Tensor
    values: list[float]
    is_uniform: bool  # Every value that was read is the same.


def fingerprints(
    model: Checkpoint, packing: Packing, tensors: Sequence[Tensor], advance: Callable[[int], object]
) -> dict[int, Fingerprint]:
    """Returns a fingerprint for each tensor that can be decoded, keyed by the tensor's id."""

    def take(tensor: Tensor) -> Fingerprint | None:
        advance(tensor.bytes)
        as_stored = tensor._replace(details=tensor.details._replace(is_transposed=False))
        layer = layer_of(model, packing, as_stored)
        if isinstance(layer, str) or not (total := math.prod(layer.shape)):
            return None
        places = [divmod(position, _RUN) for position in _positions(without_ones(layer.shape))]
        runs = {run: run_of(layer, run * _RUN, min(_RUN, total - run * _RUN)) for run in dict(places)}
        runs = {run: each if np.isfinite(each).all() else np.nan_to_num(each) for run, each in runs.items()}
        values = [float(runs[run][offset]) for run, offset in places]
        return Fingerprint(tensor, values, is_uniform=all((run == values[0]).all() for run in runs.values()))

    is_remote = model.files[0].source.remote
    size = 1 if is_remote else _BATCH
    batches = (tensors[start : start + size] for start in range(0, len(tensors), size))
    taken = concurrently(lambda batch: list(map(take, batch)), batches, workers(is_remote))
    return {each.tensor.id: each for batch in taken for each in batch if each}


def _positions(shape: tuple[int, ...]) -> list[int]:
    """A matrix is sampled along its diagonal, which a transpose leaves as it is."""
    length, step = (min(shape), shape[1] + 1) if len(shape) == 2 else (math.prod(shape), 1)
    return [sample * (length - 1) // (_SAMPLES - 1) * step for sample in range(_SAMPLES)]


def are_near(first: Fingerprint, second: Fingerprint, error: float) -> bool:
    """Returns whether the samples are within this relative error of each other."""
    return not first.is_uniform and math.dist(first.values, second.values) < error * math.hypot(*first.values)


def look_alike(
    firsts: Sequence[Fingerprint], seconds: Sequence[Fingerprint], rounding_between: Callable[[str, str], float]
) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """Yields each group of `firsts` that have equal samples, with the `seconds` that agree as their types allow.

    The seconds are sorted by each sample, and only the shortest stretch that could agree is searched.
    """
    groups: dict[tuple[str, tuple[float, ...]], list[Tensor]] = defaultdict(list)
    for first in firsts:
        groups[first.tensor.type, tuple(first.values)].append(first.tensor)
    if not (groups and seconds):
        return
    table, wanted = np.array([second.values for second in seconds]), np.array([values for _, values in groups])
    roundings = {
        own: np.array([rounding_between(own, second.tensor.type) for second in seconds])
        for own in {first.tensor.type for first in firsts}
    }
    widest = {own: each.max() for own, each in roundings.items()}
    orders, sizes = table.argsort(axis=0).T, np.abs(wanted).max(axis=1)
    with np.errstate(all="ignore"):
        reach = np.array([widest[own] for own, _ in groups]) * _SLACK * sizes + LEAST_F16
        ranked = [table[order, sample] for sample, order in enumerate(orders)]
        starts = np.array([each.searchsorted(wanted[:, n] - reach, "left") for n, each in enumerate(ranked)])
        stops = np.array([each.searchsorted(wanted[:, n] + reach, "right") for n, each in enumerate(ranked)])
    best = (stops - starts).argmin(axis=0)
    for row, ((own, _), tensors) in enumerate(groups.items()):
        near = orders[best[row], starts[best[row], row] : stops[best[row], row]]
        with np.errstate(all="ignore"):
            allowed = roundings[own][near] * _SLACK * sizes[row] + LEAST_F16
            agrees = np.abs(table[near] - wanted[row]).max(axis=1) <= allowed
        yield tensors, [seconds[position].tensor for position in sorted(near[agrees].tolist())]
