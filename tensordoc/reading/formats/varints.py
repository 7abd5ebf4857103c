"""Protobuf's integers, which have seven bits to a byte. ONNX can store a tensor's values so."""

from collections.abc import Iterator

from tensordoc.reading.formats.header import damaged


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns the number and the position at which it ends."""
    if data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for place in range(10):
        byte = data[at + place]
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value & (2**64 - 1), at + place + 1
    raise damaged("its protobuf has a number of over ten bytes")


def varints(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        value, at = varint(data, at)
        yield value
