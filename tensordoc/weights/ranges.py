"""Where in its file a tensor's bytes lie. Everything that reads weights asks here."""

from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Tensor
from tensordoc.sources.base import Range


def byte_ranges(tensor: Tensor, start: int = 0, length: int | None = None) -> list[Range]:
    """The ranges that, end to end, are `length` of the tensor's bytes from `start`. By default, all of them."""
    return [(tensor.data_offset + start, tensor.bytes - start if length is None else length)]


def is_whole(checkpoint: Checkpoint, tensor: Tensor) -> bool:
    """Whether its file is long enough to hold it."""
    file_bytes = checkpoint.files[tensor.file].bytes
    return all(offset + length <= file_bytes for offset, length in byte_ranges(tensor) if length)


def read_bytes(checkpoint: Checkpoint, tensor: Tensor, start: int = 0, length: int | None = None) -> bytes:
    source = checkpoint.files[tensor.file].source
    return b"".join(source.read(offset, size) for offset, size in byte_ranges(tensor, start, length))
