"""The figures behind the HTML report's pictures."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.adapter_modules import AdaptedModule
from tensordoc.analysis.adapters import Adapter
from tensordoc.analysis.structure import Group, Structure
from tensordoc.analysis.totals import Cell, Share, shares

_COLOURS = 8  # The palette has this many, and a grey for the rest.
_MOST_CELLS = 12_000
_INNER_NUMBER = re.compile(r"(Expert|Transformer Block|Attention Stage|Residual Block|Part|Block) [0-9]+")
_NOT_MAPPED = ("bias", "alpha", "up_bias")


class Segment(NamedTuple):
    name: str
    colour: int
    start: float  # percent of the bar
    percent: float
    weights: int


class Bar(NamedTuple):
    title: str
    percent: float
    segments: list[Segment]


class MapCell(NamedTuple):
    column: int
    type: str
    colour: int
    anchor: str
    title: str


class MapRow(NamedTuple):
    layer: str
    cells: list[MapCell]


class TypeMap(NamedTuple):
    title: str
    numbers: list[int]
    rows: list[MapRow]


class RankBar(NamedTuple):
    group: str
    title: str
    ranks: str
    percent: float  # of the highest rank


class Pictures(NamedTuple):
    roles: list[Segment]
    components: list[Bar]
    types: list[Segment]
    maps: list[TypeMap]
    ranks: list[RankBar]


def draw(
    cells: Sequence[Cell], structure: Structure, adapter: Adapter | None, anchors: Mapping[int, str]
) -> Pictures:
    roles, types = shares(cells, "role"), shares(cells, "type")
    return Pictures(
        _segments(roles, _colours(roles)),
        _component_bars(cells),
        _segments(types, _colours(types)),
        [] if adapter else _type_maps(structure, _colours(types), anchors),
        _rank_bars(adapter.modules if adapter else []),
    )


def _colours(rows: Sequence[Share]) -> dict[str, int]:
    return {row.name: min(position, _COLOURS) for position, row in enumerate(rows)}


def _segments(rows: Sequence[Share], palette: Mapping[str, int], scale: float = 100) -> list[Segment]:
    result, start = [], 0.0
    for row in rows:
        percent = row.percent * scale / 100
        result.append(Segment(row.name, palette[row.name], start, percent, row.weights))
        start += percent
    return result


def _component_bars(cells: Sequence[Cell]) -> list[Bar]:
    """A bar for each component, as long as its share of the model and divided by role."""
    palette = _colours(shares(cells, "role"))
    return [
        Bar(
            component.name,
            component.percent,
            _segments(
                shares([cell for cell in cells if cell.component == component.name], "role"),
                palette,
                component.percent,
            ),
        )
        for component in shares(cells, "component")
    ]


def _type_maps(structure: Structure, palette: Mapping[str, int], anchors: Mapping[int, str]) -> list[TypeMap]:
    """A map of each stack whose matrices mix types. If none does, of the largest stack alone."""
    stacks = sorted((stack for stack in structure.stacks if stack[0].stack is not None), key=len, reverse=True)
    mixed = [stack for stack in stacks if len({t.type for g in stack for t in g.tensors if len(t.shape) > 1}) > 1]
    maps, room = [], _MOST_CELLS
    for stack in mixed or stacks[:1]:
        drawn = _type_map(stack, palette, anchors)
        if (cells := len(drawn.rows) * len(stack)) <= room and cells:
            maps.append(drawn)
            room -= cells
    return maps


def _type_map(stack: list[Group], palette: Mapping[str, int], anchors: Mapping[int, str]) -> TypeMap:
    layers = {
        ending: _INNER_NUMBER.sub(r"\1", name.label).removesuffix(" (W)")
        for ending, name in stack[0].names.items()
        if name.part not in _NOT_MAPPED
    }
    rows: dict[str, list[MapCell]] = defaultdict(list)
    places: dict[str, list[int]] = {}
    for column, group in enumerate(stack):
        if not column or group.endings != stack[column - 1].endings:
            places = defaultdict(list)
            for position, ending in enumerate(group.endings):
                if ending in layers:
                    places[layers[ending]].append(position)
        for layer, positions in places.items():
            types = sorted({group.tensors[position].type for position in positions})
            colour = palette[types[0]] if len(types) == 1 else _COLOURS
            anchor = anchors.get(group.tensors[positions[0]].id, "")
            rows[layer].append(MapCell(column, ", ".join(types), colour, anchor, f"{group.title} {layer}"))
    title = f"{stack[0].title.rpartition(' ')[0]}s"
    return TypeMap(title, [group.number or 0 for group in stack], [MapRow(*row) for row in sorted(rows.items())])


def _rank_bars(modules: Sequence[AdaptedModule]) -> list[RankBar]:
    ranks: dict[tuple[str, str], set[int]] = defaultdict(set)
    for adapted in modules:
        if adapted.rank:
            ranks[adapted.module.group.id, adapted.module.group.title].add(adapted.rank)
    highest = max(map(max, ranks.values()), default=0)
    return [
        RankBar(*group, ", ".join(map(str, sorted(found))), wording.percent_of(max(found), highest))
        for group, found in ranks.items()
    ]
