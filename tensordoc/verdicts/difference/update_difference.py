"""How the updates of two adapters differ, whatever their dialects, ranks and algorithms."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.verdicts.base_updates import has_swapped_halves
from tensordoc.verdicts.difference.difference import Difference
from tensordoc.verdicts.matching.finder import Finder, FoundLayer, Index
from tensordoc.verdicts.matching.translations import pieces_of
from tensordoc.verdicts.selection import matcher
from tensordoc.weights.matrices import Matrix
from tensordoc.weights.module_updates import Update, UpdateLabel, other_tensors, updates_of
from tensordoc.weights.spectra import Overlap, overlap_of, squared_norm

# Rounding moves a factor by at most half of these, and by a fifth on average. Coarser types are never "the same".
_ROUNDING = {"F32": 2**-17, "F16": 2**-10, "BF16": 2**-7}


@dataclass(frozen=True, eq=False)
class _Layer(FoundLayer):
    update: Update

    @property
    def shape(self) -> tuple[int, int] | None:
        return None if isinstance(self.update.formed, str) else self.update.formed.shape


class _Couple(NamedTuple):
    """One side is empty where its adapter lacks the layer, and has several where the other fuses them."""

    before: Sequence[_Layer]
    after: Sequence[_Layer]
    obstacle: str = ""


class UpdateDistance(NamedTuple):
    before: UpdateLabel | None
    after: UpdateLabel | None
    shown: UpdateLabel  # B's, unless only A has it or B's is the fused one
    overlap: Overlap

    @property
    def rounding(self) -> float:
        """Returns the relative error that storing the factors explains, in the coarsest of their types."""
        tensors = [
            tensor
            for update in (self.before, self.after)
            for part, tensor in (update.module.parts.items() if update else ())
            if part != "alpha"
        ]
        # Factors that another program worked out carry some of float32's error too.
        return max(_ROUNDING.get(tensor.type, _ROUNDING["F32"]) for tensor in tensors)

    @property
    def is_same(self) -> bool:
        return self.overlap.relative_error <= self.rounding


class UpdateDifference:
    def __init__(
        self, before: Analysis, after: Analysis, is_wanted: Callable[[Tensor], bool], meter: Meter | None = None
    ) -> None:
        self._models = before, after
        updates = updates_of(before), updates_of(after)
        # These tensors are in no update, and so in none of the figures.
        self.others = other_tensors(before, updates[0]), other_tensors(after, updates[1])
        self.other_changes: list[str] = []  # those of them that are not shown to be equal
        self.distances: list[UpdateDistance] = []
        self.not_compared: dict[str, str] = {}  # why, by the update's name
        couples = [
            couple
            for couple in self._couples(*map(_layers, updates))
            if any(
                is_wanted(t) for each in (*couple.before, *couple.after) for t in each.update.module.parts.values()
            )
        ]
        work = [sum(each.update.bytes for each in (*couple.before, *couple.after)) for couple in couples]
        is_remote = any(model.checkpoint.files[0].source.remote for model in self._models)
        advance = meter(sum(work), is_remote) if meter and couples else lambda _: None
        compared = 0
        for couple, size in zip(couples, work, strict=True):
            if reason := couple.obstacle or self._obstacle(couple):
                self.not_compared |= {each.update.name: reason for each in couple.after or couple.before}
            else:
                self.distances += _measured(couple)
                compared += _parameters(couple.before)
            advance(size)
        self.total = Overlap.total(distance.overlap for distance in self.distances)
        parameters = sum(_parameters(couple.before) for couple in couples)
        self.share_compared = compared / parameters if parameters else 0.0  # of the parameters of A's updates

    @property
    def is_whole(self) -> bool:
        return bool(self.distances) and not self.not_compared

    @property
    def multiple(self) -> float | None:
        """Returns the one factor that makes every update of A into B's, if there is one."""
        factor = self.total.both / self.total.before if self.total.before else 0.0
        for each in self.distances:
            before, after, _, both = each.overlap
            if not after - 2 * factor * both + factor * factor * before <= each.rounding**2 * after:
                return None
        return factor or None

    def _couples(self, before: list[_Layer], after: list[_Layer]) -> Iterator[_Couple]:
        """Each kind of key works on the layers that the earlier ones left."""
        finder = Finder(after)
        keys: list[tuple[Callable[[_Layer], str], Callable[[_Layer], str]]] = [
            (lambda each: finder.key(each, "translation"),) * 2,
            (lambda each: each.address.path, lambda each: each.address.shorter),
            (lambda each: each.address.shorter, lambda each: each.address.path),
        ]
        if self._is_converted:
            keys += [
                (lambda each: finder.key(each, "terms"),) * 2,
                (lambda each: finder.key(each, "layer id"),) * 2,
            ]
        for of_before, of_after in keys:
            couples = list(_by_keys(_index(before, of_before), _index(after, of_after)))
            taken = {each for couple in couples for each in (*couple.before, *couple.after)}
            before, after = ([each for each in side if each not in taken] for side in (before, after))
            yield from couples
        dialects = {model.adapter and model.adapter.dialect for model in self._models}
        in_doubt = _look_alike(before, after) if len(dialects) > 1 else set()
        for couple in (*(_Couple([each], []) for each in before), *(_Couple([], [each]) for each in after)):
            is_doubtful = not in_doubt.isdisjoint((*couple.before, *couple.after))
            yield couple._replace(obstacle="the names cannot be translated") if is_doubtful else couple

    @property
    def _is_converted(self) -> bool:
        return self._models[0].has_llama_cpp_names != self._models[1].has_llama_cpp_names

    def _obstacle(self, couple: _Couple) -> str:
        layers = (*couple.before, *couple.after)
        for each in layers:
            if isinstance(reason := each.update.matrix(), str):
                return reason
        if not (couple.before and couple.after):
            return ""
        shapes = [[each.shape for each in side if each.shape] for side in (couple.before, couple.after)]
        heights, widths = (
            {sum(rows for rows, _ in side) for side in shapes},
            {w for side in shapes for _, w in side},
        )
        if len(heights) > 1 or len(widths) > 1:
            return "the two are for layers of different shapes"
        if has_swapped_halves(*(each.name for each in layers)) or self._is_rearranged(layers):
            return "a converter may have put the rows in another order"
        return ""

    def _is_rearranged(self, layers: Sequence[_Layer]) -> bool:
        if not self._is_converted:
            return False
        architecture = next(model for model in self._models if model.has_llama_cpp_names).design.architecture
        if architecture is None or architecture.converter is None or len(layers) > 2:
            return True
        names = [f"{each.name}.{each.update.target}" for each in layers]
        treated = [each.names for each in architecture.converter.treatments]
        treated += [re.escape(each.target) for each in architecture.converter.origins]
        return any(re.search(pattern, name) for pattern in treated for name in names)


