"""Decoding the plain tensor types with the standard library alone."""

import math
import struct
from typing import NamedTuple

from tensordoc.model import Number

_STRUCT_CODES = {
    "BOOL": "?",
    "U8": "B",
    "I8": "b",
    "U16": "H",
    "I16": "h",
    "U32": "I",
    "I32": "i",
    "U64": "Q",
    "I64": "q",
    "F16": "e",
    "F32": "f",
    "F64": "d",
}


class _SmallFloat(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    bias: int
    nans: tuple[int, ...] = ()  # bit patterns
    has_infinity: bool = False  # as in IEEE 754, where the top exponent is not a number

    def value(self, pattern: int) -> float:
        if pattern in self.nans:
            return math.nan
        rest, mantissa = divmod(pattern, 1 << self.mantissa_bits)
        negative, exponent = divmod(rest, 1 << self.exponent_bits)
        sign = -1 if negative else 1
        if self.has_infinity and exponent == (1 << self.exponent_bits) - 1:
            return math.nan if mantissa else sign * math.inf
        fraction = mantissa / (1 << self.mantissa_bits)
        if exponent == 0 and self.mantissa_bits:
            return sign * math.ldexp(fraction, 1 - self.bias)
        return sign * math.ldexp(1 + fraction, exponent - self.bias)


# The two 6-bit types are absent because safetensors does not say how they are packed.
_SMALL_FLOATS = {
    "F8_E4M3": _SmallFloat(4, 3, 7, nans=(0x7F, 0xFF)),
    "F8_E5M2": _SmallFloat(5, 2, 15, has_infinity=True),
    "F8_E4M3FNUZ": _SmallFloat(4, 3, 8, nans=(0x80,)),
    "F8_E5M2FNUZ": _SmallFloat(5, 2, 16, nans=(0x80,)),
    "F8_E8M0": _SmallFloat(8, 0, 127, nans=(0xFF,)),
    "F4": _SmallFloat(2, 1, 1),
}
PLAIN_TYPES = {*_STRUCT_CODES, *_SMALL_FLOATS, "BF16", "C64"}


def decode(type_name: str, data: bytes, big_endian: bool = False) -> tuple[Number, ...]:
    order = ">" if big_endian else "<"
    if type_name in _SMALL_FLOATS:
        patterns = [half for byte in data for half in (byte & 15, byte >> 4)] if type_name == "F4" else data
        return tuple(map(_SMALL_FLOATS[type_name].value, patterns))
    if type_name == "BF16":  # The upper half of an F32.
        return tuple(
            struct.unpack("<f", struct.pack("<2H", 0, top))[0] for (top,) in struct.iter_unpack(order + "H", data)
        )
    if type_name == "C64":
        return tuple(complex(*pair) for pair in struct.iter_unpack("<ff", data))
    return tuple(value for (value,) in struct.iter_unpack(order + _STRUCT_CODES[type_name], data))
