"""The words in the boxes of a recorded graph. A figure holds for every copy of its box, or is a range."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.graphs.folding import Block, Box
from tensordoc.analysis.graphs.motifs import kernel_of, widths_of
from tensordoc.analysis.graphs.repeats import shared, stride_of
from tensordoc.analysis.graphs.units import Unit
from tensordoc.analysis.metadata.redaction import shown_name
from tensordoc.model import Tensor
from tensordoc.render.drawing.graph import Node

_TIMES, _DASH = "\N{MULTIPLICATION SIGN}", "\N{EN DASH}"
_LONGEST_NAME, _SHORT_LINE = 60, 26  # characters
# Each kind of unit has a title, a colour, and the noun by which a closed box counts it.
_KINDS = {
    "convolution": ("convolution", "convolution", "convolution"),
    "linear": ("linear", "projection", "linear layer"),
    "attention": ("attention", "attention", "attention layer"),
    "feed_forward": ("feed-forward", "feed_forward", "feed-forward network"),
    "experts": ("mixture of experts", "expert", "layer of experts"),
    "recurrent": ("recurrent", "recurrent", "recurrent layer"),
    "lookup": ("embedding", "embedding", "embedding"),
    "excitation": ("squeeze and excite", "modulation", "squeeze-and-excite layer"),
    "table": ("learned vectors", "embedding", ""),
    "product": ("matrix product", "other", ""),
    "norm": ("norm", "norm", ""),
    "resampling": ("resampling", "other", ""),
    "sum": ("sum", "other", ""),
    "multiply": ("multiply", "other", ""),
    "concatenate": ("concatenate", "other", ""),
    "choice": ("one branch or the other", "other", ""),
    "join": ("combine", "other", ""),
    "other": ("", "other", ""),
}
_WIRINGS = {"dense": "each reads all before it", "parallel": "side by side"}
_PILLS = ("norm", "multiply", "concatenate", "choice", "join")


class Words:
    def __init__(self, analysis: Analysis, batch: int) -> None:
        self._checkpoint, self._packing, self._batch = analysis.checkpoint, analysis.packing, batch
        self.drawn: set[int] = set()  # A tensor that several boxes share is listed under the first.

    def node(self, box: Box) -> Node:
        unit = box.copies[0][-1]
        if unit.ports:
            return Node(self._port(unit), shape="port")
        held = [self._tensors(copy) for copy in box.copies]
        counts = [self._packing.parameters_in(tensors) for tensors in held]
        own = dict.fromkeys(tensor.id for tensors in held for tensor in tensors if tensor.id not in self.drawn)
        largest = [tensor for tensor in held[0][:1] if not tensor.details.buffer]
        is_shared = any(tensor.id in self.drawn for tensor in largest)
        self.drawn.update(own)
        if len(box.copies[0]) > 1:
            title, details, style = self._closed(box)
        else:
            title, details, style = _title(unit), self._details(box), _KINDS[unit.kind][1]
            if unit.kind == "sum" and not any(counts):
                return Node(title, shape="sum", tensors=list(own))
            if unit.kind in _PILLS and (unit.kind == "norm" or not any(counts)):
                title = ", ".join(filter(None, (title, unit.activation)))
                return Node(title, [], style, "pill", counts[0] if len(set(counts)) == 1 else None, list(own))
        details = [
            ", ".join(filter(None, (*details, "shared weights" * is_shared))),
            self._macs(box),
            self._size(box),
        ]
        if len(details[0] + details[1]) <= _SHORT_LINE:
            details[:2] = [", ".join(filter(None, details[:2]))]
        if len(set(counts)) > 1:
            details.append(f"{_span(counts, wording.short)} parameters")
        return Node(title, details, style, "box", counts[0] if len(set(counts)) == 1 else None, list(own))

    def parameters(self, block: Block) -> int | None:
        counts = {self._packing.parameters_in(self._tensors(units)) for units in block.places}
        return counts.pop() if len(counts) == 1 else None

    def heading(self, block: Block) -> tuple[str, str]:
        """Returns a frame's title and its remark."""
        units = block.places[0]
        name = self._name(units, is_module=True) if len(block.places) == 1 else ""
        if not block.copies:
            return name or "Module", ""
        title = "Transformer block" if {"attention", "feed_forward"} <= {unit.kind for unit in units} else "Block"
        is_shared = self._tensors(units) == self._tensors(units[: len(units) // block.copies])
        return title, "shared weights" if is_shared else _WIRINGS.get(
            block.wiring, name if title == "Block" else ""
        )

    def _tensors(self, units: Iterable[Unit]) -> list[Tensor]:
        names = dict.fromkeys(name for unit in units for name in unit.tensors)
        owners = dict.fromkeys(self._checkpoint.tensor(name).details.tied_to or name for name in names)
        return sorted(map(self._checkpoint.tensor, owners | names), key=lambda tensor: -tensor.elements)

    def _name(self, units: Sequence[Unit], is_module: bool) -> str:
        """Names the module that holds these units' weights, or else the first and the last of several."""
        largest = (tensors[0] for unit in units if unit.weight and (tensors := self._tensors([unit])))
        paths = [(each.details.alias or each.name).split(".")[:-1] for each in largest if not each.details.buffer]
        if not (paths := list(filter(None, paths))):
            return ""
        depth = shared(min(paths), max(paths))
        ends = (
            [paths[0][:depth]] if is_module and depth else [_child(path, depth) for path in (paths[0], paths[-1])]
        )
        name = " to ".join(dict.fromkeys(_last_steps(path, 3 - len(ends)) for path in ends))
        return wording.shorten(name, _LONGEST_NAME) if any(map(str.isalpha, name)) else ""

    def _closed(self, box: Box) -> tuple[str, list[str], str]:
        kinds = Counter(unit.kind for unit in box.copies[0] if _KINDS[unit.kind][2])
        held = ", ".join(wording.counted(count, _KINDS[kind][2]) for kind, count in kinds.most_common())
        name = self._name(box.copies[0], box.is_module) if len(box.copies) == 1 else ""
        style = (
            "parallel" if "attention" in kinds else _KINDS[max(kinds, key=kinds.__getitem__)][1] if kinds else ""
        )
        if len(kinds) > 1:
            name = name or "Layers"
        return name or held or "Arithmetic", [held] if name else [], style or "other"

    def _details(self, box: Box) -> list[str]:
        unit = box.copies[0][0]
        words = [_agreed(list(facts)) for facts in zip(*(_facts(copy[0]) for copy in box.copies), strict=False)]
        return [", ".join(filter(None, (*words, unit.activation)))]

    def _size(self, box: Box) -> str:
        """A closed box has a size only if nothing leaves it but what its last unit puts out."""
        units = set(box.copies[0])
        if any(
            reader not in units and not reader.is_aside for unit in box.copies[0][:-1] for reader in unit.readers
        ):
            return ""
        shapes = [copy[-1].shape for copy in box.copies]
        if any(not shape or len(shape) != len(shapes[0]) for shape in shapes):
            return ""
        if len(shapes[0]) > 1 and all(shape[0] == self._batch for shape in shapes):
            shapes = [shape[1:] for shape in shapes]
        elif self._batch > 1:  # The samples are mixed into some other axis.
            return ""
        axes = [_span(lengths, _length) for lengths in zip(*shapes, strict=True)]
        return "" if set(axes) == {"?"} else "→ " + f" {_TIMES} ".join(axes)

    def _macs(self, box: Box) -> str:
        costs = [[step.macs for unit in copy for step in unit.steps] for copy in box.copies]
        if any(None in each for each in costs):
            return ""
        totals = [sum(filter(None, each)) // self._batch for each in costs]
        return f"{_span(totals, wording.short)} MACs" if any(totals) else ""

    def _port(self, unit: Unit) -> str:
        names = [_shown(port.name) for port in unit.ports]
        if names[1:]:
            stem = names[0][: shared(min(names), max(names))].rstrip("0123456789")
            return f"{stem}* ({len(names):,} tensors)" if stem else wording.some(names)
        shape = unit.ports[0].shape
        if shape is None:
            return names[0]
        # Exporters make up names for the lengths of an output that they did not work out.
        found = unit.shape if unit.shape and len(unit.shape) == len(shape) else shape
        if unit.kind == "output":
            pairs = zip(shape, found, strict=True)
            shape = tuple(known if self._is_better(known, declared) else declared for declared, known in pairs)
        return f"{names[0]}: " + (f" {_TIMES} ".join(map(_length, shape)) or "scalar")

    def _is_better(self, known: Any, declared: Any) -> bool:
        """A length of 1 may be a free batch size, which the shapes were worked out without."""
        inputs = self._checkpoint.graph.inputs if self._checkpoint.graph else ()
        free = {length for port in inputs for length in port.shape or () if isinstance(length, str)}
        return known is not None and declared not in free - {"?"} and not (free and known == 1)


def _child(path: list[str], depth: int) -> list[str]:
    """Returns the module just below this depth, with its number if it is one of a list."""
    return path[: depth + 1 + "".join(path[depth + 1 : depth + 2]).isdecimal()]


def _last_steps(path: list[str], words: int) -> str:
    starts = [position for position, step in enumerate(path) if not step.isdecimal()]
    return ".".join(path[starts[-words:][0] :] if starts else path)


def _shown(name: str) -> str:
    return wording.shorten(shown_name(name), _LONGEST_NAME)


def _length(length: Any) -> str:
    return f"{length:,}" if type(length) is int else _shown(length)


def _span(values: Sequence[Any], written: Any) -> str:
    if None in values or len({type(value) for value in values}) > 1:
        return "?"
    return _DASH.join(dict.fromkeys(written(end(values)) for end in (min, max)))


def _agreed(facts: list[str]) -> str:
    return facts[0] if len(set(facts)) == 1 else ""


def _title(unit: Unit) -> str:
    layer = unit.layers[0]
    if unit.kind == "other" and unit.step:
        return _shown(unit.step.operator.type)
    title = _KINDS[unit.kind][0] if unit.kind in ("convolution", "linear") else unit.title or _KINDS[unit.kind][0]
    if unit.kind == "convolution" and layer.step:
        attributes, kernel = layer.step.operator.attributes, kernel_of(layer)
        is_transposed = layer.step.row.cost == "transposed" or attributes.get("transposed")
        is_depthwise = attributes.get("group", 1) != 1 and layer.weight[1:2] == (1,)
        size = f"{kernel[0]}-wide" if len(kernel) == 1 else _TIMES.join(map(str, kernel))
        title = " ".join(
            filter(None, (size, "depthwise" * is_depthwise, "transposed" * bool(is_transposed), title))
        )
    elif unit.kind == "feed_forward" and any(each.kind == "multiply" for each in unit.layers):
        title = f"gated {title}"
    return title[:1].upper() + title[1:]


def _facts(unit: Unit) -> Iterator[str]:
    first = unit.layers[0]
    if unit.kind in ("convolution", "resampling"):
        stride = stride_of(first)
        yield f"stride {_TIMES.join(map(str, stride[:1] if len(set(stride)) == 1 else stride))}" if stride else ""
    if unit.kind in ("linear", "feed_forward"):
        linear = [layer for layer in unit.layers if layer.first_kind == "linear"]
        widths = [widths_of(linear[0])[0], *widths_of(linear[-1])][unit.kind == "linear" :]
        yield "" if None in widths else " → ".join(map(_length, widths))
    if unit.kind in ("convolution", "linear"):
        yield unit.title
    elif unit.kind == "feed_forward":
        yield next((layer.activation for layer in unit.layers[:-1] if layer.activation), "")
    elif unit.kind == "attention":
        yield next((_heads(layer) for layer in unit.layers if layer.first_kind == "attention"), "")
    elif unit.kind == "lookup" and len(unit.weight) == 2:
        yield wording.counted(unit.weight[0], "row")
    elif unit.kind == "table" and unit.step:
        yield "added" if unit.step.row.kind == "sum" else "joined on"
    elif unit.kind == "recurrent" and unit.step:
        attributes = unit.step.operator.attributes
        yield wording.counted(layers, "layer") if type(layers := attributes.get("layers")) is int else ""
        yield "both directions" if attributes.get("direction") == "bidirectional" else ""


def _heads(scores: Unit) -> str:
    if scores.step is None:
        return ""
    attributes, queries = scores.step.operator.attributes, scores.step.call.inputs[0]
    heads = attributes.get("num_heads") or attributes.get("q_num_heads")
    # A trace and an exporter both keep the heads on the second of four axes, unless an einsum says otherwise.
    shape = queries.shape if queries and scores.step.row.cost != "einsum" else None
    if shape and len(shape) == 4 and type(shape[1]) is type(shape[3]) is int:
        return f"{wording.counted(shape[1], 'head')} of {shape[3]:,}"
    return wording.counted(heads, "head") if type(heads) is int else ""
