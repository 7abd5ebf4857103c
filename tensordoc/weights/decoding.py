"""Reading a tensor's weights as numbers, a chunk at a time."""

from typing import Any

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.errors import missing_extra
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.ggml_types import GGML_TYPES_BY_NAME
from tensordoc.reading.formats.plain_types import PLAIN_TYPES
from tensordoc.weights.ranges import extent, in_stored_order, is_row_by_row, is_whole

try:
    import numpy as np
    from numpy.typing import NDArray

    from tensordoc.weights.floats import widen
    from tensordoc.weights.gathering import TensorReader
    from tensordoc.weights.quants import can_dequantise, dequantise
except ImportError as error:
    raise missing_extra("reading the weights", "stats") from error

Numbers = NDArray[Any]
_MOST_GATHERED_BYTES, _MOST_REPEATED_BYTES = 2 * 2**30, 16 * 2**20


def obstacle(checkpoint: Checkpoint, tensor: Tensor, packing: Packing) -> str | None:
    """Returns why the tensor cannot be decoded, or None if it can."""
    if tensor.details.obstacle:
        return tensor.details.obstacle
    if packing.parameters.get(tensor.id, 0) != 0 or tensor.details.packed_shape:
        return "packed"
    if not _has_decoder(checkpoint, tensor.type):
        return f"no decoder for {tensor.type}"
    block, block_bytes = _block(tensor.type)
    if tensor.elements % block or tensor.elements // block * block_bytes != tensor.bytes:
        return "its size disagrees with its shape"
    if not is_whole(checkpoint, tensor):
        return "cut short" if checkpoint.files[tensor.file].bytes else "its file is missing or empty"
    if is_too_large_to_gather(in_stored_order(tensor)):
        return "too large a view to gather"
    if not checkpoint.files[tensor.file].source.serves_ranges:
        return "the server ignores Range requests"
    return None


def is_too_large_to_gather(tensor: Tensor) -> bool:
    """Gathering copies a whole view into memory, and one with a stride of 0 can be far larger than its file."""
    if is_row_by_row(tensor):
        return False
    stored = extent(tensor).length
    return stored > _MOST_GATHERED_BYTES or tensor.bytes > max(8 * stored, _MOST_REPEATED_BYTES)


def _block(type_name: str) -> tuple[int, int]:
    """Returns the fewest elements that fill whole bytes, and the number of those bytes."""
    if type_name in PLAIN_TYPES:
        bits = PLAIN_TYPES[type_name].bits
        return (8 // bits, 1) if bits < 8 else (1, bits // 8)
    quantised = GGML_TYPES_BY_NAME[type_name]
    return quantised.block, quantised.block_bytes


def _has_decoder(checkpoint: Checkpoint, type_name: str) -> bool:
    if type_name in PLAIN_TYPES:
        return bool(PLAIN_TYPES[type_name].dtype or PLAIN_TYPES[type_name].small_float)
    return checkpoint.traits.has_ggml_types and checkpoint.endian != "BIG" and can_dequantise(type_name)


def decode(reader: TensorReader, tensor: Tensor, start: int, count: int) -> Numbers:
    """Returns a run of elements as float64. It must begin and end on the edges of blocks."""
    with np.errstate(all="ignore"):
        return decode_narrow(reader, tensor, start, count).astype(np.float64) if count else np.empty(0)


def decode_narrow(reader: TensorReader, tensor: Tensor, start: int, count: int) -> Numbers:
    """Works like `decode`, but returns float32 where that is exact.

    This thread's next call overwrites the result.
    """
    block, block_bytes = _block(tensor.type)
    data, out = reader.buffers.of_size(count // block * block_bytes, count)
    reader.read_into(tensor, start // block * block_bytes, data.data)
    if tensor.type not in PLAIN_TYPES:
        return dequantise(tensor.type, data, out)
    if reader.checkpoint.endian == "BIG":
        data.view(f"u{block_bytes}").byteswap(inplace=True)
    if PLAIN_TYPES[tensor.type].small_float or tensor.type == "F16":
        return widen(tensor.type, data, out)
    stored = data.view(PLAIN_TYPES[tensor.type].dtype)
    return np.asarray(stored, np.promote_types(stored.dtype, np.float32))
