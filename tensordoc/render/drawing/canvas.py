"""A graph as shapes, ready for a template to print as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.render.drawing.graph import Edge, Flowchart, Node
from tensordoc.render.drawing.labels import Label, place_labels
from tensordoc.render.drawing.layout import (
    INSET,
    Area,
    Layout,
    PlacedFrame,
    count_of,
    figure_line,
    figure_of,
    lines_of,
    total_of,
)
from tensordoc.render.drawing.lettering import LINE, width_of
from tensordoc.render.drawing.routes import Point, Route, Router

_MARGIN, _CORNER, _SHADOW = 3, 6, 4
_BASELINE = 3  # below the middle of a label
_ONE_COLUMN = 460  # A picture that is no wider needs no other form for a phone.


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
    is_turned: bool = False


class Drawn(NamedTuple):
    """These are shapes that belong together, and link to one place."""

    style: str
    rects: Sequence[Rect] = ()
    texts: Sequence[Text] = ()
    paths: Sequence[str] = ()
    tensor: int | None = None  # the id of one that it stands for
    id: str = ""


class Canvas(NamedTuple):
    width: float
    height: float
    columns: int
    nodes: list[Drawn]


def draw(graph: Flowchart, most_width: float) -> Canvas:
    layout = Layout(graph.flow.item, most_width)
    routes = Router(layout).route_all(graph.flow.edges)
    labels = place_labels(layout, routes)
    areas = [*layout.areas.values(), *(placed.area for placed in layout.frames), *(label.area for label in labels)]
    points = [point for _, route in routes for point in route]
    points += [point for label in labels for point in label.key or ()]
    points += [corner for area in areas for corner in (area[:2], area[2:])]
    dx, dy = (_MARGIN - min(values) for values in zip(*points, strict=True))
    width, height = (max(values) - min(values) + 2 * _MARGIN for values in zip(*points, strict=True))

    def moved(area: Area) -> Area:
        return Area(area.left + dx, area.top + dy, area.right + dx, area.bottom + dy)

    drawn = [_frame(placed._replace(area=moved(placed.area))) for placed in layout.frames]
    drawn += [_arrow(edge, [(x + dx, y + dy) for x, y in route]) for edge, route in routes]
    drawn += [_label(label, dx, dy) for label in labels]
    drawn += [Drawn("joint", texts=[Text(x + dx, y + dy, word, "soft middle")]) for x, y, word in layout.words]
    drawn += [_node(node, moved(area))._replace(id=graph.ids.get(node, "")) for node, area in layout.areas.items()]
    return Canvas(math.ceil(width), math.ceil(height + 2 * _SHADOW), 1 if width <= _ONE_COLUMN else 2, drawn)


def _label(label: Label, dx: float, dy: float) -> Drawn:
    x, y = label.area.x + dx, label.area.y + dy
    x, y = (x + _BASELINE, y) if label.is_turned else (x, y + _BASELINE)
    sample = ["M" + "L".join(f"{x + dx:.1f} {y + dy:.1f}" for x, y in label.key)] if label.key else []
    return Drawn(label.kind, texts=[Text(x, y, label.text, "label middle", label.is_turned)], paths=sample)


def _rect(area: Area, style: str, radius: float) -> Rect:
    return Rect(area.left, area.top, area.width, area.bottom - area.top, style, radius)


def _frame(placed: PlacedFrame) -> Drawn:
    frame, area, heading = placed
    rects = [_rect(area, "card" if frame.repeats else "outline", 12)]
    texts = [Text(area.left + 11, area.top + 20 + LINE * n, *line) for n, line in enumerate(heading)]
    right = area.right - 11
    if count := count_of(frame):
        width = width_of(count, "count") + 10
        behind = [
            Area(area.left + 2 * step, area.top + step, area.right - 2 * step, area.bottom + step)
            for step in (2 * _SHADOW, _SHADOW)
        ]
        badge = Rect(right - width, area.top + 7, width, 18, "badge", 9)
        rects = [*(_rect(each, "card", 12) for each in behind), *rects, badge]
        texts.append(Text(right - width / 2, area.top + 20, count, "count middle"))
        right -= width + 7
    texts.append(Text(right, area.top + 20, total_of(frame), "soft end"))
    return Drawn("frame", rects, texts)


def _node(node: Node, area: Area) -> Drawn:
    if node.shape == "fork":
        return Drawn("fork", rects=[Rect(area.x - 2.5, area.y - 2.5, 5, 5, "dot", 2.5)])
    if node.shape == "sum":
        plus = f"M{area.x - 4.5:.1f} {area.y:.1f}h9m-4.5 -4.5v9"
        return Drawn("sum", rects=[_rect(area, "ring", area.width / 2)], paths=[plus])
    lines = lines_of(node, area.width)
    if node.shape == "box":
        rect = _rect(area, "box", 7)
        texts = [Text(area.left + INSET, area.top + 18.5 + LINE * n, *line) for n, line in enumerate(lines)]
        baseline = texts[figure_line(node, lines, area.width) or 0].y
        texts.append(Text(area.right - INSET, baseline, figure_of(node.parameters), "soft end"))
    else:
        rect = _rect(area, "box" if node.shape == "pill" else "port", 11)
        texts = [Text(area.x, area.top + 15 + LINE * n, line, "plain middle") for n, (line, _) in enumerate(lines)]
    return Drawn(node.style, [rect], texts, tensor=next(iter(node.used), None))


def _towards(start: Point, end: Point, distance: float) -> Point:
    share = distance / math.dist(start, end)
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def _arrow(edge: Edge, route: Route) -> Drawn:
    points = [route[0]]
    for point in route[1:]:
        if math.dist(point, points[-1]) > 0.5:
            points.append(point)
    line = "M{:.1f} {:.1f}".format(*points[0])
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        radius = min(_CORNER, math.dist(before, corner) / 2, math.dist(corner, after) / 2)
        bend = (*_towards(corner, before, radius), *corner, *_towards(corner, after, radius))
        line += "L{:.1f} {:.1f}Q{:.1f} {:.1f} {:.1f} {:.1f}".format(*bend)
    line += "L{:.1f} {:.1f}".format(*points[-1])
    style = f"arrow {edge.kind}"
    if edge.kind == "tie" or edge.target.shape == "fork":
        return Drawn(style, paths=[line])
    x, y = _towards(points[-1], points[-2], 1)
    back_x, back_y = x - points[-1][0], y - points[-1][1]
    left, right = ((x + 4.5 * back_x + side * back_y, y + 4.5 * back_y + side * back_x) for side in (-3.5, 3.5))
    return Drawn(style, paths=[line, "M{:.1f} {:.1f}L{:.1f} {:.1f}L{:.1f} {:.1f}".format(*left, x, y, *right)])
