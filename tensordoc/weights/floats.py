"""Widening narrow floats to float32, which holds every one of their values."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from tensordoc.reading.formats.plain_types import decode

_HALF_EXPONENT = 0x7C00  # all set in NaN and infinity
_HALF_BITS_IN_SINGLE = np.uint32(0x8FFFE000)
_HALF_TO_SINGLE_BIAS = np.float32(2.0 ** (127 - 15))


def widen(type_name: str, data: NDArray[np.uint8], out: NDArray[np.float32]) -> NDArray[np.float32]:
    if type_name == "BF16":
        _widen_bfloat16(data.view(np.uint16), out)
    elif type_name == "F16":
        _widen_float16(data.view(np.uint16), out)
    elif out.size == data.size and not data.size % 2:  # Looking up two at a time takes half as long.
        _values_of_each_pair(type_name).take(data.view("<u2"), out=out.view(np.uint64), mode="wrap")
    else:
        _values_of_each_byte(type_name).take(data, axis=0, out=out.reshape(data.size, -1), mode="wrap")
    return out


def _widen_bfloat16(stored: NDArray[np.uint16], out: NDArray[np.float32]) -> None:
    """A bfloat16 is the upper half of a float32."""
    np.left_shift(stored, 16, out=out.view(np.uint32), dtype=np.uint32)


def _widen_float16(stored: NDArray[np.uint16], out: NDArray[np.float32]) -> None:
    """Moving the bits into place takes a third of the time of numpy's cast, but serves only finite numbers."""
    if (stored & _HALF_EXPONENT).max() == _HALF_EXPONENT:
        np.copyto(out, stored.view(np.float16))
        return
    np.copyto(out.view(np.int32), stored.view(np.int16))  # Signed, so that the sign reaches the top bit.
    bits = out.view(np.uint32)
    bits <<= 13
    bits &= _HALF_BITS_IN_SINGLE
    out *= _HALF_TO_SINGLE_BIAS


@cache
def _values_of_each_pair(type_name: str) -> NDArray[np.uint64]:
    pairs = np.arange(2**16, dtype="<u2").view(np.uint8)
    return _values_of_each_byte(type_name).ravel()[pairs].view(np.uint64)


@cache
def _values_of_each_byte(type_name: str) -> NDArray[np.float32]:
    """Returns a row for each byte, with its one value, or its two if they have four bits."""
    return np.array(decode(type_name, bytes(range(256))), np.float32).reshape(256, -1)