def difference_of_updates(diff: Difference, meter: Meter | None) -> UpdateDifference:
    """The comparison of the stored tensors gives the selection, and settles the tensors that are in no update."""
    matchers = list(map(matcher, diff.patterns))

    def is_wanted(tensor: Tensor) -> bool:
        return not matchers or any(matches(tensor.name) for matches in matchers)

    found = UpdateDifference(diff.models[0].analysis, diff.models[1].analysis, is_wanted, meter)
    equal = [distance.pair for distance in diff.distances if distance.is_unchanged]
    settled = {pair.before.id for pair in equal}, {pair.after.id for pair in equal}
    changed = (t for own, ids in zip(found.others, settled, strict=True) for t in own if t.id not in ids)
    found.other_changes = list(dict.fromkeys(tensor.name for tensor in changed if is_wanted(tensor)))
    return found


def _layers(updates: list[Update]) -> list[_Layer]:
    return [_Layer(each.module.name, each.module.group, each.module.meaning, each) for each in updates]


def _parameters(layers: Sequence[_Layer]) -> int:
    return sum(tensor.elements for each in layers for tensor in each.update.module.parts.values())


def _index(layers: list[_Layer], key_of: Callable[[_Layer], str]) -> Index[_Layer]:
    return Index(
        layers, lambda each: (key := key_of(each)) and f"{each.address.component.id} {each.update.target} {key}"
    )


def _by_keys(before: Index[_Layer], after: Index[_Layer]) -> Iterator[_Couple]:
    """A fused layer goes with those that hold its pieces."""
    taken: set[_Layer] = set()
    sides = [(key, before, after) for key in before.layers] + [(key, after, before) for key in after.layers]
    for key, own, other in sorted(sides, key=lambda side: -len(pieces_of(side[0]))):
        pieces = pieces_of(key)
        holders = list(dict.fromkeys(other.holders[piece] for piece in pieces if piece in other.holders))
        whole, parts = own.layers[key], [layer for holder in holders for layer in other.layers[holder]]
        if not parts or len(whole) > 1 or len(parts) > len(holders) or not taken.isdisjoint((*whole, *parts)):
            continue
        taken.update(whole, parts)
        is_covered = pieces == tuple(piece for holder in holders for piece in pieces_of(holder))
        obstacle = "" if is_covered else "one adapter changes a fused layer, and the other only a part of it"
        yield _Couple(whole, parts, obstacle) if own is before else _Couple(parts, whole, obstacle)


def _look_alike(before: list[_Layer], after: list[_Layer]) -> set[_Layer]:
    """Returns the unpaired layers that may be one layer under two names, and so must not count as zero."""
    in_doubt: set[_Layer] = set()
    for own, other in ((before, after), (after, before)):
        kinds = defaultdict(set)
        for each in other:
            kinds[each.shape and each.shape[1]].add(each.meaning.area if each.meaning.layer else None)
        for each in own:
            alike = kinds[each.shape and each.shape[1]]
            if alike and (each.meaning.layer is None or {None, each.meaning.area} & alike):
                in_doubt.add(each)
    return in_doubt


def _matrices(layers: Sequence[_Layer]) -> list[Matrix]:
    return [matrix for each in layers if isinstance(matrix := each.update.matrix(), Matrix)]


def _measured(couple: _Couple) -> Iterator[UpdateDistance]:
    before, after = _matrices(couple.before), _matrices(couple.after)
    if not (before and after):
        update, squares = (couple.before or couple.after)[0].update.label, squared_norm((before or after)[0])
        if before:
            yield UpdateDistance(update, None, update, Overlap(before=squares, change=squares))
        else:
            yield UpdateDistance(None, update, update, Overlap(after=squares, change=squares))
        return
    is_b_fused = len(before) > 1
    start, fused = 0, (after if is_b_fused else before)[0]
    for layer, matrix in zip(*((couple.before, before) if is_b_fused else (couple.after, after)), strict=True):
        piece, own = fused.part(slice(start, start + matrix.rows)), layer.update.label
        start += matrix.rows
        if is_b_fused:
            yield UpdateDistance(own, couple.after[0].update.label, own, overlap_of(matrix, piece))
        else:
            yield UpdateDistance(couple.before[0].update.label, own, own, overlap_of(piece, matrix))
