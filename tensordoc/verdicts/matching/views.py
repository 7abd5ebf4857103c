"""A part of a tensor, or its transpose, as a tensor that can be read like any other."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import PLAIN_FLOATS, PLAIN_TYPES
from tensordoc.weights.ranges import turned

_OTHER_LAYOUT = "it is joined to others in a layout that is not known"


class Piece(NamedTuple):
    tensor: Tensor  # It keeps the name of the whole.
    where: str  # which part of the whole it is, as Python would write it: [0:768]


def split(
    model: Checkpoint, whole: Tensor, shapes: Sequence[tuple[int, ...]], experts: int = 0
) -> list[Piece] | None:
    """Cuts a tensor into pieces of these shapes, in order. Returns None if they are not runs of its rows.

    If it stacks experts, each expert's pieces are together.
    """
    own = model.torch_shape(whole)
    inner = own[1:] if experts else own
    details = whole.details
    if not details.packed_shape and (details.strides or details.varint_bytes or details.is_transposed):
        return None
    if not (whole.elements and inner) or (experts and own[0] != experts):
        return None
    if any(not shape or without_ones(shape[1:]) != without_ones(inner[1:]) for shape in shapes):
        return None
    rows = inner[0]
    row_elements, row_bytes = (total // (rows * max(experts, 1)) for total in (whole.weights, whole.bytes))
    pieces, start = [], 0
    for shape in shapes:
        count = shape[0]
        expert, first = divmod(start, rows)
        axes = [str(expert)] if experts else []
        if count != rows:
            axes.append(f"{first}:{first + count}")
        tensor = whole._replace(
            shape=shape[::-1] if model.traits.innermost_first else shape,
            elements=count * row_elements,
            bytes=count * row_bytes,
            data_offset=whole.data_offset + start * row_bytes,
        )
        if details.packed_shape:  # Its decoder finds the rows, wherever their codes lie.
            own_rows = details._replace(
                packed_shape=shape, first_weight=details.first_weight + start * row_elements
            )
            tensor = whole._replace(bytes=tensor.bytes, details=own_rows)
        pieces.append(Piece(tensor, f"[{', '.join(axes)}]"))
        start += count
    return pieces


def unknown_piece(whole: Tensor, position: int) -> Piece:
    """Stands in for a piece whose place in the whole cannot be told, so that its values are not read."""
    return Piece(unreadable(whole, _OTHER_LAYOUT), f"[piece {position}]")


def unreadable(tensor: Tensor, reason: str) -> Tensor:
    return tensor._replace(details=tensor.details._replace(obstacle=reason))


def halves(model: Checkpoint, tensor: Tensor) -> list[Piece] | None:
    shape = model.torch_shape(tensor)
    if not shape or shape[0] % 2:
        return None
    return split(model, tensor, [(shape[0] // 2, *shape[1:])] * 2)


def transposed(model: Checkpoint, matrix: Tensor) -> Tensor | None:
    """Returns None where the matrix's elements are not stored one by one, as in a quantised type."""
    details = matrix.details
    if details.packed_shape:
        return None
    if len(matrix.shape) == 3 and matrix.type in PLAIN_FLOATS and not model.traits.innermost_first:
        return turned(matrix)  # Each expert of a stack is transposed.
    if details.is_transposed:
        return matrix._replace(details=details._replace(is_transposed=False))
    if len(matrix.shape) != 2 or matrix.type not in PLAIN_TYPES or matrix.bytes < matrix.elements:
        return None
    rows, columns = matrix.shape[::-1] if model.traits.innermost_first else matrix.shape
    strides = details.strides or (columns, 1)
    return matrix._replace(shape=(columns, rows), details=details._replace(strides=strides[::-1]))
