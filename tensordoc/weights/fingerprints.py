"""A few values of each tensor, by which to find it in another model under any name."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import LEAST_F16
from tensordoc.reading.sources.concurrent import concurrently
from tensordoc.weights.decoding import decode, obstacle
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.spans import workers

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_SAMPLES = 6
_RUN = 256  # elements read for each sample: a multiple of every block size
_SLACK = 4  # A few values may be rounded by more than the whole tensor is.


class Fingerprint(NamedTuple):
    tensor: Tensor
    values: list[float]
    is_uniform: bool  # Every value that was read is the same.


def fingerprints(model: Checkpoint, packing: Packing, tensors: Sequence[Tensor]) -> dict[int, Fingerprint]:
    """Returns a fingerprint for each tensor that can be decoded, keyed by the tensor's id."""
    reader = TensorReader(model)

    def take(tensor: Tensor) -> Fingerprint:
        places = [divmod(position, _RUN) for position in _positions(model, tensor)]
        runs = {
            run: np.nan_to_num(decode(reader, tensor, run * _RUN, min(_RUN, tensor.elements - run * _RUN)))
            for run in dict(places)
        }
        values = [float(runs[run][offset]) for run, offset in places]
        return Fingerprint(tensor, values, is_uniform=all((run == values[0]).all() for run in runs.values()))

    readable = [tensor for tensor in tensors if tensor.elements and not obstacle(model, tensor, packing)]
    taken = concurrently(take, readable, workers(model.files[0].source.remote))
    return {fingerprint.tensor.id: fingerprint for fingerprint in taken}


def _positions(model: Checkpoint, tensor: Tensor) -> list[int]:
    """A matrix is sampled along its diagonal, which a transpose leaves as it is."""
    shape = without_ones(model.torch_shape(tensor))
    length, step = tensor.elements, 1
    if len(shape) == 2:
        columns = shape[0] if tensor.details.is_transposed else shape[1]
        length, step = min(shape), columns + 1
    return [sample * (length - 1) // (_SAMPLES - 1) * step for sample in range(_SAMPLES)]


def are_near(first: Fingerprint, second: Fingerprint, error: float) -> bool:
    """Returns whether the samples are within this relative error of each other."""
    return not first.is_uniform and math.dist(first.values, second.values) < error * math.hypot(*first.values)


def look_alike(
    firsts: Sequence[Fingerprint], seconds: Sequence[Fingerprint], rounding_between: Callable[[str, str], float]
) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """Yields each of `firsts` with the tensors of `seconds` that agree with it as closely as their types allow."""
    table = np.array([second.values for second in seconds]).reshape(-1, _SAMPLES)
    roundings = {
        own: np.array([rounding_between(own, second.tensor.type) for second in seconds])
        for own in {first.tensor.type for first in firsts}
    }
    for first in firsts:
        with np.errstate(all="ignore"):
            allowed = roundings[first.tensor.type] * _SLACK * max(map(abs, first.values)) + LEAST_F16
            agrees = np.abs(table - first.values).max(axis=1) <= allowed
        yield first.tensor, [seconds[position].tensor for position in np.flatnonzero(agrees).tolist()]
