"""Where the words on arrows stand: beside their line, and clear of every other line, box and word."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

from tensordoc.render.drawing.graph import Edge, EdgeKind
from tensordoc.render.drawing.layout import Area, Layout
from tensordoc.render.drawing.lettering import width_of
from tensordoc.render.drawing.routes import Route, span_of
from tensordoc.render.escaping import one_line

# A colour alone explains nothing, so these kinds always have a label.
_GENERAL: dict[EdgeKind, str] = {"side": "side input", "timing": "conditioning", "tie": "tied"}
_HEIGHT, _CLEARANCE, _STEP = 11, 2.5, 6
_PILE = 9  # the height of the cards that show under a repeated block
_KEY_LINE = 22


class Label(NamedTuple):
    text: str
    kind: EdgeKind
    area: Area
    is_turned: bool = False  # it reads upward, along a lane
    key: Route | None = None  # a sample of its line, for a label that found no room and stands under the picture


def place_labels(layout: Layout, routes: Sequence[tuple[Edge, Route]]) -> list[Label]:
    """Arrows that leave one node with the same words share a label, as do skips that end at one node."""
    buses: dict[tuple[object, EdgeKind, str], list[Area]] = defaultdict(list)
    taken = [area.grown(1) for area in layout.areas.values()] + layout.lettered
    for edge, route in routes:
        pieces = list(starmap(span_of, pairwise(route)))
        taken += [*(piece.grown(_CLEARANCE - 0.1) for piece in pieces), span_of(route[-1], route[-1]).grown(6)]
        if text := one_line(edge.label) or _GENERAL.get(edge.kind):
            buses[edge.target if edge.kind == "skip" else edge.source, edge.kind, text] += pieces
    taken += [border for placed in layout.frames for border in _borders(placed.area, placed.frame.repeats > 1)]
    labels: list[Label] = []
    for (_, kind, text), pieces in buses.items():
        places = _places(text, kind, pieces)
        label = next((each for each in places if not any(map(each.area.overlaps, taken))), None)
        if label:
            labels.append(label)
            taken.append(label.area.grown(2))
    for _, kind, text in buses:
        if not any(label.text == text and label.kind == kind for label in labels):
            labels.append(_in_the_key(text, kind, taken))
            taken.append(labels[-1].area)
    return labels


def _borders(frame: Area, is_piled: bool) -> Iterator[Area]:
    yield frame._replace(right=frame.left).grown(1)
    yield frame._replace(left=frame.right).grown(1)
    yield frame._replace(bottom=frame.top).grown(1)
    yield frame._replace(top=frame.bottom, bottom=frame.bottom + _PILE * is_piled).grown(1)


def _places(text: str, kind: EdgeKind, pieces: Sequence[Area]) -> Iterator[Label]:
    """Yields the places along these pieces of line, the easiest to read first."""
    length = width_of(text, "label")
    lanes = [piece for piece in pieces if not piece.width]
    for piece in pieces:
        for left in _starts(piece.left, piece.right, length):
            for top in (piece.top - _CLEARANCE - _HEIGHT, piece.top + _CLEARANCE):
                yield Label(text, kind, Area(left, top, left + length, top + _HEIGHT))
    for piece in lanes:
        for top in _starts(piece.top, piece.bottom, length):
            for left in (piece.left - _CLEARANCE - _HEIGHT, piece.left + _CLEARANCE):
                yield Label(text, kind, Area(left, top, left + _HEIGHT, top + length), is_turned=True)
    for piece in lanes:
        for top in _starts(piece.top, piece.bottom, _HEIGHT):
            for left in (piece.left + 2 * _CLEARANCE, piece.left - 2 * _CLEARANCE - length):
                yield Label(text, kind, Area(left, top, left + length, top + _HEIGHT))


def _starts(first: float, last: float, length: float) -> list[float]:
    """Returns where something of this length may begin between two points, from the middle outward."""
    spare = (last - first - length) / 2
    shifts = range(0, int(spare) + 1, _STEP) if spare >= 0 else ()
    return [first + spare + side * shift for shift in shifts for side in (-1, 1)]


def _in_the_key(text: str, kind: EdgeKind, taken: Sequence[Area]) -> Label:
    left, top = min(area.left for area in taken), max(area.bottom for area in taken) + _STEP
    start = left + _KEY_LINE + _STEP
    sample = [(left, top + _HEIGHT / 2), (left + _KEY_LINE, top + _HEIGHT / 2)]
    return Label(text, kind, Area(start, top, start + width_of(text, "label"), top + _HEIGHT), key=sample)
