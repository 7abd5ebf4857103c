"""The path of each arrow: straight where it can be, and otherwise along the cheapest lane that is free."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise, product, starmap
from math import inf

from tensordoc.render.drawing.graph import Edge, Node
from tensordoc.render.drawing.layout import Area, Layout

Point = tuple[float, float]
Route = list[Point]

_STUB = 11  # how far an arrow goes before it may turn
_LANES = (13, 25, 37)  # from the side of a box or frame
_MOST_LANES = 16
_IN_THE_CHANNEL = {"timing": -9, "side": 9}  # from its middle
_NEAR = 5  # Lines that are closer than this look like one.
# The costs are in pixels of length.
_BEND, _CROSSING, _THROUGH_A_FRAME, _ALONG_A_LINE, _THROUGH_A_BOX = 25, 110, 400, 1500, 10_000


class Router:
    def __init__(self, layout: Layout) -> None:
        self._areas, self._channel = layout.areas, layout.channel
        self._frames = [placed.area for placed in layout.frames]
        self._lettered = layout.lettered
        self._drawn: list[tuple[Edge, Area]] = []

    def route_all(self, edges: Sequence[Edge]) -> list[tuple[Edge, Route]]:
        """Short arrows choose first."""
        routes = []
        for edge in sorted(edges, key=self._priority):
            route = self._route(edge)
            self._drawn += [(edge, span_of(*ends)) for ends in pairwise(route)]
            routes.append((edge, route))
        return routes

    def _priority(self, edge: Edge) -> tuple[bool, float]:
        return edge.kind in ("side", "timing", "tie"), abs(self._areas[edge.target].y - self._areas[edge.source].y)

    def _route(self, edge: Edge) -> Route:
        source, target = self._areas[edge.source], self._areas[edge.target]
        penalty = cache(partial(self._penalty, edge))  # Many routes have pieces in common.
        enters_a_frame = any(frame.overlaps(target) and not frame.overlaps(source) for frame in self._frames)
        for route in _direct_routes(edge, source, target, turns_early=enters_a_frame):
            if sum(starmap(penalty, pairwise(route))) < _THROUGH_A_FRAME:
                return route
        best, lowest = [], inf
        most_saved = sum(span.bottom - span.top for other, span in self._drawn if _is_same_bus(edge, other))
        for route in sorted(self._lane_routes(edge, source, target), key=_length):
            if _length(route) >= lowest + most_saved:
                break
            if (cost := _length(route) + sum(starmap(penalty, pairwise(route)))) < lowest:
                best, lowest = route, cost
        return best

    def _lanes(self, edge: Edge, source: Area, target: Area) -> list[float]:
        """The lanes run beside the boxes and frames that the arrow passes, and clear of those boxes."""
        if self._channel is not None and edge.kind in _IN_THE_CHANNEL:
            return [self._channel + _IN_THE_CHANNEL[edge.kind]]
        both = Area(-inf, min(source.top, target.top), inf, max(source.bottom, target.bottom))
        between = Area(-inf, min(source.bottom, target.bottom), inf, max(source.top, target.top))
        passed = [area for area in (*self._areas.values(), *self._frames) if both.overlaps(area)]
        blocking = [area for area in (*self._areas.values(), *self._lettered) if between.overlaps(area)]
        lanes = {float(round(x)) for area in passed for gap in _LANES for x in (area.left - gap, area.right + gap)}
        free = [x for x in lanes if not any(area.left - _NEAR < x < area.right + _NEAR for area in blocking)]
        return sorted(free, key=lambda x: (abs(x - source.x) + abs(x - target.x), x))[:_MOST_LANES]

    def _lane_routes(self, edge: Edge, source: Area, target: Area) -> Iterator[Route]:
        for x in self._lanes(edge, source, target):
            starts, ends = _ways_out(edge.source, source, x, edge), _ways_in(edge.target, target, x, edge)
            for start, end in product(starts, ends):
                yield [*start, (x, start[-1][1]), (x, end[0][1]), *end]

    def _penalty(self, edge: Edge, start: Point, end: Point) -> float:
        """Returns the cost of one straight piece of an arrow."""
        source, target, span = self._areas[edge.source], self._areas[edge.target], span_of(start, end)
        wide = span.grown(_NEAR)
        boxes = sum(area.overlaps(span if node in edge else wide) for node, area in self._areas.items())
        near = [frame for frame in self._frames if wide.overlaps(frame)]
        foreign = sum(not frame.overlaps(source) and not frame.overlaps(target) for frame in near)
        boxes += sum(map(span.overlaps, self._lettered))
        lines = sum(_follows_border(span, frame) for frame in near)
        cost = _THROUGH_A_BOX * boxes + _THROUGH_A_FRAME * foreign + _ALONG_A_LINE * lines
        return cost + self._meetings(edge, span, wide)

    def _meetings(self, edge: Edge, span: Area, wide: Area) -> float:
        """Returns the cost of crossing and of following other arrows, less the length that a shared line saves."""
        cost = saved = 0.0
        for other, theirs in self._drawn:
            if not wide.overlaps(theirs):
                continue
            shared = max(_common_height(span, theirs), min(span.right, theirs.right) - max(span.left, theirs.left))
            if _is_same_bus(edge, other):
                saved = max(saved, shared * 0.9 if span.left == theirs.left else 0)
            elif not (edge.target is other.target and edge.kind == other.kind == "flow"):
                cost += _ALONG_A_LINE if shared > 1 else _CROSSING
        return cost - saved


def _is_same_bus(edge: Edge, other: Edge) -> bool:
    if edge.kind == other.kind == "skip":
        return edge.target is other.target
    return edge.source is other.source and (edge.kind == other.kind or "tie" not in (edge.kind, other.kind))


def _direct_routes(edge: Edge, source: Area, target: Area, turns_early: bool) -> Iterator[Route]:
    if edge.kind in ("residual", "tie"):
        return
    if _common_height(source, target) > 0:
        y = min(source, target, key=lambda area: area.bottom - area.top).y
        yield (
            [(source.right, y), (target.left, y)] if source.x < target.x else [(source.left, y), (target.right, y)]
        )
        return
    if edge.kind != "flow":
        return
    is_downward = source.y < target.y
    start, end, stub = (source.bottom, target.top, _STUB) if is_downward else (source.top, target.bottom, -_STUB)
    narrow, wide = sorted((source, target), key=lambda area: area.width)
    x = min(max(narrow.x, wide.left + 2 * _STUB), wide.right - 2 * _STUB) if wide.width > 4 * _STUB else wide.x
    are_boxes = edge.source.shape == edge.target.shape == "box"
    if abs(x - narrow.x) <= (narrow.width / 2 - 2 * _STUB if are_boxes else 1):
        yield [(x, start), (x, end)]
    early, late = [start + stub, start + 2.9 * stub], end - stub * (0.7 if edge.target.shape == "fork" else 1.3)
    for y in [*early, late] if turns_early else [late, *early]:
        if abs(y - start) <= abs(end - start) - 7:
            yield [(source.x, start), (source.x, y), (target.x, y), (target.x, end)]


def _heights(node: Node, area: Area) -> list[float]:
    """Returns the heights at which an arrow may meet the node's side."""
    return [area.y, area.y - 11, area.y + 11] if node.shape == "box" and area.bottom - area.top > 36 else [area.y]


