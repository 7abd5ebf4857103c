"""Matrices that are worked out a block at a time, so that none is ever whole in memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from tensordoc.weights.decoding import Numbers

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

BLOCK = 2**19  # elements
HIGHEST_RANK = 1024  # Beyond this, matrices of rank by rank are not small, and the product is read like any other.


def strips(span: slice, breadth: int) -> Iterator[slice]:
    """Cuts a run of lines, each of this breadth, into runs that fill a block."""
    step = max(BLOCK // max(breadth, 1), 1)
    return (slice(start, min(start + step, span.stop)) for start in range(span.start, span.stop, step))


def length(span: slice) -> int:
    return int(span.stop - span.start)


def moved(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)


class Matrix:
    """A matrix is read like a layer. A convolution's has a row for each output."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = self.shape = rows, columns
        self.all_rows, self.all_columns = slice(0, rows), slice(0, columns)

    def block(self, rows: slice, columns: slice) -> Numbers:
        """Returns float64 that the caller owns. Both slices have a start and a stop."""
        raise NotImplementedError

    def read(self, start: int, stop: int) -> Numbers:
        """Returns these rows as float32."""
        with np.errstate(all="ignore"):
            return self.block(slice(start, min(stop, self.rows)), self.all_columns).astype(np.float32)

    def blocks(self) -> Iterator[tuple[slice, slice]]:
        for rows in strips(self.all_rows, self.columns):
            yield from ((rows, columns) for columns in strips(self.all_columns, 1))

    def whole(self) -> Numbers:
        return self.block(self.all_rows, self.all_columns)

    @property
    def factors(self) -> "tuple[Matrix, Matrix] | None":
        """Returns two thin matrices whose product this is, if there are such."""
        return None

    def transposed(self) -> "Matrix":
        return _Transposed(self)

    def part(self, rows: slice) -> "Matrix":
        return self if rows == self.all_rows else _Part(self, rows)


class _Transposed(Matrix):
    def __init__(self, inner: Matrix) -> None:
        super().__init__(inner.columns, inner.rows)
        self._inner = inner

    def block(self, rows: slice, columns: slice) -> Numbers:
        return self._inner.block(columns, rows).T

    @property
    def factors(self) -> tuple[Matrix, Matrix] | None:
        own = self._inner.factors
        return own and (own[1].transposed(), own[0].transposed())

    def transposed(self) -> Matrix:
        return self._inner


class _Part(Matrix):
    def __init__(self, inner: Matrix, rows: slice) -> None:
        super().__init__(length(rows), inner.columns)
        self._inner, self._rows = inner, rows

    def block(self, rows: slice, columns: slice) -> Numbers:
        return self._inner.block(moved(rows, self._rows.start), columns)

    @property
    def factors(self) -> tuple[Matrix, Matrix] | None:
        own = self._inner.factors
        return own and (own[0].part(self._rows), own[1])


class OfRows(Matrix):
    """This matrix comes from a reader of whole rows, such as a layer of a base."""

    def __init__(self, rows: int, columns: int, read: Callable[[int, int], Numbers]) -> None:
        super().__init__(rows, columns)
        self._read = read

    def block(self, rows: slice, columns: slice) -> Numbers:
        out = np.empty((length(rows), length(columns)))
        for strip in strips(rows, self.columns):
            out[moved(strip, -rows.start)] = self._read(strip.start, strip.stop)[:, columns]
        return out


class Stacked(Matrix):
    def __init__(self, parts: Sequence[Matrix]) -> None:
        super().__init__(sum(part.rows for part in parts), parts[0].columns)
        self._parts = parts

    def block(self, rows: slice, columns: slice) -> Numbers:
        found = []
        for part in self._parts:
            if rows.stop > 0 and rows.start < part.rows:
                found.append(part.block(slice(max(rows.start, 0), min(rows.stop, part.rows)), columns))
            rows = moved(rows, -part.rows)
        return np.vstack(found)


class Scaled(Matrix):
    def __init__(self, inner: Matrix, scale: float) -> None:
        super().__init__(*inner.shape)
        self.inner, self.scale = inner, scale

    def block(self, rows: slice, columns: slice) -> Numbers:
        return self.inner.block(rows, columns) * self.scale

    @property
    def factors(self) -> tuple[Matrix, Matrix] | None:
        own = self.inner.factors
        return own and (Scaled(own[0], self.scale), own[1])


class LowRank(Matrix):
    def __init__(self, up: Matrix, down: Matrix) -> None:
        if up.columns != down.rows:
            raise ValueError("The factors have different ranks.")
        super().__init__(up.rows, down.columns)
        self._up, self._down = up, down

    def block(self, rows: slice, columns: slice) -> Numbers:
        out, up, down = np.empty((length(rows), length(columns))), self._up, self._down
        for tall in strips(rows, up.columns):
            left = up.block(tall, up.all_columns)
            for wide in strips(columns, down.rows):
                out[moved(tall, -rows.start), moved(wide, -columns.start)] = left @ down.block(down.all_rows, wide)
        return out

    @property
    def factors(self) -> tuple[Matrix, Matrix] | None:
        return (self._up, self._down) if self._up.columns <= HIGHEST_RANK else None


