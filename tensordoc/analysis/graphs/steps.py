"""A graph as one list of steps, each with its shapes and its cost. Subgraphs and functions are written out."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from tensordoc.analysis.graphs.costs import cost_of
from tensordoc.analysis.graphs.shapes import UNKNOWN, Call, Known, infer
from tensordoc.knowledge.graph_operators import OperatorRow, operator_row
from tensordoc.model import Port
from tensordoc.reading.computation import Computation, Operator

_BATCH = r"(?i).*batch.*|n|b|bs"
# The names that exporters make up say nothing, so such an axis is the batch if it comes first.
_UNNAMED = r"\?|None|unk_+[0-9]+|[sud][0-9]+|.*_dynamic_axes_[0-9]+|Dynamic.*"
_DEEPEST_CALL, _MOST_STEPS = 32, 500_000


class Value:
    """A value is a tensor in the graph. Names may repeat in subgraphs, but each value is its own object."""

    __slots__ = ("known", "maker", "tensor")

    def __init__(self, known: Known = UNKNOWN, tensor: str = "") -> None:
        self.known, self.tensor = known, tensor
        self.maker: Step | None = None


class Step:
    __slots__ = ("call", "inputs", "macs", "operator", "outputs", "row")

    def __init__(self, operator: Operator, row: OperatorRow, call: Call, inputs: list[Value]) -> None:
        self.operator, self.row, self.call, self.inputs = operator, row, call, inputs
        self.outputs: list[Value] = []
        self.macs: int | None = 0


class Cost(NamedTuple):
    macs: int | None  # for one sample
    free_axes: Sequence[str] = ()  # These and the next two say why it is unknown.
    is_conditional: bool = False
    obstacle: str = ""  # the type of the first operator whose cost or shape could not be told


class Run:
    """This is one pass through a graph, in which a free batch size is 1."""

    def __init__(self, computation: Computation) -> None:
        self.steps: list[Step] = []
        self._functions, self._is_conditional = computation.functions, False
        self.input_ports = [port for port in computation.inputs if port.name not in computation.stored]
        batch = batch_axes(self.input_ports)
        self.inputs = [Value(Known(_of_one_sample(port, batch))) for port in self.input_ports]
        names = {port.name: value for port, value in zip(self.input_ports, self.inputs, strict=True)}
        self.outputs = self._follow(computation, names, {}, 0)
        self.batch = 1 if batch else self._fixed_batch()

    def _fixed_batch(self) -> int:
        """The first axis of the first input is the batch if an output has it too, or if there is only a loss."""
        first = next((value.known.shape for value in self.inputs if len(value.known.shape or ()) > 1), None)
        if first is None or not all(type(length) is int and length for length in first[:2]):
            return 1
        inner = next(filter(None, map(_batch_of, self.steps)), None)
        if len(first) == 3 and inner == first[1] != first[0]:  # Sequences may come with time as their first axis.
            return int(first[1])
        leading = {value.known.shape[0] for value in self.outputs if value.known.shape}
        return int(first[0]) if first[0] in leading or not leading else 1

    @property
    def cost(self) -> Cost:
        blocked = next((step for step in self.steps if step.macs is None), None)
        if blocked is None and not self._is_conditional:
            return Cost(sum(step.macs or 0 for step in self.steps) // self.batch)
        if blocked is None or (free := list(dict.fromkeys(self._free_axes()))) == []:
            return Cost(None, (), self._is_conditional, _first_obstacle(blocked) if blocked else "")
        return Cost(None, free)

    def _free_axes(self) -> Iterator[str]:
        for port, value in zip(self.input_ports, self.inputs, strict=True):
            if value.known.shape is None:
                yield f"the shape of {port.name}"
            for axis, length in enumerate(value.known.shape or ()):
                if type(length) is not int:
                    yield length or f"axis {axis} of {port.name}"

    def _follow(
        self, graph: Computation, names: MutableMapping[str, Value], given: Mapping[str, Any], depth: int
    ) -> list[Value]:
        """Adds the graph's steps, and returns its outputs. `given` are the attributes of a function's caller."""
        for name, stored in graph.stored.items():
            names[name] = Value(Known(stored.shape, stored.items), stored.tensor)
        for operator in in_running_order(graph.operators):
            if operator.type == "Constant" and operator.outputs and operator.outputs[0] in graph.stored:
                continue
            if depth:
                operator = operator._replace(attributes=resolved(operator.attributes, given))
            inputs = [names.get(name) or Value() if name else None for name in operator.inputs]
            function = self._functions.get((operator.domain, operator.type))
            if function and depth < _DEEPEST_CALL and len(self.steps) < _MOST_STEPS:
                own = {port.name: value for port, value in zip(function.inputs, inputs, strict=False) if value}
                self._step(Operator("Identity", "", "", (), (), {}), [])  # Even empty calls count to the limit.
                outputs = self._follow(function, own, operator.attributes, depth + 1)
            elif operator.attributes and (bodies := operator.subgraphs):
                outputs = self._control(operator, bodies, inputs, names, given, depth + 1)
            else:
                outputs = self._step(operator, inputs, graph.shapes)
            names.update(zip(operator.outputs, outputs, strict=False))
        return [names.get(port.name) or Value() for port in graph.outputs]

    def _control(
        self,
        operator: Operator,
        bodies: list[Computation],
        inputs: list[Value | None],
        names: MutableMapping[str, Value],
        given: Mapping[str, Any],
        depth: int,
    ) -> list[Value]:
        """Each body is followed once. A loop's body sees its inputs with no shapes, since they may change."""
        is_choice = operator.type == "If"
        condition = inputs[0].known.items if is_choice and inputs and inputs[0] else None
        if condition in ((0,), (1,)):
            taken = operator.attributes.get("then_branch" if condition == (1,) else "else_branch")
            if isinstance(taken, Computation):
                return self._follow(taken, ChainMap({}, names), given, depth)
        first, results = len(self.steps), []
        for body in bodies:
            carried = (self._step(Operator("Optional", "", "", (), ("",), {}), [each])[0] for each in inputs[::-1])
            own = {port.name: value for port, value in zip(body.inputs[::-1], carried, strict=False)}
            results.append(self._follow(body, ChainMap(own, names), given, depth))
        self._is_conditional |= any(step.macs != 0 for step in self.steps[first:])
        if not is_choice:
            return self._step(operator, [*inputs, *(value for result in results for value in result)])
        one = operator._replace(outputs=("",))
        return [self._step(one, [*inputs, *pair])[0] for pair in zip(*results, strict=False)]

    def _step(self, operator: Operator, inputs: Sequence[Value | None], shapes: Any = None) -> list[Value]:
        row = operator_row(operator.domain, operator.type)
        known = [each and each.known for each in inputs]
        call = Call(operator.type, known, operator.attributes, row.operands, len(operator.outputs))
        step = Step(operator, row, call, [each for each in inputs if each])
        found = infer(row.shape, call) if row.shape else []
        for position, name in enumerate(operator.outputs):
            value = Value(found[position] if position < len(found) else UNKNOWN)
            if shapes and name in shapes:
                value.known = Known(shapes[name])
            value.maker = step
            step.outputs.append(value)
        if row.cost:
            step.macs = cost_of(row.cost, call, step.outputs[0].known.shape) if step.outputs else None
        self.steps.append(step)
        return step.outputs


