"""The header of a GGUF file, versions 1 to 3, in either byte order."""

import math
from collections import defaultdict
from operator import attrgetter

from tensordoc import limits, wording
from tensordoc.errors import TensordocError
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.reading.formats.ggml_types import GgmlType, ggml_type
from tensordoc.reading.formats.gguf_values import VALUE_TYPES, Cursor
from tensordoc.reading.formats.header import Header, cut_short, damaged
from tensordoc.reading.formats.placement import check_placement
from tensordoc.reading.sources.stream import Stream
from tensordoc.reading.stored import Encoding

NAME = "gguf"
_NEWEST_VERSION = 3
_DEFAULT_ALIGNMENT = 32
_LEAST_ENTRY_BYTES = 9
_VERSION_ONE = Finding(
    "gguf_v1",
    "This is GGUF version 1, which llama.cpp no longer loads. Convert the model again, or get a newer file.",
)
_FROM_OFFSETS = "Sizes are estimated from the offsets."
_TYPE_ADVICE = {
    "retired": "which llama.cpp has retired and no longer loads. Quantise the model again, or get a newer file.",
    "fork": "a type from ik_llama.cpp that mainline llama.cpp does not load. Use that fork, or another quant.",
    "reused": "but a fork reused this type's id, and mainline llama.cpp does not load the result. "
    f"{_FROM_OFFSETS} Use the program that wrote the file.",
    "unknown": f"which is from a fork or newer than this tensordoc. {_FROM_OFFSETS} "
    "Use the program that wrote the file.",
}


def sniff(start: bytes) -> bool:
    return start.startswith(b"GGUF")


def parse(stream: Stream) -> Header:
    start = stream.read_at(0, 8)
    if len(start) < 8:
        raise cut_short(stream.size, 8)
    big_endian = start[4:6] == b"\0\0"
    version = int.from_bytes(start[4:], "big" if big_endian else "little")
    if version == 0:
        raise damaged("its GGUF version is 0")
    if version > _NEWEST_VERSION:
        raise TensordocError(
            f"GGUF version {version} is newer than this tensordoc reads (1 to {_NEWEST_VERSION}). Update tensordoc."
        )

    cursor = Cursor(Encoding(stream, big_endian, version), position=8)
    tensor_count, key_count = cursor.count(), cursor.count()
    limits.TENSORS.check(tensor_count)
    limits.METADATA_KEYS.check(key_count)
    cursor.require((tensor_count + key_count) * _LEAST_ENTRY_BYTES)
    metadata = [_read_entry(cursor) for _ in range(key_count)]
    listed = [_read_tensor(cursor, tensor_id) for tensor_id in range(tensor_count)]
    limits.GGUF_HEADER_BYTES.check(cursor.position)

    warnings = [_VERSION_ONE] if version == 1 else []
    alignment = _alignment(metadata, warnings)
    data_offset = cursor.position + -cursor.position % alignment
    tensors = [tensor._replace(data_offset=data_offset + tensor.data_offset) for tensor, _ in listed]
    warnings += _settle_sizes(tensors, [stored_as for _, stored_as in listed], stream.size, alignment)
    warnings += check_placement(tensors, data_offset, stream.size, alignment)
    return Header(
        format=NAME,
        metadata=metadata,
        tensors=tensors,
        data_offset=data_offset,
        warnings=warnings,
        version=version,
        endian="BIG" if big_endian else "LITTLE",
        alignment=alignment,
    )


def pseudo_keys(version: int | None, tensor_count: int, key_count: int) -> list[MetadataEntry]:
    """Returns the header's first three fields, which gguf-dump lists as if they were metadata."""
    count_type, width = ("UINT32", 4) if version == 1 else ("UINT64", 8)
    return [
        MetadataEntry("GGUF.version", "UINT32", version, offset=4),
        MetadataEntry("GGUF.tensor_count", count_type, tensor_count, offset=8),
        MetadataEntry("GGUF.kv_count", count_type, key_count, offset=8 + width),
    ]


def _read_entry(cursor: Cursor) -> MetadataEntry:
    offset, key, type_id = cursor.position, cursor.string(), cursor.value_type()
    if not key and not type_id:
        raise _zeros_at(offset)
    return MetadataEntry(key, VALUE_TYPES[type_id][0], cursor.value(type_id), offset)


