"""The evidence on whether storage explains how two layers differ. It is gathered while they are compared."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.weights.decoding import Numbers, steps_of_type
from tensordoc.weights.layers import Layer, steps_of
from tensordoc.weights.sums import sum_of_products

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_SAMPLE, _STRETCH = 8192, 1024  # weights
_OF_AN_UPDATE = 0.01  # A merge may form its update in 16 bits.
_UNDERFLOW = 2**-17  # A scale in 16 bits holds nothing smaller.
_CLAMPED = 2**-23  # Converters to float16 raise smaller values to about this.


class Allowance(NamedTuple):
    """This is what the storage of two layers allows for."""

    relative: float = 0.0  # of each value, for the coarser of two floating-point types
    least: float = 0.0  # for the values that are too small for it
    arithmetic: float = 0.0  # of the largest value, for a step that computes
    coded: tuple[int, ...] = ()  # the sides that hold codes and scales
    drift: float = 0.0  # of their scales
    slip: float = 0.0  # of their offsets


class Evidence(NamedTuple):
    beyond_rounding: int = 0  # chunks of floats, with a value that has moved further than rounding moves it
    # The rest is of a sample of codes. The squares of a side's steps, over 12, are those of its rounding errors.
    sampled: int = 0
    overshot: int = 0  # codes that lie further from zero than the nearest code does
    change: float = 0.0
    rounding: tuple[float, float] = (0.0, 0.0)
    worst: float = 0.0  # the squared error over that of rounding, in the stretch that has the most error

    @staticmethod
    def total(parts: Sequence["Evidence"]) -> "Evidence":
        beyond, sampled, overshot, change, rounding, worst = zip(*parts, strict=True)
        before, after = map(sum, zip(*rounding, strict=True))
        return Evidence(sum(beyond), sum(sampled), sum(overshot), sum(change), (before, after), max(worst))


def rounding_of(type_name: str) -> tuple[float, float]:
    """Returns the most that rounding to a floating-point type moves a value: by a share of it, and near zero."""
    at_one, at_zero = steps_of_type(type_name, np.array([1.0, 0.0])).tolist()
    return at_one / 2, max(at_zero, _CLAMPED if type_name == "F16" else 0.0)


class Probe:
    """A probe looks at each chunk of a span in turn."""

    def __init__(self, layers: Sequence[Layer], allowance: Allowance) -> None:
        self._layers, self._allowance = layers, allowance
        self._found = Evidence()
        self._worst = 0.0, 0, 0  # the squared error of a stretch, its first weight and its length

    def look(self, start: int, values: Sequence[Numbers], change: Numbers, update: Numbers | None) -> None:
        if self._allowance.coded:
            self._look_at_codes(start, values, change)
        elif not (self._found.beyond_rounding or self._is_rounding(values[0], change, update)):
            self._found = Evidence(beyond_rounding=1)

    def evidence(self) -> Evidence:
        change, first, count = self._worst
        if not change or (steps := self._steps(first, count)) is None:
            return self._found
        return self._found._replace(worst=change / (sum(map(_squares, steps)) + count * _UNDERFLOW**2))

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
        length = min(_STRETCH, change.size)
        stretches = change[: change.size - change.size % length].reshape(-1, length)
        squares = np.einsum("ij,ij->i", stretches, stretches)
        self._worst = max(self._worst, (float(squares.max()), start + int(squares.argmax()) * length, length))
        count = min(_SAMPLE, change.size)
        if self._found.sampled or (steps := self._steps(start, count)) is None:
            return
        rounding = _squares(steps[0]), _squares(steps[1])
        coarser = int(rounding[1] >= rounding[0])
        coded, other = values[coarser][:count], values[1 - coarser][:count]
        # A quantiser may clip a weight that is out of its range, but that never moves it away from zero.
        slip = self._allowance.slip * math.sqrt(sum_of_products(coded, coded) / count) + _UNDERFLOW
        allowed = (steps[0] + steps[1]) / 2 + self._allowance.drift * np.abs(coded) + slip
        overshot = np.count_nonzero(((coded - other) * np.sign(coded) > allowed) & (steps[coarser] > 0))
        squared = max(sum_of_products(change[:count], change[:count]) - count * _UNDERFLOW**2, 0.0)
        self._found = Evidence(sampled=count, overshot=int(overshot), change=squared, rounding=rounding)

    def _steps(self, first: int, count: int) -> list[Numbers] | None:
        found = [
            steps_of(layer, first, count) if side in self._allowance.coded else np.zeros(1)
            for side, layer in enumerate(self._layers)
        ]
        known = [each for each in found if each is not None]
        return known if len(known) == len(found) else None


def _largest(values: Numbers) -> float:
    """NaN is counted elsewhere, so it is passed over."""
    return float(max(np.fmax.reduce(values), -np.fmin.reduce(values)))


def _squares(steps: Numbers) -> float:
    return sum_of_products(steps, steps) / 12
