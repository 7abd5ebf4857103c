"""The header of a safetensors file."""

import json
import math
from operator import itemgetter
from typing import Any

from tensordoc import limits, wording
from tensordoc.formats.header import Header, cut_short, damaged
from tensordoc.formats.placement import check_layout
from tensordoc.formats.types import SAFETENSORS_BITS
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.sources.base import Source

# JSON objects are parsed as tuples of pairs, because a dict would hide a repeated key.
Pairs = tuple[tuple[str, Any], ...]
Measure = tuple[str, tuple[int, ...], int, int | None]  # type, shape, elements, bits

_METADATA, _OFFSETS = "__metadata__", '"data_offsets"'
_VALUE_TYPES = {str: "STRING", bool: "BOOL", int: "INT64", float: "FLOAT64"}


def parse(source: Source) -> Header:
    length = int.from_bytes(source.read_header(0, 8), "little")
    limits.JSON_BYTES.check(length)
    data_offset = 8 + length
    if data_offset > source.size:
        raise cut_short(source.size, data_offset)
    try:
        text = source.read_header(8, length).decode()
        if length > len(_OFFSETS) * limits.TENSORS.most:  # Counting takes a moment, and parsing seconds.
            limits.TENSORS.check(text.count(_OFFSETS))
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise damaged(f"it is not valid JSON ({error})") from error
    if not isinstance(pairs, tuple):
        raise damaged("it is not a JSON object")

    warnings: list[Finding] = []
    metadata: list[MetadataEntry] = []
    tensors = _read_entries(pairs, data_offset, metadata, warnings)
    warnings += check_layout(tensors, data_offset, source.size)
    return Header("safetensors", metadata, tensors, data_offset, warnings)


def _read_metadata(value: Any, warnings: list[Finding]) -> list[MetadataEntry]:
    if value is None:
        return []
    pairs = value if isinstance(value, tuple) else ((_METADATA, value),)
    limits.METADATA_KEYS.check(len(pairs))
    if odd := [key for key, item in pairs if key == _METADATA or not isinstance(item, str)]:
        message = (
            f"Metadata must map keys to strings, and {wording.some(odd)} breaks that rule. "
            "The safetensors library refuses the file: save it again with every value as a string."
        )
        warnings.append(Finding("metadata_not_string", message))
    return [
        MetadataEntry(key, _VALUE_TYPES[type(item)], item)
        if type(item) in _VALUE_TYPES
        else MetadataEntry(key, "JSON", json.dumps(_as_dicts(item), ensure_ascii=False))
        for key, item in pairs
    ]


def _as_dicts(value: Any, depth: int = 0) -> Any:
    if depth > limits.METADATA_JSON_DEPTH:
        raise damaged(f"its metadata is nested past the limit of {limits.METADATA_JSON_DEPTH} levels")
    if isinstance(value, tuple):
        return {key: _as_dicts(item, depth + 1) for key, item in value}
    return [_as_dicts(item, depth + 1) for item in value] if isinstance(value, list) else value


def _read_entries(
    pairs: Pairs, data_offset: int, metadata: list[MetadataEntry], warnings: list[Finding]
) -> list[Tensor]:
    """Returns the tensors, and adds to the metadata and the warnings."""
    measures: dict[tuple[Any, ...], Measure] = {}  # A large model has few distinct shapes.
    placed, missized = [], []
    for name, entry in pairs:
        if name == _METADATA:
            metadata += _read_metadata(entry, warnings)
            continue
        try:
            fields = dict(entry)
            begin, end = fields["data_offsets"]
            key = (fields["dtype"], *fields["shape"])
            measure = measures.get(key) or measures.setdefault(key, _measure(fields["dtype"], fields["shape"]))
            if not (type(begin) is type(end) is int and 0 <= begin <= end < 2**64):
                raise ValueError
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(f"{wording.shorten(name, 200)} lacks a valid dtype, shape or data_offsets") from error
        if measure[3] != 8 * (end - begin) and measure[3] is not None:
            missized.append(name)
        placed.append((begin, end - begin, name, measure))
    placed.sort(key=itemgetter(0))

    if missized:
        message = (
            f"The size of {wording.some(missized)} disagrees with its shape and type. "
            "The safetensors library refuses the file: download or write it again."
        )
        warnings.append(Finding("size_mismatch", message))
    for dtype in sorted({measure[0] for measure in measures.values()} - SAFETENSORS_BITS.keys()):
        names = wording.some([name for _, _, name, measure in placed if measure[0] == dtype])
        message = f"The dtype {dtype} of {names} is unknown, so sizes come from the offsets. Update tensordoc."
        warnings.append(Finding("unknown_type", message))
    new = tuple.__new__  # Twice as fast as calling the class, which matters at 100,000 tensors.
    return [
        new(Tensor, (tensor_id, name, dtype, shape, elements, size, 0, data_offset + begin, None))
        for tensor_id, (begin, size, name, (dtype, shape, elements, _)) in enumerate(placed)
    ]


def _measure(dtype: Any, shape: Any) -> Measure:
    if not (isinstance(dtype, str) and isinstance(shape, list)):
        raise TypeError
    limits.DIMENSIONS.check(len(shape))
    if not all(type(length) is int and 0 <= length < 2**64 for length in shape):
        raise ValueError
    elements = math.prod(shape)
    limits.ELEMENTS.check(elements)
    return dtype, tuple(shape), elements, elements * SAFETENSORS_BITS[dtype] if dtype in SAFETENSORS_BITS else None
