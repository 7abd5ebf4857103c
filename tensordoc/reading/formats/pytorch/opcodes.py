"""Finding where a pickle ends, and counting its opcodes before any is interpreted."""

import pickletools
import re
from functools import cache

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
_RUN = 32  # opcodes; a long argument sends this many down the slow path
_SHORT, _FIRST_READ, _LARGE = 256, 4096, 256 * 1024  # bytes


def read_pickle(stream: Stream, start: int) -> bytes:
    """The pickle that begins there, up to its STOP."""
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
    # Python alone would take seconds to count to the limit, but most pickles are too small to repay the pattern.
    match_run = _run_of_opcodes().match if len(data) > _LARGE else None
    while True:
        while match_run and (run := match_run(data, position)):
            position, count = run.end(), count + _RUN
            limits.PICKLE_OPCODES.check(count)
        for _ in range(_RUN):
            end = _end_of_opcode(data, position)
            if end is None:
                return position, count
            position, count = end, count + 1
        limits.PICKLE_OPCODES.check(count)


def _end_of_opcode(data: bytes, position: int) -> int | None:
    """None at the STOP, and where more data is needed to tell."""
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


@cache
def _run_of_opcodes() -> re.Pattern[bytes]:
    """Matches `_RUN` opcodes, if none is a STOP or has a long argument."""
    codes: dict[bytes, bytes] = {}  # by the pattern of their argument
    for code, opcode in _OPCODES.items():
        if code != _STOP:
            pattern = _argument_pattern(opcode.arg)
            codes[pattern] = codes.get(pattern, b"") + rb"\x%02x" % code
    choices = b"|".join(b"[%b]%b" % (codes[pattern], pattern) for pattern in sorted(codes, key=len))
    return re.compile(b"(?:%b){%d}" % (choices, _RUN), re.DOTALL)


def _argument_pattern(argument: pickletools.ArgumentDescriptor | None) -> bytes:
    if argument is None:
        return b""
    if argument.n >= 0:
        return b"." * argument.n
    if argument.n in _LENGTH_BYTES:
        zeros = rb"\x00" * (_LENGTH_BYTES[argument.n] - 1)
        return b"(?:%b)" % b"|".join(rb"\x%02x%b.{%d}" % (length, zeros, length) for length in range(_SHORT))
    return rb"[^\n]{0,%d}\n" % _SHORT * _lines(argument)
