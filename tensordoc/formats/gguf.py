"""The header of a GGUF file, versions 1 to 3, in either byte order."""

import math
from collections import defaultdict
from operator import attrgetter

from tensordoc import limits, wording
from tensordoc.errors import TensordocError
from tensordoc.formats.gguf_values import VALUE_TYPES, Cursor
from tensordoc.formats.header import Header, cut_short, damaged
from tensordoc.formats.placement import check_layout
from tensordoc.formats.types import GgmlType, ggml_type
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.sources.base import Source

MAGIC = b"GGUF"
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


def parse(source: Source) -> Header:
    start = source.read_header(0, 8)
    if len(start) < 8:
        raise cut_short(source.size, 8)
    big_endian = start[4:6] == b"\0\0"
    version = int.from_bytes(start[4:], "big" if big_endian else "little")
    if version == 0:
        raise damaged("its GGUF version is 0")
    if version > _NEWEST_VERSION:
        raise TensordocError(
            f"GGUF version {version} is newer than this tensordoc reads (1 to {_NEWEST_VERSION}). Update tensordoc."
        )

    cursor = Cursor(source, 8, big_endian, version)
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
    warnings += _settle_sizes(tensors, [kind for _, kind in listed], source.size, alignment)
    warnings += check_layout(tensors, data_offset, source.size, alignment)
    return Header(
        "gguf", metadata, tensors, data_offset, warnings, version, "BIG" if big_endian else "LITTLE", alignment
    )


def _read_entry(cursor: Cursor) -> MetadataEntry:
    offset, key, type_id = cursor.position, cursor.string(), cursor.value_type()
    if not key and not type_id:
        raise _zeros_at(offset)
    return MetadataEntry(key, VALUE_TYPES[type_id][0], cursor.value(type_id), offset)


def _read_tensor(cursor: Cursor, tensor_id: int) -> tuple[Tensor, GgmlType]:
    entry_offset, name, (dimensions,) = cursor.position, cursor.string(), cursor.unpack("I")
    limits.DIMENSIONS.check(dimensions)
    *shape, type_id, offset = cursor.unpack(f"{dimensions}{cursor.count_code}IQ")
    if not (name or shape or type_id or offset):
        raise _zeros_at(entry_offset)
    elements = math.prod(shape)
    limits.ELEMENTS.check(elements)
    kind = ggml_type(type_id)
    size = -(-elements // kind.block) * kind.block_bytes if kind.block else 0
    if kind.row_bytes and elements:
        size += math.prod(shape[1:]) * kind.row_bytes
    return Tensor(tensor_id, name, kind.name, tuple(shape), elements, size, 0, offset, entry_offset), kind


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


def _settle_sizes(tensors: list[Tensor], kinds: list[GgmlType], file_size: int, alignment: int) -> list[Finding]:
    """Warn of types that mainline does not load, and take from the offsets the sizes that no table gives."""
    starts = sorted({tensor.data_offset for tensor in tensors})
    room = {start: max(end - start, 0) for start, end in zip(starts, [*starts[1:], file_size], strict=False)}
    by_kind: dict[GgmlType, list[Tensor]] = defaultdict(list)
    for tensor, kind in zip(tensors, kinds, strict=True):
        by_kind[kind].append(tensor)

    warnings = []
    for kind, members in by_kind.items():
        followed = [tensor for tensor in members if tensor.elements and tensor.data_offset != starts[-1]]
        if kind.block > 1 and _has_another_layout(followed, room, alignment):
            kind = kind._replace(block=0, standing="reused")
        if not kind.block:
            for tensor in filter(attrgetter("elements"), members):
                tensors[tensor.id] = tensor._replace(bytes=room[tensor.data_offset])
        elif ragged := [tensor.name for tensor in members if (tensor.shape or (1,))[0] % kind.block]:
            message = (
                f"The rows of {wording.some(ragged)} are not whole {kind.name} blocks of {kind.block} elements, "
                "so size and shape disagree. Quantise the model again."
            )
            warnings.append(Finding("size_mismatch", message))
        if kind.standing != "mainline":
            names = wording.some([tensor.name for tensor in members])
            verb = "is" if len(members) == 1 else "are"
            message = f"{names} {verb} stored as {kind.name}, {_TYPE_ADVICE[kind.standing]}"
            warnings.append(Finding(f"{kind.standing}_type", message))
    return warnings


def _has_another_layout(tensors: list[Tensor], room: dict[int, int], alignment: int) -> bool:
    """Whether every tensor of a type misses its size by one ratio, which damage would not do."""
    if len(tensors) < 2 or any(0 <= room[tensor.data_offset] - tensor.bytes < alignment for tensor in tensors):
        return False
    largest = max(tensors, key=attrgetter("bytes"))
    ratio = room[largest.data_offset] / largest.bytes
    return all(abs(room[tensor.data_offset] - ratio * tensor.bytes) < alignment for tensor in tensors)
