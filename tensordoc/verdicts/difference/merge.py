"""A base with an adapter's updates added, which is what a merged model should be."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.errors import TensordocError
from tensordoc.model import Tensor
from tensordoc.verdicts.base_updates import pair_with_base
from tensordoc.verdicts.difference.changes import Cause, Distance
from tensordoc.verdicts.difference.extent import layers_and_blocks, listed, names_in_both
from tensordoc.verdicts.difference.regions import Placed
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.verdicts.matching.prefixes import address_of
from tensordoc.verdicts.matching.views import unreadable
from tensordoc.weights.derived import with_added
from tensordoc.weights.layers import Layer, layer_of, reader_of
from tensordoc.weights.matrices import Matrix
from tensordoc.weights.module_updates import other_tensors, updates_of

_CONVERTED = "a converter stands between the adapter and the base"
_MULTIPLES = {0: "was not merged", 2: "was merged twice", -1: "was subtracted"}
_NEAR = 0.05
_IN_PIECES = "an update of a fused tensor is not compared with its pieces"


class Merge:
    def __init__(self, adapter: Analysis, base: Analysis) -> None:
        if adapter.adapter is None:
            cause = "this is no adapter. Give --adapter the LoRA that was merged, and name the base first."
            raise TensordocError(cause, path=adapter.checkpoint.path)
        self._adapter, self._base = adapter, base
        self._additions: dict[int, list[tuple[slice, Matrix]]] = defaultdict(list)
        reasons: dict[str, list[str]] = defaultdict(list)
        updates = updates_of(adapter)
        for name, place in pair_with_base(adapter, updates, [base]).items():
            if isinstance(place, str) or place.is_rearranged:
                reasons[place if isinstance(place, str) else _CONVERTED].append(name)
            else:
                for tensor, rows, change in place.additions:
                    self._additions[tensor.id].append((rows, change))
        self._replacements: dict[int, Tensor] = {}
        for tensor, replaced in self._saved_layers(other_tensors(adapter, updates)):
            if replaced is None:
                reasons["no layer of the base was found for it"].append(tensor.name)
            elif replaced.elements != tensor.elements and replaced.id not in base.packing.packed:
                reasons["the adapter has a resized copy of it"].append(replaced.name)
            else:
                self._replacements[replaced.id] = tensor
        self.doubts = [f"the update of {listed(names)} is unknown, since {why}" for why, names in reasons.items()]

    def _saved_layers(self, tensors: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor | None]]:
        """An adapter may hold whole layers, which replace those of the base."""
        by_path = (
            {address_of(tensor.path).path: tensor for tensor in self._base.checkpoint.tensors} if tensors else {}
        )
        for tensor in tensors:
            yield tensor, by_path.get(address_of(tensor.path.replace(".modules_to_save", "")).path)

    def applied_to(self, pair: Pair) -> Pair:
        base, additions = pair.before, self._additions.get(pair.before.id, [])
        saved = self._replacements.get(base.id)
        if not (additions or saved):
            return pair
        if pair.before_index or pair.rearranged:
            return pair._replace(before=unreadable(base, _IN_PIECES))
        if saved is None:
            return pair._replace(merge=partial(with_added, additions))
        layer = layer_of(self._adapter.checkpoint, self._adapter.packing, saved)
        if isinstance(layer, str) or saved.weights != base.weights:
            reason = layer if isinstance(layer, str) else "the adapter has a resized copy of it"
            return pair._replace(before=unreadable(base, reason), is_reshaped=False)
        return pair._replace(merge=partial(self._replaced, saved, additions))

    def _replaced(self, saved: Tensor, additions: Sequence[tuple[slice, Matrix]], _: Layer) -> Layer:
        return with_added(additions, reader_of(self._adapter.checkpoint, self._adapter.packing, saved))


def strength_in(distances: Sequence[Distance]) -> float | None:
    """Returns the multiple of the update that best fits what was really added to the base."""
    sums = [each.sums for each in distances if each.pair.merge and not each.non_finite]
    update = sum(each.update for each in sums)
    return sum(each.merged for each in sums) / update if 0 < update < math.inf else None


def doubt_of(distances: Sequence[Distance]) -> float:
    """Returns the standard error of that strength, taking all that differs for noise."""
    update = sum(each.sums.update for each in distances)
    noise = sum(each.sums.change for each in distances) / sum(each.pair.weights for each in distances)
    return math.sqrt(noise / update) if update else math.inf


def wrongly_merged(compared: Sequence[Placed]) -> tuple[Cause | None, list[Placed]]:
    """Returns the cause, and its tensors, if the update was not added just once."""
    merged = [each for each in compared if each.distance.sums.update and not each.distance.non_finite]
    suspects = [each for each in merged if not each.distance.is_unchanged]
    if not suspects or not _is_off([each.distance for each in suspects], errors=5):
        return None, []
    whole = strength_in([each.distance for each in merged]) or 0.0
    alone = [each for each in suspects if _is_off([each.distance], errors=2)] or suspects
    strength = strength_in([each.distance for each in alone]) or 0.0
    how = next((words for multiple, words in _MULTIPLES.items() if abs(strength - multiple) < _NEAR), "")
    names = names_in_both(each.distance.pair for each in alone)
    wrong = {each.distance.pair for each in alone}
    rest = strength_in([each.distance for each in merged if each.distance.pair not in wrong])
    if (rest or 0.0) < 0.5 or (abs(whole - strength) < _NEAR and 2 * len(alone) > len(merged)):
        clause = f"the adapter {how}" if how else f"B has {wording.number(whole, 3)} times the adapter's update"
        return Cause("scaled", names, clause), suspects
    layers, blocks = layers_and_blocks(alone, compared)
    how = how or f"is there at {wording.number(strength, 3)} times its strength"
    return Cause(
        "scaled", names, f"the adapter was merged only in part. Its update of {layers} {how}{blocks}"
    ), alone


def _is_off(distances: Sequence[Distance], errors: float) -> bool:
    return abs((strength_in(distances) or 0.0) - 1) > _NEAR + errors * min(doubt_of(distances), _NEAR * 4)
