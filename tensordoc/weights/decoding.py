"""Reading a tensor's weights as numbers, a chunk at a time."""

from collections.abc import Iterator
from typing import Any

from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError, missing_extra
from tensordoc.formats.ggml_types import GGML_TYPES_BY_NAME
from tensordoc.formats.plain_types import PLAIN_TYPES
from tensordoc.model import Tensor
from tensordoc.sizes.packing import Packing
from tensordoc.weights.ranges import extent, in_stored_order, is_row_by_row, is_whole

try:
    import numpy as np
    from numpy.typing import NDArray

    from tensordoc.weights.gathering import TensorReader
except ImportError as error:
    raise missing_extra("reading the weights", "stats") from error

Numbers = NDArray[Any]
# A multiple of every block size. Small enough to stay in the processor's cache, unless each costs a request.
_CHUNK, _REMOTE_CHUNK = 2**18, 2**21  # elements
_MOST_GATHERED_BYTES, _MOST_REPEATED_BYTES = 2 * 2**30, 16 * 2**20
_DTYPES = {name: plain.dtype for name, plain in PLAIN_TYPES.items() if plain.dtype}


def _dtype(type_name: str) -> Any:
    if not PLAIN_TYPES[type_name].small_float:
        return np.dtype(_DTYPES[type_name])
    try:
        import ml_dtypes  # It can take longer to load than a small model takes to read.
    except ImportError as error:
        raise missing_extra(f"reading {type_name} weights", "stats") from error
    return getattr(ml_dtypes, _DTYPES[type_name])


def obstacle(checkpoint: Checkpoint, tensor: Tensor, packing: Packing) -> str | None:
    """Why a tensor cannot be decoded, if it cannot."""
    if tensor.details.obstacle:
        return tensor.details.obstacle
    if packing.parameters.get(tensor.id, 0) != 0 or tensor.details.packed_shape:
        return "packed"
    if tensor.type not in _DTYPES and not _has_dequantiser(checkpoint, tensor.type):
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
    """A view that repeats its values can be of any size, however small its file."""
    if is_row_by_row(tensor):
        return False
    stored = extent(tensor).length
    return stored > _MOST_GATHERED_BYTES or tensor.bytes > max(8 * stored, _MOST_REPEATED_BYTES)


def _block(type_name: str) -> tuple[int, int]:
    """The fewest elements that fill whole bytes, and how many bytes."""
    if type_name in _DTYPES:
        bits = PLAIN_TYPES[type_name].bits
        return (8 // bits, 1) if bits < 8 else (1, bits // 8)
    quantised = GGML_TYPES_BY_NAME[type_name]
    return quantised.block, quantised.block_bytes


def _has_dequantiser(checkpoint: Checkpoint, type_name: str) -> bool:
    if not checkpoint.traits.has_ggml_types or checkpoint.endian == "BIG" or type_name not in GGML_TYPES_BY_NAME:
        return False
    try:
        _dequantise(type_name, bytes(GGML_TYPES_BY_NAME[type_name].block_bytes))
    except (KeyError, NotImplementedError, ValueError):
        return False
    return True


def _dequantise(type_name: str, data: bytes) -> Numbers:
    try:
        from gguf import GGMLQuantizationType, quants
    except ImportError as error:
        raise missing_extra("reading quantised weights", "stats") from error
    # As one row: the package's loop over rows is slow, and blocks do not care where rows end.
    numbers: Numbers = quants.dequantize(
        np.frombuffer(data, np.uint8).reshape(1, -1), GGMLQuantizationType[type_name]
    )
    return numbers.ravel()


def chunks(elements: int, is_remote: bool) -> Iterator[tuple[int, int]]:
    """The first element of each chunk, and how many it has."""
    step = _REMOTE_CHUNK if is_remote else _CHUNK
    return ((start, min(step, elements - start)) for start in range(0, elements, step))


def decode(reader: TensorReader, tensor: Tensor, start: int, count: int) -> Numbers:
    """A run of elements as float64. It must begin and end on the edges of blocks."""
    with np.errstate(all="ignore"):
        return decode_narrow(reader, tensor, start, count).astype(np.float64)


def decode_narrow(reader: TensorReader, tensor: Tensor, start: int, count: int) -> Numbers:
    """The same as float32, where that loses nothing, since it is quicker to scan."""
    block, block_bytes = _block(tensor.type)
    data = reader.read(tensor, start // block * block_bytes, count // block * block_bytes)
    if len(data) != count // block * block_bytes:
        raise TensordocError("the file became shorter while it was being read. Try again.")
    with np.errstate(all="ignore"):
        if tensor.type not in _DTYPES:
            return _dequantise(tensor.type, data)
        stored = np.frombuffer(data, f"u{block_bytes}")
        if tensor.type == "F4":
            stored = np.stack((stored & 15, stored >> 4), axis=1).ravel()
        elif reader.checkpoint.endian == "BIG":
            stored = stored.byteswap()
        is_exact = block_bytes <= 2 or tensor.type == "F32"
        return np.asarray(stored.view(_dtype(tensor.type)), np.float32 if is_exact else np.float64)


def sum_of_products(first: Numbers, second: Numbers) -> float:
    """Not np.dot, whose own threads would fight ours."""
    return float(np.einsum("i,i->", first, second))
