"""Why tensors differ by more than their storage explains. Each guess is tried on a few rows, to bound the cost."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.knowledge.steps import MOVES, TRANSPOSE, plan
from tensordoc.numbering import pattern_of
from tensordoc.verdicts.difference.changes import Cause
from tensordoc.verdicts.difference.extent import layers_and_blocks, names_in_both, what_changed
from tensordoc.verdicts.difference.regions import Placed
from tensordoc.verdicts.difference.sides import Sides
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.weights.derived import after_steps
from tensordoc.weights.layers import Layer
from tensordoc.weights.likeness import Likeness

import numpy as np  # isort: skip  (after layers, which explains a missing numpy)

_MOST_KINDS, _MOST_NEIGHBOURS = 16, 8
_LONGEST_VECTOR = 2**15  # whose order is looked for
_REORDERED = "the rows of {} are in another order"
_SHORTEST_ROW = 8  # A shorter one fits too many guesses by chance.
_UNDONE = {"add": "shifted", "multiply": "scaled", **dict.fromkeys(MOVES, "rearranged")}


class _Guess(NamedTuple):
    code: str
    words: str  # The layers take the place of the first braces, and any amount that of the second.
    holds: Callable[[Placed, Likeness], bool]
    amount: Callable[[Likeness], float] | None = None


class _Found(NamedTuple):
    members: list[Placed]
    amounts: list[float]


class Diagnosis:
    def __init__(
        self, sides: Sides, unexplained: Sequence[Placed], compared: Sequence[Placed], is_whole: bool
    ) -> None:
        self._sides, self._unexplained, self._compared, self._is_whole = sides, unexplained, compared, is_whole
        self._neighbours: dict[tuple[str, int], list[Pair]] = defaultdict(list)
        for each in unexplained:
            self._neighbours[each.group.id, each.distance.pair.weights].append(each.distance.pair)

    def causes(self) -> list[Cause]:
        """The worst tensor of each kind of layer gets every guess. Those like it get only the guess that held."""
        kinds: dict[str, list[Placed]] = defaultdict(list)
        for each in sorted(self._unexplained, key=lambda each: each.distance.worst_first()):
            if not each.distance.pair.rearranged and not each.distance.was_zero:
                kinds[pattern_of(each.distance.pair.after.name)].append(each)
        found: dict[tuple[str, str], _Found] = defaultdict(lambda: _Found([], []))
        with np.errstate(all="ignore"):
            for members in list(kinds.values())[:_MOST_KINDS]:
                self._examine(members, found)
        causes = [self._cause(code, words, own) for (code, words), own in found.items()]
        taken = {each.distance.pair for own in found.values() for each in own.members}
        if rest := [each for each in self._unexplained if each.distance.pair not in taken]:
            clause = what_changed(rest, self._compared, self._is_whole, are_all=not taken)
            causes.append(Cause("changed", names_in_both(each.distance.pair for each in rest), clause))
        return causes

    def _examine(self, members: Sequence[Placed], found: dict[tuple[str, str], _Found]) -> None:
        worst, first = members[0], self._likeness(members[0].distance.pair)
        if guess := next((each for each in self._guesses(worst, first) if each.holds(worst, first)), None):
            for member in members:
                likeness = first if member is worst else self._likeness(member.distance.pair)
                if member is worst or guess.holds(member, likeness):
                    found[guess.code, guess.words].members.append(member)
                    found[guess.code, guess.words].amounts.extend([guess.amount(likeness)] if guess.amount else ())
        elif first.width >= _SHORTEST_ROW and (rank := first.rank_of_change()):
            found["low_rank", ""].members.extend(members)
            found["low_rank", ""].amounts.append(rank)

    def _cause(self, code: str, words: str, found: _Found) -> Cause:
        layers, blocks = layers_and_blocks(found.members, self._compared)
        names = names_in_both(each.distance.pair for each in found.members)
        ends = (min(found.amounts), max(found.amounts)) if found.amounts else ()
        amount = " to ".join(dict.fromkeys(wording.number(each, 4 if code == "scaled" else 3) for each in ends))
        if code != "low_rank":
            return Cause(code, names, words.format(layers, amount) + blocks)
        examined = "" if len(found.amounts) == len(found.members) else ", where it is largest"
        clause = f"{layers} changed{blocks}. As after merging a LoRA, the change has rank {amount}{examined}"
        return Cause(code, names, clause)

    def _likeness(self, pair: Pair) -> Likeness:
        layers, source = self._sides.layers(pair), _source_of(pair)
        allowance, found = self._sides.allowance(pair), layers[1 - source]
        rounded = [layers[side] for side in {1 - source, *allowance.coded}]
        if pair.derivation:
            return Likeness(layers[source], found, pair.derivation.shape[-1], rounded, allowance.relative)
        return Likeness(layers[source], found, found.columns, rounded, slack=0.0)

    def _guesses(self, worst: Placed, first: Likeness) -> Iterator[_Guess]:
        if derivation := worst.distance.pair.derivation:
            words = (
                f"the {'rows' if derivation.operation == 'rows' else 'weights'} of {{}} are not {derivation.done}"
            )
            yield _Guess(_UNDONE.get(derivation.operation, "changed"), words, self._is_as_stored)
        if first.actual.size < _SHORTEST_ROW:
            return
        yield _Guess("scaled", "the weights of {} are zero", lambda placed, _: not placed.distance.sums.after)
        yield _Guess("shifted", "the weights of {} are shifted by {}", _is_shifted, Likeness.shift)
        yield _Guess("scaled", "the weights of {} are multiplied by {}", _is_scaled, Likeness.factor)
        yield _Guess("rearranged", "the weights of {} have changed places", self._is_a_neighbour)
        if first.width >= _SHORTEST_ROW:
            words = "the rows of {} are scaled, each by its own factor"
            yield _Guess(
                "scaled", words, lambda _, each: each.is_explained_by(each.wanted * each.factors_of_rows())
            )
        if first.width == 1 and first.height <= _LONGEST_VECTOR:
            yield _Guess(
                "rearranged", _REORDERED, lambda _, each: each.height == first.height and each.is_shuffled()
            )
        elif first.width >= _SHORTEST_ROW and first.is_far:  # These two read the whole tensor again.
            yield _Guess("rearranged", "the weights of {} are transposed", _is_transposed)
            sources = first.sources()

            def has_this_order(_: Placed, each: Likeness) -> bool:
                is_alike = (each.height, each.width) == (first.height, first.width)
                return is_alike and each.is_explained_by(each.rows_of(each.expected, sources))

            yield _Guess("rearranged", _REORDERED, has_this_order)

    def _is_as_stored(self, placed: Placed, likeness: Likeness) -> bool:
        pair = placed.distance.pair
        return _is_layer(self._sides.stored(pair)[_source_of(pair)], likeness)

    def _is_a_neighbour(self, placed: Placed, likeness: Likeness) -> bool:
        pair = placed.distance.pair
        others = [each for each in self._neighbours[placed.group.id, pair.weights] if each is not pair]
        layers = (self._sides.layers(each)[_source_of(pair)] for each in others[:_MOST_NEIGHBOURS])
        return any(_is_layer(layer, likeness) for layer in layers)


def _source_of(pair: Pair) -> int:
    return pair.derivation.side if pair.derivation else 0


def _is_layer(layer: Layer, likeness: Likeness) -> bool:
    is_as_large = layer.rows * layer.columns == likeness.height * likeness.width
    return is_as_large and likeness.is_explained_by(likeness.rows_of(layer))


def _is_shifted(_: Placed, likeness: Likeness) -> bool:
    return likeness.is_explained_by(likeness.wanted + likeness.shift())


def _is_scaled(_: Placed, likeness: Likeness) -> bool:
    return likeness.is_explained_by(likeness.wanted * likeness.factor())


def _is_transposed(_: Placed, likeness: Likeness) -> bool:
    if likeness.height != likeness.width:
        return False
    return _is_layer(
        after_steps(plan([TRANSPOSE], (likeness.height, likeness.width), {}), likeness.expected), likeness
    )
