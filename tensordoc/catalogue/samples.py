"""Digests that tell two files apart without reading either of them whole."""

import hashlib
import math
import os
from collections.abc import Sequence

from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Tensor

_SAMPLE_BYTES = 64
_LARGE_TENSOR = 2**20  # bytes
_FIRST_SAMPLES = 8


def first_digest(checkpoint: Checkpoint) -> bytes:
    """Of the sizes, the headers and a few tensors. It parts nearly all the files that are no copies."""
    digest = hashlib.sha256()
    for file in checkpoint.files:
        digest.update(b"%d " % file.bytes + file.source.read(0, file.data_offset))
    if checkpoint.traits.has_details:  # Such a header lies all over its file.
        digest.update(ascii((checkpoint.tensors, checkpoint.metadata, checkpoint.graph)).encode())
    for tensor in first_few(checkpoint):
        digest.update(checkpoint.files[tensor.file].source.read(tensor.data_offset, _SAMPLE_BYTES))
    return digest.digest()


def first_few(checkpoint: Checkpoint) -> tuple[Tensor, ...]:
    return checkpoint.tensors[:: math.ceil(len(checkpoint.tensors) / _FIRST_SAMPLES) or 1]


def sample_offsets(tensors: Sequence[Tensor]) -> list[int]:
    """A sample lies across each border between two tensors, and another in the middle of each large one."""
    borders = {tensor.data_offset for tensor in tensors} | {tensor.data_offset + tensor.bytes for tensor in tensors}
    middles = {tensor.data_offset + tensor.bytes // 2 for tensor in tensors if tensor.bytes >= _LARGE_TENSOR}
    return sorted(max(place - _SAMPLE_BYTES // 2, 0) for place in borders | middles)


def sample_digest(path: str, offsets: Sequence[int]) -> bytes:
    samples = []
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if hasattr(os, "posix_fadvise"):  # Reading ahead would read most of the file.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for offset in offsets:
            if offset < size:
                file.seek(offset)
                samples.append(file.read(_SAMPLE_BYTES))
    return hashlib.sha256(b"".join(samples)).digest()
