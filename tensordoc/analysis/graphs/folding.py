"""A graph folded into few enough boxes to read: by its repeated blocks, its modules, and its narrowest places.

Every part is a stretch of the units in their running order, so that folding can never make a circle of arrows.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc.analysis.graphs.repeats import Repeat, Row, in_best_order, module_of, shared
from tensordoc.analysis.graphs.units import JOINS, Unit

_ROOMS, _MOST_FORKS = (36, 28, 21, 15, 10), 15  # A graph gets fewer boxes until few enough of its arrows branch.
_MOST_CHILDREN, _DEEPEST, _LARGE_MODULE = 8, 24, 8
_ARITHMETIC, _MOST_ARITHMETIC = (*JOINS, "product"), 3
_SUM = 0.25  # of a box


class Box:
    def __init__(self, copies: list[Sequence[Unit]], is_module: bool = False) -> None:
        self.is_module = is_module
        self.copies = copies  # the units that it stands for in each copy of the blocks around it


class Block(NamedTuple):
    """A block is a frame around boxes. It is either a repeated block or a large module."""

    items: Sequence["Box | Block"]
    places: Sequence[Sequence[Unit]]  # all its units, in each copy of the blocks around it
    copies: int = 0
    wiring: str = ""


class Folded(NamedTuple):
    items: Sequence[Box | Block]
    arrows: Sequence[tuple[Box, Box]]


class _Part:
    def __init__(
        self, start: int, end: int, children: Sequence["_Part"] = (), repeat: Repeat | None = None
    ) -> None:
        self.start, self.end, self.children, self.repeat = start, end, children, repeat
        self.module: Sequence[str] = ()
        self.is_module = False


def fold(units: Sequence[Unit]) -> Folded:
    inner = in_best_order([unit for unit in units if not unit.ports])
    tree = _Tree(Row(inner, any_channels=False))
    if tree.size > _ROOMS[0] and (looser := _Tree(Row(inner, any_channels=True))).size < 0.7 * tree.size:
        tree = looser
    for room in _ROOMS:
        folded = _folded(tree, units, room)
        streams = [source for source, _ in folded.arrows if not source.copies[0][0].is_aside]
        if len(streams) - len({*streams}) <= _MOST_FORKS:
            break
    return folded


def _folded(tree: "_Tree", units: Sequence[Unit], room: int) -> Folded:
    tree.open(room)
    ends = {unit: Box([[unit]]) for unit in units if unit.ports}
    items = tree.items(tree.root, [0], is_outermost=True) if tree.size else []
    box_of = ends | tree.boxes
    arrows = {
        (box_of[source], box_of[unit]): None
        for unit in units
        for source in unit.sources
        if box_of[source] is not box_of[unit] and not tree.is_between_copies(source, unit)
    }
    first, last = ([box for unit, box in ends.items() if unit.kind == kind] for kind in ("input", "output"))
    return Folded([*first, *items, *last], list(arrows))


class _Tree:
    def __init__(self, row: Row) -> None:
        self._row = row
        self.root = _Part(0, len(row.units), self._parts(0, len(row.units)))
        self.size = sum(map(self._cost, _tips(self.root))) if row.units else 0
        self.boxes: dict[Unit, Box] = {}
        self._copies: dict[Unit, dict[_Part, int]] = {}
        self._opened: set[_Part] = set()

    def _parts(self, start: int, end: int) -> list[_Part]:
        parts: list[_Part] = []
        for repeat in self._row.repeats(start, end):
            parts += self._leaves(start, repeat.start)
            body = self._parts(repeat.start, repeat.start + repeat.period)
            if len(body) > 1:  # A block that is too large to open can still be shown with its count.
                body = [self._group(body)]
            parts.append(self._part(repeat.start, repeat.end, body, repeat))
            start = repeat.end
        return self._by_module([*parts, *self._leaves(start, end)], 0)

    def _leaves(self, start: int, end: int) -> Iterator[_Part]:
        """A long stretch of arithmetic without weights is never opened, since no paper would draw it."""
        units = self._row.units
        for is_arithmetic, run in itertools.groupby(range(start, end), lambda at: units[at].kind in _ARITHMETIC):
            positions = list(run)
            length = len(positions) if is_arithmetic and len(positions) > _MOST_ARITHMETIC else 1
            yield from (self._part(first, first + length) for first in positions[::length])

    def _part(self, start: int, end: int, children: Sequence[_Part] = (), repeat: Repeat | None = None) -> _Part:
        part = _Part(start, end, children, repeat)
        first, last = (module_of(self._row.units[at]) for at in (start, end - 1))
        part.module = first[: shared(first, last)]
        return part

    def _group(self, parts: Sequence[_Part], is_module: bool = False) -> _Part:
        if len(parts) == 1:
            return parts[0]
        group = _Part(parts[0].start, parts[-1].end, parts)
        group.is_module = is_module
        return group

    def _by_module(self, parts: list[_Part], depth: int) -> list[_Part]:
        if depth == _DEEPEST or len(parts) < 2:
            return self._halved(parts)
        runs = [(name, list(run)) for name, run in itertools.groupby(parts, lambda part: part.module[depth:][:1])]
        if len(runs) == 1 and runs[0][0]:
            return self._by_module(parts, depth + 1)
        grouped = ([self._group(self._by_module(run, depth + 1), True)] if name else run for name, run in runs)
        return self._halved([part for each in grouped for part in each])

    def _halved(self, parts: list[_Part]) -> list[_Part]:
        """A long row is cut near its middle, where the fewest streams pass."""
        count = len(parts)
        if count <= _MOST_CHILDREN:
            return parts
        cut = min(
            range(count // 4, count - count // 4),
            key=lambda at: (self._row.widths[parts[at].start], abs(2 * at - count)),
        )
        return [self._group(self._halved(half)) for half in (parts[:cut], parts[cut:])]

    def _cost(self, part: _Part) -> float:
        return _SUM if part.end - part.start == 1 and self._row.units[part.start].kind == "sum" else 1

    def open(self, most_boxes: int) -> None:
        """Opens the parts with the most layers first, for as long as there is room."""
        layers = [sum(bool(layer.weight) for layer in unit.layers) for unit in self._row.units]
        before = [0, *itertools.accumulate(layers)]
        room, order = most_boxes - 1.0, itertools.count()
        self.boxes, self._copies, self._opened = {}, {}, set()
        waiting = [(0, next(order), 1, self.root)]
        while waiting:
            *_, copies, part = heapq.heappop(waiting)
            more = sum(map(self._cost, part.children)) - 1
            if more > room:
                continue
            room -= more
            self._opened.add(part)
            copies *= part.repeat.copies if part.repeat else 1
            for child in part.children:
                if child.children:
                    held = copies * (before[child.end] - before[child.start])
                    heapq.heappush(waiting, (-held, next(order), copies, child))

    def items(self, part: _Part, shifts: list[int], is_outermost: bool = False) -> list[Box | Block]:
        """`shifts` say how far from the first each copy of the part lies."""
        units = self._row.units
        if part not in self._opened:
            box = Box([units[part.start + shift : part.end + shift] for shift in shifts], part.is_module)
            self.boxes |= {unit: box for copy in box.copies for unit in copy}
            return [box]
        places = [units[part.start + shift : part.end + shift] for shift in shifts]
        if repeat := part.repeat:
            for shift, position in itertools.product(shifts, range(part.start, part.end)):
                self._copies.setdefault(units[position + shift], {})[part] = (
                    position - part.start
                ) // repeat.period
            shifts = [shift + copy * repeat.period for shift in shifts for copy in range(repeat.copies)]
        is_framed = is_outermost and part.is_module and _LARGE_MODULE <= part.end - part.start < 0.8 * len(units)
        is_outermost &= not (repeat or is_framed)
        items = [item for child in part.children for item in self.items(child, shifts, is_outermost)]
        if repeat:
            return [Block(items, places, repeat.copies, repeat.wiring)]
        return [Block(items, places)] if is_framed and len(items) > 1 else items

    def is_between_copies(self, source: Unit, reader: Unit) -> bool:
        """The count on a block's frame stands for the arrows from one copy to the next."""
        theirs = self._copies.get(reader, {})
        return any(theirs.get(part, copy) != copy for part, copy in self._copies.get(source, {}).items())


def _tips(part: _Part) -> Iterator[_Part]:
    if not part.children:
        yield part
    for child in part.children:
        yield from _tips(child)
