"""The table of formats. Code outside this package asks a format for these traits, never for its name."""

import os
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from tensordoc.model import MetadataEntry
from tensordoc.reading.formats import gguf, safetensors
from tensordoc.reading.formats.header import Header
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.stream import Stream

if TYPE_CHECKING:
    from tensordoc.reading.formats.skim import Skim

Naming = Literal["llama.cpp", "pytorch"]


def _no_pseudo_keys(version: int | None, tensor_count: int, key_count: int) -> list[MetadataEntry]:
    return []


def _is_pytorch(start: bytes) -> bool:
    """A PyTorch file begins as a zip archive, or with the legacy magic number in any pickle protocol."""
    if start.startswith((b"PK\x03\x04", b"L119547037146038801333356")):
        return True
    return start.startswith(b"\x80") and b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19" in start[:32]


def _is_onnx(start: bytes) -> bool:
    """Protobuf has no magic. Writers begin with the IR version, and another of the model's fields follows."""
    return re.match(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", start) is not None


# These two parsers are imported only when such a file is met.
def _parse_pytorch(stream: Stream) -> Header:
    from tensordoc.reading.formats.pytorch.reader import parse

    return parse(stream)


def _parse_onnx(stream: Stream) -> Header:
    from tensordoc.reading.formats.onnx.reader import parse

    return parse(stream)


def _no_header(stream: Stream) -> Header:
    raise TypeError("a model in memory has no header to parse")


def _skim_safetensors(source: Source) -> "Skim | None":
    from tensordoc.reading.formats.skim import skim_safetensors  # Only a catalogue skims.

    return skim_safetensors(source)


class Format(NamedTuple):
    name: str  # in JSON
    title: str  # in sentences
    extensions: tuple[str, ...]
    sniff: Callable[[bytes], bool]  # given the first bytes of a file
    parse: Callable[[Stream], Header]
    skim: "Callable[[Source], Skim | None] | None" = None  # reads the metadata alone, faster than `parse`
    vague_extension: str = ""  # one that files of any other kind have too
    telling_name: str = ""  # a pattern that marks a file with that extension as weights
    data_extensions: tuple[str, ...] = ()  # of the files beside a model that hold its bare weights
    shard_pattern: str = ""  # how its writers name a shard
    shard_count_key: str | None = None  # the metadata that counts its shards; without one, an index lists them
    tensor_count_key: str | None = None  # the metadata that counts the tensors of all its shards
    merge_command: str = ""  # makes one file of its shards
    innermost_first: bool = False  # the order of a shape's dimensions
    has_torch_shapes: bool = False  # its shapes are those that PyTorch would print
    matrix_shape: str = ""  # a clause on which way round its matrices are, if it has a rule
    shown_dimensions: int = 0  # a shape with fewer is padded with ones
    naming: Naming = "pytorch"  # whose conventions its tensors' names follow
    is_ordered: bool = False  # tensors stand in the order that their writer chose
    uses_configs: bool = True  # settings are in JSON files beside it, and not in its metadata
    has_ggml_types: bool = False
    is_preferred: bool = True  # where a folder has such files, those of other formats are read only by name
    has_details: bool = False  # its tensors may have Details
    declares_packing: bool = False  # those details say which tensors are quantised, so names need not
    has_data_files: bool = False  # a model's files after the first hold bare weights, and are no shards
    usual_subfolder: str = ""  # where repositories keep its files, with their config in the folder above
    is_exported: bool = False  # it runs without a config, and its exporter folds, shares and drops weights
    is_file: bool = True  # False for a model in memory, whose tensors have no offsets
    pseudo_keys: Callable[[int | None, int, int], list[MetadataEntry]] = _no_pseudo_keys

    @property
    def indexed_extension(self) -> str:
        """Returns the extension of the format's shards, if an index lists them. The index's name holds it too."""
        return "" if self.shard_count_key else os.path.splitext(self.shard_pattern)[1]

    @property
    def shape_order(self) -> str:
        """Returns the words that complete "Shapes are written" in a report."""
        manner = "PyTorch does" if self.has_torch_shapes else f"{self.title} stores them"
        first = "innermost" if self.innermost_first else "outermost"
        return f"as {manner}, {first} dimension first"


_TORCH_MATRIX = "a linear layer is usually outputs x inputs"
_ROWS = (
    Format(
        name=gguf.NAME,
        title="GGUF",
        extensions=(".gguf",),
        sniff=gguf.sniff,
        parse=gguf.parse,
        shard_pattern="{name}-{number:05}-of-{count:05}.gguf",
        shard_count_key="split.count",
        tensor_count_key="split.tensors.count",
        merge_command="llama-gguf-split --merge",
        innermost_first=True,
        matrix_shape="a linear layer is inputs x outputs",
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
        skim=_skim_safetensors,
        shard_pattern="{name}-{number:05}-of-{count:05}.safetensors",
        has_torch_shapes=True,
        matrix_shape=_TORCH_MATRIX,
    ),
    Format(
        name="pytorch",
        title="PyTorch",
        extensions=(".bin", ".pt", ".pth", ".ckpt", ".pth.tar"),
        sniff=_is_pytorch,
        parse=_parse_pytorch,
        vague_extension=".bin",
        telling_name=r"pytorch_|adapter_model|learned_embeds",
        shard_pattern="{name}-{number:05}-of-{count:05}.bin",
        has_torch_shapes=True,
        matrix_shape=_TORCH_MATRIX,
        is_ordered=True,
        is_preferred=False,
        has_details=True,
    ),
    Format(
        name="onnx",
        title="ONNX",
        extensions=(".onnx",),
        sniff=_is_onnx,
        parse=_parse_onnx,
        data_extensions=(".onnx_data",),
        matrix_shape="a MatMul's matrix is inputs x outputs",
        is_preferred=False,
        has_details=True,
        declares_packing=True,
        has_data_files=True,
        usual_subfolder="onnx",
        is_exported=True,
    ),
)
# No file is of this format, so it is in none of the lists below.
IN_MEMORY = Format(
    name="memory",
    title="tensors in memory",
    extensions=(),
    sniff=lambda start: False,
    parse=_no_header,
    has_torch_shapes=True,
    matrix_shape=_TORCH_MATRIX,
    is_ordered=True,
    has_details=True,
    is_file=False,
)
FORMATS = {row.name: row for row in _ROWS}
EXTENSIONS = tuple(extension for row in _ROWS for extension in row.extensions)
PREFERRED_EXTENSIONS = tuple(extension for row in _ROWS if row.is_preferred for extension in row.extensions)
DATA_EXTENSIONS = tuple(extension for row in _ROWS for extension in row.data_extensions)
VAGUE_FORMATS = {row.vague_extension: row for row in _ROWS if row.vague_extension}
INDEXED_FORMATS = {row.indexed_extension: row for row in _ROWS if row.indexed_extension}


def any_of(extensions: Iterable[str]) -> str:
    """Returns a regular expression that matches any of these extensions."""
    return f"(?:{'|'.join(map(re.escape, extensions))})"


def without_extension(name: str) -> str:
    return re.sub(rf"(?i){any_of(EXTENSIONS)}$", "", name)


def sniff(start: bytes) -> Format | None:
    return next((row for row in _ROWS if row.sniff(start)), None)


def titles(conjunction: str = "or") -> str:
    """Lists the titles of all the formats, for use in a sentence."""
    *others, last = (row.title for row in _ROWS)
    return f"{', '.join(others)} {conjunction} {last}"
