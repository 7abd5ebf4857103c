"""The header of a safetensors file."""

import json
import math
import re
from operator import itemgetter
from typing import Any, NamedTuple

from tensordoc import limits, wording
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.reading.formats.header import Header, cut_short, damaged, metadata_entry
from tensordoc.reading.formats.placement import check_placement
from tensordoc.reading.formats.plain_types import PLAIN_TYPES
from tensordoc.reading.sources.stream import Stream

NAME = "safetensors"
_METADATA, _OFFSETS = "__metadata__", '"data_offsets"'
_KEYS_OF_A_TENSOR = 4  # its name, dtype, shape and data_offsets
_ESCAPED_COLON = r"\\u003[aA]"  # It could make up for a lost one.


class _Measure(NamedTuple):
    type: str
    shape: tuple[int, ...]
    elements: int
    bits: int | None  # None for an unknown type


class _WithRepeats(dict[str, Any]):
    """This is a JSON object whose items are all those that were written, even where two have one key."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def sniff(start: bytes) -> bool:
    """The format has no magic: it is a length, which text could not be, and then a JSON object."""
    if not start[8:].lstrip().startswith(b"{") or start[:4] == b"PK\x03\x04":
        return False
    return start[4:8] == bytes(4) or (b'"dtype"' in start or b'"__metadata__"' in start)


def parse(stream: Stream) -> Header:
    length = int.from_bytes(stream.read_at(0, 8), "little")
    limits.JSON_BYTES.check(length)
    data_offset = 8 + length
    if data_offset > stream.size:
        raise cut_short(stream.size, data_offset)
    try:
        text = stream.read_at(8, length).decode()
        if length > len(_OFFSETS) * limits.TENSORS.most:  # Counting takes a moment, and parsing seconds.
            limits.TENSORS.check(text.count(_OFFSETS))
        entries = json.loads(text)
        if not isinstance(entries, dict):
            raise damaged("it is not a JSON object")
        if _may_have_lost_a_key(entries, text):
            entries = json.loads(text, object_pairs_hook=_WithRepeats)
    except (ValueError, RecursionError) as error:
        raise damaged(f"it is not valid JSON ({error})") from error
    limits.NAME_LENGTH.check(max(map(len, entries), default=0))

    warnings: list[Finding] = []
    metadata: list[MetadataEntry] = []
    tensors = _read_entries(entries, data_offset, metadata, warnings)
    warnings += check_placement(tensors, data_offset, stream.size)
    return Header(format=NAME, metadata=metadata, tensors=tensors, data_offset=data_offset, warnings=warnings)


def _may_have_lost_a_key(entries: dict[str, Any], text: str) -> bool:
    """Every key has a colon after it, so one that was written twice leaves the text with a colon too many."""
    metadata = {_METADATA: entries[_METADATA]} if _METADATA in entries else {}
    expected = _KEYS_OF_A_TENSOR * (len(entries) - len(metadata)) + json.dumps(metadata).count(":")
    return text.count(":") != expected or re.search(_ESCAPED_COLON, text) is not None


def _read_metadata(value: Any, warnings: list[Finding]) -> list[MetadataEntry]:
    if value is None:
        return []
    pairs = value.items() if isinstance(value, dict) else [(_METADATA, value)]
    limits.METADATA_KEYS.check(len(pairs))
    if odd := [key for key, item in pairs if key == _METADATA or not isinstance(item, str)]:
        message = (
            f"Metadata must map keys to strings, and {wording.some(odd)} breaks that rule. "
            "The safetensors library refuses the file: save it again with every value as a string."
        )
        warnings.append(Finding("metadata_not_string", message))
    return [metadata_entry(key, _as_dicts(item)) for key, item in pairs]


def _as_dicts(value: Any, depth: int = 0) -> Any:
    if depth > limits.METADATA_JSON_DEPTH:
        raise damaged(f"its metadata is nested past the limit of {limits.METADATA_JSON_DEPTH} levels")
    if isinstance(value, dict):
        return {key: _as_dicts(item, depth + 1) for key, item in value.items()}
    return [_as_dicts(item, depth + 1) for item in value] if isinstance(value, list) else value


def _read_entries(
    entries: dict[str, Any], data_offset: int, metadata: list[MetadataEntry], warnings: list[Finding]
) -> list[Tensor]:
    """Returns the tensors, and adds to the metadata and the warnings."""
    measures: dict[tuple[Any, ...], _Measure] = {}  # A large model has few distinct shapes.
    placed, missized = [], []
    for name, entry in entries.items():
        if name == _METADATA:
            metadata += _read_metadata(entry, warnings)
            continue
        try:
            begin, end = entry["data_offsets"]
            key = (entry["dtype"], *entry["shape"])
            measure = measures.get(key) or measures.setdefault(key, _measure(entry["dtype"], entry["shape"]))
            if not (type(begin) is type(end) is int and 0 <= begin <= end < 2**64):
                raise ValueError
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(f"{wording.shorten(name, 200)} lacks a valid dtype, shape or data_offsets") from error
        size = end - begin
        if measure.bits != 8 * size and measure.bits is not None:
            missized.append(name)
        placed.append((begin, size, name, measure))
    placed.sort(key=itemgetter(0))

    if missized:
        message = (
            f"The size of {wording.some(missized)} disagrees with its shape and type. "
            "The safetensors library refuses the file: download or write it again."
        )
        warnings.append(Finding("size_mismatch", message))
    for dtype in sorted({measure.type for measure in measures.values()} - PLAIN_TYPES.keys()):
        names = wording.some([name for _, _, name, measure in placed if measure.type == dtype])
        message = f"The dtype {dtype} of {names} is unknown, so sizes come from the offsets. Update tensordoc."
        warnings.append(Finding("unknown_type", message))
    return [
        Tensor(
            id=tensor_id,
            name=name,
            type=measure.type,
            shape=measure.shape,
            elements=measure.elements,
            bytes=size,
            file=0,
            data_offset=data_offset + begin,
        )
        for tensor_id, (begin, size, name, measure) in enumerate(placed)
    ]


def _measure(dtype: Any, shape: Any) -> _Measure:
    if not (isinstance(dtype, str) and isinstance(shape, list)):
        raise TypeError
    limits.DIMENSIONS.check(len(shape))
    if not all(type(length) is int and 0 <= length < 2**64 for length in shape):
        raise ValueError
    elements = math.prod(shape)
    limits.ELEMENTS.check(elements)
    bits = elements * PLAIN_TYPES[dtype].bits if dtype in PLAIN_TYPES else None
    return _Measure(type=dtype, shape=tuple(shape), elements=elements, bits=bits)
