"""The names under which transformers would save a model, where they are not those that it has in memory.

It renames some layers, and splits a fused stack of experts. We let it do that to stand-ins that hold no data, and
then take the same views of the real tensors, so nothing is copied.
"""

import sys
from collections.abc import Sequence
from typing import Any

from tensordoc.reading.live.arrays import is_instance, is_plain
from tensordoc.reading.live.state import StateEntry

_MOST_EXPERTS_SPLIT = 2500  # More would take over a second.


def is_transformers_model(module: Any) -> bool:
    return is_instance(module, "transformers.modeling_utils", "PreTrainedModel")


def has_many_experts(entries: Sequence[StateEntry]) -> bool:
    """Tells whether splitting the stacks of experts would make too many tensors for a useful report."""
    stacks = (entry.array for entry in entries if "experts" in entry.name and entry.array.ndim == 3)
    return sum(stack.shape[0] for stack in stacks) > _MOST_EXPERTS_SPLIT


def as_saved(module: Any, entries: Sequence[StateEntry]) -> Sequence[StateEntry]:
    """Returns the entries under their saved names, or unchanged if a saved tensor is not a view of one of them."""
    convert = getattr(sys.modules.get("transformers.modeling_utils"), "revert_weight_conversion", None)
    if convert is None or not is_transformers_model(module):
        return entries
    try:
        stand_ins = {entry.name: _stand_in(entry.array) for entry in entries}
        positions = {_storage(each): position for position, each in enumerate(stand_ins.values())}
        with _without_copying():
            saved = convert(module, dict(stand_ins))
        views = sorted(saved.items(), key=lambda item: positions[_storage(item[1])])
        return [_viewed(entries[positions[_storage(view)]], name, view) for name, view in views]
    except Exception:  # Some conversions join tensors or need their values, and the function is not a public one.
        return entries


def _stand_in(array: Any) -> Any:
    return sys.modules["torch"].empty_strided(array.shape, array.stride(), dtype=array.dtype, device="meta")


def _storage(tensor: Any) -> Any:
    return tensor.untyped_storage()._cdata


def _viewed(entry: StateEntry, name: str, view: Any) -> StateEntry:
    array = entry.array
    if (view.shape, view.stride()) != (array.shape, array.stride()):
        if not is_plain(array):
            raise TypeError("a sharded or quantised tensor has no views")
        array = array.detach().as_strided(view.shape, view.stride(), array.storage_offset() + view.storage_offset())
    return entry._replace(name=name, array=array)


def _without_copying() -> Any:
    """Within this context, `contiguous` leaves a view as it is."""
    torch = sys.modules["torch"]

    class KeepViews(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined, misc]
        def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
            return arguments[0] if function is torch.Tensor.contiguous else function(*arguments, **(named or {}))

    return KeepViews()
