"""Two plain graphs, followed side by side from their outputs to their inputs.

Where they part, the walk tries one operator more, one fewer or one replaced. If none of those brings them together
again, they may still compute the same in other ways, and so nothing that was found is proof.
"""

import heapq
from collections.abc import Iterable, Sequence
from itertools import count, zip_longest
from typing import Any, Literal, NamedTuple

from tensordoc.knowledge import graph_forms as forms
from tensordoc.knowledge.graph_operators import operator_row
from tensordoc.reading.computation import Stored, Unread
from tensordoc.verdicts.matching.graphs.literals import are_equal, differing_attributes, rank_for, shown
from tensordoc.verdicts.matching.graphs.nodes import ABSENT, ARGUMENT, INPUT, Node, Value, leading_to
from tensordoc.verdicts.matching.graphs.plain import WRONG_SCALE

_LOOKAHEAD, _WIDEST, _LIKELY, _SURE = 3, 3, 40, 100
_PAIRS_FOR_A_NODE = 8  # One graph may repeat what the other works out once. This keeps the walk linear.
_LAYERS = forms.PRODUCTS | {"BatchNormalization"}


class Mismatch(NamedTuple):
    how: Literal["operator", "extra", "part", "lost"]
    node: Node  # where it is
    before: str | None
    after: str | None
    part: str = ""  # the attribute or the input that differs
    is_proof: bool = True  # Otherwise it may be another way to write the same.


class Place(NamedTuple):
    """Both graphs read a stored tensor here."""

    reader: Node
    values: tuple[Value, Value]


class LongAttribute(NamedTuple):
    node: Node
    key: str
    values: tuple[Stored | Unread, Stored | Unread]


