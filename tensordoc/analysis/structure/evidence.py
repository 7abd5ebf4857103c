"""What is known of a whole model before its names are read one by one."""

from collections.abc import Callable
from typing import NamedTuple

from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.structure.suffixes import suffix_table
from tensordoc.knowledge.buffers import has_frozen_backbone
from tensordoc.knowledge.tensor_parts import Suffixes
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.table import Naming


class Evidence(NamedTuple):
    architecture_name: str  # as declared; "" if it is not
    naming: Naming
    suffixes: Suffixes
    shape_of: Callable[[Tensor], tuple[int, ...]]  # outermost first
    ties_embeddings: bool
    has_frozen_backbone: bool


def gather(checkpoint: Checkpoint, settings: Settings) -> Evidence:
    names = [tensor.name for tensor in checkpoint.tensors]
    return Evidence(
        architecture_name=settings.architecture,
        naming=checkpoint.traits.naming,
        suffixes=suffix_table(names),
        shape_of=checkpoint.torch_shape,
        ties_embeddings=bool(settings.declares_tie),
        has_frozen_backbone=has_frozen_backbone(names),
    )
