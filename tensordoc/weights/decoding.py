"""Reading a tensor's stored elements as numbers, a chunk at a time."""

from typing import Any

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
    from tensordoc.weights.quants import can_dequantise, dequantise, steps_in_blocks
except ImportError as error:
    raise missing_extra("reading the weights", "stats") from error

Numbers = NDArray[Any]
_MOST_GATHERED_BYTES, _MOST_REPEATED_BYTES = 2 * 2**30, 16 * 2**20


def obstacle(checkpoint: Checkpoint, tensor: Tensor) -> str | None:
    """Returns why the tensor cannot be decoded, or None if it can."""
    if tensor.details.obstacle:
        return tensor.details.obstacle
    if not _has_decoder(checkpoint, tensor.type):
        return f"no decoder for {tensor.type}"
    block, block_bytes = block_of(tensor.type)
    if tensor.elements % block or tensor.elements // block * block_bytes != tensor.bytes:
        return "its size disagrees with its shape"
    if not is_whole(checkpoint, tensor):
        return "cut short" if checkpoint.files[tensor.file].bytes else "its file is missing or empty"
    if is_too_large_to_gather(checkpoint, in_stored_order(tensor)):
        return "too large a view to gather"
    if not checkpoint.files[tensor.file].source.serves_ranges:
        return "the server ignores Range requests"
    return None


def is_too_large_to_gather(checkpoint: Checkpoint, tensor: Tensor) -> bool:
    """A remote view is gathered whole, and one with a stride of 0 can be far larger than its file."""
    if is_row_by_row(tensor):
        return False
    stored = extent(tensor).length
    is_held_whole = checkpoint.files[tensor.file].source.remote and stored > _MOST_GATHERED_BYTES
    return is_held_whole or tensor.bytes > max(8 * stored, _MOST_REPEATED_BYTES)


def block_of(type_name: str) -> tuple[int, int]:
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
    """Returns a run of elements as float64."""
    with np.errstate(all="ignore"):
        return decode_narrow(reader, tensor, start, count).astype(np.float64) if count else np.empty(0)


def decode_narrow(reader: TensorReader, tensor: Tensor, start: int, count: int) -> Numbers:
    """Works like `decode`, but returns float32 where that is exact."""
    data, lead = _whole_blocks(reader, tensor, start, count)
    return numbers_of(reader, tensor, data)[lead : lead + count]


def steps_of_run(reader: TensorReader, tensor: Tensor, start: int, count: int) -> Numbers | None:
    """Returns how far each element is from the next value that its type can hold, if that is known."""
    if tensor.type in PLAIN_TYPES:
        return steps_of_type(tensor.type, decode_narrow(reader, tensor, start, count))
    data, lead = _whole_blocks(reader, tensor, start, count)
    steps = steps_in_blocks(tensor.type, data)
    return None if steps is None else steps[lead : lead + count]


def steps_of_type(type_name: str, values: Numbers) -> Numbers:
    plain = PLAIN_TYPES[type_name]
    if plain.small_float:
        digits, least_exponent = plain.small_float.mantissa_bits, 1 - plain.small_float.bias
    elif plain.dtype.startswith("float"):
        digits, least_exponent = np.finfo(plain.dtype).nmant, np.finfo(plain.dtype).minexp
    else:
        return np.ones_like(values)
    _, exponents = np.frexp(np.maximum(np.abs(values), 2.0**least_exponent))
    steps: Numbers = np.ldexp(values.dtype.type(1), exponents - 1 - digits)
    return steps


def _whole_blocks(reader: TensorReader, tensor: Tensor, start: int, count: int) -> tuple[NDArray[np.uint8], int]:
    """Returns the blocks that hold a run of elements, and how many of their elements come before it."""
    block, block_bytes = block_of(tensor.type)
    first, lead = divmod(start, block)
    data = np.empty(-(-(lead + count) // block) * block_bytes, np.uint8)
    reader.read_into(tensor, first * block_bytes, data.data)
    return data, lead


def numbers_of(reader: TensorReader, tensor: Tensor, data: NDArray[np.uint8]) -> Numbers:
    block, block_bytes = block_of(tensor.type)
    out = np.empty(data.size // block_bytes * block, np.float32)
    if tensor.type not in PLAIN_TYPES:
        return dequantise(tensor.type, data, out)
    if reader.checkpoint.endian == "BIG":
        data.view(f"u{block_bytes}").byteswap(inplace=True)
    if PLAIN_TYPES[tensor.type].small_float or tensor.type == "F16":
        return widen(tensor.type, data, out)
    stored = data.view(PLAIN_TYPES[tensor.type].dtype)
    return np.asarray(stored, np.promote_types(stored.dtype, np.float32))