class Matcher:
    def __init__(self, outputs: Sequence[tuple[str, Value, Value]]) -> None:
        self.mismatches: list[Mismatch] = []
        self.places: list[Place] = []
        self.long_attributes: list[LongAttribute] = []
        self._partners: tuple[dict[Node, Node], dict[Node, Node]] = {}, {}
        self._seen: set[tuple[Node, Node]] = set()
        self._rejoined: set[tuple[Node, Node]] = set()
        self._waiting: list[tuple[tuple[int, int, int], Node, Value, Value]] = []
        self._order = count()
        most = _PAIRS_FOR_A_NODE * len(leading_to(value for _, *both in outputs for value in both))
        for name, first, second in outputs:
            self._expect(Node("the output", name), first, second)
        while self._waiting and len(self._seen) <= most:
            self._meet(*heapq.heappop(self._waiting)[1:])
        if self._waiting:
            self._lose(*self._waiting[0][2:])

    def _expect(self, reader: Node, first: Value, second: Value) -> None:
        """The deepest come first, so that a main path is matched before any shortcut that joins it."""
        depths = first.node.depth, second.node.depth
        heapq.heappush(self._waiting, ((-min(depths), max(depths), next(self._order)), reader, first, second))

    def _meet(self, reader: Node, first: Value, second: Value) -> None:
        kept = _without_absorbed(first, second), _without_absorbed(second, first)
        is_activated = reader.kind in ("Relu", "Clip") or (first.node, second.node) in self._rejoined
        if kept == (first, second) and not is_activated:
            self._look_for_lost_relu(first, second)
        first, second = kept
        one, other = first.node, second.node
        if one.stored and other.stored:
            self.places.append(Place(reader, (first, second)))
        elif self._is_rewired(first, second):
            may_be_idle = one.kind != other.kind and not forms.MAY_DO_NOTHING.isdisjoint((one.kind, other.kind))
            is_proof = not (may_be_idle or reader.is_size or one.is_size or other.is_size)
            self.mismatches.append(Mismatch("part", reader, _named(first), _named(second), "input", is_proof))
        elif (one, other) not in self._seen:
            self._seen.add((one, other))
            if one.kind == other.kind:
                self._match(one, other)
            else:
                self._rejoin(reader, first, second)

    def _is_rewired(self, first: Value, second: Value) -> bool:
        one, other = first.node, second.node
        if {one.kind, other.kind} <= {INPUT, ARGUMENT}:
            return (one.kind, one.name) != (other.kind, other.name)
        if one.kind == other.kind and first.port != second.port:
            return True
        if one.stored or other.stored or (one, other) in self._seen or WRONG_SCALE in (one.kind, other.kind):
            return False
        return (
            self._partners[0].get(one, other).form != other.form
            or self._partners[1].get(other, one).form != one.form
        )

    def _match(self, one: Node, other: Node) -> None:
        self._partners[0].setdefault(one, other)
        self._partners[1].setdefault(other, one)
        for key, before, after in differing_attributes(one, other):
            if _is_long(before) and _is_long(after):
                self.long_attributes.append(LongAttribute(one, key, (before, after)))
            else:
                is_proof = _is_proof(one, key, before, after)
                self.mismatches.append(Mismatch("part", one, shown(before), shown(after), f"`{key}`", is_proof))
        for first, second in zip_longest(one.inputs, self._in_order(one, other), fillvalue=ABSENT):
            if (first is ABSENT) != (second is ABSENT):
                is_weight = bool(first.tensor or second.tensor) and one.kind in _LAYERS
                self.mismatches.append(Mismatch("part", one, _named(first), _named(second), "input", is_weight))
            elif first is not ABSENT:
                self._expect(one, first, second)

    def _in_order(self, one: Node, other: Node) -> Sequence[Value]:
        if other.kind not in forms.COMMUTATIVE or len(one.inputs) != 2:
            return other.inputs
        return max(other.inputs, other.inputs[::-1], key=lambda order: self._likeness_of(one.inputs, order))

    def _likeness_of(self, firsts: Iterable[Value], seconds: Iterable[Value], reach: int = _LOOKAHEAD) -> int:
        return sum(self._likeness(*both, reach) for both in zip(firsts, seconds, strict=False))

    def _likeness(self, first: Value, second: Value, reach: int = _LOOKAHEAD) -> int:
        one, other = _without_absorbed(first, second).node, _without_absorbed(second, first).node
        if one.kind != other.kind:
            return 0
        if one.form == other.form and not one.stored:
            return _SURE
        further = self._likeness_of(one.inputs[:_WIDEST], other.inputs, reach - 1) if reach else 0
        return 1 + further + _LIKELY * (reach == _LOOKAHEAD and one.level == other.level)

    def _rejoin(self, reader: Node, first: Value, second: Value) -> None:
        one, other = first.node, second.node
        own, theirs = _computed(one), _computed(other)
        ways: list[tuple[list[tuple[Value, Value]], Mismatch]] = []
        if own and len(own) == len(theirs):
            is_proof = _are_known(one, other) and not any({one.kind, other.kind} <= each for each in forms.ALIKE)
            is_proof = is_proof and len(one.inputs) == len(other.inputs)
            found = Mismatch("operator", one, one.written, other.written, is_proof=is_proof)
            as_many = len(one.inputs) == len(other.inputs)
            inputs = (one.inputs, self._in_order(one, other)) if as_many else (own, theirs)
            ways.append((list(zip(*inputs, strict=True)), found))
        ways += [([(each, second)], _extra(one, one.written, None)) for each in own[:_WIDEST]]
        ways += [([(first, each)], _extra(other, None, other.written)) for each in theirs[:_WIDEST]]

        def likeness(way: tuple[list[tuple[Value, Value]], Mismatch]) -> int:
            return min(self._likeness(*both) for both in way[0] if not both[0].node.stored or not way[0][1:])

        if not ways or not likeness(best := max(ways, key=likeness)):
            self._lose(first, second)
            return
        self.mismatches.append(best[1]._replace(is_proof=False) if reader.is_size else best[1])
        for both in best[0]:
            self._rejoined.add((both[0].node, both[1].node))
            self._expect(one if best[1].how == "operator" else reader, *both)

    def _lose(self, first: Value, second: Value) -> None:
        node = first.node if first.node.inputs or not second.node.inputs else second.node
        self.mismatches.append(Mismatch("lost", node, first.node.written, second.node.written, is_proof=False))

    def _look_for_lost_relu(self, first: Value, second: Value) -> None:
        """A range that starts at zero does a ReLU's work, so the quant may be of a graph that had one."""
        floors = [bool(each.bounds and each.bounds[0] >= 0) for each in (first, second)]
        if floors[0] != floors[1] and first.node.kind == second.node.kind and _may_be_negative(first.node):
            before, after = ("cut off at zero" if floor else "signed" for floor in floors)
            self.mismatches.append(Mismatch("part", first.node, before, after, "result", is_proof=False))


