"""The values of scalars and other tiny tensors, such as a LoRA's alphas, in as few reads as will do."""

from collections import defaultdict
from itertools import product
from operator import attrgetter, mul
from typing import NamedTuple

from tensordoc import limits, wording
from tensordoc.errors import TensordocError
from tensordoc.model import Finding, Tensor, TinyValues
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import PLAIN_TYPES, decode
from tensordoc.reading.formats.varints import varints
from tensordoc.weights.ranges import extent, is_whole

_FREE_GAP = 4096  # bytes that cost less to read than to skip
_LONGEST_MARKER = 1024  # bytes
# The budget is for all the files of a remote model together.
_MOST_REQUESTS = 24
_MOST_GAP_BYTES = 4 * 2**20


class _Read(NamedTuple):
    file: int
    start: int
    end: int
    tensors: list[Tensor]


def read_tiny(checkpoint: Checkpoint, sparing: bool = True) -> tuple[TinyValues, list[Finding]]:
    """Unless `sparing`, a remote file gets as many requests as it takes."""
    tiny = [
        tensor
        for tensor in checkpoint.tensors
        if (tensor.elements < limits.TINY_BELOW or (tensor.type == "U8" and _is_marker(tensor)))
        and tensor.elements
        and _is_readable(checkpoint, tensor)
    ]
    reads = _merge(list(map(_read_of, tiny)), _FREE_GAP)
    if checkpoint.files[0].source.remote:
        reads = [
            read for read in reads if checkpoint.files[read.file].source.serves_ranges or read.end < _MOST_GAP_BYTES
        ]
        reads = _within_budget(reads) if sparing else reads
    by_file: dict[int, list[_Read]] = defaultdict(list)
    for read in reads:
        by_file[read.file].append(read)

    values: TinyValues = {}
    for file, wanted in by_file.items():
        pieces = checkpoint.files[file].source.read_many([(read.start, read.end - read.start) for read in wanted])
        for read, piece in zip(wanted, pieces, strict=True):
            for tensor in read.tensors:
                offset, length = extent(tensor)
                data = _in_order(tensor, piece[offset - read.start : offset - read.start + length])
                if len(data) == tensor.bytes:
                    values[tensor.id] = decode(tensor.type, data, checkpoint.endian == "BIG")
    if sum(len(read.tensors) for read in reads) == len(tiny):
        return values, []
    message = (
        f"To keep requests few, the values of only {len(values):,} of {wording.counted(len(tiny), 'tiny tensor')} "
        "(alphas, scales) were read. Download the file to see them all."
    )
    return values, [Finding("values_sampled", message)]


def _read_of(tensor: Tensor) -> _Read:
    offset, length = extent(tensor)
    return _Read(file=tensor.file, start=offset, end=offset + length, tensors=[tensor])


def _in_order(tensor: Tensor, data: bytes) -> bytes:
    """Takes the bytes of a tensor's extent, and returns its elements end to end."""
    width = max(tensor.bytes // tensor.elements, 1)
    if tensor.details.varint_bytes:
        try:
            return b"".join(value.to_bytes(8, "little")[:width] for value in varints(data))
        except (IndexError, TensordocError):
            return b""
    if strides := tensor.details.strides:
        starts = (width * sum(map(mul, index, strides)) for index in product(*map(range, tensor.shape)))
        return b"".join(data[start : start + width] for start in starts)
    return data


def _is_marker(tensor: Tensor) -> bool:
    """ComfyUI keeps each layer's format as JSON in a tensor of bytes."""
    return tensor.name.endswith(".comfy_quant") and tensor.elements <= _LONGEST_MARKER


def _is_readable(checkpoint: Checkpoint, tensor: Tensor) -> bool:
    plain = PLAIN_TYPES.get(tensor.type)
    if not plain or not plain.is_decodable or extent(tensor).length > _FREE_GAP:
        return False
    return tensor.bytes * 8 == tensor.elements * plain.bits and is_whole(checkpoint, tensor)


def _merge(reads: list[_Read], widest_gap: int) -> list[_Read]:
    merged: list[_Read] = []
    for read in sorted(reads, key=attrgetter("file", "start")):
        if merged and merged[-1].file == read.file and read.start - merged[-1].end <= widest_gap:
            merged[-1].tensors.extend(read.tensors)
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, read.end))
        else:
            merged.append(read._replace(tensors=list(read.tensors)))
    return merged


def _within_budget(reads: list[_Read]) -> list[_Read]:
    """Saves requests by bridging wider gaps if that is enough, and otherwise by taking an even sample."""
    gap = _FREE_GAP
    while len(reads) > _MOST_REQUESTS and gap < _MOST_GAP_BYTES:
        gap *= 2
        wider = _merge(reads, gap)
        if len(wider) <= _MOST_REQUESTS and sum(read.end - read.start for read in wider) <= _MOST_GAP_BYTES:
            return wider
    return reads[:: -(-len(reads) // _MOST_REQUESTS) or 1]
