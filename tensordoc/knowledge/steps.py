"""The steps that converters take with a tensor. A row names them here, and weights/ does the arithmetic."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tensordoc.knowledge.layer_shapes import without_ones

# A config's own keys, and the settings of spellings.py. A nested key has a dot, as in rope_scaling.factor.
Figures = Mapping[str, Any]
Shape = tuple[int, ...]
Operation = Literal[
    "rows",
    "columns",
    "transpose",
    "reshape",
    "add",
    "multiply",
    "multiply rows",
    "negate exponential",
    "normalise columns",
]
MOVES = ("rows", "columns", "transpose", "reshape")  # The others do arithmetic, which may round.


class Step(NamedTuple):
    """A step sees a tensor as a stack of matrices, without its axes of length 1. A vector is one column.

    Its argument is worked out from that shape. For "rows" and "columns" it lists those to take, with -1 for a row
    of zeros. For "transpose" it is the height of each matrix, or None to leave it, and for "reshape" the new shape.
    """

    operation: Operation
    done: str  # It ends the sentence "The tensor is ...".
    argument: Callable[[Shape, Figures], Any] = lambda shape, figures: None


class Planned(NamedTuple):
    """This is a step as it applies to one tensor."""

    operation: Operation
    argument: Any
    before: Shape
    after: Shape
    done: str = ""


def as_matrices(shape: Shape) -> Shape:
    axes = without_ones(shape)
    return axes if len(axes) > 1 else (math.prod(axes), 1)


def plan(steps: Sequence[Step], shape: Shape, figures: Figures) -> list[Planned]:
    """Leaves out the steps that would change nothing.

    Raises KeyError if a figure is missing, and ValueError if the figures do not fit the shape.
    """
    planned, shape = [], as_matrices(shape)
    for step in steps:
        argument = step.argument(shape, figures)
        if step.operation == "transpose" and argument is None:
            continue
        after = _shape_after(step.operation, argument, shape)
        if after != shape or not _is_neutral(step.operation, argument):
            planned.append(Planned(step.operation, argument, shape, after, step.done))
        shape = after
    return planned


def _is_neutral(operation: Operation, argument: Any) -> bool:
    if operation in ("rows", "columns"):
        return all(place == taken for place, taken in enumerate(argument))
    return operation == "reshape" or (operation == "multiply" and isinstance(argument, float) and argument == 1)


def _shape_after(operation: Operation, argument: Any, shape: Shape) -> Shape:
    *stack, rows, columns = shape
    if operation in ("rows", "columns"):
        if not argument or max(argument) >= (rows if operation == "rows" else columns):
            raise ValueError("It takes more than there is.")
        return (*stack, len(argument), columns) if operation == "rows" else (*stack, rows, len(argument))
    if operation == "transpose":
        count = share(math.prod(shape), argument * columns)
        return (count, columns, argument) if count > 1 else (columns, argument)
    if operation == "reshape":
        if math.prod(argument) != math.prod(shape):
            raise ValueError("The new shape has another size.")
        return as_matrices(argument)
    if operation == "multiply rows" and len(argument) != math.prod(shape[:-1]):
        raise ValueError("There is not one factor for each row.")
    return shape


def share(whole: int, parts: int) -> int:
    if parts <= 0 or whole % parts:
        raise ValueError("The parts do not fill the whole.")
    return whole // parts


def from_each_group(length: int, groups: int, start: int, stop: int) -> list[int]:
    """Cuts a run into equal groups, and returns the places from `start` to `stop` of each."""
    size = share(length, groups)
    return [group * size + place for group in range(groups) for place in range(max(start, 0), min(stop, size))]


def interleaved(rows: int, heads: int) -> list[int]:
    """The two rotary halves of each head take turns."""
    half = share(rows, 2 * heads)
    return [2 * half * head + row + lower for head in range(heads) for row in range(half) for lower in (0, half)]


def regrouped(rows: int, heads: int, kv_heads: int) -> list[int]:
    """Each key-value head has its queries, its key and its value together. They become three runs."""
    size = share(rows, heads + 2 * kv_heads)
    keys = share(heads, kv_heads) * size
    parts = ((0, keys), (keys, keys + size), (keys + size, keys + 2 * size))
    return [row for part in parts for row in from_each_group(rows, kv_heads, *part)]


def tiled(length: int, groups: int, heads: int, start: int = 0) -> list[int]:
    """From `start` on, heads lie group by group. The first of every group now come first, then the second."""
    size, in_group = share(length - start, heads), share(heads, groups)
    turns = (from_each_group(length - start, groups, turn * size, (turn + 1) * size) for turn in range(in_group))
    return [*range(min(start, length)), *(start + place for turn in turns for place in turn)]


def interleave(heads: str) -> Step:
    return Step("rows", "permuted", lambda shape, figures: interleaved(shape[-2], figures[heads]))


def half(which: int) -> Step:
    def rows(shape: Shape, figures: Figures) -> range:
        length = share(shape[-2], 2)
        return range(which * length, (which + 1) * length)

    return Step("rows", "cut in two", rows)


def add(constant: float) -> Step:
    return Step("add", f"raised by {constant:g}", lambda shape, figures: constant)


def multiply(factor: Callable[[Figures], float]) -> Step:
    return Step("multiply", "multiplied as the config says", lambda shape, figures: float(factor(figures)))


TRANSPOSE = Step("transpose", "transposed", lambda shape, figures: shape[-2])
NEGATE_EXPONENTIAL = Step("negate exponential", "turned from x into -exp(x)")
