"""A few bytes from each tensor, which tell two files apart without reading either of them whole."""

import hashlib
from collections.abc import Iterable, Sequence

from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.sources.base import Range, Source
from tensordoc.weights.ranges import extent

_SAMPLE_BYTES = 64
_LARGE_TENSOR = 2**20  # bytes


def first_bytes(checkpoint: Checkpoint, tensor: Tensor) -> bytes:
    offset, _ = extent(tensor)
    return checkpoint.files[tensor.file].source.read(offset, _SAMPLE_BYTES)


def sample_ranges(tensors: Iterable[Tensor]) -> list[Range]:
    """A sample lies across each border between two tensors, and another in the middle of each large one."""
    centres: set[int] = set()
    for tensor in tensors:
        offset, length = extent(tensor)
        centres.update((offset, offset + length))
        if length >= _LARGE_TENSOR:
            centres.add(offset + length // 2)
    return [(max(centre - _SAMPLE_BYTES // 2, 0), _SAMPLE_BYTES) for centre in sorted(centres)]


def sample_digest(source: Source, ranges: Sequence[Range]) -> bytes:
    return hashlib.sha256(b"".join(source.read_scattered(ranges))).digest()
