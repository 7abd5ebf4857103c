"""ONNX's quantised weights, whose scales and zero points are named by the nodes that read them."""

import math
from collections.abc import Callable

from tensordoc.knowledge.packings.coding import (
    Coding,
    Size,
    Term,
    UndecodableError,
    as_matrix,
    blocks_in,
    mismatch,
    needed,
    whole,
)
from tensordoc.model import Dequantisation, Tensor

_NARROW = {"I4": 4, "U4": 4, "I2": 2, "U2": 2}
Lookup = Callable[[str], Tensor | None]


def decode(weight: Tensor, how: Dequantisation, named: Lookup) -> Coding:
    if how.bits:
        return _in_blocks(weight, how, named)
    scales = [needed(named(name)) for name in how.scales]
    zeros = [needed(named(how.zero_point))] if how.zero_point else []
    shape, is_transposed = weight.shape or (1,), weight.details.is_transposed
    axis = how.axis % len(shape)
    if is_transposed:
        shape, axis = shape[::-1], 1 - axis
    is_by_columns = axis > 0 or (len(shape) == 1 and how.block > 0)
    cut = axis if is_by_columns else 1
    under = math.prod(shape[axis + 1 :])
    has_blocks_of_rows = how.block > 0 and len(shape) > 2 and under > 1 and shape[axis] % how.block == 0
    if has_blocks_of_rows:
        is_by_columns, cut = False, axis + 1
    grid = math.prod(shape[:cut]), math.prod(shape[cut:])

    def operand(part: Tensor) -> tuple[Coding, Size]:
        if part.elements == 1:
            return _codes(part, (1, 1)), grid
        if how.block and (len(shape) == 2 or under == 1 or has_blocks_of_rows):
            block = (1, how.block) if is_by_columns else (how.block, 1)
            return _codes(part, blocks_in(grid, block), is_transposed), block
        if how.block:
            raise UndecodableError
        if part.elements != shape[axis]:
            raise mismatch(part, shape)
        if is_by_columns:
            return _codes(part, (1, part.elements)), (grid[0], under)
        return _codes(part, (part.elements, 1)), (1, grid[1])

    terms = [Term("subtract", *operand(part)) for part in zeros]
    terms += [Term("multiply", *operand(part)) for part in scales]
    return _codes(weight, grid, is_transposed)._replace(terms=tuple(terms), shape=shape)


def _codes(tensor: Tensor, grid: Size, is_transposed: bool = False) -> Coding:
    """Types that are narrower than a byte form one stream, with no padding after a row."""
    bits = _NARROW.get(tensor.type)
    if not bits:
        return Coding(tensor, grid, is_transposed=is_transposed)
    levels = "signed" if tensor.type.startswith("I") else ""
    if not is_transposed:
        return Coding(_as_bytes(tensor, (tensor.bytes,)), grid, bits=bits, layout="flat", levels=levels)
    if grid[0] * bits % 8:
        raise UndecodableError
    stored = _as_bytes(tensor, (grid[1], tensor.bytes // max(grid[1], 1)))
    return Coding(stored, grid, bits=bits, layout="down", is_transposed=True, levels=levels)


def _as_bytes(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return tensor._replace(type="U8", shape=shape, elements=tensor.bytes)


def _in_blocks(weight: Tensor, how: Dequantisation, named: Lookup) -> Coding:
    """MatMulNBits pads each row to whole blocks. Without zero points, the middle code is zero."""
    grid, block = as_matrix(weight.details.packed_shape), (1, how.block)
    if how.block < 1 or how.bits not in (2, 4, 8):
        raise UndecodableError
    size = blocks_in(grid, block)
    zero: Coding | float = 2 ** (how.bits - 1)
    if how.zero_point:
        points = needed(named(how.zero_point))
        zero = Coding(points, size, bits=how.bits if points.type == "U8" else 0)
    groups = needed(named(how.groups)) if how.groups else None
    scales = whole(needed(named(how.scales[0])), size)
    terms = Term("subtract", zero, block, groups), Term("multiply", scales, block, groups)
    return Coding(weight, (grid[0], size[1] * how.block), terms, how.bits, shape=grid, is_padded=True)
