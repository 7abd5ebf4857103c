"""What a parser returns for one file."""

import json
from typing import Any, Literal, NamedTuple

from tensordoc.errors import TensordocError
from tensordoc.model import Finding, Graph, Import, MetadataEntry, Tensor
from tensordoc.reading.computation import Computation

_VALUE_TYPES = {str: "STRING", bool: "BOOL", int: "INT64", float: "FLOAT64"}


class Header(NamedTuple):
    format: str
    metadata: list[MetadataEntry]
    tensors: list[Tensor]
    data_offset: int
    warnings: list[Finding]
    version: int | None = None
    endian: Literal["LITTLE", "BIG"] = "LITTLE"
    alignment: int = 1
    notes: tuple[Finding, ...] = ()
    partial: bool = False  # The file itself shows that it holds only a part of the model.
    imports: tuple[Import, ...] = ()
    graph: Graph | None = None
    data_files: tuple[str, ...] = ()  # beside it. A tensor's `file` counts them from 1.
    computation: Computation | None = None


def metadata_entry(key: str, value: Any) -> MetadataEntry:
    """Anything but a number or a string is kept as JSON."""
    if type(value) in _VALUE_TYPES:
        return MetadataEntry(key, _VALUE_TYPES[type(value)], value)
    return MetadataEntry(key, "JSON", json.dumps(value, ensure_ascii=False))


def cut_short(size: int, needed: int) -> TensordocError:
    return TensordocError(
        f"the file ends inside its header, which needs at least {needed:,} bytes where there are {size:,}. "
        "The download is incomplete or the header is damaged: download it again."
    )


def damaged(fault: str) -> TensordocError:
    return TensordocError(f"the header is damaged: {fault}. Download or write the file again.")
