"""Matrices of a whole model that hold only zeros. This needs the weights' statistics."""

from collections.abc import Mapping

from tensordoc import wording
from tensordoc.analysis.structure.groups import Structure
from tensordoc.knowledge.packings.table import WEIGHT_PARTS
from tensordoc.model import Finding, Kind
from tensordoc.weights.stats import Stats

_PROJECTIONS = {
    "attention": "query key value query_key_value key_value output",
    "feed_forward": "gate up gate_up down",
    "expert": "gate up gate_up down",
    "shared_expert": "gate up gate_up down",
    "recurrent": "input output",
}
# Others may be zero in a sound model: token types, positions, modulation and a ControlNet's zero convolutions.
_LAYERS = {
    *("embedding.token", "output", "attention", "feed_forward", "expert"),
    *(f"{area}.{detail}" for area, details in _PROJECTIONS.items() for detail in details.split()),
}


def zeroed_matrices(structure: Structure, stats: Mapping[int, Stats], kind: Kind) -> list[Finding]:
    """`stats` is by tensor id. An adapter starts at zero, so it is never at fault."""
    names = [
        wording.shorten(tensor.name, 200)
        for series in structure.series
        if kind != "adapter" and series.name.part in WEIGHT_PARTS and series.name.layer in _LAYERS
        for tensor in series.tensors
        if tensor.id in stats and stats[tensor.id].is_all_zero and len(tensor.shape) > 1
    ]
    if not names:
        return []
    message = (
        f"Found only zeros in {wording.counted(len(names), 'matrix', 'matrices')}: {wording.some(names)}. Such a "
        "layer passes nothing on, so the output is likely to be nonsense. Compare the file's checksum with the "
        "original's, and download, merge or save it again."
    )
    return [Finding("zeroed_weights", message)]
