"""A few rows of two layers that should agree, and the simple changes that would turn one into the other."""

import math
from collections.abc import Sequence
from functools import cached_property

from tensordoc.weights.decoding import Numbers
from tensordoc.weights.derived import rows_at
from tensordoc.weights.layers import Layer, run_of, steps_of
from tensordoc.weights.matrices import strips

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_RUNS, _ROWS, _WEIGHTS = 2, 16, 2048  # A sample has this many runs of rows, and aims at this many rows and weights.
_MOST_ROWS = 128
_SIDE = 384  # of the square in which a rank is looked for
_FAR = 0.25
_GAP = 3  # between the last singular value of a change and the first of the noise
_OF_AN_UPDATE = 0.005  # the error of one that was formed in 16 bits
_OF_A_CODEBOOK = 0.2  # about its error


class Likeness:
    """It is kept small, since one is made for each tensor that differs."""

    def __init__(self, expected: Layer, found: Layer, width: int, rounded: Sequence[Layer], slack: float) -> None:
        """`rounded` are the layers whose storage adds to the error. `slack` is the relative error of arithmetic."""
        self._slack = slack + 2**-22
        self.expected, self.found, self.width, self._rounded = expected, found, width, rounded
        self.height = found.rows * found.columns // width
        self._places = _spread(self.height, min(max(_ROWS, _WEIGHTS // width), _MOST_ROWS))
        self.wanted, self.actual = self.rows_of(expected), self.rows_of(found)

    def rows_of(self, layer: Layer, places: Numbers | None = None) -> Numbers:
        return rows_at(layer, self.width, self._places if places is None else places).astype(np.float64)

    @cached_property
    def _noise(self) -> float:
        """Returns the root mean square of the error that storage leaves."""
        count = min(self.actual.size // _RUNS or 1, _WEIGHTS)
        squares = (max(_size(self.actual), _size(self.wanted)) * self._slack) ** 2
        for layer in self._rounded:
            steps = steps_of(layer, int(self._places[0]) * self.width, count)
            squares += (_OF_A_CODEBOOK * _size(self.actual)) ** 2 if steps is None else _size(steps) ** 2 / 12
        return math.sqrt(squares)

    def is_explained_by(self, guess: Numbers) -> bool:
        """A guess must leave little more than rounding, and much less than there was."""
        left = _size(self.actual - guess)
        return left <= 2 * self._noise and 2 * left < _size(self.actual - self.wanted)

    @property
    def is_far(self) -> bool:
        """Rows that have changed places leave an error about as large as themselves."""
        return _size(self.actual - self.wanted) > _FAR * _size(self.wanted)

    def shift(self) -> float:
        return float(np.mean(self.actual - self.wanted))

    def factor(self) -> float:
        squares = float(np.square(self.wanted).sum())
        return float((self.wanted * self.actual).sum()) / squares if squares else 0.0

    def factors_of_rows(self) -> Numbers:
        squares = np.square(self.wanted).sum(1, keepdims=True)
        return np.asarray((self.wanted * self.actual).sum(1, keepdims=True) / np.where(squares, squares, 1))

    def is_shuffled(self) -> bool:
        """Tells whether two vectors hold the very same values. Near ones would turn up in any long vector."""
        expected, found = (run_of(each, 0, self.height * self.width) for each in (self.expected, self.found))
        return np.array_equal(np.sort(expected), np.sort(found))

    def sources(self) -> Numbers:
        """Returns the place of the expected row that is nearest to each row of the sample. It reads the layer."""
        actual = self.actual.astype(np.float32)
        best, places = np.full(len(actual), np.inf), self._places.copy()
        for strip in strips(slice(0, self.height), max(self.width, len(actual))):
            rows = run_of(self.expected, strip.start * self.width, (strip.stop - strip.start) * self.width)
            rows = rows.reshape(-1, self.width)
            distances = np.einsum("ij,ij->i", rows, rows) - 2 * actual @ rows.T
            is_nearer = distances.min(axis=1) < best
            best[is_nearer] = distances.min(axis=1)[is_nearer]
            places[is_nearer] = strip.start + distances.argmin(axis=1)[is_nearer]
        return places

    def rank_of_change(self) -> int | None:
        """Returns None unless a few directions hold all of the change but its rounding, and stand well out."""
        places = _spread(self.height, _SIDE)
        change = np.vstack(
            [
                (self.rows_of(self.found, places[strip]) - self.rows_of(self.expected, places[strip]))[:, :_SIDE]
                for strip in strips(slice(0, len(places)), 2 * self.width)
            ]
        )
        if not np.isfinite(change).all():
            return None
        square = change @ change.T if len(change) < change.shape[1] else change.T @ change
        squares = np.maximum(np.linalg.eigvalsh(square)[::-1], 0)
        noise = self._noise + _OF_AN_UPDATE * _size(change)
        edge = noise * sum(map(math.sqrt, change.shape))  # Noise has no larger singular value than about this.
        ranks = [
            rank
            for rank in range(1, len(squares) // 3 + 1)
            if squares[rank - 1] > _GAP**2 * squares[rank]
            and squares[rank - 1] > edge**2
            and squares[rank:].sum() <= (2 * noise) ** 2 * change.size
        ]
        return max(ranks, default=None)


def _spread(height: int, count: int) -> Numbers:
    """Returns this many places, in runs that lie apart, since a fault may spare the start or the end."""
    if height <= count:
        return np.arange(height)
    length = count // _RUNS
    starts = ((2 * run + 1) * height // (2 * _RUNS) - length // 2 for run in range(_RUNS))
    return np.concatenate([np.arange(start, start + length) for start in starts])


def _size(values: Numbers) -> float:
    return math.sqrt(float(np.mean(np.square(values, dtype=np.float64))))
