"""Finding where a pickle ends, and counting its opcodes before any is interpreted."""

import pickletools

from tensordoc import limits
from tensordoc.reading.formats.header import cut_short, damaged
from tensordoc.reading.sources.stream import Stream

# The bytes in which an argument gives its own length.
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_OPCODES = {ord(opcode.code): opcode for opcode in pickletools.opcodes}
_STOP = ord(".")
_FIRST_READ = 4096  # bytes


def read_pickle(stream: Stream, start: int) -> bytes:
    """Returns the bytes of the pickle that begins at `start`, up to its STOP."""
    position = count = 0
    data = stream.read_at(start, _FIRST_READ)
    while True:
        position, count = _skip(data, position, count)
        if data[position : position + 1] == b".":
            limits.PICKLE_BYTES.check(position + 1)
            return data[: position + 1]
        needed = max(position, len(data)) + 1
        limits.PICKLE_BYTES.check(needed)
        if start + needed > stream.size:
            raise cut_short(stream.size, start + needed)
        data = stream.read_at(start, min(2 * needed, limits.PICKLE_BYTES.most))


def check_opcodes(data: bytes) -> None:
    """Refuse a pickle that has too many. Each takes a byte or more, so few pickles need counting."""
    if len(data) > limits.PICKLE_OPCODES.most:
        _skip(data, 0, 0)


def _skip(data: bytes, position: int, count: int) -> tuple[int, int]:
    """Go on to the STOP, or as far as the data allows."""
    while (end := _end_of_opcode(data, position)) is not None:
        position, count = end, count + 1
        if count > limits.PICKLE_OPCODES.most:
            limits.PICKLE_OPCODES.check(count)
    return position, count


def _end_of_opcode(data: bytes, position: int) -> int | None:
    """Returns None at the STOP, and where more data is needed to find the end."""
    if position >= len(data) or data[position] == _STOP:
        return None
    if data[position] not in _OPCODES:
        raise damaged(f"byte {position:,} of its pickle is no opcode")
    argument, start = _OPCODES[data[position]].arg, position + 1
    if argument is None:
        return start
    if argument.n >= 0:
        return start + argument.n
    if argument.n in _LENGTH_BYTES:
        end = start + _LENGTH_BYTES[argument.n]
        return end + int.from_bytes(data[start:end], "little") if end <= len(data) else None
    for _ in range(_lines(argument)):
        if not (start := data.find(b"\n", start) + 1):
            return None
    return start


def _lines(argument: pickletools.ArgumentDescriptor) -> int:
    return 2 if argument is pickletools.stringnl_noescape_pair else 1
