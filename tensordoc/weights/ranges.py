"""Where in its file a tensor's bytes lie. Everything that reads weights asks here."""

import math
from typing import NamedTuple

from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.strides import is_dense, span


class Extent(NamedTuple):
    offset: int
    length: int


def extent(tensor: Tensor) -> Extent:
    """An extent runs from a tensor's first byte to its last. That of a view may hold other tensors' values too."""
    details = tensor.details
    if details.strides:
        length = span(tensor.shape, details.strides) * (tensor.bytes // tensor.elements)
        return Extent(offset=tensor.data_offset, length=length)
    return Extent(offset=tensor.data_offset, length=details.varint_bytes or tensor.bytes)


def is_row_by_row(tensor: Tensor) -> bool:
    """Returns whether the tensor's bytes are simply its elements in order."""
    return not (tensor.details.strides or tensor.details.varint_bytes)


def in_stored_order(tensor: Tensor) -> Tensor:
    """Drops the strides of a view that has no gaps. It suits work in which the order does not matter."""
    if tensor.details.is_transposed:
        tensor = tensor._replace(details=tensor.details._replace(is_transposed=False))
    if tensor.details.strides and is_dense(tensor.shape, tensor.details.strides):
        return tensor._replace(details=tensor.details._replace(strides=()))
    return tensor


def in_torch_order(tensor: Tensor) -> Tensor:
    """Returns a transposed matrix, as a view of what PyTorch would hold."""
    if not tensor.details.is_transposed or not tensor.elements:
        return tensor
    return turned(tensor._replace(details=tensor.details._replace(is_transposed=False)))


def turned(tensor: Tensor) -> Tensor:
    """Returns a view in which the last two axes have changed places."""
    shape = tensor.shape
    strides = tensor.details.strides or tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    details = tensor.details._replace(strides=(*strides[:-2], strides[-1], strides[-2]))
    return tensor._replace(shape=(*shape[:-2], shape[-1], shape[-2]), details=details)


def is_whole(checkpoint: Checkpoint, tensor: Tensor) -> bool:
    """Returns whether the file is long enough to hold the tensor, and nothing else keeps it from being read."""
    offset, length = extent(tensor)
    return not tensor.details.obstacle and (not length or offset + length <= checkpoint.files[tensor.file].bytes)
