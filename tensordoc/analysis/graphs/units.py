"""Steps gathered into units: the layers, and the places where two streams meet. The rest is glue between them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc.analysis.graphs.steps import Run, Step, Value
from tensordoc.model import Port

JOINS = ("sum", "multiply", "concatenate", "choice", "join")
_ALWAYS_UNITS = ("convolution", "recurrent", "attention", "experts", "norm", "resampling", "other")
_MOST_PORTS, _LONGEST_NORM = 6, 6
_TIMES_ITS_INPUT = {"sigmoid": "SiLU", "hard sigmoid": "hard swish"}


class Unit:
    def __init__(self, kind: str, step: Step | None = None) -> None:
        self.kind, self.step = kind, step
        self.sources: dict[Unit, str] = {}  # each with the activation that lies on the way from it
        self.readers: dict[Unit, None] = {}
        self.operands: list[tuple[Unit, ...]] = []  # the sources of each input of its step
        self.steps: list[Step] = []
        self.layers = [self]  # These are the units that were merged into it, and it keeps their first kinds.
        self.first_kind, self.title = kind, step.row.title if step else ""
        self.weight: tuple[int, ...] = ()  # the shape of the largest that its step takes
        self.shape: Any = step.outputs[0].known.shape if step and step.outputs else None
        self.activation = ""
        self.looks_at: Unit | None = None  # what cross-attention makes its keys from
        self.ports: list[Port] = []
        self.is_aside = False  # It is a mask, an index or a cache, and so no stream of its own.

    def read(self, sources: Mapping["Unit", str]) -> None:
        for source, activation in sources.items():
            if source is not self:
                self.sources.setdefault(source, activation)
                source.readers[self] = None

    @property
    def streams(self) -> list["Unit"]:
        return [source for source in self.sources if not source.is_aside]

    @property
    def only_reader(self) -> "Unit | None":
        readers = [reader for reader in self.readers if not reader.is_aside]
        return readers[0] if len(readers) == 1 else None

    @property
    def tensors(self) -> dict[str, None]:
        used = (value for step in self.steps for value in step.inputs)
        return dict.fromkeys(value.tensor for value in used if value.tensor)


class _Origin(NamedTuple):
    """This says where a value comes from, and what has been done to it since."""

    sources: tuple[Unit, ...] = ()
    activation: str = ""
    norm: str = ""  # It was divided by the root of a mean, so a learned scale would complete a norm.
    weight: Value | None = None  # the largest learned tensor in a value that has no sources


_CONSTANT = _Origin()


def units_of(run: Run, outputs: Sequence[Port], parameters: Mapping[str, int]) -> list[Unit]:
    """Returns the units in the order in which they run, from the inputs to the outputs."""
    return _Gatherer(run, parameters).gather(outputs)


class _Gatherer:
    def __init__(self, run: Run, parameters: Mapping[str, int]) -> None:
        self._run, self._parameters = run, parameters
        self._steps = _needed(run)
        self._origins: dict[Value, _Origin] = {}
        self._owners: dict[Step, Unit] = {}
        self._units: list[Unit] = []
        self._roots, self._inner_means = _norms_written_out(self._steps)

    def gather(self, outputs: Sequence[Port]) -> list[Unit]:
        for unit, values in _ports("input", self._run.input_ports, self._run.inputs):
            unit.is_aside |= not unit.ports[0].type.startswith(("F", "BF", "C"))
            self._origins |= dict.fromkeys(values, _Origin((unit,)))
            self._units.append(unit)
        for step in self._steps:
            origin = self._visit(step, [self._origin(value) for value in step.inputs])
            carried = step.outputs[:1] if step.row.shape == "dynamic_quantize_linear" else step.outputs
            for value in carried:
                self._origins[value] = origin
        for unit, values in _ports("output", outputs, self._run.outputs):
            for origin in map(self._origin, values):
                unit.read(dict.fromkeys(origin.sources, origin.activation))
            self._units.append(unit)
        self._share_out_glue()
        for unit in self._units:
            met = {reader.sources[unit] for reader in unit.readers}
            unit.activation = met.pop() if len(met) == 1 and not unit.ports else ""
        return self._units

    def _origin(self, value: Value) -> _Origin:
        if value.tensor:
            return _Origin(weight=value) if self._parameters.get(value.tensor) else _CONSTANT
        return self._origins.get(value, _CONSTANT)

    def _visit(self, step: Step, origins: list[_Origin]) -> _Origin:
        if step.row.kind == "size":
            return _CONSTANT
        weights = [origin.weight for origin in origins if origin.weight]
        weight = max(weights, key=lambda each: self._parameters[each.tensor]) if weights else None
        live = [origin for origin in origins if origin.sources]
        if not live:
            return _Origin(weight=weight) if weight else _CONSTANT
        sources = live[0].sources
        if live[1:]:
            sources = tuple(dict.fromkeys(source for origin in live for source in origin.sources))
        streams = [source for source in sources if not source.is_aside]
        if kind := self._kind(step, origins, streams, weight):
            return _Origin((self._add(kind, step, origins, weight),))
        if weight and streams and streams[0].weight:  # It is a bias or a scale.
            self._owners[step] = streams[0]
        norm = self._roots.get(step) or next((origin.norm for origin in live if origin.norm), "")
        return _Origin(sources, _activation(step, live), norm)

    def _kind(self, step: Step, origins: list[_Origin], streams: list[Unit], weight: Value | None) -> str:
        """Returns "" for glue."""
        kind = step.row.kind
        if kind == "lookup" and weight:
            return kind
        if not streams and not weight:
            return kind if kind in _ALWAYS_UNITS else ""
        if kind == "product":
            return kind if sum(bool(origin.sources) for origin in origins) > 1 and not weight else "linear"
        if kind in _ALWAYS_UNITS:
            return kind
        if len(streams) > 1:
            return kind if kind in JOINS else "join"
        if kind == "mean" and step not in self._inner_means:
            return "resampling"
        if not weight or not streams:
            return ""
        if kind == "multiply" and any(origin.norm for origin in origins):
            return "norm"
        is_table = sum(length > 1 for length in weight.known.shape) > 1 and streams[0].kind != "product"
        return "table" if kind == "concatenate" or (kind == "sum" and is_table) else ""

    def _add(self, kind: str, step: Step, origins: list[_Origin], weight: Value | None) -> Unit:
        unit = self._owners[step] = Unit(kind, step)
        unit.operands = [origin.sources for origin in origins]
        unit.weight = weight.known.shape if weight else ()
        for origin in origins:
            unit.read(dict.fromkeys(origin.sources, origin.activation))
            if kind == "norm" and not unit.title:
                unit.title = origin.norm
        self._units.append(unit)
        return unit

    def _share_out_glue(self) -> None:
        """Glue, and the work done on weights alone, belongs to the first unit that needs it."""
        inherited: dict[Step, Unit] = {}
        for step in reversed(self._steps):
            owner = self._owners.get(step) or inherited.get(step)
            if owner is None and step.outputs:
                owner = next((each for each in self._origin(step.outputs[0]).sources if not each.ports), None)
            if owner:
                owner.steps.append(step)
                for value in step.inputs:
                    if value.maker:
                        inherited[value.maker] = owner


def _needed(run: Run) -> list[Step]:
    """Leaves out the steps on which no output depends."""
    wanted = {value.maker for value in run.outputs}
    for step in reversed(run.steps):
        if step in wanted:
            wanted.update(value.maker for value in step.inputs)
    return [step for step in run.steps if step in wanted or (step.outputs and not run.outputs)]


def _norms_written_out(steps: Iterable[Step]) -> tuple[dict[Step, str], set[Step]]:
    """Finds the roots of means, each with the name of its norm, and those means, which are no pooling."""
    roots, inner = {}, set()
    for root in (step for step in steps if step.row.kind == "root"):
        means, front = set(), {root}
        for _ in range(_LONGEST_NORM):
            makers = {value.maker for step in front for value in step.inputs if value.maker}
            means |= {step for step in makers if step.row.kind == "mean"}
            front = {step for step in makers if step.row.kind in ("glue", "mean") or not means}
        if means:
            is_of_rows = all(map(_is_over_last_axis, means))
            roots[root] = "norm" if not is_of_rows else "LayerNorm" if len(means) > 1 else "RMSNorm"
            inner |= means
    return roots, inner


def _is_over_last_axis(mean: Step) -> bool:
    before, after = (values[0].known.shape if values else None for values in (mean.inputs, mean.outputs))
    return mean.operator.attributes.get("axes") == (-1,) or bool(before and after == (*before[:-1], 1))


def _activation(step: Step, live: list[_Origin]) -> str:
    """An exporter may write an activation out as several operators."""
    kind, before = step.row.kind, next((origin.activation for origin in live if origin.activation), "")
    if kind == "activation":
        return "Mish" if (before, step.row.title) == ("softplus", "tanh") else step.row.title
    if kind == "clip":
        bounds = [each.items for each in step.call.inputs[1:] if each]
        bounds = bounds or [(step.call.attributes.get(name),) for name in ("min", "max")]
        return "ReLU6" if bounds == [(0,), (6,)] else before
    if kind != "multiply" or before in ("", "GELU", "Mish", "softmax"):
        return before
    if sum(not all(source.is_aside for source in origin.sources) for origin in live) < 2:
        return before
    for one, other in (step.inputs[:2], step.inputs[1::-1]):
        if one.maker and one.maker.inputs[:1] == [other] and before in _TIMES_ITS_INPUT:
            return _TIMES_ITS_INPUT[before]
        if one.maker and one.maker.row.kind == "sum" and before == "tanh":
            return "GELU"
    return "gated"


def _ports(kind: str, ports: Sequence[Port], values: Sequence[Value]) -> Iterator[tuple[Unit, list[Value]]]:
    """The many numbered ports of a cache make one unit, and so do all ports after the first few."""
    families: dict[str, list[tuple[Port, Value]]] = {}
    for port, value in zip(ports, values, strict=True):
        family = (
            re.sub(r"(?<=[A-Za-z])[._][0-9]+(?:[._].*)?$", "", port.name) if len(ports) > _MOST_PORTS else port.name
        )
        is_cache = re.match(r"(past_key_values|present)\.", port.name)
        families.setdefault(is_cache[1] if is_cache else family, []).append((port, value))
    groups = list(families.values())
    groups[_MOST_PORTS:] = filter(None, [[member for group in groups[_MOST_PORTS:] for member in group]])
    for position, group in enumerate(groups):
        unit = Unit(kind)
        unit.ports = [port for port, _ in group]
        unit.is_aside = len(group) > 1 and position > 0
        unit.shape = group[0][1].known.shape
        yield unit, [value for _, value in group]
