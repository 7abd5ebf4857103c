"""A diagram laid out in columns, ready for a template to print as SVG."""

from collections.abc import Sequence
from itertools import combinations, groupby, pairwise
from typing import NamedTuple

from tensordoc.diagram.figure import Diagram, Link, Panel, Region, Tier, figure_of
from tensordoc.diagram.geometry import ARROW, GAP, PADDING, Drawn, Pen, Rect, Text, arrow, cut

_COLUMN, _GUTTER, _MARGIN = 360, 44, 2
_FRAME_HEADING = 30
_TALLEST = (760, 1500)  # for one column, and for two
_SPLIT_FRAME = 260  # how much taller a column may be, to keep a component whole


class Canvas(NamedTuple):
    width: float
    height: float
    columns: int
    nodes: list[Drawn]


class _Piece(NamedTuple):
    part: int
    item: Tier | Panel
    link: Link
    opens_part: bool


def lay_out(diagram: Diagram, most_columns: int = 3) -> Canvas:
    pieces = [
        _Piece(part=number, item=item, link=item.link if position else part.link, opens_part=not position)
        for number, part in enumerate(diagram.parts)
        for position, item in enumerate(part.items)
    ]
    columns = _columns(pieces, diagram.parts, most_columns)
    has_connectors = any(column[0].link == "follows" for column in columns[1:])
    top = _MARGIN + (ARROW if has_connectors else 0)
    pens = [
        _column(column, diagram.parts, _MARGIN + n * (_COLUMN + _GUTTER), top) for n, column in enumerate(columns)
    ]
    nodes = [node for pen in pens for node in pen.nodes]
    for (earlier, later), column in zip(pairwise(pens), columns[1:], strict=True):
        if column[0].link == "follows":
            nodes.append(_connector(earlier, later, top))
    return Canvas(
        width=2 * _MARGIN + len(pens) * (_COLUMN + _GUTTER) - _GUTTER,
        height=max(pen.y for pen in pens) + _MARGIN + (ARROW if has_connectors else 0),
        columns=len(pens),
        nodes=nodes,
    )


def _columns(pieces: list[_Piece], parts: Sequence[Region], most: int) -> list[list[_Piece]]:
    """As even as they can be, breaking between components where that costs little."""
    heights = [_column([piece], parts, 0, 0, framed=False).y + ARROW for piece in pieces]
    heights = [
        height + (_FRAME_HEADING + PADDING if piece.opens_part and parts[piece.part].title else 0)
        for piece, height in zip(pieces, heights, strict=True)
    ]
    count = min(1 + sum(sum(heights) > tallest for tallest in _TALLEST), most, max(len(pieces), 1))

    def cost(breaks: tuple[int, ...]) -> float:
        tallest = max(sum(heights[start:end]) for start, end in pairwise((0, *breaks, len(pieces))))
        split = [
            start for start in breaks if not pieces[start].opens_part or not parts[pieces[start - 1].part].title
        ]
        return tallest + sum(
            _SPLIT_FRAME if parts[pieces[start].part].title and not pieces[start].opens_part else GAP
            for start in split
        )

    options = {n: min(combinations(range(1, len(pieces)), n - 1), key=cost) for n in range(1, count + 1)}
    # A column that saves little height is not worth its width.
    best = min(options.values(), key=lambda breaks: cost(breaks) * 1.25 ** len(breaks))
    return [pieces[start:end] for start, end in pairwise((0, *best, len(pieces)))]


def _column(pieces: Sequence[_Piece], parts: Sequence[Region], x: float, y: float, framed: bool = True) -> Pen:
    pen = Pen(x, y, _COLUMN)
    for position, (number, group) in enumerate(groupby(pieces, lambda piece: piece.part)):
        own, part = list(group), parts[number]
        if position:
            pen.link(own[0].link)
        inset = PADDING if part.title else 0
        inner = Pen(x + inset, pen.y + (_FRAME_HEADING if part.title and framed else 0), _COLUMN - 2 * inset)
        for place, piece in enumerate(own):
            if place:
                inner.link(piece.link)
            if isinstance(piece.item, Panel):
                inner.panel(piece.item)
            else:
                inner.tier(piece.item)
        if part.title and framed:
            inner.y += PADDING
            pen.nodes.append(
                _frame(part, own[0].opens_part, Rect(x, pen.y, _COLUMN, inner.y - pen.y, "outline", 14))
            )
        pen.nodes += inner.nodes
        pen.y = inner.y
    return pen


def _frame(part: Region, is_start: bool, rect: Rect) -> Drawn:
    title = cut(part.title if is_start else f"{part.title}, continued", _COLUMN - 90)
    figure = figure_of(part.parameters) if is_start else ""
    baseline = rect.y + 20
    texts = [
        Text(rect.x + PADDING, baseline, title, "large"),
        Text(rect.x + _COLUMN - PADDING, baseline, figure, "soft end"),
    ]
    return Drawn(style="frame", rects=[rect], texts=texts)


def _connector(earlier: Pen, later: Pen, top: float) -> Drawn:
    """From the foot of one column to the head of the next."""
    start, gutter, end = earlier.x + _COLUMN / 2, later.x - _GUTTER / 2, later.x + _COLUMN / 2
    foot, head = earlier.y + ARROW - 4, top - ARROW + 2
    path = (
        f"M{start:g} {earlier.y + 1:g}V{foot - 6:g}q0 6 6 6H{gutter - 6:g}q6 0 6 -6"
        f"V{head + 6:g}q0 -6 6 -6H{end - 6:g}q6 0 6 6"
    )
    return arrow(path, end, top)