def in_running_order(operators: Sequence[Operator]) -> Sequence[Operator]:
    """The format asks for this order, but onnxruntime does not, so some edited files lack it."""
    makers = {name: position for position, operator in enumerate(operators) for name in operator.outputs if name}
    needs = [{makers[name] for name in operator.inputs if name in makers} for operator in operators]
    if all(maker < position for position, each in enumerate(needs) for maker in each):
        return operators
    for position, operator in enumerate(operators):
        inner = (each for body in operator.subgraphs for graph in body.walk() for each in graph.operators)
        needs[position].update(makers[name] for each in inner for name in each.inputs if name in makers)
    try:
        return [operators[position] for position in TopologicalSorter(dict(enumerate(needs))).static_order()]
    except CycleError:
        return operators


def _batch_of(step: Step) -> Any:
    """Attention and recurrent layers say which of their axes is the batch."""
    shape = step.inputs[0].known.shape if step.inputs and step.row.kind in ("attention", "recurrent") else None
    if not shape or len(shape) < 3:
        return None
    return shape[step.row.kind == "recurrent" and not step.operator.attributes.get("layout")]


def resolved(attributes: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: given.get(value[1:], value) if type(value) is str and value.startswith("@") else value
        for name, value in attributes.items()
    }


def batch_axes(ports: Sequence[Port]) -> set[str]:
    names = {length for port in ports for length in port.shape or () if type(length) is str}
    named = {name for name in names if re.fullmatch(_BATCH, name)}
    if spelled_out := {name for name in named if "batch" in name.lower()}:
        return spelled_out
    leading = {port.shape[0] for port in ports if port.shape and port.shape[1:]}
    return {name for name in names & leading if name in named or re.fullmatch(_UNNAMED, name)}


def _of_one_sample(port: Port, batch: set[str]) -> tuple[Any, ...] | None:
    if port.shape is None:
        return None
    return tuple(
        1 if length in batch and (length != "?" or not axis) else None if length == "?" else length
        for axis, length in enumerate(port.shape)
    )


def _first_obstacle(step: Step) -> str:
    """Goes back to the operator at which the shapes were lost."""
    while step.row.cost != "unknown":
        makers = (value.maker for value in step.inputs if value.known.shape is None or None in value.known.shape)
        if (earlier := next(filter(None, makers), None)) is None:
            break
        step = earlier
    return step.operator.type
