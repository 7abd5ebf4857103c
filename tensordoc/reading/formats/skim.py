"""Reading a header's metadata without parsing its table of tensors, for a folder of thousands of files."""

import json
import re
from typing import NamedTuple

from tensordoc.model import MetadataEntry
from tensordoc.reading.sources.base import Source

_METADATA = "__metadata__"
_OPENING = rf'"{_METADATA}"\s*:\s*(?=\{{)'
_LONGEST_HEADER = 16 * 2**20


class Skim(NamedTuple):
    metadata: tuple[MetadataEntry, ...]
    data_offset: int
    table: str  # unparsed. Files that share it have the same tensors at the same distances from `data_offset`.


def skim_safetensors(source: Source) -> Skim | None:
    """Returns None for anything unusual, which only the whole parser can judge."""
    length = int.from_bytes(source.read(0, 8), "little")
    if length > _LONGEST_HEADER:
        return None
    pairs: list[tuple[str, str]] = []
    try:
        table = source.read(8, length).decode()
        if opening := re.search(_OPENING, table):
            pairs, end = json.JSONDecoder(object_pairs_hook=list).raw_decode(table, opening.end())
            table = table[: opening.start()] + table[end:]
    except (ValueError, RecursionError):
        return None
    repeats_a_key = len(dict(pairs)) < len(pairs) or _METADATA in table
    if repeats_a_key or not all(isinstance(value, str) for _, value in pairs):
        return None
    return Skim(
        metadata=tuple(MetadataEntry(key=key, type="STRING", value=value) for key, value in pairs),
        data_offset=8 + length,
        table=table.rstrip(" "),
    )
