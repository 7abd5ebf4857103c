"""How wide text is, and where it wraps. The reader's font is not known, so widths are those of a wide one."""

import re

from tensordoc.render.escaping import one_line
from tensordoc.render.tables import display_width

# Widths are in ems, as in DejaVu Sans. Any other character takes _USUAL for each of its columns in a terminal.
_WIDTHS = {
    **dict.fromkeys(" .,:;'|!ijlI", 0.32),
    **dict.fromkeys("ftr-()[]/", 0.41),
    **dict.fromkeys("ABCDGHKNOQRUVXZ&", 0.76),
    **dict.fromkeys("mwMW@%→\N{MULTIPLICATION SIGN}…<>=+#", 0.95),
}
_USUAL = 0.64
# This is the size of an em in each style, allowing for the width of bold letters.
_EMS = {"title": 13 * 1.13, "plain": 12, "soft": 11.5, "count": 12 * 1.13, "label": 11}
_MOST_LINES = 4
LINE = 15


def width_of(text: str, style: str) -> float:
    return _EMS[style] * sum(_WIDTHS.get(character) or _USUAL * display_width(character) for character in text)


def wrapped(text: str, room: float, style: str) -> list[str]:
    """A line breaks after a space, a hyphen or an underscore. A sign stays with the number that follows it."""
    lines = [""]
    for word in re.findall("(?:[\N{MULTIPLICATION SIGN}→] )?[^ _-]*[ _-]?", one_line(text[:400])):
        pieces = [word] if width_of(word.rstrip(), style) <= room else list(word)
        for piece in pieces:
            if lines[-1] and width_of((lines[-1] + piece).rstrip(), style) > room:
                lines.append("")
            lines[-1] += piece
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [lines[_MOST_LINES - 1][:-3] + "…"]
    return [line.strip() for line in lines if line.strip()]
