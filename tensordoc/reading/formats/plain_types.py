"""The plain tensor types, in which each element stands alone: their sizes, and how to decode them."""

import math
import struct
from typing import NamedTuple

from tensordoc.model import Number

PLAIN_FLOATS = {"F64", "F32", "F16", "BF16"}  # Weights in any other type are quantised.
LEAST_F16 = 2**-24  # above zero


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


class PlainType(NamedTuple):
    bits: int
    dtype: str = ""  # its name in numpy, if it has one there and is no complex number
    code: str = ""  # struct's, for one element
    small_float: _SmallFloat | None = None
    is_integer: bool = False

    @property
    def is_decodable(self) -> bool:
        return bool(self.code)


# Each type is keyed by its name in safetensors, which ggml shares.
PLAIN_TYPES = {
    "BOOL": PlainType(8, "bool", "?"),
    "U8": PlainType(8, "uint8", "B", is_integer=True),
    "I8": PlainType(8, "int8", "b", is_integer=True),
    "U16": PlainType(16, "uint16", "H", is_integer=True),
    "I16": PlainType(16, "int16", "h", is_integer=True),
    "U32": PlainType(32, "uint32", "I", is_integer=True),
    "I32": PlainType(32, "int32", "i", is_integer=True),
    "U64": PlainType(64, "uint64", "Q", is_integer=True),
    "I64": PlainType(64, "int64", "q", is_integer=True),
    "F16": PlainType(16, "float16", "e"),
    "BF16": PlainType(16, "", "H", _SmallFloat(8, 7, 127, has_infinity=True)),
    "F32": PlainType(32, "float32", "f"),
    "F64": PlainType(64, "float64", "d"),
    "C64": PlainType(64, "", "ff"),
    "F8_E4M3": PlainType(8, "", "B", _SmallFloat(4, 3, 7, nans=(0x7F, 0xFF))),
    "F8_E5M2": PlainType(8, "", "B", _SmallFloat(5, 2, 15, has_infinity=True)),
    "F8_E4M3FNUZ": PlainType(8, "", "B", _SmallFloat(4, 3, 8, nans=(0x80,))),
    "F8_E5M2FNUZ": PlainType(8, "", "B", _SmallFloat(5, 2, 16, nans=(0x80,))),
    "F8_E8M0": PlainType(8, "", "B", _SmallFloat(8, 0, 127, nans=(0xFF,))),
    "F4": PlainType(4, "", "B", _SmallFloat(2, 1, 1)),
    # safetensors does not say how these are packed.
    "F6_E2M3": PlainType(6),
    "F6_E3M2": PlainType(6),
    # Only ONNX or PyTorch has these.
    "U4": PlainType(4, is_integer=True),
    "I4": PlainType(4, is_integer=True),
    "U2": PlainType(2, is_integer=True),
    "I2": PlainType(2, is_integer=True),
    "C32": PlainType(32),
    "BC32": PlainType(32),
    "C128": PlainType(128),
    "BITS8": PlainType(8),
    "BITS16": PlainType(16),
    "BITS1X8": PlainType(8),
    "BITS2X4": PlainType(8),
    "BITS4X2": PlainType(8),
}


def bits_of(type_name: str) -> int:
    """Returns 0 where the type's width varies or is unknown."""
    return PLAIN_TYPES[type_name].bits if type_name in PLAIN_TYPES else 0


def decode(type_name: str, data: bytes, big_endian: bool = False) -> tuple[Number, ...]:
    """Decodes with the standard library alone, which suits a few values."""
    plain = PLAIN_TYPES[type_name]
    if plain.bits == 4:
        data = bytes(half for byte in data for half in (byte & 15, byte >> 4))
    elements = struct.iter_unpack((">" if big_endian else "<") + plain.code, data)
    if plain.small_float:
        return tuple(plain.small_float.value(pattern) for (pattern,) in elements)
    return tuple(fields[0] if len(fields) == 1 else complex(*fields) for fields in elements)


# An element of one of these may hold several weights, so its tensor's shape need not be the layer's.
INTEGER_TYPES = {name for name, plain in PLAIN_TYPES.items() if plain.is_integer}