def _ways_out(node: Node, area: Area, lane: float, edge: Edge) -> list[Route]:
    ways = [[(area.left if lane < area.x else area.right, y)] for y in _heights(node, area)]
    from_below = [(area.x, area.bottom), (area.x, area.bottom + _STUB)]
    further_below = [(area.x, area.bottom), (area.x, area.bottom + 3 * _STUB)]
    if node.shape == "fork" or edge.kind == "tie":
        return ways
    leaves_from_below = edge.kind == "flow" or area.left - _NEAR < lane < area.right + _NEAR
    return [from_below, further_below] if leaves_from_below else [*ways, from_below, further_below]


def _ways_in(node: Node, area: Area, lane: float, edge: Edge) -> list[Route]:
    ways = [[(area.left if lane < area.x else area.right, y)] for y in _heights(node, area)]
    x = area.x if edge.kind == "flow" else area.x + (area.width / 4 if lane > area.x else -area.width / 4)
    if edge.kind != "flow" and area.left + _STUB < lane < area.right - _STUB:
        x = lane
    from_above = [(x, area.top - _STUB), (x, area.top)]
    if edge.kind == "flow":
        return [from_above, [(x, area.top - 3 * _STUB), (x, area.top)], *(ways if node.shape != "box" else [])]
    return ways if edge.kind == "residual" or node.shape == "fork" else [*ways, from_above]


def span_of(start: Point, end: Point) -> Area:
    return Area(min(start[0], end[0]), min(start[1], end[1]), max(start[0], end[0]), max(start[1], end[1]))


def _common_height(first: Area, second: Area) -> float:
    return min(first.bottom, second.bottom) - max(first.top, second.top)


def _follows_border(span: Area, frame: Area) -> bool:
    if span.width:
        is_near = min(abs(span.top - frame.top), abs(span.top - frame.bottom)) < _NEAR - 1
        return is_near and span.left < frame.right and frame.left < span.right
    return (
        min(abs(span.left - frame.left), abs(span.left - frame.right)) < _NEAR and _common_height(span, frame) > 0
    )


def _length(route: Route) -> float:
    return sum(abs(x2 - x1) + abs(y2 - y1) + _BEND for (x1, y1), (x2, y2) in pairwise(route))
