"""How llama.cpp shares a model between a graphics card and system memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from tensordoc.analysis.structure.groups import Structure
from tensordoc.analysis.structure.layer_ids import area_of
from tensordoc.model import Tensor
from tensordoc.verdicts.memory.estimate import Memory

_HEADROOM = 512 * 2**20


def headroom(budget: int) -> int:
    """Any advice leaves this many bytes spare, for the runtime's own memory."""
    return min(budget // 8, _HEADROOM)


class Placement(NamedTuple):
    gpu_layers: int  # -ngl: the output, and then blocks from the last one backwards
    cpu_moe_layers: int  # --n-cpu-moe: so many blocks, from the first, keep their routed experts in system memory
    card_bytes: int
    system_bytes: int  # with the context checkpoints


class Offload:
    """Layers are placed for the context and the cache that `memory` has chosen.

    `stack` is the id of the language model's stack.
    """

    def __init__(self, memory: Memory, structure: Structure, stack: str | None) -> None:
        self.memory = memory
        blocks = sorted((each for each in structure.groups if each.stack_id == stack), key=lambda g: g.number or 0)
        self._block_bytes = [_bytes(block.tensors) for block in blocks]
        self._expert_bytes = [
            _bytes(tensor for tensor, name in block.members() if name.area == "expert") for block in blocks
        ]
        self._embedding_bytes, self._copied_bytes = _embeddings(structure)
        self.blocks = len(blocks)
        self.expert_bytes = sum(self._expert_bytes)
        self.has_experts = self.expert_bytes > 0
        self.whole = self.place(self.blocks + 1)

    def whole_at(self, tokens: int, cache_type: str) -> int:
        """Returns what the card holds when it has every layer."""
        return self.memory.demand.at(tokens, cache_type).known_bytes - self._embedding_bytes + self._copied_bytes

    def place(self, gpu_layers: int, cpu_moe_layers: int = 0) -> Placement:
        memory, everything = self.memory, self.memory.chosen.known_bytes + self.memory.checkpoint_bytes
        if not gpu_layers:
            return Placement(gpu_layers, cpu_moe_layers, card_bytes=0, system_bytes=everything)
        first = self.blocks + 1 - gpu_layers
        weights_left = self._embedding_bytes + sum(self._block_bytes[:first])
        weights_left += sum(self._expert_bytes[first:cpu_moe_layers])
        moved = memory.demand.at(memory.chosen.context, memory.cache_type, first).known_bytes - weights_left
        return Placement(gpu_layers, cpu_moe_layers, moved + self._copied_bytes, system_bytes=everything - moved)

    def with_most_layers(self, budget: int, cpu_moe_layers: int = 0) -> Placement:
        choices, room = range(1, self.blocks + 2), budget - headroom(budget)
        layers = bisect_right(choices, room, key=lambda layers: self.place(layers, cpu_moe_layers).card_bytes)
        return self.place(layers, cpu_moe_layers)

    def with_most_experts(self, budget: int) -> Placement | None:
        """Keeps every layer on the card.

        Returns None for a dense model, or if that is too much even without experts.
        """

        def fits(cpu_moe_layers: int) -> bool:
            return self.place(self.blocks + 1, cpu_moe_layers).card_bytes <= budget - headroom(budget)

        if not self.has_experts or not fits(self.blocks):
            return None
        return self.place(self.blocks + 1, bisect_left(range(self.blocks), True, key=fits))

    def best(self, budget: int) -> Placement:
        """Experts leave the card before whole layers do, since a token uses only a few of them."""
        if self.whole.card_bytes <= budget:
            return self.whole
        without_experts = self.blocks if self.has_experts else 0
        return self.with_most_experts(budget) or self.with_most_layers(budget, without_experts)


def _embeddings(structure: Structure) -> tuple[int, int]:
    """Returns the bytes of the embeddings, which stay in system memory, and of the card's copy of a tied head."""
    loose = [
        series
        for series in structure.series
        if series.group.number is None and not series.group.component.is_training_state
    ]
    embeddings = [series for series in loose if area_of(series.name.layer) == "embedding"]
    has_head = any(series.name.layer == "output" for series in loose)
    copied = [series for series in embeddings if series.name.layer == "embedding.token" and not has_head]
    return sum(_bytes(series.tensors) for series in embeddings), sum(_bytes(series.tensors) for series in copied)


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(map(attrgetter("bytes"), tensors))
