"""The two layers of a pair as they are compared, and what their storage explains."""

import math
from collections.abc import Mapping, Sequence

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.knowledge.rounders import Rounder, rounder_of
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import PLAIN_FLOATS, PLAIN_TYPES
from tensordoc.verdicts.difference.changes import Distance, Explanation
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.weights.differences import Sums
from tensordoc.weights.layers import Layer, layer_of, reader_of
from tensordoc.weights.rounding import Allowance, Evidence, Sample, rounding_of

_LONGEST_SETTING = 2**16  # weights
_OF_ARITHMETIC = 8  # A few operations in a row add up to this many roundings.
_MOST_ERROR = 3.0  # of a quant, as a multiple of what rounding to the nearest code gives
_STRAY_SHARE, _STRAY_COUNT = 0.002, 4  # in a sample
_IN_ONE_SAMPLE = 2.5  # These limits hold on average, and one sample may be this many times over them.
_MUCH_FINER = 4  # A quant with steps this much smaller can stand in for the original.
# A codebook's error is seldom above the first and never above the second, each halved for every bit of a weight.
_OF_A_CODEBOOK = 3.0, 5.0
_NOTHING_LEFT = 0.98  # Zeros would have an error of 1.
_NO_ROUNDING, _NEGLIGIBLE = 0.1, 2**-17  # a relative error that only underflow gives, and an error of no weight
_FEW, _MANY = 256, 2**14  # weights: too few to show a trend, and enough to show where an error lies


class Sides:
    def __init__(self, models: Sequence[Checkpoint], packings: Sequence[Packing]) -> None:
        self.models, self.packings = models, packings

    def stored(self, pair: Pair) -> list[Layer]:
        return list(map(reader_of, self.models, self.packings, pair[:2]))

    def layers(self, pair: Pair, is_merged: bool = True) -> list[Layer]:
        """Returns the two layers after any adapter and any converter, so that they should agree."""
        layers = self.stored(pair)
        if pair.merge and is_merged:
            layers[0] = pair.merge(layers[0])
        if derivation := pair.derivation:
            layers[derivation.side] = derivation.apply(layers[derivation.side])
        return layers

    def whole(self, side: int, tensor: Tensor) -> list[float] | None:
        """Returns None unless the tensor is small and can be read."""
        layer = layer_of(self.models[side], self.packings[side], tensor)
        if isinstance(layer, str) or tensor.weights > _LONGEST_SETTING:
            return None
        return list(layer.read(0, layer.rows).ravel().tolist())

    def rounder(self, side: int, tensor: Tensor) -> Rounder | None:
        """Returns None for a tensor that holds plain numbers, and no codes with scales."""
        if tensor.type not in PLAIN_TYPES:
            return rounder_of(tensor.type, "quantize.imatrix.entries_count" in self.models[side].values)
        packed = self.packings[side].packed.get(tensor.id)
        return rounder_of(packed.scheme) if packed and tensor.details.packed_shape else None

    def allowance(self, pair: Pair) -> Allowance:
        rounders = {side: found for side in (0, 1) if (found := self.rounder(side, pair[:2][side]))}
        if rounders:
            return Allowance(coded=rounders)
        computes = bool(pair.merge or (pair.derivation and pair.derivation.computes))
        if pair.before.type == pair.after.type and not computes:
            return Allowance()
        if not (computes or _is_float(pair.before) == _is_float(pair.after)):
            return Allowance()  # An integer may be an index, which no rounding may move.
        relative, least = map(max, _rounding(pair.before), _rounding(pair.after))
        if not computes:
            return Allowance(relative, least)
        # llama.cpp's converter computes in float16 if its source has that type, and otherwise in float32.
        side = pair.derivation.side if pair.derivation else 0
        is_half = pair.derivation and pair[:2][side].type == "F16"
        relative = _rounding(pair[:2][1 - side])[0] + (2 * rounding_of("F16")[0] if is_half else 0)
        share, amount = pair.derivation.slack if pair.derivation else (0.0, 0.0)
        return Allowance(relative + share, least + amount, arithmetic=_OF_ARITHMETIC * rounding_of("F32")[0])

    def explain(self, pair: Pair, sums: Sums, evidence: Evidence) -> Explanation:
        if not sums.change:
            return "identical"
        if coded := self.allowance(pair).coded:
            return _of_codes(pair, coded, sums, evidence.samples)
        # A factor close to 1 stays within the rounding of a coarser A, but rounding follows no trend.
        has_trend = (sums.both - sums.before) ** 2 > 0.9 * sums.before * sums.change
        is_scaled = has_trend and len(pair.after.shape) > 1 and _needs_rounding_of_first(pair, sums)
        if evidence.beyond_rounding or is_scaled:
            return "nothing"
        has_underflow = sums.change > max(_NO_ROUNDING**2 * sums.before, _NEGLIGIBLE**2 * pair.weights)
        return "quantisation" if has_underflow and not pair.merge else "rounding"