def mismatch_of_constants(place: Place) -> Mismatch | None:
    """Compares two constants whose items are known."""
    one, other = (each.node for each in place.values)
    assert one.stored and other.stored and one.stored.items is not None and other.stored.items is not None
    first, second = one.stored.items, other.stored.items
    shapes = [each.known.shape for each in place.values]
    is_turned = place.values[0].is_turned != place.values[1].is_turned and len(first) > 1
    if are_equal(first, second, (one.stored.type, other.stored.type), max(one.step, other.step)):
        if not is_turned and (shapes[0] == shapes[1] or (len(first) == 1 and place.reader.kind in forms.NEUTRAL)):
            return None
        before, after = (f"of the shape {shown(shape)}" for shape in shapes)
        return Mismatch("part", place.reader, before, after, "constant", is_proof=not is_turned)
    # In a shape, -1 and 0 stand for lengths that the other may spell out.
    is_shape = place.reader.kind in ("Reshape", "Expand") or (
        place.reader.kind == "Concat" and place.reader.is_size
    )
    is_spelled_out = is_shape and all(a == b or min(a, b) <= 0 for a, b in zip(first, second, strict=False))
    return Mismatch("part", place.reader, shown(one.stored), shown(other.stored), "constant", not is_spelled_out)


def _without_absorbed(value: Value, partner: Value) -> Value:
    """A quantiser drops a ReLU or a Clip where the range of its codes does the same."""
    node = value.node
    if (
        node.kind not in ("Relu", "Clip")
        or partner.node.kind == node.kind
        or len(node.inputs) != 1
        or not partner.bounds
    ):
        return value
    low, high = node.attributes.get("min", 0 if node.kind == "Relu" else None), node.attributes.get("max")
    margin = 1e-3 * (partner.bounds[1] - partner.bounds[0])
    is_above = low is None or (isinstance(low, int | float) and partner.bounds[0] >= low - margin)
    is_below = high is None or (isinstance(high, int | float) and partner.bounds[1] <= high + margin)
    return node.inputs[0] if is_above and is_below else value


def _may_be_negative(node: Node) -> bool:
    nodes = [each.node for each in node.inputs] if node.kind == "Add" else [node]
    return any(each.kind in _LAYERS and any(value.tensor for value in each.inputs) for each in nodes)


def _computed(node: Node) -> list[Value]:
    found = [each for each in node.inputs if not each.node.stored and each is not ABSENT]
    return found or list(node.inputs[:1] if node.kind == WRONG_SCALE else ())


def _are_known(*nodes: Node) -> bool:
    """A fused or a custom operator may do the work of any others."""
    return all(
        node.kind == WRONG_SCALE or ("." not in node.kind and operator_row("", node.kind).kind != "other")
        for node in nodes
    ) and not any(node.is_size for node in nodes if node.kind != WRONG_SCALE)


def _extra(node: Node, before: str | None, after: str | None) -> Mismatch:
    is_repeated = node.kind in ("Relu", "Clip", "Abs") and node.inputs[0].node.kind == node.kind
    is_proof = _are_known(node) and node.kind not in forms.MAY_DO_NOTHING and not is_repeated
    return Mismatch("extra", node, before, after, is_proof=is_proof)


def _is_long(value: Any) -> bool:
    return isinstance(value, Unread) or (isinstance(value, Stored) and not value.items)


def _is_proof(node: Node, key: str, before: Any, after: Any) -> bool:
    if before is None or after is None or _is_long(before) or _is_long(after) or key == "auto_pad":
        return False
    if key in ("axis", "axes") and not rank_for(node):  # Then -1 may be any axis.
        return ("-" in shown(before)) == ("-" in shown(after))
    return not (node.kind == "Cast" and {shown(before), shown(after)} == {"6", "7"})  # int32 and int64


def _named(value: Value) -> str:
    if value is ABSENT:
        return "left out"
    return f"`{value.node.name}`" + (f" (its output {value.port})" if value.port else "")
