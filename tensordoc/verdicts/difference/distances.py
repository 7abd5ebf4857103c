"""How far apart the weights of pairs of tensors are."""

import math
import sys
from collections.abc import Mapping, Sequence

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.sources.concurrent import concurrently
from tensordoc.verdicts.difference.changes import Distance, Explanation
from tensordoc.verdicts.difference.sides import Sides
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.weights.decoding import is_too_large_to_gather
from tensordoc.weights.differences import Sums, same_bytes, sums_of_chunks
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.importance import Importance
from tensordoc.weights.layers import layer_of, rows_and_columns
from tensordoc.weights.ranges import in_stored_order, is_whole
from tensordoc.weights.rounding import Evidence, Probe
from tensordoc.weights.spans import Chunk, Size, by_spans, workers

_WIDE_INTEGERS = ("I64", "U64")  # Float64 cannot tell every two of them apart.


def distances(
    sides: Sides, pairs: Sequence[Pair], meter: Meter | None, importances: Mapping[Pair, Importance]
) -> tuple[list[Distance], dict[str, str]]:
    """Returns the distance of each pair that can be compared, and the reason for each other pair, keyed by name."""
    models, packings = sides.models, sides.packings
    remote = [model.files[0].source.remote for model in models]
    is_remote = any(remote)
    counted = remote if is_remote else [True, True]  # The size announced for a download leaves out a local side.

    def size(pair: Pair) -> int:
        tensors = (pair.before, pair.after)
        return sum(tensor.bytes for tensor, is_counted in zip(tensors, counted, strict=True) if is_counted)

    obstacles = {pair: reason for pair in pairs if (reason := _why_not_decoded(models, packings, pair))}
    # Bytes are compared first, since equal ones need no decoding. Unequal ones are then read again, so a remote
    # pair skips this step unless only its bytes can settle it.
    tried = [pair for pair in pairs if not is_remote or pair in obstacles or pair.after.type in _WIDE_INTEGERS]
    # Equal codes may have other scales, so a packed pair is decoded wherever it can be.
    tried = [pair for pair in tried if pair in obstacles or not _is_packed(packings, pair)]
    by_bytes = dict.fromkeys(pair for pair in tried if _have_like_bytes(models, packings, pair))
    total = sum(size(pair) for pair in pairs if pair in by_bytes or pair not in obstacles)
    advance = meter(total, is_remote) if meter else lambda _: None

    def compare_bytes(pair: Pair) -> Distance | None:
        """Returns a distance of zero if the bytes are the same, and None if they are not."""
        readers = [TensorReader(model) for model in models]
        sums = same_bytes(readers, _aligned(pair), is_remote, decodes=pair not in obstacles)
        advance(size(pair) if sums or pair in obstacles else 0)
        return sums and _distance(pair, sums, "identical", pair in importances)

    def compare_values(pair: Pair, span: list[Chunk]) -> list[tuple[Sums, Evidence]]:
        before, after = _aligned(pair)
        aligned = pair._replace(before=before, after=after)
        layers = sides.layers(aligned)
        unmerged = sides.layers(aligned, is_merged=False)[0] if pair.merge else None
        probe = Probe(layers, sides.allowance(pair))
        sums = sums_of_chunks(layers, span, importances.get(pair), probe, unmerged)
        advance(size(pair) * sum(count for _, count in span) // pair.weights)
        return [(Sums.total(sums), probe.evidence())]

    found = {each.pair: each for each in concurrently(compare_bytes, by_bytes, workers(is_remote)) if each}
    rest = [pair for pair in pairs if pair not in found and pair not in obstacles]
    for pair, parts in by_spans(compare_values, ((pair, _size(models, pair)) for pair in rest), is_remote):
        sums, evidence = Sums.total([each for each, _ in parts]), Evidence.total([each for _, each in parts])
        if _is_out_of_range(pair, sums, bytes_differ=pair in by_bytes):
            obstacles[pair] = "its values are too large or too small to square"
            continue
        found[pair] = _distance(pair, sums, sides.explain(pair, sums, evidence), pair in importances)
        if pair.after.type in _WIDE_INTEGERS and pair in by_bytes and not found[pair].relative_error:
            # Their bytes showed that they differ.
            found[pair] = Distance(pair, sys.float_info.epsilon, 1.0, "nothing", sums)
    not_compared = {
        pair.after.name: f"their bytes differ; {reason}" if pair in by_bytes else reason
        for pair, reason in obstacles.items()
        if pair not in found
    }
    return [found[pair] for pair in pairs if pair in found], not_compared


def _why_not_decoded(models: Sequence[Checkpoint], packings: Sequence[Packing], pair: Pair) -> str | None:
    if pair.is_reshaped:
        return "its shape changed"
    if pair.before.id in packings[0].scales or pair.after.id in packings[1].scales:
        return "it is a part of a packing, and no weight"
    for layer, tensor in zip(map(layer_of, models, packings, pair[:2]), pair[:2], strict=True):
        if isinstance(layer, str):
            return layer
        if layer.rows * layer.columns != tensor.weights:
            return "its shape changed"
    if pair.is_as_stored and pair.before.weights != pair.after.weights:
        return "its shape changed"
    return "too large a view to gather" if any(map(is_too_large_to_gather, models, _aligned(pair))) else None


def _is_packed(packings: Sequence[Packing], pair: Pair) -> bool:
    return pair.before.id in packings[0].packed or pair.after.id in packings[1].packed


def _size(models: Sequence[Checkpoint], pair: Pair) -> Size:
    tensors = _aligned(pair)
    row = max(rows_and_columns(model.torch_shape(each))[1] for model, each in zip(models, tensors, strict=True))
    is_gathered = any(
        each.details.strides or each.details.is_transposed or each.details.packed_shape for each in tensors
    )
    return Size(pair.weights, pair.derivation.shape[-1] if pair.derivation else row, is_gathered)


def _aligned(pair: Pair) -> tuple[Tensor, Tensor]:
    """Returns the two tensors, to be read in the same order.

    If they are laid out alike, that is the order on disk.
    """
    before, after = pair.before, pair.after
    layouts = {(each.shape, each.details.strides, each.details.is_transposed) for each in (before, after)}
    if len(layouts) == 1 and pair.is_as_stored and not (before.details.packed_shape or after.details.packed_shape):
        return in_stored_order(before), in_stored_order(after)
    return before, after


def _have_like_bytes(models: Sequence[Checkpoint], packings: Sequence[Packing], pair: Pair) -> bool:
    """Returns whether comparing the stored bytes is possible and means something."""
    is_alike = (pair.before.type, pair.before.bytes) == (pair.after.type, pair.after.bytes)
    if pair.is_reshaped or not (is_alike and pair.is_as_stored):
        return False
    packed = packings[0].packed.get(pair.before.id), packings[1].packed.get(pair.after.id)
    if models[0].endian != models[1].endian or len({each and each.scheme for each in packed}) > 1:
        return False
    if any(packed) and (pair.before_index or pair.after_index):
        return False
    is_turned = pair.before.details.is_transposed != pair.after.details.is_transposed
    if is_turned or any(map(is_too_large_to_gather, models, _aligned(pair))):
        return False
    return all(
        model.files[tensor.file].source.serves_ranges and is_whole(model, tensor)
        for model, tensor in zip(models, (pair.before, pair.after), strict=True)
    )


def _is_out_of_range(pair: Pair, sums: Sums, bytes_differ: bool) -> bool:
    """Only float64 has values whose squares float64 cannot hold."""
    has_faults = sums.nans_before or sums.nans_after or sums.infinities_before or sums.infinities_after
    if has_faults or "F64" not in (pair.before.type, pair.after.type):
        return False
    squares = sums.before + sums.after + sums.change
    return not math.isfinite(squares) or (bytes_differ and not squares)


def _distance(pair: Pair, sums: Sums, explanation: Explanation, is_weighted: bool) -> Distance:
    faults = (
        ("NaN", math.nan, sums.nans_before, sums.nans_after),
        ("infinite", math.inf, sums.infinities_before, sums.infinities_after),
    )
    for fault, error, in_before, in_after in faults:
        if in_before or in_after:
            return Distance(
                pair,
                relative_error=error,
                cosine=None,
                explanation="nothing",
                sums=sums,
                weighted_error=error if is_weighted else None,
                non_finite=fault,
                is_non_finite_before=bool(in_before),
                is_non_finite_after=bool(in_after),
            )
    weighted = _root_of_ratio(sums.weighted_change, sums.weighted_before) if is_weighted else None
    error = _root_of_ratio(sums.change, sums.before)
    return Distance(pair, error, _cosine(sums), explanation, sums, weighted)


def _root_of_ratio(change: float, before: float) -> float:
    if not change:
        return 0.0
    return math.sqrt(change / before) if before else math.inf


def _cosine(sums: Sums) -> float | None:
    if not sums.change:
        return 1.0
    if not (sums.before and sums.after):
        return None
    return max(-1.0, min(sums.both / math.sqrt(sums.before) / math.sqrt(sums.after), 1.0))