def _read_tensor(cursor: Cursor, tensor_id: int) -> tuple[Tensor, GgmlType]:
    entry_offset, name, (dimensions,) = cursor.position, cursor.string(), cursor.unpack("I")
    limits.NAME_LENGTH.check(len(name))
    limits.DIMENSIONS.check(dimensions)
    *shape, type_id, offset = cursor.unpack(f"{dimensions}{cursor.count_code}IQ")
    if not (name or shape or type_id or offset):
        raise _zeros_at(entry_offset)
    elements = math.prod(shape)
    limits.ELEMENTS.check(elements)
    stored_as = ggml_type(type_id)
    size = -(-elements // stored_as.block) * stored_as.block_bytes if stored_as.block else 0
    if stored_as.row_bytes and elements:
        size += math.prod(shape[1:]) * stored_as.row_bytes
    tensor = Tensor(
        id=tensor_id,
        name=name,
        type=stored_as.name,
        shape=tuple(shape),
        elements=elements,
        bytes=size,
        file=0,
        data_offset=offset,
        entry_offset=entry_offset,
    )
    return tensor, stored_as


def _zeros_at(offset: int) -> TensordocError:
    return TensordocError(
        f"the header turns to zeros by byte {offset:,}, as when a download is cut short after its space was "
        "allocated. Download it again."
    )


def _alignment(metadata: list[MetadataEntry], warnings: list[Finding]) -> int:
    declared = next((entry.value for entry in metadata if entry.key == "general.alignment"), _DEFAULT_ALIGNMENT)
    if type(declared) is int and declared > 0:
        return declared
    message = "general.alignment is not a positive whole number, so offsets assume 32. Write the file again."
    warnings.append(Finding("bad_alignment", message))
    return _DEFAULT_ALIGNMENT


def _settle_sizes(tensors: list[Tensor], types: list[GgmlType], file_size: int, alignment: int) -> list[Finding]:
    """Warn of types that mainline does not load, and take from the offsets the sizes that no table gives."""
    starts = sorted({tensor.data_offset for tensor in tensors})
    room = {start: max(end - start, 0) for start, end in zip(starts, [*starts[1:], file_size], strict=False)}
    by_type: dict[GgmlType, list[Tensor]] = defaultdict(list)
    for tensor, stored_as in zip(tensors, types, strict=True):
        by_type[stored_as].append(tensor)

    warnings = []
    for stored_as, members in by_type.items():
        followed = [tensor for tensor in members if tensor.elements and tensor.data_offset != starts[-1]]
        if stored_as.block > 1 and _has_another_layout(followed, room, alignment):
            stored_as = stored_as._replace(block=0, standing="reused")
        if not stored_as.block:
            for tensor in filter(attrgetter("elements"), members):
                tensors[tensor.id] = tensor._replace(bytes=room[tensor.data_offset])
        elif ragged := [tensor.name for tensor in members if (tensor.shape or (1,))[0] % stored_as.block]:
            message = (
                f"The rows of {wording.some(ragged)} are not whole {stored_as.name} blocks of {stored_as.block} "
                "elements, so size and shape disagree. Quantise the model again."
            )
            warnings.append(Finding("size_mismatch", message))
        if stored_as.standing != "mainline":
            names = wording.some([tensor.name for tensor in members])
            verb = "is" if len(members) == 1 else "are"
            message = f"{names} {verb} stored as {stored_as.name}, {_TYPE_ADVICE[stored_as.standing]}"
            warnings.append(Finding(f"{stored_as.standing}_type", message))
    return warnings


def _has_another_layout(tensors: list[Tensor], room: dict[int, int], alignment: int) -> bool:
    """Tells whether every tensor of a type misses its size by one ratio, which damage would not do."""
    if len(tensors) < 2 or any(0 <= room[tensor.data_offset] - tensor.bytes < alignment for tensor in tensors):
        return False
    largest = max(tensors, key=attrgetter("bytes"))
    ratio = room[largest.data_offset] / largest.bytes
    return all(abs(room[tensor.data_offset] - ratio * tensor.bytes) < alignment for tensor in tensors)
