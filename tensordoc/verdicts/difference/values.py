"""Reading the weights of two models: to pair their tensors, and to measure each pair once."""

from collections.abc import Hashable, Iterator, Sequence

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.sizes.packing import Packing
from tensordoc.errors import TensordocError
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.difference.changes import Distance
from tensordoc.verdicts.difference.distances import distances
from tensordoc.verdicts.difference.sides import Sides, without_false_rounding
from tensordoc.verdicts.matching.content import Rivals, module_of, rounding_between
from tensordoc.verdicts.matching.pairs import Pair, could_be_transposed, lined_up
from tensordoc.weights.differences import Sums
from tensordoc.weights.fingerprints import Fingerprint, are_near, fingerprints, look_alike
from tensordoc.weights.importance import Importance, ImportanceMatrix
from tensordoc.weights.layers import layer_of

_UNRELATED = 0.5  # Training seldom gives this much error, and two unrelated matrices have about 1.4.


def _key(pair: Pair) -> Hashable:
    """The key holds all that a pair's distance depends on."""
    return (
        pair.before.id,
        pair.before_index,
        pair.after.id,
        pair.after_index,
        pair.rearranged,
        pair.derivation,
        pair.merge,
    )


def _checked(imatrix: Analysis, models: Sequence[Checkpoint]) -> ImportanceMatrix:
    matrix = ImportanceMatrix(imatrix.checkpoint)
    if imatrix.kind != "importance matrix":
        cause = "this is no importance matrix. Give the GGUF file that llama-imatrix wrote."
    elif not any(matrix.measured(tensor) for model in models for tensor in model.tensors):
        cause = "it names no tensor of either model. One of them must be a GGUF file of the model that it measured."
    else:
        return matrix
    raise TensordocError(cause, path=imatrix.checkpoint.path)


class Values:
    def __init__(
        self,
        models: Sequence[Checkpoint],
        packings: Sequence[Packing],
        meter: Meter | None,
        imatrix: Analysis | None,
    ) -> None:
        self._matrix = _checked(imatrix, models) if imatrix else None
        self._models, self._packings, self._meter = models, packings, meter
        self.sides = Sides(models, packings)
        self._measured: dict[Hashable, Distance] = {}
        self._samples: list[dict[int, Fingerprint]] = []

    def measure(self, pairs: Sequence[Pair]) -> tuple[list[Distance], dict[str, str]]:
        """Returns the distance of each pair that can be compared, and the reason for each other pair, keyed by
        name.
        """
        parts = [lined_up(self._models, pair) for pair in pairs]
        unread = [part for own in parts for part in own if _key(part) not in self._measured]
        weights = {part: importance for part in unread if (importance := self._importance(part))}
        found, not_compared = distances(self.sides, unread, self._meter, weights) if unread else ([], {})
        self._measured |= {_key(distance.pair): distance for distance in found}

        results = []
        for pair, own in zip(pairs, parts, strict=True):
            measured = [self._measured[_key(part)] for part in own if _key(part) in self._measured]
            if not own:
                not_compared[pair.after.name] = "it is rearranged, and its type cannot be read in another order"
            elif len(measured) == len(own):  # Of two halves, the worse speaks for the pair.
                worse = min(measured, key=lambda each: (each.explanation != "nothing", each.worst_first()))
                results.append(worse._replace(pair=pair, sums=Sums.total([each.sums for each in measured])))
        return self._settled(pairs, without_false_rounding(results), not_compared)

    def is_of_scales(self, pair: Pair) -> bool:
        return pair.before.id in self._packings[0].scales or pair.after.id in self._packings[1].scales

    def _settled(
        self, pairs: Sequence[Pair], found: list[Distance], not_compared: dict[str, str]
    ) -> tuple[list[Distance], dict[str, str]]:
        """Scales are no weights, so they get no figure. A weight's error speaks for those that go with it."""
        before, after = self._packings
        if not (before.packed or after.packed or before.scales or after.scales):
            return found, not_compared
        equal = [{each.pair[:2][side].id for each in found if each.is_identical} for side in (0, 1)]
        unequal = {module_of(pair.after) for pair in pairs if pair.after.id not in equal[1]}
        kept = []
        explained: set[int] = set()
        for distance in found:
            pair = distance.pair
            own = [each.packed.get(tensor.id) for each, tensor in zip(self._packings, pair[:2], strict=True)]
            if own[1] and not distance.is_identical:
                explained.update(own[1].parts)
            elif own[1] and isinstance(reason := layer_of(self._models[1], after, pair.after), str):
                # Only its codes were compared, and they mean nothing without the rest of its module.
                has_other_parts = any(each and set(each.parts) - ids for each, ids in zip(own, equal, strict=True))
                if has_other_parts or (not own[1].parts and module_of(pair.after) in unequal):
                    not_compared[pair.after.name] = reason
                    continue
            if not self.is_of_scales(pair):
                kept.append(distance)
        names = {self._models[1].tensors[tensor_id].name for tensor_id in explained}
        return kept, {name: reason for name, reason in not_compared.items() if name not in names}

    def transposes(self, pairs: Sequence[Pair], measured: Sequence[Distance]) -> dict[Pair, Distance]:
        """Returns the pairs that agree only once one is transposed, as with GPT-2's Conv1D against a Linear."""
        unrelated = {distance.pair for distance in measured if distance.relative_error > _UNRELATED}
        unlike = (pair for pair in pairs if pair.is_reshaped or pair in unrelated)
        suspects = [pair for pair in unlike if could_be_transposed(self._models, pair)]
        self.sample([pair.before for pair in suspects], [pair.after for pair in suspects])
        turned = {}
        for pair in suspects:
            first, second = self._samples[0].get(pair.before.id), self._samples[1].get(pair.after.id)
            if first and second and are_near(first, second, _UNRELATED):
                turned[pair._replace(is_reshaped=False, rearranged="transposed")] = pair
        found, _ = self.measure(list(turned))
        return {turned[distance.pair]: distance for distance in found if distance.relative_error < _UNRELATED}

    def _importance(self, pair: Pair) -> Importance | None:
        """The matrix knows GGUF's names, which either model may have."""
        if self._matrix is None or pair.is_reshaped or pair.rearranged:
            return None
        before, after = self._models
        return self._matrix.importance_of(after, pair.after) or self._matrix.importance_of(before, pair.before)

    # The rest is the evidence that matching/content.py asks for.

    def sample(self, before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
        total = sum(tensor.bytes for tensor in (*before, *after))
        advance = self._meter(total, False) if self._meter and total else lambda _: None
        self._samples = list(map(fingerprints, self._models, self._packings, (before, after), (advance, advance)))

    def look_alike(self, rivals: Rivals) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
        firsts, seconds = (
            [samples[tensor.id] for tensor in tensors if tensor.id in samples]
            for samples, tensors in zip(self._samples, rivals, strict=True)
        )
        return look_alike(firsts, seconds, rounding_between)

    def is_uniform(self, before: Tensor) -> bool:
        return before.id in self._samples[0] and self._samples[0][before.id].is_uniform

    def errors(self, pairs: Sequence[Pair]) -> dict[Pair, float]:
        return {distance.pair: distance.relative_error for distance in self.measure(pairs)[0]}
