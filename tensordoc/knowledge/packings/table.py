"""All the packings, in the order in which they are tried, and the suffixes that they have between them."""

from collections.abc import Iterable

from tensordoc.knowledge.packings import libraries, suffixed, under_weight
from tensordoc.knowledge.packings.clues import PackingRow
from tensordoc.knowledge.tensor_parts import Suffixes

PACKINGS = (*libraries.ROWS, *suffixed.ROWS, *under_weight.ROWS)


def suffixes_of(row: PackingRow) -> Suffixes:
    return {**row.weights, **row.scales, **row.data, **row.maybe_data}


def _parts(tables: Iterable[Suffixes]) -> frozenset[str]:
    return frozenset(suffix.part for table in tables for suffix in table.values())


WEIGHT_PARTS = _parts(row.weights for row in PACKINGS)
PACKED_ENDINGS = tuple(f".{spelling}" for row in PACKINGS for spelling in row.weights if spelling != "weight")
SCALE_PARTS = _parts(row.scales for row in PACKINGS) | {"scales"}
DATA_PARTS = _parts(table for row in PACKINGS for table in (row.scales, row.data))
MAYBE_DATA_PARTS = _parts(row.maybe_data for row in PACKINGS)
