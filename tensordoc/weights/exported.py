"""The arithmetic of an export to ONNX: batch norms folded into layers, and recurrent weights joined."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.decoding import Numbers
from tensordoc.weights.layers import Layer, Rows, run_in_rows, run_of, steps_of

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 64, 512
_FLOOR = 1e-13  # the squared error that float32 leaves anyway
_PIECE = 2**22  # bytes


class Norm(NamedTuple):
    """These are a batch norm's tensors, with one value for each channel."""

    gain: Numbers
    shift: Numbers
    mean: Numbers
    variance: Numbers

    def equals(self, other: "Norm") -> bool:
        return all(np.array_equal(*both, equal_nan=True) for both in zip(self, other, strict=True))

    def factors(self, epsilon: float) -> Numbers:
        with np.errstate(all="ignore"):
            return np.asarray(self.gain / np.sqrt(self.variance + epsilon))

    def bias(self, epsilon: float, own: Numbers | None) -> Numbers:
        with np.errstate(all="ignore"):
            return np.asarray(((0 if own is None else own) - self.mean) * self.factors(epsilon) + self.shift)

    def largest_terms(self, epsilon: float, own: Numbers | None) -> tuple[float, float]:
        """Returns the largest factor and the largest term of the bias, which bound what rounding does to a fold."""
        with np.errstate(all="ignore"):
            factors = np.abs(self.factors(epsilon))
            terms = (np.abs(self.mean) + (0 if own is None else np.abs(own))) * factors + np.abs(self.shift)
        return float(np.nan_to_num(factors, posinf=0).max()), float(np.nan_to_num(terms, posinf=0).max())


def vector_of(layer: Layer) -> Numbers:
    return layer.read(0, layer.rows).ravel().astype(float)


def norm_of(gain: Layer | None, shift: Layer | None, mean: Layer, variance: Layer) -> Norm:
    zeros = np.zeros(mean.rows * mean.columns)
    return Norm(
        vector_of(gain) if gain else zeros + 1,
        vector_of(shift) if shift else zeros,
        vector_of(mean),
        vector_of(variance),
    )


def is_all(value: float, layer: Layer) -> bool:
    return bool((vector_of(layer) == value).all())


