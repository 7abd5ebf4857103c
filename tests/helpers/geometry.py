"""Which lines of a finished picture cross its text, worked out from the shapes that its template prints."""

import re
from itertools import combinations, pairwise

from tensordoc.render.drawing.layout import Area
from tensordoc.render.drawing.lettering import width_of
from tensordoc.render.drawing.routes import span_of

ABOVE, BELOW = 8, 2  # how far letters reach from their baseline


def area_of(text):
    style, *anchor = text.style.split()
    length = width_of(text.text, style)
    before = {"middle": length / 2, "end": length}.get("".join(anchor), 0)
    if text.is_turned:
        return Area(text.x - ABOVE, text.y + before - length, text.x + BELOW, text.y + before)
    return Area(text.x - before, text.y - ABOVE, text.x - before + length, text.y + BELOW)


def lines_in(canvas):
    for drawn in canvas.nodes:
        for path in drawn.paths if drawn.style != "sum" else ():
            points = [(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+) (-?[\d.]+)", path)]
            yield from (span_of(*ends) for ends in pairwise(points))
        for x, y, width, height, *_ in (rect for rect in drawn.rects if rect.style not in ("badge", "dot")):
            corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)]
            is_hidden = drawn.style == "frame" and width < max(rect.width for rect in drawn.rects)
            yield from (span_of(*ends) for ends in pairwise(corners[2:4] if is_hidden else corners))


def crossed_text(canvas):
    """Returns each text that a line or another text runs through."""
    texts = [(text.text, area_of(text)) for drawn in canvas.nodes for text in drawn.texts if text.text]
    lines = list(lines_in(canvas))
    crossed = [words for words, area in texts if any(map(area.overlaps, lines))]
    return crossed + [f"{one} | {other}" for (one, a), (other, b) in combinations(texts, 2) if a.overlaps(b)]
