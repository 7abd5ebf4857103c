"""The checkpoints that one run of transformers' Trainer saved, which differ only in how far it had got."""

import os
import re
from collections.abc import Sequence

from tensordoc.reading.checkpoint import Checkpoint


def trainer_run(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Sorts the checkpoints by step, with the final model last. Returns [] unless all are of one run."""
    if len(checkpoints) < 2 or not any(map(_is_of_a_step, checkpoints)):
        return []
    homes = {os.path.dirname(_folder(each)) if _is_of_a_step(each) else _folder(each) for each in checkpoints}
    layouts = {frozenset((tensor.name, tensor.shape) for tensor in each.tensors) for each in checkpoints}
    if len(homes) > 1 or len(layouts) > 1:
        return []
    saved = sorted(filter(_is_of_a_step, checkpoints), key=lambda each: each.progress.step if each.progress else 0)
    return saved + [each for each in checkpoints if not _is_of_a_step(each)]


def _folder(checkpoint: Checkpoint) -> str:
    """A checkpoint's path is as it was typed, and so may name its folder or its file."""
    path = checkpoint.path.rstrip("/\\")
    return os.path.dirname(path) if path.endswith((".json", os.path.basename(checkpoint.files[0].name))) else path


def _is_of_a_step(checkpoint: Checkpoint) -> bool:
    return checkpoint.progress is not None and bool(
        re.fullmatch(r"checkpoint-\d+", os.path.basename(_folder(checkpoint)))
    )
