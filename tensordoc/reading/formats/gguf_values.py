"""GGUF's numbers, strings and arrays, read through a window that slides along the header."""

import re
import struct
import sys
from functools import cached_property
from typing import Any

from tensordoc import limits
from tensordoc.reading.formats.header import cut_short, damaged
from tensordoc.reading.stored import Array, Encoding

STRING, ARRAY = 8, 9
# Each id gives a value type's name and struct code.
VALUE_TYPES = (
    *(("UINT8", "B"), ("INT8", "b"), ("UINT16", "H"), ("INT16", "h"), ("UINT32", "I"), ("INT32", "i")),
    *(("FLOAT32", "f"), ("BOOL", "?"), ("STRING", ""), ("ARRAY", "")),
    *(("UINT64", "Q"), ("INT64", "q"), ("FLOAT64", "d")),
)
_WINDOW = 64 * 1024
_PREVIEW = 16
_KEPT_WHOLE = 1024  # numbers; enough for any array with one item a layer
_STRIDE = 512  # strings
_RUN = 64  # strings; a long one sends only this many down the slow path
_SHORT_STRING = 48  # bytes
_POSSESSIVE = b"+" if sys.version_info >= (3, 11) else b""  # Keeps no state to backtrack to, which is faster.


def _run_of_short_strings(length_code: str) -> re.Pattern[bytes]:
    """Matches _RUN strings with their lengths, so that the regex engine walks a vocabulary instead of Python."""
    lengths = (*range(1, _SHORT_STRING), 0)
    one = b"|".join(re.escape(struct.pack(length_code, n)) + b".{%d}%s" % (n, _POSSESSIVE) for n in lengths)
    return re.compile(b"(?:%s){%d}%s" % (one, _RUN, _POSSESSIVE), re.DOTALL)


class Cursor:
    def __init__(self, encoding: Encoding, position: int) -> None:
        self.encoding, self.stream = encoding, encoding.stream
        self.order = ">" if encoding.big_endian else "<"
        self.count_code = "I" if encoding.version == 1 else "Q"
        self.count_bytes = 4 if encoding.version == 1 else 8
        self.position = position
        self._window = b""
        self._window_start = position

    def require(self, length: int) -> None:
        """Refuse a declared length that the file or the limit cannot hold."""
        if self.position + length > self.stream.size:
            raise cut_short(self.stream.size, self.position + length)
        limits.GGUF_HEADER_BYTES.check(self.position + length)

    def take(self, length: int) -> bytes:
        start = self.position - self._window_start
        if start + length > len(self._window):
            self.require(length)
            self._slide_window(length)
            start = 0
            if len(self._window) < length:
                raise cut_short(self.position + len(self._window), self.position + length)
        self.position += length
        return self._window[start : start + length]

    def _slide_window(self, length: int) -> None:
        self._window = self.stream.read_at(self.position, max(length, _WINDOW))
        self._window_start = self.position

    def skip(self, length: int) -> None:
        self.require(length)
        self.position += length

    def unpack(self, codes: str) -> tuple[Any, ...]:
        return struct.unpack(self.order + codes, self.take(struct.calcsize(self.order + codes)))

    def count(self) -> int:
        return int.from_bytes(self.take(self.count_bytes), "big" if self.order == ">" else "little")

    def string(self) -> str:
        # A token may be half a character, so bytes that are not UTF-8 are spelled out, not refused.
        return self.take(self.count()).decode("utf-8", "backslashreplace")

    def value_type(self) -> int:
        type_id: int = self.unpack("I")[0]
        if type_id >= len(VALUE_TYPES):
            raise damaged(f"unknown value type {type_id} at byte {self.position - 4:,}")
        return type_id

    def value(self, type_id: int, depth: int = 0) -> Any:
        if type_id == STRING:
            return self.string()
        if type_id == ARRAY:
            return self.array(depth + 1)
        return self.unpack(VALUE_TYPES[type_id][1])[0]

    def array(self, depth: int = 1, whole: bool = False) -> Array:
        limits.ARRAY_NESTING.check(depth)
        start = self.position
        type_id, length = self.value_type(), self.count()
        name, code = VALUE_TYPES[type_id]
        least_item_bytes = struct.calcsize(self.order + code) or self.count_bytes
        self.require(length * least_item_bytes)
        kept = length if whole or (code and length <= _KEPT_WHOLE) else min(length, _PREVIEW)
        item_types: tuple[str, ...] = (name,)
        strides: tuple[int, ...] = ()
        if code:
            preview = self.unpack(f"{kept}{code}")
            self.skip((length - kept) * least_item_bytes)
        elif type_id == STRING:
            preview = tuple(self.string() for _ in range(kept))
            strides = tuple(self.skip_strings(min(_STRIDE, length - at)) for at in range(kept, length, _STRIDE))
        else:
            preview = tuple(self.array(depth + 1, whole) for _ in range(kept))
            item_types += preview[0].item_types if preview else ()
            for _ in range(length - kept):
                self.array(depth + 1)
        return Array(
            item_types=item_types,
            length=length,
            preview=preview,
            encoding=self.encoding,
            start=start,
            end=self.position,
            strides=strides,
        )

    def skip_strings(self, count: int) -> int:
        """Step over strings without decoding them, and return where the first began."""
        first = self.position
        if first + count * (8 + _SHORT_STRING) > self._window_start + len(self._window):
            self.require(0)
            self._slide_window(0)
        for _ in range(count // _RUN):
            if match := self._short_run.match(self._window, self.position - self._window_start):
                self.position = self._window_start + match.end()
            else:
                self._skip_each(_RUN)
        self._skip_each(count % _RUN)
        return first

    def _skip_each(self, count: int) -> None:
        length_at, prefix = struct.Struct(self.order + self.count_code).unpack_from, self.count_bytes
        while count:
            window, at = self._window, self.position - self._window_start
            last = len(window) - prefix
            while count and at <= last:
                at += prefix + length_at(window, at)[0]
                count -= 1
            self.position = self._window_start + at
            self.require(0)
            if count:
                self.skip(self.count())  # Slides the window.
                count -= 1

    @cached_property
    def _short_run(self) -> re.Pattern[bytes]:
        return _run_of_short_strings(self.order + self.count_code)


def read_array(array: Array) -> list[Any]:
    """Returns every item of the array, as plain nested lists."""

    def plain(whole: Array) -> list[Any]:
        return list(map(plain, whole.preview) if whole.item_types[0] == "ARRAY" else whole.preview)

    return plain(Cursor(array.encoding, array.start).array(whole=True))


def array_bytes(array: Array) -> bytes:
    return array.encoding.stream.read_at(array.start, array.end - array.start)


def read_item(array: Array, index: int) -> str | None:
    """Returns one string of an array of strings, or None if it has no such item."""
    if array.item_types != ("STRING",) or not 0 <= index < array.length:
        return None
    if index < len(array.preview):
        return str(array.preview[index])
    stride, steps = divmod(index - len(array.preview), _STRIDE)
    cursor = Cursor(array.encoding, array.strides[stride])
    cursor.skip_strings(steps)
    return cursor.string()
