"""Where the boxes of any graph stand: in rows from the top, with each unbranched path as one column."""

from collections import defaultdict
from collections.abc import Sequence

from tensordoc.render.drawing.graph import Abreast, Column, Edge, Frame, Item, Node, Space, nodes_in

_MOST_ABREAST = 4


def arranged(items: Sequence[Item], edges: Sequence[Edge]) -> Column:
    """The items come in an order in which every arrow points onward."""
    place = {node: position for position, item in enumerate(items) for node in nodes_in(item)}
    readers: dict[int, set[int]] = defaultdict(set)
    sources: dict[int, set[int]] = defaultdict(set)
    for edge in edges:
        if edge.source in place and edge.target in place and place[edge.source] != place[edge.target]:
            readers[place[edge.source]].add(place[edge.target])
            sources[place[edge.target]].add(place[edge.source])

    paths: dict[int, list[int]] = {}  # by their last items
    for position, item in enumerate(items):
        before = min(sources[position], default=None)
        goes_on = before is not None and len(sources[position]) == len(readers[before]) == 1
        if before is not None and goes_on and _can_share_a_row(item) and _can_share_a_row(items[before]):
            paths[position] = [*paths.pop(before), position]
        else:
            paths[position] = [position]

    # Rows are filled from the bottom, so that a path stands just above the first thing that reads it.
    rows: list[list[list[int]]] = []
    level: dict[int, int] = {}
    for last, path in sorted(paths.items(), reverse=True):
        height = max((level[reader] + 1 for reader in readers[last]), default=0)
        is_frame = not _can_share_a_row(items[last])
        if not readers[last] and not sources[path[0]] and rows:  # An input that leads nowhere stays at the top.
            height = max(height, len(rows) - 1)
        while height < len(rows) and (
            is_frame or len(rows[height]) == _MOST_ABREAST or not _can_share_a_row(items[rows[height][0][0]])
        ):
            height += 1
        rows += [[]] if height == len(rows) else []
        rows[height].insert(0, path)
        level |= dict.fromkeys(path, height)
    return Column([each for row in rows[::-1] for each in _row([[items[at] for at in path] for path in row])])


def _can_share_a_row(item: Item) -> bool:
    return not isinstance(item, Frame)


def _is_port(item: Item) -> bool:
    return isinstance(item, Node) and item.shape == "port"


def _row(paths: list[list[Item]]) -> list[Item]:
    if len(paths) == 1:
        return paths[0]
    columns: list[Item] = [Column(path) if path[1:] else path[0] for path in paths]
    ports = [column for column in columns if _is_port(column)]
    if len(columns) == len(ports) + 1:  # The main stream keeps to the middle.
        main = next(path for path, column in zip(paths, columns, strict=True) if column not in ports)
        left, right = (Column(side) if side else Space() for side in (ports[::2], ports[1::2]))
        return [*main[:-1], Abreast([left, main[-1], right], from_below=True)]
    return [Abreast(columns, from_below=True)]
