"""The evidence on whether storage explains how two layers differ. It is gathered while they are compared."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc.knowledge.rounders import Rounder
from tensordoc.weights.decoding import Numbers, steps_of_type
from tensordoc.weights.layers import Layer, steps_of
from tensordoc.weights.sums import sum_of_products

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_SAMPLE, _STRETCH, _BLOCK = 4096, 1024, 256  # weights
_FAR = 4  # A code that is off by this many times what rounding allows counts as that many strays.
_OF_AN_UPDATE = 0.01  # A merge may form its update in 16 bits.
_CLAMPED = 2**-23  # Converters to float16 raise smaller values to about this.


class Allowance(NamedTuple):
    """This is what the storage of two layers allows for."""

    relative: float = 0.0  # of each value, for the coarser of two floating-point types
    least: float = 0.0  # for the values that are too small for it
    arithmetic: float = 0.0  # of the largest value, for a step that computes
    coded: Mapping[int, Rounder] = {}  # by each side that holds codes and scales


class Sample(NamedTuple):
    """This is a run of weights, of which at least one side holds codes."""

    weights: int
    change: float  # the squares of the errors, less what underflow explains
    peak: float  # those of the stretch that the sample was taken for
    share: float  # and the same, over the squares of its weights
    # The rest is known only if the steps between codes are. Their squares, over 12, are those of rounding errors.
    rounding: tuple[float, float] | None = None
    strays: int = 0  # codes that no rounding gives
    strays_alone: Mapping[int, int] = {}  # the same for each side, if it was made from the other's codes


class Evidence(NamedTuple):
    beyond_rounding: bool = False  # A float has moved further than rounding moves it.
    samples: Sequence[Sample] = ()

    @staticmethod
    def total(parts: Sequence["Evidence"]) -> "Evidence":
        return Evidence(any(each.beyond_rounding for each in parts), [s for each in parts for s in each.samples])


class _Suspect(NamedTuple):
    scores: tuple[float, float]  # a sample's peak and share
    first: int
    values: list[Numbers]


def rounding_of(type_name: str) -> tuple[float, float]:
    """Returns the most that rounding to a floating-point type moves a value: by a share of it, and near zero."""
    at_one, at_zero = steps_of_type(type_name, np.array([1.0, 0.0])).tolist()
    return at_one / 2, max(at_zero, _CLAMPED if type_name == "F16" else 0.0)


class Probe:
    """A probe looks at each chunk of a span in turn.

    Finding the steps of every code would be slow. So it samples only around the stretch with the most error, and
    around the one with the most for the size of its weights.
    """

    def __init__(self, layers: Sequence[Layer], allowance: Allowance) -> None:
        self._layers, self._allowance = layers, allowance
        self._underflow = max((each.underflow for each in allowance.coded.values()), default=0.0)
        self._is_beyond_rounding = False
        self._suspects: dict[int, _Suspect] = {}

    def look(self, start: int, values: Sequence[Numbers], change: Numbers, update: Numbers | None) -> None:
        if self._allowance.coded:
            self._look_at_codes(start, values, change)
        elif not self._is_beyond_rounding:
            self._is_beyond_rounding = not self._is_rounding(values[0], change, update)

    def evidence(self) -> Evidence:
        distinct = {(each.first, each.scores): each for each in self._suspects.values()}
        with np.errstate(all="ignore"):
            return Evidence(self._is_beyond_rounding, list(map(self._sample, distinct.values())))

    def _is_rounding(self, before: Numbers, change: Numbers, update: Numbers | None) -> bool:
        relative, least, arithmetic, *_ = self._allowance
        least += arithmetic * _largest(before) if arithmetic else 0
        least += 0 if update is None else _OF_AN_UPDATE * _largest(update)
        if _largest(change) <= least:
            return True
        excess = np.abs(before)
        excess *= -relative
        excess += np.abs(change)
        if not (excess > least).any():
            return True
        # Some converters cut the last digits off, which moves a value twice as far, but only toward zero.
        return not ((excess > least + relative * np.abs(before)) | ((excess > least) & (change * before > 0))).any()

    def _look_at_codes(self, start: int, values: Sequence[Numbers], change: Numbers) -> None:
        errors = _by_stretch(change)
        shares = errors / (_by_stretch(values[0]) + _STRETCH * (8 * self._underflow) ** 2)
        for kind, scores in enumerate((errors, shares)):
            place = int(scores.argmax())
            if kind not in self._suspects or scores[place] > self._suspects[kind].scores[kind]:
                first = max(min(place * _STRETCH, change.size - _SAMPLE), 0)
                kept = [each[first : first + _SAMPLE].copy() for each in values]
                self._suspects[kind] = _Suspect((float(errors[place]), float(shares[place])), start + first, kept)

    def _sample(self, suspect: _Suspect) -> Sample:
        values, coded = suspect.values, self._allowance.coded
        count, change = values[0].size, values[1] - values[0]
        squares = max(sum_of_products(change, change) - count * self._underflow**2, 0.0)
        sample = Sample(count, squares, *suspect.scores)
        found = {side: steps_of(self._layers[side], suspect.first, count) for side in coded}
        steps = {side: each for side, each in found.items() if each is not None}
        if len(steps) < len(coded):
            return sample
        allowed = {side: _allowed(coded[side], values[side], values[1 - side], steps[side]) for side in coded}
        before, after = (_squares(steps[side]) if side in coded else 0.0 for side in (0, 1))
        alone = {side: _strays(values[side], values[1 - side], allowed[side]) for side in coded}
        coarser, strays = int(after >= before), min(alone.values())
        if len(coded) > 1:
            strays = _strays(values[coarser], values[1 - coarser], allowed[0] + allowed[1])
        return sample._replace(rounding=(before, after), strays=strays, strays_alone=alone)


def _by_stretch(values: Numbers) -> Numbers:
    """Returns the sum of squares of each stretch, of which the last may be shorter."""
    whole = values.size - values.size % _STRETCH
    stretches, rest = values[:whole].reshape(-1, _STRETCH), values[whole:]
    squares: Numbers = np.matmul(stretches[:, None], stretches[:, :, None]).ravel()  # BLAS is faster than einsum.
    return np.append(squares, sum_of_products(rest, rest)) if rest.size else squares


def _allowed(rounder: Rounder, coded: Numbers, other: Numbers, steps: Numbers) -> Numbers:
    """Returns how far rounding may move each weight."""
    slip = rounder.slip * math.sqrt(sum_of_products(coded, coded) / coded.size) + rounder.underflow
    allowed: Numbers = steps / 2 + rounder.drift * np.abs(coded) + slip
    if rounder.grain:
        largest = np.maximum.reduceat(np.abs(other), np.arange(0, other.size, _BLOCK))
        np.maximum(allowed, rounder.grain * largest.repeat(_BLOCK)[: other.size], out=allowed)
    return allowed


def _strays(coded: Numbers, other: Numbers, allowed: Numbers) -> int:
    """A quantiser may clip some weights that are out of its range. That moves them toward zero, but not to it."""
    errors = np.abs(coded - other)
    missed = errors > allowed
    if 2 * np.count_nonzero(missed) <= missed.size:
        missed &= coded * (other - coded) <= 0
    return int(np.count_nonzero(missed) + (_FAR - 1) * np.count_nonzero(errors[missed] > _FAR * allowed[missed]))


def _largest(values: Numbers) -> float:
    """NaN is counted elsewhere, so it is passed over."""
    return float(max(np.fmax.reduce(values), -np.fmin.reduce(values)))


def _squares(steps: Numbers) -> float:
    return sum_of_products(steps, steps) / 12
