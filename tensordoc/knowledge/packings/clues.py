"""A packing's row, what its functions are given and answer, and the arithmetic that several rows share."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensordoc.embedded_json import as_object
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.knowledge.packings.coding import Coding, Size, Term, UndecodableError, as_matrix, spread, whole
from tensordoc.knowledge.tensor_parts import Suffixes, spelled_as
from tensordoc.model import Tensor, TinyValues

_NONE: Suffixes = {}
UNQUANTISED = ("F64", "F32", "F16", "BF16", "C64")
WEIGHT = spelled_as("weight", "(W)")
UNKNOWN_SCHEME = "unknown packing"


class Clues(NamedTuple):
    module: str
    parts: Mapping[str, Tensor]  # of that module
    is_expert: bool
    metadata: Callable[[Tensor, str], str]  # a key's text, as the tensor's own file has it
    settings: Mapping[str, Any]  # the quantisation config
    tiny_values: TinyValues
    read: Callable[[Tensor], bytes] = lambda _: b""  # a part that holds settings. Only a decoder gets its bytes.

    @property
    def method(self) -> str:
        return str(self.settings.get("quant_method") or "").lower()

    def get(self, *parts: str) -> Tensor | None:
        return next((self.parts[part] for part in parts if part in self.parts), None)

    def integers(self, part: str) -> list[int]:
        """Returns a tiny tensor's values, or none if all are zero, as in a file whose weights were left out."""
        tensor = self.get(part)
        stored = self.tiny_values.get(tensor.id, ()) if tensor else ()
        values = [value for value in stored if isinstance(value, int)]
        return values if any(values) else []


class Unpacked(NamedTuple):
    scheme: str  # for display
    parameters: int | None
    is_damaged: bool = False  # The module's tensors contradict each other, or the config.
    is_estimate: bool = False  # The count takes in padding.
    shape: Shape | None = None  # of its layer, which is filled in from the row
    is_plain_int8: bool = False  # Packed 4-bit weights look the same, except that they have a second scale.


def with_outputs(outputs: int | None, clues: Clues, stored: tuple[int, ...], count: int | None) -> Shape:
    """Works out a layer's shape from its outputs and parameters. Without its outputs, only its size is known."""
    if not count:
        return Shape()
    experts = stored[0] if len(stored) == 3 and clues.is_expert and stored[0] else None
    count //= experts or 1
    if not outputs or count % outputs:
        return Shape(elements=count, experts=experts)
    return Shape(outputs=outputs, inputs=count // outputs, experts=experts)


def by_rows(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    """Most packings keep a row for each output, and shorten it."""
    return with_outputs(weight.shape[-2] if len(weight.shape) > 1 else None, clues, weight.shape, count)


def by_scales(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    """Either axis may be the packed one, and the scales have a column for each output."""
    scales, outputs = clues.get("scales", "wscales"), None
    if scales is not None and len(scales.shape) == 2 and len(weight.shape) > 1:
        is_outputs_first = scales.shape[0] == weight.shape[0] and scales.shape[1] != weight.shape[1]  # AWQ's GEMV
        outputs = scales.shape[0] if is_outputs_first else scales.shape[1]
    return with_outputs(outputs, clues, weight.shape, count)


def flattened(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    return with_outputs(None, clues, weight.shape, count)


def no_decoder(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding | None:
    raise UndecodableError


def declared_blocks(clues: Clues) -> list[Size]:
    """Returns each block of weights that the config says may share a scale."""
    groups = as_object(clues.settings.get("config_groups")).values()
    found = [clues.settings.get("weight_block_size")]
    for scheme in (as_object(as_object(group).get("weights")) for group in groups):
        found += [scheme.get("block_structure"), [1, scheme.get("group_size")]]
    pairs = [each for each in found if isinstance(each, list) and len(each) == 2]
    return [(rows, columns) for rows, columns in pairs if all(type(n) is int and n > 0 for n in (rows, columns))]


def scaled_elements(clues: Clues, weight: Tensor, scale: Tensor) -> Coding:
    """Decodes a weight of which each element is a code, with scales by tensor, channel, group or block."""
    if scale.type not in (*UNQUANTISED, "F8_E8M0") or clues.get("pre_quant_scale", "weight_scale_2", "zero"):
        raise UndecodableError
    shape, groups = weight.shape or (1,), clues.get("weight_g_idx")
    scales, block = spread(scale, shape, declared_blocks(clues))
    zeros = clues.get("weight_zero_point", "weight_zero", "zero_point")
    terms = [Term("subtract", whole(zeros, scales.grid), block, groups)] if zeros else []
    return Coding(weight, as_matrix(shape), (*terms, Term("multiply", scales, block, groups)), shape=shape)


class PackingRow(NamedTuple):
    name: str
    weights: Suffixes  # how the name ends of the tensor that holds the weights
    unpack: Callable[[Clues, Tensor], Unpacked | None]  # None where the module is not of this packing
    true_shape: Callable[[Clues, Tensor, int | None], Shape] = by_rows  # of its layer, given the parameters
    scales: Suffixes = _NONE
    data: Suffixes = _NONE  # what else it stores. Like scales, these are never parameters.
    maybe_data: Suffixes = _NONE  # These are parameters unless they stand beside a quantised weight.
    # Other models use its suffixes for learned tensors, so they hold only where some name ends in one of these.
    signs: tuple[str, ...] = ()
    # It gives None where the stored numbers are the weights, and raises UndecodableError for a form that it lacks.
    decode: Callable[[Clues, Tensor, Unpacked], Coding | None] = no_decoder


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
    """Tells NVFP4 and the MX formats apart by how many bytes of weights share a scale."""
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
