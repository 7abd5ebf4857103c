"""Sizes for a first call of a graph, where its file leaves them free."""

import re

from tensordoc.analysis.graphs.steps import batch_axes
from tensordoc.model import Graph, Port

_SIDE, _SAMPLES, _LENGTH = 224, 16_000, 32  # of a picture, of a sound, and of anything else


def placeholder_shapes(graph: Graph) -> dict[str, tuple[int, ...]]:
    """Returns a shape for each input that declares one. An axis has the same length wherever it is named."""
    lengths = dict.fromkeys(batch_axes(graph.inputs) - {"?"}, 1)
    shapes = {}
    for port in graph.inputs:
        if port.shape is not None:
            shapes[port.name] = tuple(
                length
                if isinstance(length, int)
                else (lengths if length != "?" else {}).setdefault(length, _length(port, axis, length))
                for axis, length in enumerate(port.shape)
            )
    return shapes


def starts_at_zero(port: Port) -> bool:
    """Ones suit masks, lengths and scales, but not a switch or the number of a segment."""
    return bool(re.search(r"type_ids|^use_|^past", port.name))


def _length(port: Port, axis: int, name: str) -> int:
    rank = len(port.shape or ())
    if port.name.startswith("past") and "encoder" not in port.name:
        return 0  # Nothing has been cached before the first call.
    if name == "?" and not axis:
        return 1
    if "channel" in name:
        return 3
    if port.type.startswith("F") and rank in (2, 4):
        return _SAMPLES if rank == 2 else _SIDE
    return _LENGTH