def sample_of(layer: Layer, shape: tuple[int, ...], groups: int = 0) -> Numbers:
    """Returns a row of weights for each of the first channels. Only a transposed convolution has `groups`."""
    width, rows = math.prod(shape[1:]), min(shape[0] // max(groups, 1), _SAMPLED_ROWS)
    values = run_of(layer, 0, rows * width).astype(float).reshape(rows, width)
    if groups:
        values = values.reshape(rows, shape[1], -1).swapaxes(0, 1).reshape(shape[1], -1)
    return np.asarray(np.nan_to_num(values[:_SAMPLED_ROWS, :_SAMPLED_COLUMNS], posinf=0, neginf=0))


def misfits(candidates: Sequence[Numbers], found: Numbers, may_scale_rows: bool) -> list[float]:
    """Returns the share of the sample's squares that each candidate leaves unexplained."""
    stack = np.stack(candidates)
    with np.errstate(all="ignore"):
        if may_scale_rows:
            stack = stack * np.nan_to_num((stack * found).sum(2) / (stack * stack).sum(2))[..., None]
        return list(np.nan_to_num(np.square(stack - found).sum((1, 2)) / np.square(found).sum(), nan=1.0).tolist())


class Fit:
    """A fit tells how well a batch norm explains what became of a layer, from samples of its two forms."""

    def __init__(self, before: Numbers, after: Numbers, own_bias: Numbers | None, bias: Numbers | None) -> None:
        self.own_bias, self._bias = own_bias, bias
        self._squares, self._whole = np.square(before).sum(1), float(np.square(after).sum())
        with np.errstate(all="ignore"):
            self._factors = np.nan_to_num((before * after).sum(1) / self._squares)
        self._rest = float(np.square(after - before * self._factors[:, None]).sum())

    def errors(self, norm: Norm | None, epsilon: float) -> tuple[float, float]:
        """Returns the squared relative errors of the weight and of the bias."""
        factors = norm.factors(epsilon)[: self._factors.size] if norm else 1
        wanted = norm.bias(epsilon, self.own_bias) if norm else self.own_bias
        biases = [np.zeros(1) if each is None else each for each in (wanted, self._bias)]
        with np.errstate(all="ignore"):
            of_weight = _share(self._rest + float(self._squares @ np.square(factors - self._factors)), self._whole)
            return of_weight, _share(np.square(biases[0] - biases[1]).sum(), np.square(biases[1]).sum())

    def surprise(self, norm: Norm, epsilon: float) -> float:
        """Logarithms let an exact bias speak, where the weight beside it is quantised."""
        return sum(map(math.log, self.errors(norm, epsilon)))

    def best_epsilon(self, norm: Norm) -> float:
        """Returns NaN if the sample does not tell."""
        count = self._factors.size
        with np.errstate(all="ignore"):
            found = np.square(norm.gain[:count] / self._factors) - norm.variance[:count]
        # The channel with the least variance shows it best, and people choose round numbers.
        order = np.argsort(norm.variance[:count])
        return next((float(f"{each:.3g}") for each in found[order] if np.isfinite(each)), math.nan)


def _share(part: float, whole: float) -> float:
    return _FLOOR + (float(part / whole) if part < whole else float(part != 0))


def folded_weight(norm: Norm, epsilon: float, shape: tuple[int, ...], groups: int, layer: Layer) -> Layer:
    """A transposed convolution has its channels along its second axis, group by group."""
    factors, width = norm.factors(epsilon), math.prod(shape[1:])

    def of_rows(start: int, stop: int) -> Numbers:
        if not groups:
            return factors[start:stop, None]
        by_row = factors.reshape(groups, -1)[np.arange(start, stop) // (shape[0] // groups)]
        return np.repeat(by_row, width // shape[1], axis=1)

    def read(start: int, stop: int) -> Numbers:
        values = run_of(layer, start * width, (stop - start) * width).reshape(-1, width)
        return np.asarray(values * of_rows(start, stop).astype(values.dtype))

    def steps(first: int, count: int) -> Numbers | None:
        found = steps_of(layer, first, count)
        spread = run_in_rows(lambda *rows: np.abs(of_rows(*rows)) * np.ones(width), width, first, count)
        return None if found is None else found * spread

    return Rows(shape, partial(run_in_rows, read, width), steps)


def folded_bias(norm: Norm, epsilon: float, own: Numbers | None, _: Layer) -> Layer:
    values = norm.bias(epsilon, own).astype(np.float32)
    return Rows(values.shape, lambda first, count: values[first : first + count].copy(), lambda *_: None)


def joined(layers: Sequence[Layer], gates: Sequence[int], shape: tuple[int, ...]) -> Layer:
    """Puts the layers end to end, each with its gates in this order."""
    size = math.prod(shape) // (len(layers) * len(gates))

    def run(first: int, count: int) -> Numbers:
        found = []
        for piece in range(first // size, -(-(first + count) // size)):
            start, stop = max(first - piece * size, 0), min(first + count - piece * size, size)
            layer, gate = divmod(piece, len(gates))
            found.append(run_of(layers[layer], gates[gate] * size + start, stop - start))
        return np.concatenate(found)

    return Rows(shape, run, lambda *_: None)


def hold_same_bytes(models: Sequence[Checkpoint], places: Sequence[tuple[int, int] | None]) -> bool:
    """Each place is a start and a length in its model's first file."""
    first, second = places
    sources = [model.files[0].source for model in models]
    if not (first and second and first[1] == second[1] and all(source.serves_ranges for source in sources)):
        return False
    pieces = ((done, min(_PIECE, first[1] - done)) for done in range(0, first[1], _PIECE))
    return all(
        sources[0].read(first[0] + done, size) == sources[1].read(second[0] + done, size) for done, size in pieces
    )
