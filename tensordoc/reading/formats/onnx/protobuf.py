"""Protobuf's wire format, read in place so that a field which is skipped is never fetched."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tensordoc import limits, wording
from tensordoc.errors import TensordocError
from tensordoc.reading.formats.header import damaged
from tensordoc.reading.formats.varints import varint, varints
from tensordoc.reading.sources.stream import FIRST_FETCH, Stream

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
_LONGEST_HEAD = 20  # bytes, of a tag and a varint
_NEAR_FETCH, _FAR_FETCH, _LARGEST_FETCH = 4096, 32 * 1024, 4 * 2**20


class CutShortError(TensordocError):
    """The file ends inside one of the outermost fields."""


class Span(NamedTuple):
    """A span says where a message, a string or an array lies in the file."""

    start: int
    end: int
    depth: int = 0

    @property
    def length(self) -> int:
        return self.end - self.start


Value = int | Span


class Reader:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._start, self._window = 0, stream.read_at(0, FIRST_FETCH)
        self._fields = self._text_bytes = 0

    def fields(self, message: Value) -> Iterator[tuple[int, Value]]:
        """Yields the number and value of each field. Anything but a varint is given as its span."""
        position, end, depth = as_span(message)
        limits.PROTOBUF_NESTING.check(depth)
        for _ in range(limits.MESSAGE_FIELDS.most):
            if position == end:
                return
            self._fields += 1
            if self._fields > limits.PROTOBUF_FIELDS.most:
                limits.PROTOBUF_FIELDS.check(self._fields)
            at = position - self._start
            if not 0 <= at <= len(self._window) - _LONGEST_HEAD:
                at = self._fetch(position, _LONGEST_HEAD)
            window, value = self._window, 0
            try:
                tag, at = varint(window, at)
                wire_type = tag & 7
                if wire_type in (_VARINT, _SIZED):
                    value, at = varint(window, at)
            except IndexError:
                raise self._overrun(self._stream.size + 1, depth) from None
            position = self._start + at
            if tag < 8 or not (wire_type in (_VARINT, _SIZED) or wire_type in _FIXED_BYTES):
                raise damaged(f"its ONNX protobuf has no valid field before byte {position:,}")
            start = position
            if wire_type != _VARINT:
                position += _FIXED_BYTES.get(wire_type, value)
            if position > end:
                raise self._overrun(position, depth)
            yield tag >> 3, value if wire_type == _VARINT else Span(start, position, depth + 1)
        if position < end:
            limits.MESSAGE_FIELDS.check(limits.MESSAGE_FIELDS.most + 1)

    def counted_fields(self, message: Value) -> Iterable[tuple[int, Value]]:
        """Too many fields are refused before any is looked into, unless that would mean fetching them twice."""
        return self.fields(message) if self._stream.source.is_slow else list(self.fields(message))

    def count_repeats(self, first: Span, end: int) -> int:
        """Counts the items of a repeated field of fixed width by bisection, since there may be millions."""
        tags = range(first.start - 1, end - first.length, first.length + 1)  # where each item's tag would be
        own_tag = self._bytes(Span(tags[0], tags[0] + 1))
        return bisect_left(tags, True, key=lambda at: self._bytes(Span(at, at + 1)) != own_tag)

    def text(self, value: Value) -> str:
        return self._bytes(as_span(value)).decode(errors="replace")

    def numbers(self, value: Value, code: str) -> tuple[Any, ...]:
        """Returns the numbers in a field. The code is one of `struct`'s, or is empty for varints."""
        if isinstance(value, int):
            return (signed(value),)
        data = self._bytes(value)
        if code:
            return struct.unpack_from(f"<{len(data) // struct.calcsize(code)}{code}", data)
        try:
            return tuple(map(signed, varints(data)))
        except IndexError:
            raise damaged("its protobuf has a list that ends inside a number") from None

    def integers(self, value: Value) -> list[int]:
        """Returns one item of a repeated field, or all its items if they are packed."""
        if isinstance(value, int):
            return [signed(value)]
        limits.DIMENSIONS.check(value.length // 10)
        return list(self.numbers(value, ""))

    def _bytes(self, span: Span) -> bytes:
        length = span.length
        self._text_bytes += length
        limits.PROTOBUF_TEXT.check(self._text_bytes)
        at = span.start - self._start
        if not 0 <= at <= len(self._window) - length:
            at = self._fetch(span.start, length)
        return self._window[at : at + length]

    def _fetch(self, position: int, length: int) -> int:
        """Have these bytes in the window, and return where in it they start.

        A Stream would take the hops from one small tensor to the next for reading on, and fetch all the weights.
        """
        source, at = self._stream.source, position - self._start
        if at >= 0 and self._start + len(self._window) >= source.size:
            return at
        least = _FAR_FETCH if source.is_slow else _NEAR_FETCH
        is_reading_on = 0 <= at <= len(self._window)
        length = max(length, min(2 * len(self._window), _LARGEST_FETCH) if is_reading_on else 0, least)
        read = source.read if source.serves_ranges else self._stream.read_at
        self._start, self._window = position, read(position, length)
        return 0

    def _overrun(self, needed: int, depth: int) -> TensordocError:
        if depth:
            return damaged("a field of its protobuf runs past the message that holds it")
        missing = wording.size(needed - self._stream.size)
        return CutShortError(
            f"this ONNX file is cut short, with at least {missing} missing from the end. "
            "Resume or repeat the download."
        )


def signed(value: Value) -> int:
    if not isinstance(value, int):
        raise damaged("its protobuf has data where a number belongs")
    return value - 2**64 if value >= 2**63 else value


def as_span(value: Value) -> Span:
    if isinstance(value, int):
        raise damaged("its protobuf has a number where a message or text belongs")
    return value
