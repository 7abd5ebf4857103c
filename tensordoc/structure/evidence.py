"""What is known of a whole model before its names are read one by one."""

from collections.abc import Callable
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.formats.table import Naming
from tensordoc.metadata.settings import Settings
from tensordoc.model import Tensor
from tensordoc.structure.buffers import has_frozen_backbone
from tensordoc.structure.suffixes import Suffixes, suffix_table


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
        ties_embeddings=_ties_embeddings(checkpoint, settings),
        has_frozen_backbone=has_frozen_backbone(names),
    )


def _ties_embeddings(checkpoint: Checkpoint, settings: Settings) -> bool:
    declared = [config.get("tie_word_embeddings") for config in (checkpoint.config, settings.config)]
    if declared == [None, None]:  # Before its version 5, transformers wrote this key only where it was false.
        return str(checkpoint.config.get("transformers_version")).startswith(("2.", "3.", "4."))
    return True in declared and False not in declared
