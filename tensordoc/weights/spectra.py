"""The norm and the rank of a matrix, and how far apart two are. A product of thin factors is never formed."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from tensordoc.weights.decoding import Numbers
from tensordoc.weights.matrices import Kronecker, Matrix, Scaled, strips

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_HELD = 0.99  # of the squared norm, by the effective rank
_LONGEST_SIDE = 1536  # With no thin factors, the rank takes a square of the shorter side, and time by its cube.
_CANCELLED = 1e-14  # A difference of sums of squares that is this small beside them is float64's rounding.


class Size(NamedTuple):
    norm: float
    effective_rank: int | None  # None where the matrix is not finite, or too large


class Overlap(NamedTuple):
    """These are the sums of squares of A, of B and of B - A, and the sum of their products."""

    before: float = 0.0
    after: float = 0.0
    change: float = 0.0
    both: float = 0.0

    @staticmethod
    def total(parts: Iterable["Overlap"]) -> "Overlap":
        return Overlap(*map(sum, zip(*parts, strict=True)))

    @property
    def relative_error(self) -> float:
        if self.before == 0 and not math.isnan(self.change):
            return math.inf if self.change else 0.0
        return math.sqrt(self.change / self.before) if self.before else math.nan

    @property
    def cosine(self) -> float | None:
        lengths = math.sqrt(self.before) * math.sqrt(self.after)
        return max(-1.0, min(self.both / lengths, 1.0)) if 0 < lengths < math.inf else None

    @property
    def norms(self) -> tuple[float, float]:
        return math.sqrt(self.before), math.sqrt(self.after)


def squared_norm(matrix: Matrix) -> float:
    if isinstance(matrix, Scaled):
        return squared_norm(matrix.inner) * matrix.scale * matrix.scale
    if isinstance(matrix, Kronecker):
        return squared_norm(matrix.first) * squared_norm(matrix.second)
    with np.errstate(all="ignore"):
        if factors := matrix.factors:
            return abs(_dot(factors, factors))
        return sum(_squares(matrix.block(*place)) for place in matrix.blocks())


def size_of(matrix: Matrix) -> Size:
    with np.errstate(all="ignore"):
        squares = _squared_singular_values(matrix)
        total = squared_norm(matrix) if squares is None else float(squares.sum())
    if not total:
        return Size(0.0, 0)
    if squares is None or not math.isfinite(total):
        return Size(math.sqrt(total), None)
    return Size(math.sqrt(total), int(np.searchsorted(np.cumsum(np.sort(squares)[::-1]), _HELD * total)) + 1)


def overlap_of(before: Matrix, after: Matrix) -> Overlap:
    first, second = before.factors, after.factors
    with np.errstate(all="ignore"):
        if first and second:
            of_before, of_after, both = abs(_dot(first, first)), abs(_dot(second, second)), _dot(first, second)
            change = of_before + of_after - 2 * both
            return Overlap(of_before, of_after, 0.0 if change < _CANCELLED * both else abs(change), both)
        pairs = ((before.block(*place), after.block(*place)) for place in before.blocks())
        return Overlap.total(
            Overlap(_squares(old), _squares(new), _squares(new - old), float(np.vdot(old, new)))
            for old, new in pairs
        )


def _squares(numbers: Numbers) -> float:
    return float(np.vdot(numbers, numbers))


def _crossed(first: Matrix, second: Matrix) -> Numbers:
    """Returns first.T @ second, of two tall matrices."""
    total = np.zeros((first.columns, second.columns))
    for rows in strips(first.all_rows, max(first.columns, second.columns)):
        block = first.block(rows, first.all_columns)
        total += block.T @ (block if second is first else second.block(rows, second.all_columns))
    return total


def _gram(matrix: Matrix) -> Numbers:
    return _crossed(matrix, matrix)


def _dot(first: tuple[Matrix, Matrix], second: tuple[Matrix, Matrix]) -> float:
    downs = (
        _gram(first[1].transposed()) if first is second else _crossed(first[1].transposed(), second[1].transposed())
    )
    return float(np.vdot(_crossed(first[0], second[0]), downs))


def _squared_singular_values(matrix: Matrix) -> Numbers | None:
    """Returns None where the matrix is too large, or is not finite."""
    if isinstance(matrix, Scaled):
        inner = _squared_singular_values(matrix.inner)
        return None if inner is None else inner * matrix.scale * matrix.scale
    if isinstance(matrix, Kronecker):
        first, second = _squared_singular_values(matrix.first), _squared_singular_values(matrix.second)
        return None if first is None or second is None else np.outer(first, second).ravel()
    if factors := matrix.factors:
        ups = _gram(factors[0])
        if not np.isfinite(ups).all():
            return None
        values, vectors = np.linalg.eigh(ups)
        vectors *= np.sqrt(np.maximum(values, 0))
        square = vectors.T @ _gram(factors[1].transposed()) @ vectors
    elif min(matrix.shape) <= _LONGEST_SIDE:
        square = _gram(matrix if matrix.columns <= matrix.rows else matrix.transposed())
    else:
        return None
    return np.maximum(np.linalg.eigvalsh(square), 0) if np.isfinite(square).all() else None
