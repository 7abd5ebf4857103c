"""The two layers of a pair as they are compared, and what their storage explains."""

from collections.abc import Sequence

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.knowledge.rounders import Rounder, rounder_of
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import PLAIN_FLOATS, PLAIN_TYPES
from tensordoc.verdicts.difference.changes import Distance, Explanation
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.weights.differences import Sums
from tensordoc.weights.layers import Layer, layer_of, reader_of
from tensordoc.weights.rounding import Allowance, Evidence, rounding_of

_LONGEST_SETTING = 2**16  # weights
_OF_ARITHMETIC = 8  # A few operations in a row add up to this many roundings.
# These bound the error of a quant, as multiples of what rounding to the nearest code gives.
_IN_ALL, _IN_ONE_STRETCH = 3.0, 8.0
_OVERSHOT_SHARE, _OVERSHOT_COUNT = 0.002, 4
_MUCH_FINER = 4  # A quant with steps this much smaller can stand in for the original.
_OF_A_CODEBOOK = 3.0  # Its error is at most this, halved for each bit of a weight.
_FEW = 256  # weights, which are too few to show a trend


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
            return rounder_of(tensor.type)
        packed = self.packings[side].packed.get(tensor.id)
        return rounder_of(packed.scheme) if packed and tensor.details.packed_shape else None

    def allowance(self, pair: Pair) -> Allowance:
        rounders = {side: found for side in (0, 1) if (found := self.rounder(side, pair[:2][side]))}
        if rounders:
            drift, slip = (
                sum(each.drift for each in rounders.values()),
                sum(each.slip for each in rounders.values()),
            )
            return Allowance(coded=tuple(rounders), drift=drift, slip=slip)
        computes = bool(pair.merge or (pair.derivation and pair.derivation.computes))
        if pair.before.type == pair.after.type and not computes:
            return Allowance()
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
            return self._of_codes(pair, coded, sums, evidence)
        # A factor close to 1 stays within the rounding of a coarser A, but rounding follows no trend.
        has_trend = (sums.both - sums.before) ** 2 > 0.9 * sums.before * sums.change
        is_scaled = has_trend and len(pair.after.shape) > 1 and _needs_rounding_of_first(pair, sums)
        return "nothing" if evidence.beyond_rounding or is_scaled else "rounding"

    def _of_codes(self, pair: Pair, coded: Sequence[int], sums: Sums, evidence: Evidence) -> Explanation:
        if not evidence.sampled:  # The steps between its codes are not known.
            bits = min(8 * pair[:2][side].bytes / pair[:2][side].weights for side in coded)
            return (
                "compensation"
                if sums.change < min(_OF_A_CODEBOOK * 2**-bits, 0.9) ** 2 * sums.before
                else "nothing"
            )
        finer, coarser = sorted(evidence.rounding)
        if evidence.change > _IN_ALL**2 * (finer + coarser) or evidence.worst > _IN_ONE_STRETCH**2:
            return "nothing"
        if pair.weights > _FEW and _is_scaled(sums):
            return "nothing"
        if finer * _MUCH_FINER**2 > coarser:
            return "in doubt"
        if evidence.overshot <= _OVERSHOT_COUNT + _OVERSHOT_SHARE * evidence.sampled:
            return "quantisation"
        side = evidence.rounding.index(coarser) if len(coded) > 1 else coded[0]
        rounder = self.rounder(side, pair[:2][side])
        return _BEYOND_THE_NEAREST[rounder.habit if rounder else "rounds"]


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
    is_float = tensor.type in PLAIN_FLOATS or PLAIN_TYPES[tensor.type].small_float
    return rounding_of(tensor.type) if is_float else (0.0, 0.0)


def _is_scaled(sums: Sums) -> bool:
    """A quantiser that clips or fits its scales shrinks the weights, but only by about its squared error."""
    if sums.before < 1e-20:
        return False
    factor = sums.both / sums.before
    return abs(factor - 1) > 0.02 + 2 * (sums.change / sums.before - (factor - 1) ** 2)
