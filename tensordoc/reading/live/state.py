"""The named tensors of a module or a mapping, and the Checkpoint that they make."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc import limits, wording
from tensordoc.errors import TensordocError
from tensordoc.model import Finding, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.pytorch.subjects import packed_alias
from tensordoc.reading.formats.table import IN_MEMORY
from tensordoc.reading.live import arrays
from tensordoc.reading.live.source import LiveSource
from tensordoc.reading.stored import File

_BUFFER = "the module's buffers"
# The keys of a state dict whose values need not be tensors.
_MAY_HOLD_ANYTHING = r"(?:^|\.)(?:_extra_state|_packed_params)(?:\.|$)"


class StateEntry(NamedTuple):
    name: str
    array: Any
    is_trainable: bool | None = None  # None unless it is known to be a parameter
    is_buffer: bool = False


def entries_of_module(module: Any) -> list[StateEntry]:
    """Returns what the module would save, so a buffer that is not persistent is left out."""
    parameters, buffers = {id(each) for each in module.parameters()}, {id(each) for each in module.buffers()}
    try:
        state = module.state_dict(keep_vars=True)
    except Exception as error:  # A model may have its own method, and hooks.
        raise TensordocError(
            f"its state_dict(keep_vars=True) failed ({type(error).__name__}: {wording.shorten(str(error), 200)}). "
            "Give a mapping of its tensors."
        ) from error
    return [
        StateEntry(name, array, array.requires_grad if id(array) in parameters else None, id(array) in buffers)
        for name, array in _arrays_in(state)
    ]


def entries_of_mapping(mapping: Mapping[Any, Any]) -> list[StateEntry]:
    state = dict(mapping)  # A lazy mapping loads a value each time it is asked.
    for name, value in state.items():
        if not isinstance(name, str):
            raise TensordocError(f"a mapping's keys must be names, and one is of type {type(name).__name__}.")
        if not (arrays.is_array(value) or re.search(_MAY_HOLD_ANYTHING, name)):
            advice = " If that is the state dict, give it alone." if isinstance(value, Mapping) else ""
            raise TensordocError(
                "a mapping's values must be torch tensors or numpy arrays of numbers, and "
                f"{wording.shorten(name, 200)!r} is of type {type(value).__name__}.{advice}"
            )
    return [
        StateEntry(name, array, array.requires_grad if arrays.is_instance(array, "torch.nn", "Parameter") else None)
        for name, array in _arrays_in(state)
    ]


def _arrays_in(state: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A layer that torch has quantised keeps its weight and bias in a tuple."""
    found = []
    for name, value in state.items():
        if isinstance(value, tuple | list):
            found += [(f"{name}.{position}", item) for position, item in enumerate(value)]
        else:
            found.append((name, value))
    return [(name, value) for name, value in found if arrays.is_array(value)]


def checkpoint_of(name: str, entries: Sequence[StateEntry], **fields: Any) -> Checkpoint:
    """`fields` are more of the Checkpoint's, such as its config."""
    limits.TENSORS.check(len(entries))
    owners: dict[Hashable, str] = {}
    tensors = [_tensor(position, entry, owners) for position, entry in enumerate(entries)]
    source = LiveSource()
    readable = [tensor for tensor in tensors if tensor.bytes and not tensor.details.obstacle]
    # The smallest come first, so that reading the scalars that every report shows touches no other weight.
    for tensor in sorted(readable, key=lambda tensor: tensor.elements):
        tensors[tensor.id] = tensor._replace(data_offset=source.append(entries[tensor.id].array, tensor.bytes))
    return Checkpoint(
        path=name,
        format=IN_MEMORY.name,
        files=(File(name=name, bytes=source.size, data_offset=0, source=source),),
        metadata=(),
        tensors=tuple(tensors),
        notes=_meta_notes(tensors),
        **fields,
    )


def _tensor(position: int, entry: StateEntry, owners: dict[Hashable, str]) -> Tensor:
    """`owners` gathers the first name under which each weight was met."""
    tensor = arrays.as_tensor(entry.name, entry.array)
    owner = owners.setdefault(arrays.identity(entry.array), entry.name) if tensor.elements else entry.name
    details = tensor.details._replace(
        alias=packed_alias(entry.name),
        tied_to=owner if owner != entry.name else "",
        buffer=_BUFFER if entry.is_buffer else "",
        is_trainable=entry.is_trainable,
    )
    return tensor._replace(id=position, details=details)


def _meta_notes(tensors: Sequence[Tensor]) -> tuple[Finding, ...]:
    count = sum(tensor.details.obstacle == arrays.ON_META for tensor in tensors)
    if not count:
        return ()
    message = (
        f"The meta device, which keeps no values, has {count:,} of {wording.counted(len(tensors), 'tensor')}. "
        "Sizes are what they would take."
    )
    return (Finding("meta_device", message),)
