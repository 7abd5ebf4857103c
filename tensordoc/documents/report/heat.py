"""A figure for each layer in each block, for the heat map and for Markdown's table of the same."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.structure.groups import Group
from tensordoc.analysis.structure.names import Name
from tensordoc.numbering import fold_names, pattern_of
from tensordoc.verdicts.difference.changes import error_text

LEAST_DARKEST_ERROR = 0.01  # A map of errors that are all far smaller than this stays pale.
_SHADES = 8
_MOST_TICKS, _MOST_CELLS = 32, 12_000
_MOST_COLUMNS, _MOST_OUTSIDE = 10, 10
_LONGEST_REPEATED = 12  # characters, at the start of each column's heading


class Spot(NamedTuple):
    """This is the figure of one tensor or module, such as its error."""

    group: Group
    meaning: Name
    layer: str  # ffn_down in a block, and the whole name outside one
    name: str
    value: float
    text: str = ""  # in place of the value

    @property
    def is_in_block(self) -> bool:
        return self.group.stack is not None and self.group.number is not None

    def worst_first(self) -> tuple[bool, float]:
        return (False, 0.0) if math.isnan(self.value) else (True, -self.value)


class HeatCell(NamedTuple):
    text: str  # 0.083
    shade: str  # same, broken, or a number from 1
    title: str
    name: str = ""  # of the tensor or module whose figure it has


class HeatRow(NamedTuple):
    name: str
    cells: Sequence[HeatCell | None]  # None where nothing was compared


class HeatTable(NamedTuple):
    """This is a map on its side, since a page is narrow: blocks run down, and equal neighbours share a row."""

    prefix: str  # what the layers' names all begin with, if that is long
    layers: list[str]  # without it
    rows: list[HeatRow]
    identical: list[str]  # the layers that have no column because they are identical in every block
    left_out: int  # how many more have no column, because there is no room


class Scale(NamedTuple):
    top: float  # the figure that gets the darkest shade
    has_broken: bool

    @classmethod
    def of(cls, errors: Iterable[float | None], least_top: float = 0.0) -> "Scale":
        known = [error for error in errors if error is not None]
        finite = list(filter(math.isfinite, known))
        return cls(top=max(*finite, least_top) if any(finite) else 0.0, has_broken=len(finite) < len(known))

    @property
    def shades(self) -> range:
        return range(1, _SHADES + 1)

    def cell(self, error: float, title: str, text: str = "") -> HeatCell:
        if not math.isfinite(error):
            shade = "broken"
        else:
            shade = str(math.ceil(error / self.top * _SHADES)) if error else "same"
        text = text or error_text(error, digits=2)
        return HeatCell(text=text, shade=shade, title=f"{title}: {text}")

    def cell_of_worst(self, spots: Iterable[Spot]) -> HeatCell:
        worst = min(spots, key=Spot.worst_first)
        return self.cell(worst.value, worst.name, worst.text)._replace(name=worst.name)


class HeatMap(NamedTuple):
    noun: str  # Block
    numbers: list[int]
    rows: list[HeatRow]  # one for each layer

    @property
    def tick(self) -> int:
        """The axis prints one block number in every `tick`."""
        return -(-len(self.numbers) // _MOST_TICKS)

    @property
    def table(self) -> HeatTable:
        changed = [row for row in self.rows if _depth(row)]
        deepest = sorted(changed, key=_depth, reverse=True)[:_MOST_COLUMNS]
        shown = [row for row in changed if row in deepest]
        by_block = zip(self.numbers, zip(*(row.cells for row in shown), strict=True), strict=False)
        rows = []
        for _, run in groupby(by_block, lambda block: [cell and cell.text for cell in block[1]]):
            numbers, cells = zip(*run, strict=True)
            if any(cells[0]):
                rows.append(HeatRow(wording.ranges(numbers), cells[0]))
        identical = [row.name for row in self.rows if not _depth(row)]
        prefix = _long_prefix([row.name for row in shown])
        layers = [row.name.removeprefix(prefix) for row in shown]
        return HeatTable(prefix, layers, rows, identical, left_out=len(changed) - len(shown))


def _long_prefix(names: Sequence[str]) -> str:
    columns = zip(*(name.split(".")[:-1] for name in names), strict=False)
    prefix = "".join(f"{words[0]}." for words in takewhile(lambda words: len(set(words)) == 1, columns))
    return prefix if len(prefix) > _LONGEST_REPEATED else ""


def _depth(row: HeatRow) -> int:
    """Returns the shade of the row's darkest cell, as a number."""
    shades = {cell.shade for cell in row.cells if cell} - {"same"}
    return _SHADES + 1 if "broken" in shades else max(map(int, shades), default=0)


class Heat(NamedTuple):
    scale: Scale
    maps: list[HeatMap]  # of the stacks in which something differs
    maps_left_out: list[str]  # their nouns
    outside: list[tuple[str, HeatCell]]  # the layers that are in no block, worst first
    more_outside: int
    worst: str  # the name of the spot with the largest figure


def heat_of(spots: Sequence[Spot], least_top: float = 0.0) -> Heat:
    scale = Scale.of((each.value for each in spots), least_top)
    stacks, outside = defaultdict(list), defaultdict(list)
    for each in sorted(spots, key=Spot.worst_first):
        if not each.is_in_block:
            outside[each.layer].append(each)
    for each in spots:
        if each.is_in_block:
            stacks[each.group.stack_id].append(each)

    maps, left_out, room = [], [], _MOST_CELLS
    for members in stacks.values():
        if all(each.value == 0 for each in members):
            continue
        drawn = _map_of(members, scale)
        cells = len(drawn.rows) * len(drawn.numbers)
        if cells > room:
            left_out.append(drawn.noun)
        else:
            maps.append(drawn)
            room -= cells
    worst = min(spots, key=Spot.worst_first).name if spots else ""
    others = [(layer, scale.cell_of_worst(own)) for layer, own in outside.items()]
    return Heat(
        scale, maps, left_out, others[:_MOST_OUTSIDE], more_outside=len(others[_MOST_OUTSIDE:]), worst=worst
    )


def _map_of(stack: Sequence[Spot], scale: Scale) -> HeatMap:
    """A layer's weight and bias share a cell, as do its copies in a block's experts or inner blocks."""
    layers = defaultdict(list)
    for each in stack:
        layers[pattern_of(each.layer), each.meaning.general_terms].append(each)
    numbers = sorted({each.group.number or 0 for each in stack})
    rows = []
    for members in layers.values():
        blocks = defaultdict(list)
        for each in members:
            blocks[each.group.number].append(each)
        cells = [scale.cell_of_worst(blocks[number]) if number in blocks else None for number in numbers]
        rows.append(HeatRow(fold_names(list(dict.fromkeys(each.layer for each in members))), cells))
    rows.sort(key=lambda row: wording.natural_key(row.name))
    return HeatMap(noun=stack[0].group.noun, numbers=numbers, rows=rows)
