"""A layer after the steps that a converter takes. Each step reads only as much of its source as it needs."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, cast

from tensordoc.knowledge.steps import Planned
from tensordoc.weights.decoding import Numbers
from tensordoc.weights.layers import Layer, Rows, run_in_rows, run_of, steps_of
from tensordoc.weights.matrices import Matrix, strips

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

Reader = Callable[[int, int], Numbers]  # takes a first row and the row after the last
_SKIPPED = 2**14  # Reading this many unwanted elements costs no more than one further read.
_BAND = 2**22  # elements of a transposed matrix that are held at once


def after_steps(steps: Sequence[Planned], layer: Layer) -> Layer:
    for step in steps:
        layer = _after(step, layer)
    return layer


def with_added(additions: Sequence[tuple[slice, Matrix]], layer: Layer) -> Layer:
    """Adds each matrix to its run of the layer's rows."""

    def read(start: int, stop: int) -> Numbers:
        values = layer.read(start, stop)
        for rows, change in additions:
            if (first := max(start, rows.start)) < (last := min(stop, rows.stop)):
                values[first - start : last - start] += change.read(first - rows.start, last - rows.start)
        return values

    return Rows(layer.shape, partial(run_in_rows, read, layer.columns), partial(steps_of, layer))


def rows_at(layer: Layer, width: int, places: Numbers) -> Numbers:
    """Returns the rows at these places, taking the layer's weights as rows of this width."""
    return _rows_at(_in_rows(partial(run_of, layer), width), width, places)


def _after(step: Planned, layer: Layer) -> Layer:
    weights, steps = partial(run_of, layer), cast(Reader, partial(steps_of, layer))
    has_steps = layer.steps(0, 0) is not None
    width = (step.after if step.operation == "reshape" else step.before)[-1]

    def through(operation: Callable[[Reader, Planned], Reader], run: Reader) -> Reader:
        return partial(run_in_rows, operation(_in_rows(run, width), step), step.after[-1])

    of_weights, of_steps = _OPERATIONS[step.operation]
    new_steps = through(of_steps, steps) if of_steps and has_steps else lambda *_: None
    return Rows(step.after, through(of_weights, weights), new_steps)


def _in_rows(run: Reader, width: int) -> Reader:
    return lambda start, stop: run(start * width, (stop - start) * width).reshape(-1, width)


def _rows_at(read: Reader, width: int, places: Numbers) -> Numbers:
    """A place of -1 gives a row of zeros."""
    wanted = np.unique(places[places >= 0])
    runs = np.split(wanted, np.flatnonzero(np.diff(wanted) * width > _SKIPPED + width) + 1) if wanted.size else []
    found = [read(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
    return np.vstack([*found, np.zeros((1, width), np.float32)])[
        np.where(places < 0, -1, np.searchsorted(wanted, places))
    ]


def _take_rows(read: Reader, step: Planned) -> Reader:
    """Every matrix of a stack has its rows taken in the same order."""
    order, (height, width) = np.array(step.argument), step.before[-2:]

    def taken(start: int, stop: int) -> Numbers:
        matrix, row = np.divmod(np.arange(start, stop), order.size)
        return _rows_at(read, width, np.where(order[row] < 0, -1, matrix * height + order[row]))

    return taken


def _take_columns(read: Reader, step: Planned) -> Reader:
    order = np.array(step.argument)
    return lambda start, stop: read(start, stop)[:, order]


def _transpose(read: Reader, step: Planned) -> Reader:
    width, height = step.after[-2:]
    band = min(max(_BAND // height, 1), width)

    @lru_cache(1)
    def held(matrix: int, first: int) -> Numbers:
        rows = strips(slice(matrix * height, (matrix + 1) * height), width)
        return np.vstack([read(each.start, each.stop)[:, first : first + band].copy() for each in rows]).T

    def turned(start: int, stop: int) -> Numbers:
        found = []
        while start < stop:
            matrix, row = divmod(start, width)
            found.append(held(matrix, row - row % band)[row % band :][: stop - start])
            start += len(found[-1])
        return np.vstack(found)

    return turned


def _normalise_columns(read: Reader, step: Planned) -> Reader:
    """The argument is added to each column's norm."""
    rows, width = math.prod(step.before[:-1]), step.before[-1]

    @lru_cache(1)
    def norms() -> Numbers:
        parts = (np.square(read(each.start, each.stop), dtype=float) for each in strips(slice(0, rows), width))
        return np.asarray(np.sqrt(sum(part.sum(axis=0) for part in parts)) + step.argument, np.float32)

    return lambda start, stop: read(start, stop) / norms()


def _multiply_rows(read: Reader, step: Planned) -> Reader:
    factors = np.array(step.argument, np.float32)[:, None]
    return lambda start, stop: read(start, stop) * factors[start:stop]


def _each(function: Callable[[Numbers, Any], Any]) -> Callable[[Reader, Planned], Reader]:
    return lambda read, step: lambda start, stop: function(read(start, stop), step.argument)


def _multiply(values: Numbers, factors: float | Sequence[float]) -> Any:
    return values * np.asarray(factors, values.dtype)


_KEEP = _each(lambda values, _: values)
# Each row has what an operation does to the weights, and to the steps between the codes that hold them.
_OPERATIONS: dict[str, tuple[Callable[[Reader, Planned], Reader], Callable[[Reader, Planned], Reader] | None]] = {
    "rows": (_take_rows, _take_rows),
    "columns": (_take_columns, _take_columns),
    "transpose": (_transpose, _transpose),
    "reshape": (_KEEP, _KEEP),
    "add": (_each(np.add), _KEEP),
    "multiply": (_each(_multiply), _each(lambda steps, factors: np.abs(_multiply(steps, factors)))),
    "multiply rows": (
        _multiply_rows,
        lambda read, step: _multiply_rows(read, step._replace(argument=np.abs(step.argument))),
    ),
    "negate exponential": (_each(lambda values, _: -np.exp(values)), None),
    "normalise columns": (_normalise_columns, None),
}
