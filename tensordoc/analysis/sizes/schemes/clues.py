"""What a rule is given, what it answers, and the arithmetic that several rules share."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensordoc.analysis.structure.groups import Module
from tensordoc.model import Tensor, TinyValues
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import PLAIN_TYPES

UNKNOWN_SCHEME = "unknown packing"
# An element of one of these may hold several weights, so its tensor's shape need not be the layer's.
INTEGER_TYPES = {name for name, plain in PLAIN_TYPES.items() if plain.is_integer}


class Clues(NamedTuple):
    checkpoint: Checkpoint
    module: Module
    settings: Mapping[str, Any]  # the quantisation config
    tiny_values: TinyValues

    @property
    def method(self) -> str:
        return str(self.settings.get("quant_method") or "").lower()

    def get(self, *parts: str) -> Tensor | None:
        return next((self.module.parts[part] for part in parts if part in self.module.parts), None)

    def integers(self, part: str) -> list[int]:
        """The values of a tiny tensor, or none if all are zero, as in a file whose weights were left out."""
        tensor = self.get(part)
        stored = self.tiny_values.get(tensor.id, ()) if tensor else ()
        values = [value for value in stored if isinstance(value, int)]
        return values if any(values) else []


class Unpacked(NamedTuple):
    scheme: str  # for display
    parameters: int | None
    is_damaged: bool = False  # The module's tensors contradict each other, or the config.
    is_estimate: bool = False  # The count takes in padding.
    packs_rows: bool = False  # Rows share its elements, where most schemes pack columns.
    is_plain_int8: bool = False  # Packed 4-bit weights look the same, except that they have a second scale.


def damaged(scheme: str) -> Unpacked:
    return Unpacked(scheme, None, is_damaged=True)


def by_bits(scheme: str, weight: Tensor, bits: Any) -> Unpacked:
    if type(bits) is not int or not 0 < bits <= 16:
        return Unpacked(scheme, None)
    count, left_over = divmod(weight.bytes * 8, bits)
    return damaged(scheme) if left_over else Unpacked(f"{scheme} {bits}-bit", count)


class _BlockFloat(NamedTuple):
    name: str
    bits: int
    block: int  # weights that share a scale
    scale_type: str  # Writers that lack it store the same bytes as U8.


_BLOCK_FLOATS = (
    _BlockFloat("NVFP4", bits=4, block=16, scale_type="F8_E4M3"),
    _BlockFloat("MXFP4", bits=4, block=32, scale_type="F8_E8M0"),
    _BlockFloat("MXFP6", bits=6, block=32, scale_type="F8_E8M0"),
    _BlockFloat("MXFP8", bits=8, block=32, scale_type="F8_E8M0"),
)
_TILE_ROWS, _TILE_COLUMNS = 128, 4  # Scales that are laid out for tensor cores are padded to whole tiles.


def block_float(weight: Tensor, scale: Tensor | None) -> Unpacked | None:
    """NVFP4 or an MX format, told by how many bytes of weights share a scale."""
    if scale is None or len(weight.shape) < 2 or not weight.elements:
        return None
    exact, padded = [], []
    for form in _BLOCK_FLOATS:
        blocks, left_over = divmod(weight.bytes * 8, form.bits * form.block)
        if left_over or scale.type not in (form.scale_type, "U8") or (weight.type[:2] == "F8" and form.bits != 8):
            continue
        unpacked = Unpacked(form.name, blocks * form.block)
        if scale.elements == blocks:
            exact.append(unpacked)
        elif scale.elements == _in_whole_tiles(weight, blocks):
            padded.append(unpacked)
    found = exact or padded
    return found[0] if len(found) == 1 else None


def _in_whole_tiles(weight: Tensor, blocks: int) -> int:
    matrices, rows = math.prod(weight.shape[:-2]), weight.shape[-2]
    columns = blocks // (matrices * rows)
    return matrices * (rows + -rows % _TILE_ROWS) * (columns + -columns % _TILE_COLUMNS)
