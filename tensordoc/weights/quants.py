"""Decoding GGUF's quantised blocks.

The gguf package can decode them all, but takes three or four times as long as the functions here, which write into
an array that they are given. So the commonest types have a function, and the tests hold each to gguf's answer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensordoc.errors import missing_extra
from tensordoc.reading.formats.ggml_types import GGML_TYPES_BY_NAME

Blocks = NDArray[np.uint8]  # a row of bytes for each block
Floats = NDArray[np.float32]
# Each row says where a block's codes start and stop, and how many of its widest steps lie between the code that has
# no bit set and the code that has all.
_CODES = {
    "Q8_0": (2, 34, 1),
    "Q4_0": (2, 18, 15),
    "Q4_1": (4, 20, 15),
    "Q5_0": (2, 22, 31),
    "Q5_1": (4, 24, 31),
    "Q2_K": (16, 80, 3),
    "Q3_K": (0, 96, 7),
    "Q4_K": (16, 144, 15),
    "Q5_K": (16, 176, 31),
    "Q6_K": (0, 192, 63),
    "IQ4_NL": (2, 18, 10),
    "IQ4_XS": (8, 136, 10),
    "MXFP4": (1, 17, 3),
    "TQ1_0": (0, 52, 2),
    "TQ2_0": (0, 64, 3),
}


def dequantise(type_name: str, data: NDArray[np.uint8], out: Floats) -> Floats:
    """Decodes whole blocks into their weights. They are written to `out` where that saves time."""
    if type_name not in _DECODERS:
        return _with_gguf(type_name, data)
    _DECODERS[type_name](data.reshape(-1, GGML_TYPES_BY_NAME[type_name].block_bytes), out)
    return out


def steps_in_blocks(type_name: str, data: NDArray[np.uint8]) -> Floats | None:
    """Returns the step between two codes for each weight. It decodes the blocks with their first and last codes."""
    if type_name not in _CODES:
        return None
    (start, stop, steps_apart), kind = _CODES[type_name], GGML_TYPES_BY_NAME[type_name]
    blocks, ends = data.reshape(-1, kind.block_bytes).copy(), []
    for byte in (0x00, 0xFF):
        blocks[:, start:stop] = byte
        ends.append(dequantise(type_name, blocks.ravel(), np.empty(len(blocks) * kind.block, np.float32)))
    steps: Floats = np.abs(ends[1] - ends[0]) / steps_apart
    return steps


def can_dequantise(type_name: str) -> bool:
    if type_name in _DECODERS:
        return True
    try:
        _with_gguf(type_name, np.zeros(GGML_TYPES_BY_NAME[type_name].block_bytes, np.uint8))
    except (KeyError, NotImplementedError, ValueError):
        return False
    return True


def _with_gguf(type_name: str, data: NDArray[np.uint8]) -> Floats:
    try:
        from gguf import GGMLQuantizationType, quants
    except ImportError as error:
        raise missing_extra("reading quantised weights", "stats") from error
    # The data goes in as one row: the package's loop over rows is slow, and blocks do not care where rows end.
    weights: Floats = quants.dequantize(data.reshape(1, -1), GGMLQuantizationType[type_name])
    return weights.ravel()


def _q8_0(blocks: Blocks, out: Floats) -> None:
    _scale(blocks[:, 2:].view(np.int8), _half(blocks, 0), out)


def _q4_0(blocks: Blocks, out: Floats) -> None:
    codes = _unpack(blocks[:, 2:], bits=4, run=16)
    _scale(codes.view(np.int8) - 8, _half(blocks, 0), out)


def _q5_0(blocks: Blocks, out: Floats) -> None:
    fifth_bits = np.unpackbits(blocks[:, 2:6].ravel(), bitorder="little")
    codes = _unpack(blocks[:, 6:], bits=4, run=16) + 16 * fifth_bits
    _scale(codes.view(np.int8) - 16, _half(blocks, 0), out)


def _q4_k(blocks: Blocks, out: Floats) -> None:
    _scale_with_minimums(_unpack(blocks[:, 16:], bits=4, run=32), blocks, out)


def _q5_k(blocks: Blocks, out: Floats) -> None:
    codes = _unpack(blocks[:, 48:], bits=4, run=32) + 16 * _unpack(blocks[:, 16:48], bits=1, run=32)
    _scale_with_minimums(codes, blocks, out)


def _q6_k(blocks: Blocks, out: Floats) -> None:
    codes = _unpack(blocks[:, :128], bits=4, run=64) + 16 * _unpack(blocks[:, 128:192], bits=2, run=32)
    _scale(codes.view(np.int8) - 32, _half(blocks, 208) * blocks[:, 192:208].view(np.int8), out)


_DECODERS: dict[str, Callable[[Blocks, Floats], None]] = {
    "Q8_0": _q8_0,
    "Q4_0": _q4_0,
    "Q5_0": _q5_0,
    "Q4_K": _q4_k,
    "Q5_K": _q5_k,
    "Q6_K": _q6_k,
}


def _half(blocks: Blocks, offset: int) -> Floats:
    """Returns the float16 at this offset of each block, as a column."""
    return blocks[:, offset : offset + 2].view("<f2").astype(np.float32)


def _unpack(packed: Blocks, bits: int, run: int) -> NDArray[np.uint8]:
    """Gives each code a byte of its own.

    Each run of bytes holds a run of codes in its lowest bits, and the next runs above.
    """
    words = np.ascontiguousarray(packed).reshape(-1).view(np.uint64)  # to shift eight bytes at a time
    mask = np.uint64(0x0101010101010101 * (2**bits - 1))
    planes = [(words >> np.uint64(shift)) & mask for shift in range(0, 8, bits)]
    return np.stack([plane.view(f"V{run}") for plane in planes], axis=1).view(np.uint8).ravel()


def _scale(codes: NDArray[Any], scales: Floats, out: Floats) -> None:
    """Each scale applies to an equal share of the codes."""
    np.copyto(out.reshape(codes.shape), codes)
    groups = out.reshape(scales.size, -1)
    groups *= scales.reshape(-1, 1)


def _scale_with_minimums(codes: NDArray[np.uint8], blocks: Blocks, out: Floats) -> None:
    """A block of Q4_K or Q5_K has eight groups, each with a scale and a minimum of six bits."""
    # The first four groups' values have a byte each, whose two spare bits complete those of the last four.
    first_scales, first_minimums, rest = (blocks[:, start : start + 4].copy() for start in (4, 8, 12))
    scales = np.hstack((first_scales & 63, (rest & 15) + 16 * (first_scales >> 6)))
    minimums = np.hstack((first_minimums & 63, (rest >> 4) + 16 * (first_minimums >> 6)))
    _scale(codes, _half(blocks, 0) * scales, out)
    groups = out.reshape(minimums.size, -1)
    groups -= (_half(blocks, 2) * minimums).reshape(-1, 1)
