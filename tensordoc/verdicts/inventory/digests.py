"""A cheap digest of every model, so that only the few that share one need a closer comparison."""

import hashlib
import math

from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.samples import first_bytes

_FIRST_SAMPLES = 8


def first_digest(checkpoint: Checkpoint) -> bytes:
    """Hashes the sizes, the headers and a few tensors. Files that are not copies nearly always differ in it."""
    digest = hashlib.sha256()
    for file in checkpoint.files:
        digest.update(b"%d " % file.bytes + file.source.read(0, file.data_offset))
    if checkpoint.traits.has_details:  # Such a header lies all over its file.
        digest.update(ascii((checkpoint.tensors, checkpoint.metadata, checkpoint.graph)).encode())
    for tensor in first_few(checkpoint):
        digest.update(first_bytes(checkpoint, tensor))
    return digest.digest()


def first_few(checkpoint: Checkpoint) -> tuple[Tensor, ...]:
    return checkpoint.tensors[:: math.ceil(len(checkpoint.tensors) / _FIRST_SAMPLES) or 1]
