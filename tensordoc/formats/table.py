"""The table of formats. Code outside this package asks a format for these traits, never for its name."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tensordoc.formats import gguf, safetensors
from tensordoc.formats.header import Header
from tensordoc.model import MetadataEntry
from tensordoc.sources.stream import Stream

Naming = Literal["llama.cpp", "pytorch"]


def _no_pseudo_keys(version: int | None, tensor_count: int, key_count: int) -> list[MetadataEntry]:
    return []


class Format(NamedTuple):
    name: str  # in JSON
    title: str  # in sentences
    extensions: tuple[str, ...]
    sniff: Callable[[bytes], bool]  # given the first bytes of a file
    parse: Callable[[Stream], Header]
    shard_count_key: str | None = None  # the metadata that counts its shards; without one, an index lists them
    innermost_first: bool = False  # the order of a shape's dimensions
    shown_dimensions: int = 0  # a shape with fewer is padded with ones
    naming: Naming = "pytorch"  # whose conventions its tensors' names follow
    is_ordered: bool = False  # tensors stand in the order that their writer chose
    uses_configs: bool = True  # settings are in JSON files beside it, and not in its metadata
    has_ggml_types: bool = False
    pseudo_keys: Callable[[int | None, int, int], list[MetadataEntry]] = _no_pseudo_keys


_ROWS = (
    Format(
        name=gguf.NAME,
        title="GGUF",
        extensions=(".gguf",),
        sniff=gguf.sniff,
        parse=gguf.parse,
        shard_count_key="split.count",
        innermost_first=True,
        shown_dimensions=4,
        naming="llama.cpp",
        is_ordered=True,
        uses_configs=False,
        has_ggml_types=True,
        pseudo_keys=gguf.pseudo_keys,
    ),
    Format(
        name=safetensors.NAME,
        title="safetensors",
        extensions=(".safetensors", ".sft"),
        sniff=safetensors.sniff,
        parse=safetensors.parse,
    ),
)
FORMATS = {row.name: row for row in _ROWS}
EXTENSIONS = tuple(extension for row in _ROWS for extension in row.extensions)


def sniff(start: bytes) -> Format | None:
    return next((row for row in _ROWS if row.sniff(start)), None)
