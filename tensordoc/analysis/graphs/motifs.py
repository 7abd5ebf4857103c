"""Units merged into what a paper would draw as one box: attention, a feed-forward network, a convolution and norm.

A unit is only ever merged into its one reader, so the order stays one in which the units could run.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tensordoc.analysis.graphs.units import JOINS, Unit

_MOST_HOPS = 6


def merge_motifs(units: Sequence[Unit]) -> list[Unit]:
    for merge in (_attention, _with_norm, _feed_forward, _excitation, _joins):
        for unit in units:
            if unit.layers:
                merge(unit)
    return [unit for unit in units if unit.layers]


def _absorb(unit: Unit, source: Unit) -> None:
    del unit.sources[source]
    for earlier in source.sources:
        del earlier.readers[source]
    unit.read(source.sources)
    for reader in source.readers:
        if reader is not unit:  # It is the port of a cache.
            reader.read({unit: reader.sources.pop(source)})
    unit.layers, source.layers = source.layers + unit.layers, []
    unit.steps += source.steps


def _feeders(unit: Unit, *kinds: str) -> list[Unit]:
    """Returns the sources of these kinds that nothing else reads."""
    return [source for source in unit.sources if source.kind in kinds and source.only_reader is unit]


def kernel_of(unit: Unit) -> tuple[int, ...]:
    if unit.first_kind != "convolution" or not unit.step or not unit.step.call.inputs[1:]:
        return ()
    position = unit.step.row.operands[1]
    known = unit.step.call.inputs[position : position + 1]
    return tuple((known and known[0] and known[0].shape) or ())[2:]


def _is_projection(unit: Unit) -> bool:
    return unit.kind == "linear" or (unit.kind == "convolution" and set(kernel_of(unit)) == {1})


def _scores_of(unit: Unit) -> Unit | None:
    """Returns the product whose softmax this product takes."""
    found = next((source for source in unit.streams if unit.sources[source] == "softmax"), None)
    for _ in range(_MOST_HOPS):
        if found is None or found.kind == "product":
            return found
        found = next((source for source in found.streams if source.kind in ("product", *JOINS)), None)
    return None


def _attention(unit: Unit) -> None:
    scores = unit if unit.first_kind == "attention" else _scores_of(unit) if unit.kind == "product" else None
    if scores is None:
        return
    (title, looks_at), after = _kind_of_attention(scores), unit.only_reader
    if after and after.kind == "sum" and all(set(each.streams) <= set(unit.streams) for each in after.streams):
        for source in _feeders(after, "product", "linear"):  # Relative positions are added to the values.
            _absorb(after, source)
        unit = after
    inside = {source for layer in unit.layers for operand in layer.operands for source in operand}
    has_projections = (
        unit is scores and len(unit.weight) == 2 and bool(unit.step and unit.step.row.cost == "unknown")
    )
    while not has_projections and (ready := [each for each in _inner_feeders(unit) if each in inside]):
        for source in ready:
            inside.update(() if _is_projection(source) else source.sources)
            _absorb(unit, source)
    last = unit.only_reader
    if last and _is_projection(last) and last.streams == [unit]:
        _absorb(last, unit)
        unit = last
    unit.kind, unit.title, unit.looks_at = "attention", title, looks_at
    scores.first_kind = "attention"


def _inner_feeders(unit: Unit) -> Iterator[Unit]:
    for source in _feeders(unit, "product", "linear", "convolution", "norm", "table", *JOINS):
        if source.kind != "convolution" or _is_projection(source):
            yield source


def _kind_of_attention(scores: Unit) -> tuple[str, Unit | None]:
    origins = [_projected_from(operand) for operand in scores.operands[:2]]
    if len(origins) < 2 or origins[0] is None or origins[1] is None:
        return "attention", None
    queries, keys = origins[0], origins[1]
    for _ in range(_MOST_HOPS):  # Some models make their keys from a smaller copy of the same stream.
        if keys is queries:
            return "self-attention", None
        keys = next(iter(keys.streams), keys)
    return "cross-attention", origins[1]


def _projected_from(sources: Sequence[Unit]) -> Unit | None:
    for _ in range(_MOST_HOPS):
        if (unit := next((source for source in sources if not source.is_aside), None)) is None:
            break
        if _is_projection(unit):
            return unit.streams[0] if len(unit.streams) == 1 else None
        if unit.kind not in ("norm", *JOINS):
            break
        sources = unit.streams
    return None


def _with_norm(unit: Unit) -> None:
    if unit.kind != "norm" or len(unit.streams) != 1:
        return
    for source in _feeders(unit, "convolution", *(("linear",) if unit.title == "batch norm" else ())):
        if not unit.sources[source] and len(source.layers) == 1:
            _absorb(unit, source)
            unit.kind = source.kind


def widths_of(layer: Unit) -> tuple[int | None, int | None]:
    """Returns how many features a linear layer takes and gives."""
    step = layer.step
    known = step.call.inputs[step.row.operands[0] :][:1] if step else []
    shapes = (known[0].shape if known and known[0] else None, step and step.outputs[0].known.shape)
    taken, given = (shape[-1] if shape and type(shape[-1]) is int else None for shape in shapes)
    return taken, given


def _feed_forward(unit: Unit) -> None:
    """It widens the stream, applies an activation or a gate, and narrows the stream again."""
    if unit.kind != "linear" or len(unit.layers) > 1 or len(unit.streams) != 1:
        return
    for middle in _feeders(unit, "linear", "multiply"):
        first = [middle] if middle.kind == "linear" else _feeders(middle, "linear")
        is_whole = middle.kind == "linear" or (
            first == middle.streams and len({(*each.streams,) for each in first}) == 1
        )
        if not is_whole or not any(each.activation for each in first) or any(each.layers[1:] for each in first):
            continue
        if widths_of(first[0])[0] == widths_of(unit)[1] and sorted(first[0].weight)[:1] == sorted(unit.weight)[:1]:
            for source in dict.fromkeys([middle, *first]):
                _absorb(unit, source)
            unit.kind = "feed_forward"


def _excitation(unit: Unit) -> None:
    """A stream is pooled and passed through a small network, whose sigmoid then scales the stream itself."""
    if unit.kind != "multiply" or len(unit.streams) != 2:
        return
    for gate, stream in (unit.streams, unit.streams[::-1]):
        path = [unit, gate]
        while len(path) < _MOST_HOPS and path[-1].kind in ("convolution", "linear", "feed_forward"):
            path += path[-1].streams[:1] if len(path[-1].streams) == 1 else [unit]
        is_line = all(earlier.only_reader is later for later, earlier in pairwise(path))
        is_pooled = path[-1].kind == "resampling" and path[-1].streams == [stream] and len(path) > 2
        if is_line and is_pooled and gate.activation.endswith("sigmoid"):
            for source in path[1:]:
                _absorb(unit, source)
            unit.kind = "excitation"
            return


def _joins(unit: Unit) -> None:
    """Several sums in a row are one sum, and arithmetic of other kinds is not worth a box for each step."""
    if unit.kind not in JOINS:
        return
    alike = (unit.kind,) if unit.kind in ("sum", "choice") else ("multiply", "concatenate", "join")
    for source in _feeders(unit, *alike):
        if not source.activation:
            unit.kind = unit.kind if source.kind == unit.kind else "join"
            _absorb(unit, source)
