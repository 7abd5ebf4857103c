"""Statistics of the weights, streamed in chunks on every core."""

import math

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.analysis.structure.groups import Structure
from tensordoc.knowledge.packings.coding import Coding
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.codings import coding_of
from tensordoc.weights.decoding import Numbers
from tensordoc.weights.layers import Layer, layer_of, mismatch_warnings, reader_of, run_of
from tensordoc.weights.ranges import in_stored_order
from tensordoc.weights.spans import Chunk, Size, by_spans
from tensordoc.weights.statistics import Measurements
from tensordoc.weights.stats import Stats
from tensordoc.weights.sums import suits_float32, sum_of, sum_of_products
from tensordoc.weights.tokens import row_norms, tied_head_warnings, token_tables, untrained_token_notes

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_SAMPLE = 4096  # values of a tensor, for its histogram
_BINS = 24


def measure(checkpoint: Checkpoint, structure: Structure, packing: Packing, meter: Meter | None) -> Measurements:
    tables = token_tables(structure)

    def in_quickest_order(tensor: Tensor) -> Tensor:
        return tensor if tensor in tables else in_stored_order(tensor)

    layers = {each: layer_of(checkpoint, packing, in_quickest_order(each)) for each in structure.tensors}
    sizes = {
        tensor: _size(tensor, layer, packing) for tensor, layer in layers.items() if not isinstance(layer, str)
    }
    not_read = {t.id: why for t, why in layers.items() if isinstance(why, str) and t.id not in packing.scales}
    del layers
    # A scale is read only for NaN and infinity, and only if its decoded weight does not rule them out.
    decoded = {t.id: coding for t in sizes if isinstance(coding := coding_of(checkpoint, packing, t), Coding)}
    applied = {part.id for coding in decoded.values() for part in coding.tensors()} - decoded.keys()
    tensors = [tensor for tensor in sizes if tensor.id not in applied]
    is_remote = checkpoint.files[0].source.remote
    advance = meter(sum(tensor.bytes for tensor in tensors), is_remote) if meter else lambda _: None

    def measure_span(tensor: Tensor, span: list[Chunk]) -> list[tuple[Stats, Numbers, Numbers]]:
        layer, results = reader_of(checkpoint, packing, in_quickest_order(tensor)), []
        total = sizes[tensor].elements
        stride = total // _SAMPLE | 1  # Odd, so that the sample does not follow one column.
        has_few_digits = tensor.bytes <= 2 * total
        with np.errstate(all="ignore"):
            for start, count in span:
                numbers = run_of(layer, start, count)
                lengths = row_norms(numbers, layer) if tensor in tables else np.empty(0)
                results.append((_summarise(numbers, has_few_digits), numbers[::stride].astype(np.float64), lengths))
                advance(tensor.bytes * count // total)
                del numbers  # The next chunk then gets the same memory, which is still in the processor's cache.
        return results

    stats = dict.fromkeys((tensor.id for tensor in tensors), Stats())
    notes = []
    for tensor, results in by_spans(measure_span, ((each, sizes[each]) for each in tensors), is_remote):
        parts, samples, lengths = zip(*results, strict=True)
        whole = Stats.merge(parts)
        stats[tensor.id] = whole._replace(histogram=_histogram(np.concatenate(samples), whole))
        if tensor in tables:
            notes += untrained_token_notes(checkpoint, tensor, np.concatenate(lengths))
    broken = [each for number, each in decoded.items() if stats[number].nan or stats[number].inf]
    suspects = dict.fromkeys(part for coding in broken for part in coding.tensors() if part.id in applied)
    for tensor, results in by_spans(measure_span, ((t, sizes[t]) for t in suspects if t in sizes), is_remote):
        stats[tensor.id] = Stats.merge([part for part, _, _ in results])
    of_scales = {tensor_id: stats.pop(tensor_id) for tensor_id in sorted(packing.scales & stats.keys())}
    warnings = [*mismatch_warnings(not_read.values()), *tied_head_warnings(checkpoint, structure, packing)]
    return Measurements(stats, not_read, of_scales=of_scales, warnings=warnings, notes=notes)


def _size(tensor: Tensor, layer: Layer, packing: Packing) -> Size:
    is_gathered = tensor.id in packing.packed or bool(tensor.details.strides)
    return Size(layer.rows * layer.columns, layer.columns, is_gathered)


def _summarise(numbers: Numbers, has_few_digits: bool) -> Stats:
    nan = inf = 0
    low, high = float(numbers.min()), float(numbers.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        nan, inf = int(np.isnan(numbers).sum()), int(np.isinf(numbers).sum())
        numbers = numbers[np.isfinite(numbers)]
        if not numbers.size:
            return Stats(nan=nan, inf=inf)
        low, high = float(numbers.min()), float(numbers.max())
    zeros = int(np.count_nonzero(numbers == 0))
    mean, std = _mean_and_deviation(numbers, max(high, -low), has_few_digits)
    return Stats(finite=numbers.size, min=low, max=high, mean=mean, std=std, nan=nan, inf=inf, zeros=zeros)


def _mean_and_deviation(numbers: Numbers, largest: float, has_few_digits: bool) -> tuple[float, float]:
    if not largest:
        return 0.0, 0.0
    mean = sum_of(numbers, has_few_digits) / numbers.size
    squares = sum_of_products(numbers, numbers)
    variance = squares / numbers.size - mean * mean
    # Beside a large mean, that subtraction has cancelled too many digits.
    if suits_float32(squares) and variance > mean * mean:
        return mean, math.sqrt(variance)
    unit = 2.0 ** (math.frexp(largest)[1] - 1)  # Dividing by it is exact, and keeps the squares in range.
    scaled = numbers.astype(np.float64) / unit
    mean = float(scaled.mean())
    scaled -= mean
    return mean * unit, math.sqrt(sum_of_products(scaled, scaled) / numbers.size) * unit


def _histogram(sample: Numbers, stats: Stats) -> tuple[int, ...]:
    sample, span = sample[np.isfinite(sample)], stats.max - stats.min
    if not sample.size or not 0 < span < math.inf:
        return ()
    bins = np.minimum(((sample - stats.min) / span * _BINS).astype(np.intp), _BINS - 1)
    return tuple(np.bincount(bins, minlength=_BINS).tolist())