class RowsScaled(Matrix):
    """Each row is multiplied by its entry in a column."""

    def __init__(self, inner: Matrix, scales: Matrix) -> None:
        if scales.shape != (inner.rows, 1):
            raise ValueError("There is not one scale for each row.")
        super().__init__(*inner.shape)
        self._inner, self._scales = inner, scales

    def block(self, rows: slice, columns: slice) -> Numbers:
        return np.asarray(self._inner.block(rows, columns) * self._scales.block(rows, slice(0, 1)))


class Tucker(Matrix):
    """This is a core times its second factor, which gives each input a kernel."""

    def __init__(self, core: Matrix, down: Matrix) -> None:
        self._kernel, rest = divmod(core.columns, down.rows)
        if rest:
            raise ValueError("The core and the factor have different ranks.")
        super().__init__(core.rows, down.columns * self._kernel)
        self._core, self._down = core, down

    def block(self, rows: slice, columns: slice) -> Numbers:
        core, inputs = self._core, _covering(columns, self._kernel)
        down = self._down.block(self._down.all_rows, inputs).T
        found = [
            down @ core.block(strip, core.all_columns).reshape(length(strip), -1, self._kernel)
            for strip in strips(rows, core.columns)
        ]
        return np.vstack(found).reshape(length(rows), -1)[:, moved(columns, -inputs.start * self._kernel)]


class Elementwise(Matrix):
    def __init__(self, first: Matrix, second: Matrix) -> None:
        if first.shape != second.shape:
            raise ValueError("The two have different shapes.")
        super().__init__(*first.shape)
        self._first, self._second = first, second

    def block(self, rows: slice, columns: slice) -> Numbers:
        return np.asarray(self._first.block(rows, columns) * self._second.block(rows, columns))

    @property
    def factors(self) -> tuple[Matrix, Matrix] | None:
        first, second = self._first.factors, self._second.factors
        if not (first and second) or first[0].columns * second[0].columns > min(HIGHEST_RANK, *self.shape):
            return None
        down = _RowProducts(first[1].transposed(), second[1].transposed()).transposed()
        return _RowProducts(first[0], second[0]), down


class _RowProducts(Matrix):
    """Each row has every product of an entry in one matrix's row with an entry in the other's."""

    def __init__(self, first: Matrix, second: Matrix) -> None:
        super().__init__(first.rows, first.columns * second.columns)
        self._both = first, second

    def block(self, rows: slice, columns: slice) -> Numbers:
        first, second = (each.block(rows, each.all_columns) for each in self._both)
        return np.asarray(first[:, :, None] * second[:, None, :]).reshape(length(rows), -1)[:, columns]


class Kronecker(Matrix):
    def __init__(self, first: Matrix, second: Matrix) -> None:
        super().__init__(first.rows * second.rows, first.columns * second.columns)
        self.first, self.second = first, second

    def block(self, rows: slice, columns: slice) -> Numbers:
        return np.block(
            [
                [
                    np.kron(self.first.block(outer, across), self.second.block(inner, within))
                    for across, within in _periods(columns, self.second.columns)
                ]
                for outer, inner in _periods(rows, self.second.rows)
            ]
        )


def _covering(span: slice, period: int) -> slice:
    return slice(span.start // period, -(-span.stop // period))


def _periods(span: slice, period: int) -> Iterator[tuple[slice, slice]]:
    """Cuts a span into the end of a period, whole periods and the start of one: which periods, and what of each."""
    start = span.start
    while start < span.stop:
        number, offset = divmod(start, period)
        count = 1 if offset else max((span.stop - start) // period, 1)
        end = min(period, span.stop - number * period)
        yield slice(number, number + count), slice(offset, end)
        start += count * (end - offset)


class Renormed(Matrix):
    """This is DoRA's update: the adapted weight is given new norms, and then the base is taken away."""

    def __init__(self, update: Matrix, base: Matrix, magnitudes: Matrix, is_by_columns: bool) -> None:
        super().__init__(*base.shape)
        self._update, self._base, self._magnitudes, self._is_by_columns = update, base, magnitudes, is_by_columns

    @cached_property
    def _gains(self) -> Numbers:
        squares = np.zeros(self.columns if self._is_by_columns else self.rows)
        for rows, columns in self.blocks():
            adapted = self._base.block(rows, columns) + self._update.block(rows, columns)
            squares[columns if self._is_by_columns else rows] += np.square(adapted).sum(
                int(not self._is_by_columns)
            )
        magnitudes = self._magnitudes.whole().ravel()
        norms = np.sqrt(squares.reshape(magnitudes.size, -1).sum(1))  # An input's kernel shares one magnitude.
        return np.repeat(magnitudes / np.where(norms, norms, 1), squares.size // magnitudes.size)

    def block(self, rows: slice, columns: slice) -> Numbers:
        gains = self._gains[columns] if self._is_by_columns else self._gains[rows, None]
        base = self._base.block(rows, columns)
        return np.asarray((base + self._update.block(rows, columns)) * gains - base)
