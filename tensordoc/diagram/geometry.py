"""Where each box, word and arrow of a diagram goes on a canvas."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.diagram.figure import Box, Link, Panel, Tier, figure_of
from tensordoc.render.escaping import one_line

ARROW, GAP, PADDING = 20, 8, 12  # the height of an arrow, of a plain gap, and the space inside a panel
_LINE = 15
# The most that a character takes on average, in the wide fonts of Linux.
_TITLE_CHARACTER, _DETAIL_CHARACTER = 8.1, 6.3
_SIDE_BY_SIDE = 2
_SHADOW = 5  # how far the cards behind a repeated block stick out


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    style: str
    radius: float = 7


class Text(NamedTuple):
    x: float
    y: float
    text: str
    style: str


class Drawn(NamedTuple):
    """Shapes that belong together, and link to one place."""

    style: str
    rects: Sequence[Rect] = ()
    texts: Sequence[Text] = ()
    paths: Sequence[str] = ()
    tensor: int | None = None
    group: str = ""


class Pen:
    """Draws downwards in one column."""

    def __init__(self, x: float, y: float, width: float) -> None:
        self.x, self.y, self.width = x, y, width
        self.nodes: list[Drawn] = []

    def link(self, link: Link) -> None:
        centre = self.x + self.width / 2
        if link == "follows":
            self.nodes.append(arrow(f"M{centre:g} {self.y + 1:g}", centre, self.y + ARROW))
            self.y += ARROW
        elif link == "beside":
            self._joint("and")
        else:
            self.y += GAP

    def tier(self, tier: Tier) -> None:
        are_alternatives = bool(tier.boxes[0].letter)
        across = 1 if are_alternatives else _SIDE_BY_SIDE
        for start in range(0, len(tier.boxes), across):
            if start and are_alternatives:
                self._joint("or")
            elif start:
                self.y += GAP
            self._row(tier.boxes[start : start + across])

    def _joint(self, word: str) -> None:
        self.nodes.append(Drawn("joint", texts=[Text(self.x + self.width / 2, self.y + 14, word, "soft middle")]))
        self.y += ARROW

    def _row(self, row: Sequence[Box]) -> None:
        width = (self.width - GAP * (len(row) - 1)) / len(row)
        all_lines = [_lines(box, width) for box in row]
        height = max(_box_height(box, lines) for box, lines in zip(row, all_lines, strict=True))
        for place, (box, lines) in enumerate(zip(row, all_lines, strict=True)):
            self.nodes.append(_box(box, lines, Rect(self.x + place * (width + GAP), self.y, width, height, "box")))
        self.y += height

    def panel(self, panel: Panel) -> None:
        top, is_repeated = self.y, panel.blocks > 1
        inner = Pen(self.x + PADDING, top + 32, self.width - 2 * PADDING)
        for position, tier in enumerate(panel.tiers):
            if position:
                inner.link(tier.link)
            inner.tier(tier)
        for line in _wrapped(panel.remark, inner.width, _DETAIL_CHARACTER):
            inner.y += _LINE + 2
            inner.nodes.append(
                Drawn("joint", texts=[Text(inner.x + inner.width / 2, inner.y - 1, line, "soft middle")])
            )
        if panel.pattern:
            inner.pattern(panel.pattern)
        height = inner.y + PADDING - top
        cards = [
            Rect(self.x + 2 * n * _SHADOW, top + n * _SHADOW, self.width - 4 * n * _SHADOW, height, "card", 11)
            for n in ((2, 1, 0) if is_repeated else (0,))
        ]
        self.nodes += [Drawn("panel", rects=cards), self._heading(panel, top), *inner.nodes]
        self.y = top + height + (2 * _SHADOW if is_repeated else 0)

    def _heading(self, panel: Panel, top: float) -> Drawn:
        left, right, rects, texts = self.x + PADDING, self.x + self.width - PADDING, [], []
        if panel.blocks > 1:
            count = f"{panel.blocks:,} \N{MULTIPLICATION SIGN}"
            width = 12 + 7.5 * len(count)
            rects.append(Rect(left, top + 7, width, 19, "badge", 9.5))
            texts.append(Text(left + width / 2, top + 20.5, count, "count middle"))
            left += width + 7
        title = f"{panel.title} {panel.letter}".strip()
        figure = " · ".join(filter(None, (panel.where, figure_of(panel.parameters))))
        if _TITLE_CHARACTER * len(title) + _DETAIL_CHARACTER * len(figure) > right - left:
            figure = " · ".join(filter(None, (panel.numbers, figure_of(panel.parameters))))
        room = right - left - _DETAIL_CHARACTER * len(figure) - 6
        texts += [Text(left, top + 21, cut(title, room), "title"), Text(right, top + 21, figure, "soft end")]
        return Drawn(style="heading", rects=rects, texts=texts, group=panel.group)

    def pattern(self, letters: str) -> None:
        """A cell for each block, in the colour of its kind."""
        self.y += 10
        step = self.width / len(letters)
        cells = [
            Rect(
                self.x + place * step,
                self.y,
                step * 0.82,
                13,
                f"cell kind-{letter.replace('.', 'other')}",
                min(step / 4, 2),
            )
            for place, letter in enumerate(letters)
        ]
        labels = [
            Text(self.x, self.y + 26, "first block", "soft"),
            Text(self.x + self.width, self.y + 26, "last", "soft end"),
        ]
        self.nodes.append(Drawn(style="pattern", rects=cells, texts=labels))
        self.y += 26


def arrow(start: str, x: float, y: float) -> Drawn:
    """A line that begins with this path, and ends pointing down at this place."""
    return Drawn("arrow", paths=[f"{start}V{y - 2:g}", f"M{x - 4:g} {y - 7:g}l4 5l4 -5"])


def cut(text: str, room: float) -> str:
    return wording.shorten(one_line(text), max(int(room / _TITLE_CHARACTER), 6))


def _wrapped(text: str, room: float, character: float) -> list[str]:
    return textwrap.wrap(one_line(text), int(room / character), max_lines=3, placeholder=" …")


def _lines(box: Box, width: float) -> list[tuple[str, str]]:
    """Each line of a box, and its style."""
    figure = figure_of(box.parameters)
    lines = [(line, "title") for line in _wrapped(box.title, width - 14, _TITLE_CHARACTER)]
    if _has_figure_beside(box, width):
        figure = ""
    for detail in (*box.details, f"{figure} parameters" if figure else ""):
        lines += [(line, "soft") for line in _wrapped(detail, width - 12, _DETAIL_CHARACTER)]
    return lines


def _has_figure_beside(box: Box, width: float) -> bool:
    characters = len(box.title) - sum(map(box.title.count, " ,il")) / 2
    return characters * _TITLE_CHARACTER + 50 < width - 14


def _box_height(box: Box, lines: Sequence[object]) -> float:
    return _LINE * len(lines) + (6 if box.area == "norm" else 13)


def _box(box: Box, lines: list[tuple[str, str]], rect: Rect) -> Drawn:
    top = rect.y + (rect.height - _LINE * len(lines)) / 2 + 11.5
    if box.area == "norm":
        narrow = min(rect.width, max(120, len(box.title) * _TITLE_CHARACTER + 24))
        rect = rect._replace(x=rect.x + (rect.width - narrow) / 2, width=narrow, radius=rect.height / 2)
        texts = [
            Text(rect.x + narrow / 2, top + n * _LINE, line, "plain middle") for n, (line, _) in enumerate(lines)
        ]
    else:
        top = rect.y + 18
        texts = [Text(rect.x + 9, top + n * _LINE, line, style) for n, (line, style) in enumerate(lines)]
        if _has_figure_beside(box, rect.width):
            texts.append(Text(rect.x + rect.width - 9, top, figure_of(box.parameters), "soft end"))
    style = f"kind-{box.letter}" if box.letter else box.area
    return Drawn(
        style=style, rects=[rect], texts=[text for text in texts if text.text], tensor=box.tensor, group=box.group
    )
