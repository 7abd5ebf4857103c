"""Reading a tensor's weights as numbers, a chunk at a time."""

from collections.abc import Iterator
from typing import Any

from tensordoc.errors import TensordocError, missing_extra
from tensordoc.formats.types import GGML_TYPES_BY_NAME, SAFETENSORS_BITS
from tensordoc.model import Checkpoint, Tensor
from tensordoc.sizes.packing import Packing

try:
    import numpy as np
    from numpy.typing import NDArray
except ImportError as error:
    raise missing_extra("reading the weights", "stats") from error

Numbers = NDArray[Any]
# A multiple of every block size. Small enough to stay in the processor's cache, unless each costs a request.
_CHUNK, _REMOTE_CHUNK = 2**18, 2**21  # elements
_NUMPY_TYPES = {
    "BOOL": "?",
    "U8": "u1",
    "I8": "i1",
    "U16": "u2",
    "I16": "i2",
    "U32": "u4",
    "I32": "i4",
    "U64": "u8",
    "I64": "i8",
    "F16": "f2",
    "F32": "f4",
    "F64": "f8",
}
_ML_DTYPES = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F4": "float4_e2m1fn",
}
_DTYPES = _NUMPY_TYPES | _ML_DTYPES


def _dtype(type_name: str) -> Any:
    if type_name in _NUMPY_TYPES:
        return _NUMPY_TYPES[type_name]
    try:
        import ml_dtypes  # It can take longer to load than a small model takes to read.
    except ImportError as error:
        raise missing_extra(f"reading {type_name} weights", "stats") from error
    return getattr(ml_dtypes, _ML_DTYPES[type_name])


def obstacle(checkpoint: Checkpoint, tensor: Tensor, packing: Packing) -> str | None:
    """Why a tensor cannot be decoded, if it cannot."""
    if packing.parameters.get(tensor.id, 0) != 0:
        return "packed"
    if tensor.type not in _DTYPES and not _has_dequantiser(checkpoint, tensor.type):
        return f"no decoder for {tensor.type}"
    block, block_bytes = _block(tensor.type)
    if tensor.elements % block or tensor.elements // block * block_bytes != tensor.bytes:
        return "its size disagrees with its shape"
    if tensor.bytes and tensor.data_offset + tensor.bytes > checkpoint.files[tensor.file].bytes:
        return "cut short"
    if not checkpoint.files[tensor.file].source.serves_ranges:
        return "the server ignores Range requests"
    return None


def _block(type_name: str) -> tuple[int, int]:
    """The fewest elements that fill whole bytes, and how many bytes."""
    if type_name in _DTYPES:
        return (2, 1) if type_name == "F4" else (1, SAFETENSORS_BITS[type_name] // 8)
    return GGML_TYPES_BY_NAME[type_name][1:3]


def _has_dequantiser(checkpoint: Checkpoint, type_name: str) -> bool:
    if checkpoint.format != "gguf" or checkpoint.endian == "BIG" or type_name not in GGML_TYPES_BY_NAME:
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


def decode(checkpoint: Checkpoint, tensor: Tensor, start: int, count: int) -> Numbers:
    """A run of elements as float64. It must begin and end on the edges of blocks."""
    with np.errstate(all="ignore"):
        return decode_narrow(checkpoint, tensor, start, count).astype(np.float64)


def decode_narrow(checkpoint: Checkpoint, tensor: Tensor, start: int, count: int) -> Numbers:
    """The same as float32, where that loses nothing, since it is quicker to scan."""
    block, block_bytes = _block(tensor.type)
    source = checkpoint.files[tensor.file].source
    data = source.read(tensor.data_offset + start // block * block_bytes, count // block * block_bytes)
    if len(data) != count // block * block_bytes:
        raise TensordocError("the file became shorter while it was being read. Try again.")
    with np.errstate(all="ignore"):
        if tensor.type not in _DTYPES:
            return _dequantise(tensor.type, data)
        stored = np.frombuffer(data, f"u{block_bytes}")
        if tensor.type == "F4":
            stored = np.stack((stored & 15, stored >> 4), axis=1).ravel()
        elif checkpoint.endian == "BIG":
            stored = stored.byteswap()
        is_exact = block_bytes <= 2 or tensor.type == "F32"
        return np.asarray(stored.view(_dtype(tensor.type)), np.float32 if is_exact else np.float64)


def sum_of_products(first: Numbers, second: Numbers) -> float:
    """Not np.dot, whose own threads would fight ours."""
    return float(np.einsum("i,i->", first, second))
