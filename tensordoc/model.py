"""What a checkpoint's headers say, as plain frozen values."""

from typing import Any, NamedTuple

from tensordoc.sources.base import Source
from tensordoc.sources.stream import Stream

Number = float | int | bool | complex
TinyValues = dict[int, tuple[Number, ...]]  # by tensor id


class Finding(NamedTuple):
    """A warning or a note. The code is stable; the message may be reworded."""

    code: str
    message: str


class Encoding(NamedTuple):
    """A GGUF header, and how its numbers are written."""

    stream: Stream
    big_endian: bool
    version: int


class Array(NamedTuple):
    """A GGUF array. A long one stays in the file, and only its first items are decoded."""

    item_types: tuple[str, ...]  # outermost first: ("ARRAY", "INT32") for rows of integers
    length: int
    preview: tuple[Any, ...]
    encoding: Encoding
    start: int  # where it lies in its file
    end: int
    strides: tuple[int, ...] = ()  # where each run of strings starts, to find one token without a second walk


class MetadataEntry(NamedTuple):
    key: str
    type: str  # GGUF's name for it: STRING, UINT32, ARRAY
    value: Any
    offset: int | None = None  # of the entry in a GGUF header


class Tensor(NamedTuple):
    id: int  # position in the model, from 0
    name: str
    type: str
    shape: tuple[int, ...]  # as stored: GGUF is innermost first
    elements: int
    bytes: int
    file: int  # position in Checkpoint.files
    data_offset: int  # from the start of that file
    entry_offset: int | None = None  # of the entry in a GGUF header


class File(NamedTuple):
    name: str  # relative to the folder that was searched, so safe to publish
    bytes: int
    data_offset: int
    source: Source
