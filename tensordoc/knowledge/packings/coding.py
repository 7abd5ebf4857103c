"""How a packing's codes become weights. A row's decoder says so here, and weights/ does the arithmetic."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tensordoc import wording
from tensordoc.model import Tensor

Size = tuple[int, int]  # rows and columns
_USUAL_BLOCK = (128, 128)


class UndecodableError(Exception):
    """The module is of a form that has no decoder. A message says why, where more is known."""


class MismatchError(UndecodableError):
    """The module's parts contradict each other."""


class Term(NamedTuple):
    """A term applies each value of its operand to one block of the codes."""

    operation: Literal["subtract", "multiply", "divide", "add"]
    operand: "Coding | float"
    block: Size = (1, 1)
    groups: Tensor | None = None  # gives the operand's column for each column, in place of the block's width


class Coding(NamedTuple):
    """A coding is a matrix of codes, and the terms that are applied to them in turn."""

    tensor: Tensor
    grid: Size  # of the codes, outputs first
    terms: tuple[Term, ...] = ()
    bits: int = 0  # of each code, lowest first. With 0, each element of the tensor is a code.
    # Codes follow each other along a row or down a column. A flat stream runs on, and may end within a row.
    layout: Literal["along", "down", "flat"] = "along"
    is_transposed: bool = False  # The tensor has a row for each column of the grid.
    order: tuple[int, ...] = ()  # the place in its word of each code, where they are not in order
    levels: Tensor | str = ""  # a table of values, "signed", or the name of a type. Otherwise they count up.
    shape: tuple[int, ...] = ()  # of the result, where it is not the grid
    is_padded: bool = False  # The grid's rows are longer than those of the result.

    @property
    def true_shape(self) -> tuple[int, ...]:
        return self.shape or self.grid

    def tensors(self) -> Iterator[Tensor]:
        yield from (each for each in (self.tensor, self.levels) if isinstance(each, Tensor))
        for term in self.terms:
            yield from term.operand.tensors() if isinstance(term.operand, Coding) else ()
            yield from [term.groups] if term.groups else ()


def needed(part: Tensor | None) -> Tensor:
    if part is None:
        raise UndecodableError("a part of its packing is missing")
    return part


def as_matrix(shape: Sequence[int]) -> Size:
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def whole(tensor: Tensor, grid: Size | None = None) -> Coding:
    """Takes each element as it stands."""
    return Coding(tensor, grid or as_matrix(tensor.shape))


def blocks_in(grid: Size, block: Size) -> Size:
    return -(-grid[0] // block[0]), -(-grid[1] // block[1])


def spread(scale: Tensor, shape: tuple[int, ...], declared: Sequence[Size] = ()) -> tuple[Coding, Size]:
    """Returns the scales of a weight of this shape, and the block that each serves.

    `declared` has the blocks that the config names. Only scales by tensor or by channel may differ from them.
    """
    grid, own = as_matrix(shape), (*scale.shape, *[1] * len(shape))[: len(shape)]
    if scale.elements == 1:
        return whole(scale, (1, 1)), grid
    rows, columns = as_matrix(own)
    if scale.elements and rows * columns == scale.elements:
        exact = (max(grid[0] // rows, 1), max(grid[1] // columns, 1))
        divides = not (grid[0] % rows or grid[1] % columns)
        is_by_channel = all(length in (1, full) for length, full in zip(own, shape, strict=True))
        is_regular = rows == grid[0] or all(length.bit_count() == 1 for length in exact)
        inferred = [exact] if divides and (is_by_channel or (is_regular and not declared)) else []
        for block in (*inferred, *(declared or [_USUAL_BLOCK])):
            if blocks_in(grid, block) == (rows, columns):
                return whole(scale, (rows, columns)), block
        if len(shape) > 2:
            raise UndecodableError
    raise mismatch(scale, shape)


def mismatch(part: Tensor, shape: Sequence[int]) -> MismatchError:
    has = f"{wording.shorten(part.name, 200)} is {wording.shape(part.shape)}"
    return MismatchError(f"{has}, which does not fit {wording.shape(shape)} weights")


def check(coding: Coding, shape: tuple[int, ...]) -> None:
    """Raises MismatchError unless each part has just the size that a layer of this shape needs."""
    if min(*coding.grid, *coding.true_shape) < 1 or not _holds_its_grid(coding):
        raise mismatch(coding.tensor, shape)
    if isinstance(coding.levels, Tensor) and coding.levels.elements != 2**coding.bits:
        raise mismatch(coding.levels, shape)
    for _, operand, block, groups in coding.terms:
        if isinstance(operand, Coding):
            check(operand, shape)
            if groups and groups.elements != coding.grid[1]:
                raise mismatch(groups, shape)
            axes = 1 if groups else 2
            if min(block) < 1 or operand.true_shape[:axes] != blocks_in(coding.grid, block)[:axes]:
                raise mismatch(operand.tensor, shape)


def _holds_its_grid(coding: Coding) -> bool:
    tensor, (rows, columns), bits = coding.tensor, coding.grid, coding.bits
    if coding.layout == "flat":
        return tensor.bytes == -(-math.prod(coding.true_shape) * bits // 8)
    if not tensor.elements or (bits and tensor.bytes < tensor.elements):
        return False
    word = tensor.bytes * 8 // tensor.elements
    if bits and coding.layout == "down":
        rows = -(-rows * bits // word)
    elif bits:
        columns = -(-columns * bits // word)
    return tensor.shape == (columns, rows) if coding.is_transposed else tensor.elements == rows * columns