def _of_codes(pair: Pair, coded: Mapping[int, Rounder], sums: Sums, samples: Sequence[Sample]) -> Explanation:
    # One clipped outlier shrinks a tensor as a factor would, but its error is all in one place.
    is_spread = pair.weights < _MANY or 4 * max((each.peak for each in samples), default=0) < sums.change
    if pair.weights > _FEW and is_spread and _is_scaled(sums):
        return "nothing"
    roundings = [each.rounding for each in samples if each.rounding]
    if len(roundings) < len(samples):
        return _of_a_codebook(pair, coded, sums, samples)
    leeway = max(each.leeway for each in coded.values())
    most_strays = [leeway * (_STRAY_COUNT + _STRAY_SHARE * each.weights) for each in samples]
    most_errors = [leeway * _MOST_ERROR * math.sqrt(sum(each)) for each in roundings]
    if not _are_within([math.sqrt(each.change) for each in samples], most_errors):
        return "nothing"
    if any(_are_within([each.strays_alone[side] for each in samples], most_strays) for side in coded):
        return "quantisation"
    of_sides = [sum(own) for own in zip(*roundings, strict=True)]
    if min(of_sides) * _MUCH_FINER**2 > max(of_sides):
        return "in doubt"
    if _are_within([each.strays for each in samples], most_strays):
        return "quantisation"
    return _BEYOND_THE_NEAREST[coded[max(coded, key=of_sides.__getitem__)].habit]


def _of_a_codebook(pair: Pair, coded: Mapping[int, Rounder], sums: Sums, samples: Sequence[Sample]) -> Explanation:
    """The steps between its codes are not known."""
    bits, *others = sorted(8 * pair[:2][side].bytes / pair[:2][side].weights for side in coded)
    usual, most = (min(each * 2**-bits, _NOTHING_LEFT) ** 2 * sums.before for each in _OF_A_CODEBOOK)
    change = sums.change - pair.weights * max(each.underflow for each in coded.values()) ** 2
    if change > most:
        return "nothing"
    has_a_gap = any(each.share > _NOTHING_LEFT**2 for each in samples)
    are_as_coarse = any(2 ** (each - bits) < _MUCH_FINER for each in others)
    return "in doubt" if change > usual or has_a_gap or are_as_coarse else "compensation"


def _are_within(found: Sequence[float], limits: Sequence[float]) -> bool:
    is_each_within = all(each <= _IN_ONE_SAMPLE * limit for each, limit in zip(found, limits, strict=True))
    return is_each_within and sum(found) <= sum(limits)


_BEYOND_THE_NEAREST: dict[str, Explanation] = {
    "rounds": "nothing",
    "compensates": "compensation",
    "may compensate": "in doubt",
    "moves scales": "in doubt",
}


def without_false_rounding(distances: Sequence[Distance]) -> list[Distance]:
    """If some matrix of B is just A's in a wider type, then B was made from A, and A's type explains nothing."""

    def types(distance: Distance) -> tuple[str, str]:
        return distance.pair.before.type, distance.pair.after.type

    widened = {
        types(each) for each in distances if each.is_identical and each.sums.before and each.pair.after.shape[1:]
    }
    return [
        each._replace(explanation="nothing")
        if each.explanation == "rounding"
        and types(each) in widened
        and _needs_rounding_of_first(each.pair, each.sums)
        else each
        for each in distances
    ]


def _needs_rounding_of_first(pair: Pair, sums: Sums) -> bool:
    """Tells whether the error is more than B's type explains, so that A would have to be a rounded copy of B."""
    is_plain = pair.is_as_stored and {pair.before.type, pair.after.type} <= PLAIN_FLOATS
    relative, least = _rounding(pair.after)
    return is_plain and sums.change > (2 * relative) ** 2 * sums.before + pair.weights * least**2


def _rounding(tensor: Tensor) -> tuple[float, float]:
    return rounding_of(tensor.type) if _is_float(tensor) else (0.0, 0.0)


def _is_float(tensor: Tensor) -> bool:
    return bool(tensor.type in PLAIN_FLOATS or PLAIN_TYPES[tensor.type].small_float)


def _is_scaled(sums: Sums) -> bool:
    """A quantiser that clips or fits its scales shrinks the weights, but only by about its squared error."""
    if sums.before < 1e-20:
        return False
    factor = sums.both / sums.before
    return abs(factor - 1) > 0.02 + 2 * (sums.change / sums.before - (factor - 1) ** 2)
