"""The few tensors that stand out in their figures, for a terminal that has no room for them all."""

from collections.abc import Callable
from typing import NamedTuple

from tensordoc import wording
from tensordoc.verdicts.examination import Examination
from tensordoc.weights.stats import Stats


class _Extreme(NamedTuple):
    title: str
    figure: Callable[[Stats], float]
    sign: int  # 1 for the greatest, and -1 for the least
    among_matrices: bool = False  # A norm's or a bias's values may well be all alike.
    written: Callable[[float], str] = "{:.4g}".format


def _percent_zero(stats: Stats) -> float:
    return wording.percent_of(stats.zeros, stats.finite + stats.nan + stats.inf)


_EXTREMES = (
    _Extreme("Lowest value", lambda stats: stats.min, -1),
    _Extreme("Highest value", lambda stats: stats.max, 1),
    _Extreme("Least deviation of a matrix", lambda stats: stats.std, -1, among_matrices=True),
    _Extreme("Most deviation of a matrix", lambda stats: stats.std, 1, among_matrices=True),
    _Extreme("Most zeros in a matrix", _percent_zero, 1, among_matrices=True, written=wording.percent),
)


def extremes(model: Examination) -> list[tuple[str, str, str]]:
    """Returns a title, a figure and a tensor's name for each. Masks, indices and optimiser state are left out."""
    parameters, tensors = model.analysis.packing.parameters, model.checkpoint.tensors
    measured = model.measured.stats if model.measured else {}
    weights = [(tensors[n], stats) for n, stats in measured.items() if stats.finite and parameters.get(n) != 0]
    rows = []
    for extreme in _EXTREMES:
        figures = {
            tensor.name: extreme.sign * extreme.figure(stats)
            for tensor, stats in weights
            if len(tensor.shape) > 1 or not extreme.among_matrices
        }
        if len(set(figures.values())) > 1:  # Among equals, none stands out.
            name = max(figures, key=figures.__getitem__)
            rows.append((extreme.title, extreme.written(extreme.sign * figures[name]), name))
    return rows
