"""Statistics of the weights, streamed in chunks on every core."""

import math
from collections.abc import Iterator
from itertools import groupby

from tensordoc.adapters.adapter import Adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.sizes.packing import Packing
from tensordoc.sources.concurrent import concurrently, cores
from tensordoc.structure.groups import Structure
from tensordoc.weights.decoding import Numbers, chunks, decode_narrow, obstacle, sum_of_products
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.ranges import in_stored_order
from tensordoc.weights.statistics import Measurements
from tensordoc.weights.stats import Stats
from tensordoc.weights.updates import update_norms

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_MOST_WORKERS, _REMOTE_WORKERS = 16, 4  # Each holds a chunk, so these bound the memory.
_SAMPLE = 4096  # values of a tensor, for its histogram
_BINS = 24


def workers(is_remote: bool) -> int:
    return _REMOTE_WORKERS if is_remote else min(cores(), _MOST_WORKERS)


def measure(
    checkpoint: Checkpoint, structure: Structure, packing: Packing, adapter: Adapter | None, meter: Meter | None
) -> Measurements:
    selected = structure.tensors
    not_read = {tensor.id: reason for tensor in selected if (reason := obstacle(checkpoint, tensor, packing))}
    tensors = [tensor for tensor in selected if tensor.id not in not_read]
    reader, is_remote = TensorReader(checkpoint), checkpoint.files[0].source.remote
    readable = {tensor.id for tensor in tensors}
    modules = [each for each in (adapter.modules if adapter else ()) if each.has_factors(readable)]
    again = sum(tensor.bytes for each in modules for tensor in each.module.parts.values())
    advance = meter(sum(tensor.bytes for tensor in tensors) + again, is_remote) if meter else lambda _: None

    def measure_chunk(job: tuple[Tensor, int, int]) -> tuple[Tensor, Stats, Numbers]:
        tensor, start, count = job
        numbers = decode_narrow(reader, in_stored_order(tensor), start, count)
        # An odd stride, so that the sample does not follow one column.
        with np.errstate(invalid="ignore"):
            sample = numbers[:: tensor.elements // _SAMPLE | 1].astype(np.float64)
        advance(tensor.bytes * count // tensor.elements)
        return tensor, _summarise(numbers), sample

    def jobs() -> Iterator[tuple[Tensor, int, int]]:
        return ((tensor, *chunk) for tensor in tensors for chunk in chunks(tensor.elements, is_remote))

    stats = dict.fromkeys((tensor.id for tensor in tensors), Stats())
    for tensor, results in groupby(
        concurrently(measure_chunk, jobs(), workers(is_remote)), lambda result: result[0]
    ):
        _, parts, samples = zip(*results, strict=True)
        whole = Stats.merge(parts)
        stats[tensor.id] = whole._replace(histogram=_histogram(np.concatenate(samples), whole))
    norms = update_norms(reader, modules, advance)
    return Measurements(stats, not_read, norms)


def _summarise(numbers: Numbers) -> Stats:
    nan = inf = 0
    with np.errstate(all="ignore"):
        low, high = float(numbers.min()), float(numbers.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            nan, inf = int(np.isnan(numbers).sum()), int(np.isinf(numbers).sum())
            numbers = numbers[np.isfinite(numbers)]
            if not numbers.size:
                return Stats(nan=nan, inf=inf)
            low, high = float(numbers.min()), float(numbers.max())
        zeros = int(np.count_nonzero(numbers == 0))
        numbers, unit = numbers.astype(np.float64), 1.0
        if max(high, -low) > 1e100:  # The squares would overflow.
            unit = max(high, -low)
            numbers /= unit
        mean = float(np.einsum("i->", numbers)) / numbers.size
        variance = sum_of_products(numbers, numbers) / numbers.size - mean**2
        if variance < mean**2:  # The subtraction has cancelled digits, so centre the values first.
            numbers -= mean
            variance = sum_of_products(numbers, numbers) / numbers.size
    return Stats(
        finite=numbers.size,
        min=low,
        max=high,
        mean=mean * unit,
        std=math.sqrt(variance) * unit,
        nan=nan,
        inf=inf,
        zeros=zeros,
    )


def _histogram(sample: Numbers, stats: Stats) -> tuple[int, ...]:
    sample, span = sample[np.isfinite(sample)], stats.max - stats.min
    if not sample.size or not 0 < span < math.inf:
        return ()
    bins = np.minimum(((sample - stats.min) / span * _BINS).astype(np.intp), _BINS - 1)
    return tuple(np.bincount(bins, minlength=_BINS).tolist())
