"""llama.cpp's compute buffer, which holds one micro-batch at the widest step of the model."""

from typing import NamedTuple

from tensordoc.analysis.blocks.declared import head_size
from tensordoc.analysis.metadata.settings import Settings

MICRO_BATCH = 512
_VALUE_BYTES = 4  # always F32
_MASK_BYTES = 2  # for each cell, as flash attention reads it. It is first made in F32.


class Workspace(NamedTuple):
    vocabulary: int
    width: int
    inner_width: int  # of a feed-forward network, or of all the experts that one token uses
    latent_width: int  # what all the heads of latent attention hold at once; 0 without it

    def bytes(self, context: int, cells: int) -> int:
        """`cells` are those of the longest cache."""
        output = (self.vocabulary + 2 * self.width) * _VALUE_BYTES
        in_block = max(3 * self.inner_width + 4 * self.width, self.latent_width + 2 * self.width)
        block = in_block * _VALUE_BYTES + cells * _MASK_BYTES
        masking = 5 * self.width * _VALUE_BYTES + cells * (_VALUE_BYTES + _MASK_BYTES)
        return min(context, MICRO_BATCH) * max(output, block, masking)


def workspace_of(settings: Settings, vocabulary: int | None) -> Workspace | None:
    def widest(key: str) -> int:
        return max(settings.numbers(key), default=0)

    width, dense = widest("embedding_length"), widest("feed_forward_length")
    if not vocabulary or not width:
        return None
    experts = widest("expert_used_count") * (widest("expert_feed_forward_length") or dense)
    rank = widest("attention.kv_lora_rank")
    latent = 2 * widest("attention.head_count") * (rank + (head_size(settings) or 0)) if rank else 0
    return Workspace(vocabulary=vocabulary, width=width, inner_width=max(dense, experts), latent_width=latent)
