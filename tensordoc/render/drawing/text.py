"""A graph as text: a line for each node, with its arrows in lanes at the left, as `git log --graph` has them."""

import textwrap
from collections.abc import Iterator, Sequence

from tensordoc.render.drawing.graph import Abreast, Column, Flowchart, Frame, Item, Node, nodes_in
from tensordoc.render.drawing.layout import figure_of
from tensordoc.render.escaping import one_line
from tensordoc.render.tables import display_width

_WIDTH, _MOST_LINES = 78, 60
_TITLE, _FIGURE = 27, 7  # columns
_MARKS = {"port": "○", "sum": "⊕"}
_Lanes = list[Node | None]  # whose output each lane carries


def as_text(graph: Flowchart) -> str:
    """A long drawing gives each node one line, and leaves out the details that do not fit on it."""
    lines = list(_lines(graph, is_brief=False))
    if len(lines) > _MOST_LINES:
        lines = list(_lines(graph, is_brief=True))
    return "\n".join(line.rstrip() for line in lines)


def _lines(graph: Flowchart, is_brief: bool) -> Iterator[str]:
    rows = list(_lanes(graph))
    gutter = max(len(cells) for cells, _ in rows) + 1
    frames_of = dict(_frames(graph.flow.item, ()))
    words = dict(_words(graph.flow.item))
    inside: Sequence[Frame] = ()
    above = ""
    for node, (cells, below) in zip(graph.nodes, rows, strict=True):
        yield from (above.ljust(gutter) + line for line in _borders(inside, frames_of[node], _WIDTH - gutter))
        inside = frames_of[node]
        indent = "│ " * len(inside)
        room = _WIDTH - gutter - len(indent)
        first, *more = _describe(node, words.get(node, ""), room, _TITLE + 2 - len(indent), is_brief)
        yield cells.ljust(gutter) + indent + first
        yield from (below.ljust(gutter) + indent + line for line in more)
        above = below
    yield from (" " * gutter + line for line in _borders(inside, (), _WIDTH - gutter))


def _lanes(graph: Flowchart) -> Iterator[tuple[str, str]]:
    """Yields, for each node, the lanes on its own line and those that go on below it."""
    unread = {node: sum(edge.source is node for edge in graph.edges) for node in graph.nodes}
    lanes: _Lanes = []
    just_ended = None  # A mark straight below another would seem to be joined to it.
    for node in graph.nodes:
        sources = [edge.source for edge in graph.edges if edge.target is node]
        for source in sources:
            unread[source] -= 1
        read = [lane for lane, source in enumerate(lanes) if source in sources]
        ending = [lane for lane, source in enumerate(lanes) if source in sources and not unread[source]]
        free = [lane for lane, source in enumerate(lanes) if not source and lane != just_ended]
        own = (ending or [lane for lane in free if lane > max(read, default=-1)] or [len(lanes)])[0]
        lanes += [None] * (own + 1 - len(lanes))
        cells = _cells(lanes, read, ending, own, _MARKS.get(node.shape, "●"))
        lanes = [None if lane in ending else source for lane, source in enumerate(lanes)]
        lanes[own], just_ended = (node, None) if unread[node] else (None, own)
        yield cells, " ".join("│" if source else " " for source in lanes).rstrip()


def _cells(lanes: _Lanes, read: list[int], ending: list[int], own: int, mark: str) -> str:
    first, last = min([own, *read]), max([own, *read])
    text = ""
    for lane, source in enumerate(lanes):
        place = 0 if lane == first else 2 if lane == last else 1
        if lane == own:
            text += mark
        elif lane in read:
            text += ("╰┴╯" if lane in ending else "├┼┤")[place]
        else:
            text += "│" if source else "─" if first < lane < last else " "
        text += "─" if first <= lane < last else " "
    return text.rstrip()


def _frames(item: Item, around: tuple[Frame, ...]) -> Iterator[tuple[Node, tuple[Frame, ...]]]:
    if isinstance(item, Node):
        yield item, around
    elif isinstance(item, Frame):
        yield from _frames(item.item, (*around, item))
    elif isinstance(item, Column | Abreast):
        for each in item.items:
            yield from _frames(each, around)


def _words(item: Item) -> Iterator[tuple[Node, str]]:
    """Yields the word that joins a row's items, with the first node of each item that it stands before."""
    if isinstance(item, Frame):
        yield from _words(item.item)
    elif isinstance(item, Column | Abreast):
        for position, each in enumerate(item.items):
            yield from _words(each)
            if position and isinstance(item, Abreast) and item.word:
                yield next(nodes_in(each)), f"{item.word} "


def _borders(earlier: Sequence[Frame], later: Sequence[Frame], width: int) -> Iterator[str]:
    """Yields the lines that close the frames that are left, and open those that are entered."""
    kept = sum(first is second for first, second in zip(earlier, later, strict=False))
    if len(earlier) > kept:
        yield "│ " * kept + "└─" + "┴─" * (len(earlier) - kept - 1)
    for depth, frame in enumerate(later[kept:], kept):
        count = f" \N{MULTIPLICATION SIGN} {frame.repeats:,}" if frame.repeats > 1 else ""
        title = one_line(frame.title + count + (f" ({frame.remark})" if frame.remark else ""))
        start = _fit(f"{'│ ' * depth}┌ {title}", width - _FIGURE - 2).rstrip() + " "
        yield start + "─" * (width - _FIGURE - display_width(start)) + figure_of(frame.parameters).rjust(_FIGURE)


def _describe(node: Node, word: str, width: int, title_width: int, is_brief: bool) -> list[str]:
    title, room = one_line(word + node.title), width - _FIGURE
    details = _packed(node.details, max(room - title_width, 10))
    if details and display_width(title) < title_width:
        title = _fit(title, title_width) + details.pop(0)
    elif details and is_brief and display_width(f"{title}  {details[0]}") <= room:
        title += f"  {details[0]}"
    first = _fit(title, room) + figure_of(node.parameters if node.shape == "box" else None).rjust(_FIGURE)
    return [first] if is_brief else [first, *(_fit(" " * title_width + line, room) for line in details)]


def _packed(details: Sequence[str], room: int) -> list[str]:
    """Short details share a line."""
    lines: list[str] = []
    for detail in map(one_line, details):
        if lines and len(f"{lines[-1]}, {detail}") <= room:
            lines[-1] += f", {detail}"
        else:
            lines += textwrap.wrap(detail, room)
    return lines


def _fit(text: str, width: int) -> str:
    """Pads or cuts the text to exactly this many columns."""
    if display_width(text) > width:
        text = text[:width]
        while display_width(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - display_width(text))
