"""Which batch norm an exporter folded into which layer, and with what epsilon.

Names cannot settle the first, since DenseNet's norm2 follows its conv1. So values do, and names break ties.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tensordoc import wording
from tensordoc.knowledge.exporters import EPSILON_KEYS, EPSILONS
from tensordoc.model import Tensor
from tensordoc.verdicts.difference.crossings.export_sides import ExportSides, GraphLayer, channels_of, shared_steps
from tensordoc.verdicts.difference.extent import listed
from tensordoc.verdicts.matching.pairs import Derivation, Pair
from tensordoc.verdicts.matching.tensors import Pairing

if TYPE_CHECKING:
    from tensordoc.weights.exported import Fit, Norm

_PARTS = ("weight", "bias", "running_mean", "running_var")
_DONE = "folded with batch norm"
_AS_GOOD, _POOR = 1.5, 0.05  # Errors within this ratio tie, and one above this says nothing of which norm it is.
# These are differences between the logarithms of squared errors.
_NOTICEABLE, _DECISIVE = 0.05, 3.0
_EXACT = 1e-11  # a squared relative error
_ROUNDINGS = 6  # A model may be cast to a narrower type first, and then each operand and each step is rounded.


class _Subject(NamedTuple):
    layer: GraphLayer
    weight: Tensor  # of the checkpoint
    bias: Tensor | None
    basis: Pair
    fit: "Fit | None"

    @property
    def module(self) -> str:
        return self.weight.name.rpartition(".")[0]


class FoldedNorms:
    def __init__(self, sides: ExportSides, pairing: Pairing) -> None:
        self._sides = sides
        self.pairs: list[Pair] = []
        self.absorbed: set[int] = set()
        self.doubts: list[str] = []
        self.remarks: list[str] = []
        stated = [sides.original.config.get(key) for key in EPSILON_KEYS]
        self._stated = [each for each in stated if type(each) is float and each >= 0]
        self._epsilons = self._stated or list(EPSILONS)
        self._norms = dict(self._norms_not_kept(pairing))
        self._values = {name: norm for name, parts in self._norms.items() if (norm := self._read(parts))}
        folds = self._assigned(list(self._subjects(pairing))) if self._norms else []
        epsilons = self._epsilons_of(folds) if sides.values and folds else [0.0] * len(folds)
        for fold, epsilon in zip(folds, epsilons, strict=True):
            self._fold(*fold, epsilon)
        if crossed := [found for found, wanted in _in_both_orders(folds) if self._differ(found, wanted)]:
            self.doubts.append(f"the batch norms {listed(crossed)} seem to have changed places")

    def _differ(self, first: str, second: str) -> bool:
        one, other = self._values.get(first), self._values.get(second)
        return one is not None and other is not None and not one.equals(other)

    def _norms_not_kept(self, pairing: Pairing) -> Iterator[tuple[str, list[Tensor | None]]]:
        sides = self._sides
        kept = {each.tensor for node in sides.nodes if node.kind == "BatchNormalization" for each in node.inputs}
        paired = {
            own.name
            for own, other in map(sides.ends, pairing.pairs)
            if other.name in kept or own.name == other.name
        }
        for name, variance in sides.by_name.items():
            module, _, part = name.rpartition(".")
            parts = [sides.by_name.get(f"{module}.{each}") for each in _PARTS] if part == _PARTS[-1] else []
            is_whole = parts and parts[2] and all(each.weights == variance.weights for each in parts if each)
            if is_whole and variance.weights and name not in paired:
                yield module, parts

    def _read(self, parts: Sequence[Tensor | None]) -> "Norm | None":
        gain, shift, mean, variance = layers = list(map(self._sides.read, parts))
        if not (mean and variance) or any(part and not layer for part, layer in zip(parts, layers, strict=True)):
            return None
        from tensordoc.weights.exported import norm_of  # Headers need no numpy.

        return norm_of(gain, shift, mean, variance)

    def _subjects(self, pairing: Pairing) -> Iterator[_Subject]:
        sides = self._sides
        pairs = {sides.ends(pair)[1].id: pair for pair in pairing.pairs}
        for layer in sides.layers:
            pair = pairs.get(layer.weight.id)
            if not pair or pair.is_reshaped or pair.derivation or pair.before_index or pair.after_index:
                continue
            weight = sides.ends(pair)[0]
            bias = sides.by_name.get(f"{weight.name.rpartition('.')[0]}.bias")
            if bias and bias.weights != channels_of(sides.export.torch_shape(layer.weight), layer.groups):
                continue
            if (fit := self._fit(layer, weight, bias)) or not sides.values:
                yield _Subject(layer, weight, bias, pair, fit)

    def _fit(self, layer: GraphLayer, weight: Tensor, bias: Tensor | None) -> "Fit | None":
        read, shape = self._sides.read, self._sides.export.torch_shape(layer.weight)
        before, after, own, made = read(weight), read(layer.weight, True), read(bias), read(layer.bias, True)
        if not (before and after) or (bias and not own) or (layer.bias and not made):
            return None
        from tensordoc.weights.exported import Fit, sample_of, vector_of

        samples = sample_of(before, shape, layer.groups), sample_of(after, shape, layer.groups)
        return Fit(*samples, vector_of(own) if own else None, vector_of(made) if made else None)

    def _assigned(self, subjects: Sequence[_Subject]) -> list[tuple[_Subject, str]]:
        by_width = defaultdict(list)
        for name, parts in self._norms.items():
            if parts[-1] and (name in self._values or not self._sides.values):
                by_width[parts[-1].weights].append(name)
        offers = []
        for number, subject in enumerate(subjects):
            names = by_width[
                channels_of(self._sides.export.torch_shape(subject.layer.weight), subject.layer.groups)
            ]
            is_poor, likely = self._likely(subject, names)
            offers += [(is_poor, _distance(subject.module, name), number, name) for name in likely]
        chosen: dict[int, str] = {}
        taken = set()
        for *_, number, name in sorted(offers):
            if number not in chosen and name not in taken:
                chosen[number] = name
                taken.add(name)
        return [(subjects[number], chosen[number]) for number in sorted(chosen)]

    def _likely(self, subject: _Subject, names: Sequence[str]) -> tuple[bool, Sequence[str]]:
        """Returns whether values fail to tell, and the norms that may have gone into the layer."""
        if not (fit := subject.fit):
            return True, names if subject.layer.bias else ()
        errors = {
            name: min(sum(fit.errors(self._values[name], each)) for each in self._epsilons[:2]) for name in names
        }
        unfolded = fit.errors(None, 0.0)
        best = min([sum(unfolded), *errors.values()])
        if best > _POOR:
            return True, names if subject.layer.bias and (unfolded[0] > _POOR or not subject.bias) else ()
        return False, [name for name in names if errors[name] <= _AS_GOOD * best]

    def _epsilons_of(self, folds: Sequence[tuple[_Subject, str]]) -> list[float]:
        """Only the usual values pass, since an epsilon that is fitted freely would hide a shifted variance."""
        fits = [(subject.fit, self._values[name]) for subject, name in folds if subject.fit]
        surprises = [{each: fit.surprise(norm, each) for each in self._epsilons} for fit, norm in fits]
        totals = {each: sum(own[each] for own in surprises) for each in self._epsilons}
        common = _first_near_the_least(totals, _DECISIVE + _NOTICEABLE * len(fits))
        found, unusual = [], {}
        for (fit, norm), own, (_, name) in zip(fits, surprises, folds, strict=True):
            epsilon = _first_near_the_least({common: own[common]} | own, _DECISIVE)
            free = fit.best_epsilon(norm)
            if free > -min(EPSILONS) and max(fit.errors(norm, free)) < _EXACT < fit.errors(norm, epsilon)[0]:
                epsilon = unusual[name] = free
            found.append(epsilon)
        if unusual:
            expected = "is not the config's" if self._stated else "is unusual"
            self.doubts.append(
                f"the export fits {listed(unusual)} only with an epsilon of {max(unusual.values()):.3g}, which "
                f"{expected}. A shifted running variance would look the same"
            )
        elif not self._stated:
            used = wording.some([f"{each:g}" for each in dict.fromkeys(found)], len(EPSILONS))
            self.remarks.append(f"A checkpoint does not record batch norm's epsilon. The export fits {used}.")
        return found

    def _fold(self, subject: _Subject, name: str, epsilon: float) -> None:
        sides, parts, layer = self._sides, self._norms[name], subject.layer
        shape = sides.export.torch_shape(layer.weight)
        of_weight = Derivation(sides.source, _DONE, "fold", shape, lambda each: each, computes=True)
        of_bias = of_weight._replace(shape=(channels_of(shape, layer.groups), 1))
        has_bias = layer.bias is not None
        if subject.fit:
            from tensordoc.weights.exported import folded_bias, folded_weight
            from tensordoc.weights.rounding import rounding_of

            norm, own = self._values[name], subject.fit.own_bias
            types = {"F32", *(each.type for each in (layer.weight, layer.bias) if each)} & {"F32", "F16", "BF16"}
            share, least = max(map(rounding_of, types))
            factor, term = norm.largest_terms(epsilon, own)
            of_weight = of_weight._replace(
                apply=partial(folded_weight, norm, epsilon, shape, layer.groups),
                slack=(_ROUNDINGS * share, least * factor),
            )
            of_bias = of_bias._replace(
                apply=partial(folded_bias, norm, epsilon, own), slack=(0.0, _ROUNDINGS * share * term)
            )
            has_bias = has_bias or not norm.bias(epsilon, own).any()  # An optimiser drops a bias of zeros.
        self.pairs.append(subject.basis._replace(derivation=of_weight, rearranged=""))
        if layer.bias and (lead := subject.bias or parts[1] or parts[2]):
            self.pairs.append(sides.pair(lead, layer.bias, "graph", of_bias))
        if has_bias:
            self.absorbed.update(each.id for each in (*parts, subject.bias) if each)


def _first_near_the_least(surprises: Mapping[float, float], margin: float) -> float:
    return next(each for each, surprise in surprises.items() if surprise <= min(surprises.values()) + margin)


def _distance(layer: str, norm: str) -> tuple[int, int]:
    """A norm is most often its layer's sibling, with the same number or the next."""
    first, second = (int("".join(re.findall("[0-9]{1,9}$", name)) or 0) for name in (layer, norm))
    return -shared_steps(layer, norm), abs(4 * (second - first) - 1)


def _in_both_orders(folds: Sequence[tuple[_Subject, str]]) -> Iterator[tuple[str, str]]:
    """Yields each norm, and the one that would have its place if their numbers rose with those of the layers."""
    series = defaultdict(list)
    for subject, norm in sorted(folds, key=lambda fold: wording.natural_key(fold[0].module)):
        series[re.sub("[0-9]+", "0", f"{subject.module} {norm}")].append(norm)
    for norms in series.values():
        yield from zip(norms, sorted(norms, key=wording.natural_key), strict=True)
