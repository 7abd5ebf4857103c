"""A diagram as text, for a fenced block."""

import textwrap
from collections.abc import Iterator

from tensordoc.diagram.figure import Box, Diagram, Link, Panel, Region, Tier, figure_of
from tensordoc.render.escaping import one_line
from tensordoc.render.tables import display_width

_WIDTH = 78
_TITLE_END, _FIGURE_WIDTH = 34, 7  # the column where details start, and the room for parameters
_MARKS = {"follows": "↓", "beside": "&", "": " "}
_TIMES = "\N{MULTIPLICATION SIGN}"


def as_text(diagram: Diagram) -> str:
    lines: list[str] = []
    earlier = None
    for part in diagram.parts:
        if earlier and earlier.title and not part.title:  # Or it would seem to belong under that heading.
            lines.append("═" * _WIDTH)
        if earlier and part.title:
            lines.append(f"  {_MARKS[part.link]}")
        lines += _part(part)
        earlier = part
    return "\n".join(line.rstrip() for line in lines)


def _part(part: Region) -> Iterator[str]:
    if part.title:
        yield _rule("══ ", part.title.upper(), figure_of(part.parameters), "═", "══")
    for position, item in enumerate(part.items):
        link = part.link if position == 0 and not part.title else item.link
        if isinstance(item, Tier):
            yield from (f"  {line}" for line in _tier(item._replace(link=link)))
        else:
            yield from [f"  {_MARKS[link]}"] if link else []
            yield from _panel(item)


def _panel(panel: Panel) -> Iterator[str]:
    title = f"{panel.letter}: {panel.title}" if panel.letter else panel.title
    title += f" {_TIMES} {panel.blocks:,}" if panel.blocks > 1 else ""
    yield _rule("┌─ ", f"{title} ({panel.where})" if panel.where else title, figure_of(panel.parameters), "─", "─┐")
    inner = _WIDTH - 4
    lines = [line for tier in panel.tiers for line in _tier(tier)]
    lines += textwrap.wrap(panel.remark, inner, initial_indent="  ", subsequent_indent="  ")
    if panel.pattern:
        lines += textwrap.wrap(panel.pattern, inner, initial_indent="  order: ", subsequent_indent=" " * 9)
    yield from (f"│ {_fit(line, inner)} │" for line in lines)
    yield f"└{'─' * (_WIDTH - 2)}┘"


def _tier(tier: Tier) -> Iterator[str]:
    for position, box in enumerate(tier.boxes):
        link: Link = tier.link if position == 0 else "beside"
        yield from _box(box, "or" if box.letter and position else _MARKS[link])


def _box(box: Box, mark: str) -> Iterator[str]:
    title = one_line(f"{mark} {box.letter}: {box.title}" if box.letter else f"{mark} {box.title}")
    room = _WIDTH - 4 - _FIGURE_WIDTH
    lines = [line for detail in box.details for line in textwrap.wrap(one_line(detail), room - _TITLE_END)]
    if lines and display_width(title) < _TITLE_END:
        title = _fit(title, _TITLE_END) + lines.pop(0)
    yield _fit(title, room) + figure_of(box.parameters).rjust(_FIGURE_WIDTH)
    yield from (_fit(" " * _TITLE_END + line, room) for line in lines)


def _rule(opening: str, title: str, figure: str, line: str, closing: str) -> str:
    end = f" {figure} {closing}" if figure else closing
    start = opening + _fit(one_line(title), _WIDTH - len(opening + end) - 2).rstrip() + " "
    return start + line * (_WIDTH - display_width(start + end)) + end


def _fit(text: str, width: int) -> str:
    """Padded or cut to exactly this many columns."""
    if display_width(text) > width:
        text = text[:width]
        while display_width(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - display_width(text))
