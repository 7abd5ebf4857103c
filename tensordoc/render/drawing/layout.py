"""Where each node and frame of a graph stands."""

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

from tensordoc import wording
from tensordoc.render.drawing.graph import Abreast, Column, Frame, Item, Node, Space, nodes_in
from tensordoc.render.drawing.lettering import LINE, width_of, wrapped

_BOX, _BOX_IN_ROW, _BOX_BESIDE, _NARROWEST_BOX = 250, 186, 150, 124
_MOST_SQUEEZED = 0.82  # of their natural width, for two towers to stand abreast
_ROUND = {"sum": 18, "fork": 0}  # diameters
_GAP_IN_ROW, _GAP_FOR_WORD, _GUTTER, _NARROWEST_FRAME = 14, 30, 44, 290
_ARROW, _AROUND_A_FORK, _FAN = 19, 7, 11  # heights. Arrows that fan out or in need more.
_MARGIN, _LANE = 12, 12  # inside a frame, and for each arrow that runs along its side
INSET = 9  # of a box's text


class Area(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    def overlaps(self, other: "Area") -> bool:
        return (
            self.left < other.right
            and other.left < self.right
            and self.top < other.bottom
            and other.top < self.bottom
        )

    def grown(self, margin: float) -> "Area":
        return Area(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)


class PlacedFrame(NamedTuple):
    frame: Frame
    area: Area
    heading: list[tuple[str, str]]  # each line, and its style


class Layout:
    def __init__(self, item: Item, most_width: float) -> None:
        self.areas: dict[Node, Area] = {}
        self.frames: list[PlacedFrame] = []
        self.channel: float | None = None
        self.words: list[tuple[float, float, str]] = []
        self._place(item, 0, 0, min(_natural(item), max(most_width, _least(item))))

    @property
    def lettered(self) -> list[Area]:
        """Returns where there is text outside the boxes, which no line may cross."""
        areas = [
            Area(x - width_of(word, "soft") / 2, y - 10, x + width_of(word, "soft") / 2, y + 4)
            for x, y, word in self.words
        ]
        for frame, area, heading in self.frames:
            for number, line in enumerate(heading, 1):
                areas.append(
                    area._replace(right=area.left + 14 + width_of(*line), bottom=area.top + 10 + LINE * number)
                )
            areas.append(area._replace(left=area.right - _corner_width(frame), bottom=area.top + 28))
        return areas

    def _place(self, item: Item, left: float, top: float, room: float, fills: bool = False) -> float:
        """Centres the item in the room, and returns where its bottom is."""
        width = room if fills else min(_natural(item), room)
        left += (room - width) / 2
        if isinstance(item, Node):
            self.areas[item] = Area(left, top, left + width, top + _height(item, width))
            return self.areas[item].bottom
        if isinstance(item, Frame):
            return self._frame(item, left, top, width)
        if isinstance(item, Column):
            return self._column(item.items, left, top, width)
        if isinstance(item, Abreast):
            return (
                self._towers(item.items, left, top, width)
                if _has_frames(item)
                else self._row(item, left, top, width)
            )
        return top

    def _column(self, items: Sequence[Item], left: float, top: float, width: float) -> float:
        """The frames in a column are equally wide."""
        frames = min(max((_natural(item) for item in items if isinstance(item, Frame)), default=0), width)
        for gap, item in zip([0, *starmap(_gap, pairwise(items))], items, strict=True):
            if isinstance(item, Frame):
                top = self._place(item, left + (width - frames) / 2, top + gap, frames, fills=True)
            else:
                top = self._place(item, left, top + gap, width)
        return top

    def _frame(self, frame: Frame, left: float, top: float, width: float) -> float:
        """A frame's heading keeps to the left half, since the main arrow comes down the middle."""
        room = width / 2 - 24
        heading = [(line, "title") for line in wrapped(frame.title, room, "title")]
        heading += [(line, "soft") for line in wrapped(frame.remark, room, "soft")]
        padding = _padding(frame)
        position = len(self.frames)  # It is painted before the frames inside it.
        bottom = self._place(frame.item, left + padding, top + 17 + LINE * len(heading), width - 2 * padding) + 13
        self.frames.insert(position, PlacedFrame(frame, Area(left, top, left + width, bottom), heading))
        return bottom + (8 if frame.repeats > 1 else 0)

    def _row(self, row: Abreast, left: float, top: float, width: float) -> float:
        gap = _gap_in(row)
        wanted = _cells(row)
        fixed = sum(each for item, each in zip(row.items, wanted, strict=True) if _is_fixed(item))
        scale = (width - gap * (len(wanted) - 1) - fixed) / (sum(wanted) - fixed or 1)
        bottoms = []
        for position, (item, each) in enumerate(zip(row.items, wanted, strict=True)):
            if position and row.word:
                self.words.append((left - gap / 2, top + 24, row.word))
            room = each if _is_fixed(item) else each * scale
            bottoms.append(self._place(item, left, top, room))
            if isinstance(item, Space) and item.is_channel:
                self.channel = left + room / 2
            left += room + gap
        for item, bottom in zip(row.items, bottoms, strict=True):
            if row.from_below:
                self.areas |= {node: _lowered(self.areas[node], max(bottoms) - bottom) for node in nodes_in(item)}
            elif isinstance(item, Node) and not any(isinstance(each, Column | Abreast) for each in row.items):
                self.areas[item] = _levelled(item, self.areas[item], max(bottoms))
        return max(bottoms)

    def _towers(self, items: Sequence[Item], left: float, top: float, width: float) -> float:
        """Towers stand two abreast where there is room, and one below another where there is not."""
        abreast = 2 if width >= _MOST_SQUEEZED * _natural(Abreast(items)) else 1
        for start in range(0, len(items), abreast):
            pair = items[start : start + abreast]
            room = width - _GUTTER * (len(pair) - 1)
            whole, x, bottoms = sum(map(_natural, pair)), left, []
            for item in pair:
                share = room * _natural(item) / whole
                bottoms.append(self._place(item, x, top, share))
                x += share + _GUTTER
            top = max(bottoms) + _GUTTER
        return top - _GUTTER


def _levelled(node: Node, area: Area, bottom: float) -> Area:
    """A row's boxes are equally tall, and its smaller nodes stand at their middle."""
    if node.shape == "box":
        return area._replace(bottom=bottom)
    return _lowered(area, (bottom - area.bottom) / 2)


def _lowered(area: Area, shift: float) -> Area:
    return area._replace(top=area.top + shift, bottom=area.bottom + shift)


def _has_frames(item: Item) -> bool:
    return isinstance(item, Frame) or (isinstance(item, Column | Abreast) and any(map(_has_frames, item.items)))


def _is_fixed(item: Item) -> bool:
    return (isinstance(item, Node) and item.shape in _ROUND) or (isinstance(item, Space) and item.width is not None)


def _padding(frame: Frame) -> float:
    return _MARGIN + _LANE * frame.lanes


def _gap_in(row: Abreast) -> float:
    has_sum = any(isinstance(item, Node) and item.shape == "sum" for item in row.items)
    return _GAP_FOR_WORD if row.word else _ARROW if has_sum else _GAP_IN_ROW


def _natural(item: Item, box: float = _BOX) -> float:
    """Returns the item's width where there is room to spare."""
    if isinstance(item, Node):
        if item.shape in _ROUND:
            return _ROUND[item.shape]
        return box if item.shape == "box" else min(box, max(width_of(item.title, "plain") + 26, 84))
    if isinstance(item, Space):
        return box if item.width is None else item.width
    if isinstance(item, Frame):
        return max(_natural(item.item, box) + 2 * _padding(item), _NARROWEST_FRAME)
    if isinstance(item, Column):
        return max(_natural(each, box) for each in item.items)
    if _has_frames(item):
        pairs = [item.items[start : start + 2] for start in range(0, len(item.items), 2)]
        return max(sum(map(_natural, pair)) + _GUTTER * (len(pair) - 1) for pair in pairs)
    return sum(_cells(item)) + _gap_in(item) * (len(item.items) - 1)


def _cells(row: Abreast) -> list[float]:
    box = _BOX_BESIDE if _is_straight(row) else _BOX_IN_ROW
    return [_natural(item) if _is_fixed(item) else max(_natural(item, box), box) for item in row.items]


def _least(item: Item) -> float:
    """Returns the width below which the item's words would no longer fit."""
    if isinstance(item, Frame):
        return _least(item.item) + 2 * _padding(item)
    if isinstance(item, Abreast) and not _has_frames(item):
        return sum(map(_least, item.items)) + _gap_in(item) * (len(item.items) - 1)
    if isinstance(item, Column | Abreast):
        return max(map(_least, item.items))
    return _natural(item, _NARROWEST_BOX)


def _at_edge(item: Item, end: int) -> Item:
    return _at_edge(item.items[end], end) if isinstance(item, Column) else item


def _gap(above: Item, below: Item) -> float:
    above, below = _at_edge(above, -1), _at_edge(below, 0)
    fans = [each for each in (above, below) if isinstance(each, Abreast) and not _is_straight(each)]
    shapes = [{node.shape for node in nodes_in(each)} for each in (above, below)]
    if {"fork"} in shapes:
        return _AROUND_A_FORK + _FAN * len(fans) + (8 if shapes[0] == {"fork"} else 2)
    return _ARROW + (_FAN if fans else 0)


def _is_straight(row: Abreast) -> bool:
    """A row is straight if the main stream passes through its middle, with its boxes standing aside."""
    middle = row.items[len(row.items) // 2]
    return len(row.items) == 3 and _is_fixed(middle) and not (isinstance(middle, Space) and middle.is_channel)


def figure_of(parameters: int | None) -> str:
    return wording.short(parameters) if parameters else ""


def count_of(frame: Frame) -> str:
    return f"\N{MULTIPLICATION SIGN}{frame.repeats:,}" if frame.repeats > 1 else ""


def total_of(frame: Frame) -> str:
    return figure_of(frame.parameters) + (" in all" if frame.parameters and frame.repeats > 1 else "")


def _corner_width(frame: Frame) -> float:
    """A frame's total and its count stand in its top right corner."""
    return (
        14 + width_of(total_of(frame), "soft") + (width_of(count_of(frame), "count") + 17 if count_of(frame) else 0)
    )


def figure_line(node: Node, lines: list[tuple[str, str]], width: float) -> int | None:
    """Returns the first or the last line, whichever has room for the figure at its end."""
    room = width - 2 * INSET - (width_of(figure_of(node.parameters), "soft") + 8 if node.parameters else 0)
    return next((number for number in (0, len(lines) - 1) if lines and width_of(*lines[number]) <= room), None)


def lines_of(node: Node, width: float) -> list[tuple[str, str]]:
    """Returns each line of a node's text, and its style."""
    room = width - 2 * INSET
    if node.shape != "box":
        return [(line, "plain") for line in wrapped(node.title, room, "plain")]
    details = [line for detail in node.details for line in wrapped(detail, room, "soft")]
    lines = [(line, "title") for line in wrapped(node.title, room, "title")] + [(line, "soft") for line in details]
    if figure_line(node, lines, width) is None:
        lines.append(("", "soft"))
    return lines


def _height(node: Node, width: float) -> float:
    if node.shape in _ROUND:
        return _ROUND[node.shape]
    return LINE * len(lines_of(node, width)) + (13 if node.shape == "box" else 7)
