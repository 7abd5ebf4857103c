"""How many layers llama.cpp can put on a graphics card, with the rest in system memory."""

from collections.abc import Iterable
from operator import attrgetter

from tensordoc.model import Tensor
from tensordoc.sizes.memory import Memory
from tensordoc.structure.groups import Structure
from tensordoc.structure.layers import area_of


def gpu_layers(budget: int, memory: Memory, structure: Structure, stack: str | None) -> int | None:
    """The largest -ngl that fits. It counts the output as a layer, and then blocks from the last one backwards.

    `stack` is the id of the language model's stack. None where the blocks are not known.
    """
    blocks = sorted(
        (group for group in structure.groups if group.stack_id == stack), key=lambda g: -(g.number or 0)
    )
    if not blocks:
        return None
    block_bytes = [_bytes(group.tensors) for group in blocks]
    weights = memory.chosen.weights_bytes - sum(block_bytes) - _left_in_system_memory(structure)
    for offloaded, next_block in enumerate([*block_bytes, 0]):
        share = memory.demand.at(memory.chosen.context, memory.cache_type, first_block=len(blocks) - offloaded)
        if (share._replace(weights_bytes=weights).needed_bytes or 0) > budget:
            return offloaded
        weights += next_block
    return len(blocks) + 1


def _left_in_system_memory(structure: Structure) -> int:
    """Embeddings are looked up there. A token embedding that is also the head is copied to the card."""
    loose = [
        series
        for series in structure.series
        if series.group.number is None and series.group.component.category != "optimizer"
    ]
    has_head = any(series.name.layer == "output" for series in loose)
    return sum(
        _bytes(series.tensors)
        for series in loose
        if area_of(series.name.layer) == "embedding" and (has_head or series.name.layer != "embedding.token")
    )


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(map(attrgetter("bytes"), tensors))
