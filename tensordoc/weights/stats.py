"""The statistics of some weights, as one value that can be merged with others."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Stats(NamedTuple):
    """The minimum, maximum, mean and deviation cover only finite values, and mean nothing where there are none."""

    finite: int = 0
    min: float = math.inf
    max: float = -math.inf
    mean: float = 0.0
    std: float = 0.0  # of the population
    nan: int = 0
    inf: int = 0
    zeros: int = 0
    histogram: tuple[int, ...] = ()  # of an even sample, from min to max

    @property
    def is_all_zero(self) -> bool:
        return self.zeros == self.finite > 1 and not (self.nan or self.inf)

    @staticmethod
    def merge(parts: Iterable["Stats"]) -> "Stats":
        whole, *others = list(parts) or [Stats()]
        for part in others:
            finite = whole.finite + part.finite
            share = part.finite / finite if finite else 0.0
            step = part.mean - whole.mean
            spreads = (math.sqrt(1 - share) * whole.std, math.sqrt(share) * part.std)
            whole = Stats(
                finite=finite,
                min=min(whole.min, part.min),
                max=max(whole.max, part.max),
                mean=whole.mean + step * share,
                std=math.hypot(*spreads, math.sqrt(share * (1 - share)) * step),
                nan=whole.nan + part.nan,
                inf=whole.inf + part.inf,
                zeros=whole.zeros + part.zeros,
            )
        return whole
