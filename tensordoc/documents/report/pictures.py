"""The figures behind the HTML report's pictures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.adapters.adapted_modules import AdaptedModule
from tensordoc.analysis.adapters.adapter import Adapter
from tensordoc.analysis.sizes.totals import Cell, Share, shares
from tensordoc.analysis.structure.groups import Group, Structure, runs_of
from tensordoc.analysis.structure.layer_ids import role_of

_COLOURS = 8  # The palette has this many, and a grey for the rest.
# A role has one colour in every chart, and svg/diagram.css gives its boxes the same.
_AREA_COLOURS = {
    "attention": 0,
    "feed_forward": 1,
    "embedding": 2,
    "recurrent": 3,
    "convolution": 4,
    "expert": 5,
    "modulation": 6,
    "projection": 7,
    "other": 8,
    "norm": 9,
    "output": 10,
    "parallel": 11,
}
_MOST_TICKS, _LEAST_COLUMNS = 32, 24
_MOST_CELLS = 12_000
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
    start: str  # percent of the row
    colour: int
    group: str
    anchor: str  # of its row; "" if the report has none
    title: str


class MapRow(NamedTuple):
    layer: str
    cells: list[MapCell]


class TypeMap(NamedTuple):
    title: str
    numbers: list[int]
    tick: int  # every so many numbers are printed
    rows: list[MapRow]


class RankBar(NamedTuple):
    column: int
    group: str
    title: str
    ranks: str
    lowest: float  # percent of the adapter's highest rank
    highest: float


class RankChart(NamedTuple):
    title: str
    ranks: str
    step: float  # percent of the chart's width for one block
    bars: list[RankBar]


class Pictures(NamedTuple):
    role_colours: dict[str, int]
    type_colours: dict[str, int]
    roles: list[Segment]
    components: list[Bar]
    types: list[Segment]
    maps: list[TypeMap]
    maps_left_out: list[str]  # their titles
    ranks: list[RankChart]

    @property
    def ranks_vary_in_a_block(self) -> bool:
        return any(bar.lowest != bar.highest for chart in self.ranks for bar in chart.bars)


def draw(
    cells: Sequence[Cell],
    structure: Structure,
    adapter: Adapter | None,
    anchors: Mapping[int, str],
    page_types: Sequence[str],
) -> Pictures:
    """`page_types` are those of all the models on the page, so that each keeps one colour."""
    roles, types = shares(cells, "role"), shares(cells, "type")
    role_colours, type_colours = (
        {role_of(area): colour for area, colour in _AREA_COLOURS.items()},
        _colours(page_types),
    )
    maps, left_out = ([], []) if adapter else _type_maps(structure, type_colours, anchors)
    return Pictures(
        role_colours=role_colours,
        type_colours=type_colours,
        roles=_segments(roles, role_colours),
        components=_component_bars(cells, role_colours),
        types=_segments(types, type_colours),
        maps=maps,
        maps_left_out=left_out,
        ranks=_rank_charts(adapter.modules if adapter else [], structure),
    )


def _colours(names: Sequence[str]) -> dict[str, int]:
    return {name: min(position, _COLOURS) for position, name in enumerate(names)}


def _segments(rows: Sequence[Share], palette: Mapping[str, int], scale: float = 100) -> list[Segment]:
    result, start = [], 0.0
    for row in rows:
        percent = row.percent * scale / 100
        result.append(
            Segment(name=row.name, colour=palette[row.name], start=start, percent=percent, weights=row.weights)
        )
        start += percent
    return result


def _component_bars(cells: Sequence[Cell], palette: Mapping[str, int]) -> list[Bar]:
    """Returns a bar for each component, as long as its share of the model and divided by role."""
    return [
        Bar(
            title=component.name,
            percent=component.percent,
            segments=_segments(
                shares([cell for cell in cells if cell.component == component.name], "role"),
                palette,
                component.percent,
            ),
        )
        for component in shares(cells, "component")
    ]


def _type_maps(
    structure: Structure, palette: Mapping[str, int], anchors: Mapping[int, str]
) -> tuple[list[TypeMap], list[str]]:
    """Maps each stack whose matrices mix types, or the largest stack if none does.

    Also returns the titles of the maps that there was no room for.
    """
    stacks = [stack for stack in structure.stacks if stack[0].stack is not None]
    stacks.sort(key=lambda stack: len(stack) * stack[-1].elements, reverse=True)
    mixed = [stack for stack in stacks if len({t.type for g in stack for t in g.tensors if len(t.shape) > 1}) > 1]
    maps, left_out, room = [], [], _MOST_CELLS
    for stack in mixed or stacks[:1]:
        drawn = _type_map(stack, palette, anchors)
        cells = len(drawn.rows) * len(stack)
        if cells > room:
            left_out.append(drawn.title)
        elif cells:
            maps.append(drawn)
            room -= cells
    return maps, left_out


def _type_map(stack: list[Group], palette: Mapping[str, int], anchors: Mapping[int, str]) -> TypeMap:
    layers = {
        ending: name.label(name.general_terms).removesuffix(" (W)")
        for run in runs_of(stack)
        for ending, name in run[0].names.items()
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
            title = f"{group.title} {layer}: {', '.join(types)}"
            start = f"{100 * column / len(stack):.5g}"
            rows[layer].append(MapCell(start=start, colour=colour, group=group.id, anchor=anchor, title=title))
    numbers = [group.number or 0 for group in stack]
    tick = -(-len(stack) // _MOST_TICKS)
    map_rows = [MapRow(layer=layer, cells=cells) for layer, cells in sorted(rows.items())]
    return TypeMap(title=f"{stack[0].noun}s", numbers=numbers, tick=tick, rows=map_rows)


def _rank_charts(modules: Sequence[AdaptedModule], structure: Structure) -> list[RankChart]:
    """Returns a chart for each stack, all to one scale. There is nothing to draw if all ranks are equal."""
    ranks: dict[str, set[int]] = defaultdict(set)
    for adapted in modules:
        if adapted.rank:
            ranks[adapted.module.group.id].add(adapted.rank)
    all_ranks = set[int]().union(*ranks.values())
    if len(all_ranks) < 2:
        return []
    top = max(all_ranks)
    stacks = [[group for group in stack if group.id in ranks] for stack in structure.stacks]
    step = 100 / max(_LEAST_COLUMNS, *map(len, stacks), 0)

    def listed(groups: list[Group]) -> str:
        return wording.some([str(rank) for rank in sorted({rank for g in groups for rank in ranks[g.id]})], 4)

    def bar(column: int, group: Group) -> RankBar:
        lowest, highest = (wording.percent_of(pick(ranks[group.id]), top) for pick in (min, max))
        return RankBar(
            column=column, group=group.id, title=group.title, ranks=listed([group]), lowest=lowest, highest=highest
        )

    return [
        RankChart(
            title=f"{stack[0].noun}s" if len(stack) > 1 else stack[0].noun,
            ranks=listed(stack),
            step=step,
            bars=[bar(column, group) for column, group in enumerate(stack)],
        )
        for stack in stacks
        if stack
    ]
