"""These values of a header keep hold of the file that they came from."""

from typing import Any, NamedTuple

from tensordoc.model import MetadataEntry
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.stream import Stream


class Encoding(NamedTuple):
    """This holds a GGUF header, and says how its numbers are written."""

    stream: Stream
    big_endian: bool
    version: int


class Array(NamedTuple):
    """This is a GGUF array. A long one stays in the file, and only its first items are decoded."""

    item_types: tuple[str, ...]  # outermost first: ("ARRAY", "INT32") for rows of integers
    length: int
    preview: tuple[Any, ...]
    encoding: Encoding
    start: int  # where it lies in its file
    end: int
    strides: tuple[int, ...] = ()  # where each run of strings starts, to find one token without a second walk


class File(NamedTuple):
    name: str  # relative to the folder that was searched, so safe to publish
    bytes: int
    data_offset: int
    source: Source
    own_metadata: tuple[MetadataEntry, ...] = ()  # where this shard's values differ from an earlier shard's
