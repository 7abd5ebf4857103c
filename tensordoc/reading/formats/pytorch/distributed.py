"""DTensor and ShardedTensor, of which each process of a distributed run saves only its own pieces."""

from typing import Any, NamedTuple

from tensordoc.reading.formats.header import damaged
from tensordoc.reading.formats.pytorch.pickles import PickledObject
from tensordoc.reading.formats.pytorch.plain_values import members
from tensordoc.reading.formats.pytorch.storages import View, as_counts, element_type


class Distributed(NamedTuple):
    whole: View  # It has no storage.
    pieces: list[Any]  # the tensors that this process holds


def as_distributed(node: PickledObject) -> Distributed | None:
    if node.name != "torch._tensor._rebuild_from_type_v2":
        return None
    try:
        _, subclass, arguments, state = node.arguments
        if not subclass.name.startswith("torch.distributed."):
            return None
        if subclass.name.endswith(".DTensor"):
            attributes = state if state.pairs else state.items[1]  # With slots, they follow its __dict__.
            pieces = [members(attributes)["_local_tensor"]]
        elif subclass.name.endswith(".ShardedTensor"):
            pieces = [members(shard)["tensor"] for shard in state.items[0].items]
        else:
            return None
        dtype, shape = arguments.items[1:3]
        whole = View(storage=None, type=element_type(dtype.name), shape=as_counts(shape), strides=(), offset=0)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged("a tensor of a subclass lacks a valid shape or data") from error
    return Distributed(whole, pieces)
