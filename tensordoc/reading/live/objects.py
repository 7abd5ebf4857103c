"""Which Python objects are models, and in which form one is compared with another."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.live.arrays import is_instance
from tensordoc.reading.live.modules import forms_of_module
from tensordoc.reading.live.source import LiveSource
from tensordoc.reading.live.state import checkpoint_of, entries_of_mapping


def forms_of(model: Any) -> Iterator[Checkpoint]:
    """Returns the checkpoints that the model could be saved as. The first is the one that is described."""
    if is_instance(model, "torch.nn", "Module"):
        return forms_of_module(model)
    if isinstance(model, Mapping):
        return iter([checkpoint_of("State dict", entries_of_mapping(model))])
    raise TensordocError(
        f"an object of type {type(model).__name__} is not a model. Give a path or an address, a torch.nn.Module, "
        "a mapping of names to torch tensors or numpy arrays, or a binary file object."
    )


def closest(before: Iterable[Checkpoint], after: Iterable[Checkpoint]) -> tuple[Checkpoint, Checkpoint]:
    """Picks the two forms that share the most names, such as a PEFT model's adapter and a saved adapter."""
    return max(itertools.product(before, after), key=lambda pair: share_of_names(*map(names_in, pair)))


def names_in(checkpoint: Checkpoint) -> set[str]:
    return {tensor.name for tensor in checkpoint.tensors}


def share_of_names(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(len(first | second), 1)


def release(checkpoint: Checkpoint) -> None:
    """Lets go of the live tensors behind the checkpoint."""
    for each in filter(None, (checkpoint, checkpoint.attached)):
        if isinstance(source := each.files[0].source, LiveSource):
            source.release()
