"""The type of each layer in each quant."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.english import english
from tensordoc.documents.card.entries import CardEntry

_MOST_LAYERS = 40
_MOST_COLUMNS = 6


class LayerTypes(NamedTuple):
    layer: str
    types: list[str]  # one for each entry


class TypeTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def layer_matrix(entries: Sequence[CardEntry]) -> list[LayerTypes]:
    columns = [_types_by_layer(entry.analysis) for entry in entries]
    layers = list(dict.fromkeys(layer for column in columns for layer in column))[:_MOST_LAYERS]
    return [LayerTypes(layer, [column.get(layer, "-") for column in columns]) for layer in layers]


def layer_tables(labels: Sequence[str], matrix: Sequence[LayerTypes]) -> list[TypeTable]:
    """A few quants stand side by side. Many get a row each, in as many narrow tables as the layers need."""
    if not matrix:
        return []
    if len(labels) <= _MOST_COLUMNS:
        return [TypeTable(header=["Layer", *labels], rows=[[row.layer, *row.types] for row in matrix])]
    width = math.ceil(len(matrix) / math.ceil(len(matrix) / _MOST_COLUMNS))
    runs = [matrix[start : start + width] for start in range(0, len(matrix), width)]
    return [
        TypeTable(
            header=["Label", *(row.layer for row in run)],
            rows=[[label, *(row.types[position] for row in run)] for position, label in enumerate(labels)],
        )
        for run in runs
    ]


def _types_by_layer(analysis: Analysis) -> dict[str, str]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for series in analysis.structure.series:
        if len(series.tensors[0].shape) > 1 and analysis.use_of(series.tensors[0]) == "weight":
            component = "" if series.group.component.category == "main" else f"{series.group.component.title} "
            counts[component + english(series.name.general_terms)].update(tensor.type for tensor in series.tensors)
    return {
        layer: ", ".join(f"{name} ({count})" if len(types) > 1 else name for name, count in types.most_common())
        for layer, types in sorted(counts.items())
    }
