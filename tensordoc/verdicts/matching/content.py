"""Pairing tensors that have no names in common, by their shapes and values.

A few sampled values find a tensor's candidates, and a full comparison confirms them. A tensor is paired only if it
has one candidate left, which has no other. Its partner's module then settles those that values cannot, such as a
bias that is all zeros.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.verdicts.matching.tensors import Pairing

# This is the most that storing a tensor in each type changes it, as a relative error.
_ROUNDING = {"F32": 2**-24, "F16": 2**-11, "BF16": 2**-8, "Q8_0": 2**-6, "F8_E4M3": 2**-4, "F8_E5M2": 2**-3}
_MOST_CANDIDATES = 16  # Each costs a full comparison.


def rounding_between(first: str, second: str) -> float:
    """Returns the greatest relative error that the change between two types explains."""
    return 0.0 if first == second else _ROUNDING.get(first, 0.0) + _ROUNDING.get(second, 0.0)


class Rivals(NamedTuple):
    """Rivals are the tensors of each model that could be partners, to judge by their shapes."""

    before: list[Tensor]
    after: list[Tensor]


class WeightReader(Protocol):
    """The caller supplies this reader, so that matching can ask about values without reading any file itself."""

    def sample(self, before: Sequence[Tensor], after: Sequence[Tensor]) -> None: ...

    def look_alike(self, rivals: Rivals) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
        """Yields tensors of the first model that have equal samples, with those of the second that agree."""

    def is_uniform(self, before: Tensor) -> bool: ...

    def errors(self, pairs: Sequence[Pair]) -> dict[Pair, float]:
        """Returns relative errors, from all of their values. A pair that cannot be compared is left out."""


def pair_by_content(pairing: Pairing, evidence: WeightReader, is_wanted: Callable[[Tensor], bool]) -> int:
    """Adds pairs to the pairing, and returns how many tensors had candidates that values could not tell apart.

    Only the modules that hold a wanted tensor are read in full.
    """
    models = pairing.models
    by_shape = _rivals(models, pairing.removed, pairing.added)
    if not by_shape:
        return 0
    evidence.sample(*([tensor for rivals in by_shape for tensor in rivals[side]] for side in (0, 1)))
    wanted = {module_of(tensor) for tensor in (*pairing.removed, *pairing.added) if is_wanted(tensor)}

    def is_worth_reading(before: Tensor, after: Tensor) -> bool:
        return module_of(before) in wanted or module_of(after) in wanted

    # Unrelated tensors are often both all zeros or all ones, so such a match proves nothing.
    telling = [each._replace(before=[t for t in each.before if not evidence.is_uniform(t)]) for each in by_shape]
    found, contested = _only_candidates(models, telling, evidence, is_worth_reading)
    pairing.add(found)

    modules = _partner_modules(found)
    pairing.add(_namesakes(_rivals_within(modules, pairing), models))
    settled, _ = _only_candidates(models, _rivals_within(modules, pairing), evidence, is_worth_reading)
    pairing.add(pair._replace(basis="module") for pair in settled)

    return sum(
        is_wanted(tensor) and (tensor.id in contested or evidence.is_uniform(tensor))
        for rivals in _rivals(models, pairing.removed, pairing.added)
        for tensors, candidates in evidence.look_alike(rivals)
        if candidates
        for tensor in tensors
    )


def module_of(tensor: Tensor) -> str:
    return tensor.name.replace("/", ".").rpartition(".")[0]


def _last_word(tensor: Tensor) -> str:
    return tensor.name[len(module_of(tensor)) + 1 :]


def _rivals(models: Sequence[Checkpoint], before: Iterable[Tensor], after: Iterable[Tensor]) -> list[Rivals]:
    by_shape: dict[tuple[int, ...], Rivals] = defaultdict(lambda: Rivals([], []))
    for side, tensors in enumerate((before, after)):
        for tensor in tensors:
            shape = without_ones(models[side].torch_shape(tensor))
            if not tensor.details.tied_to:  # It has the same bytes as another, which stands for both.
                by_shape[tuple(sorted(shape)) if len(shape) == 2 else shape][side].append(tensor)
    return [rivals for rivals in by_shape.values() if rivals.before and rivals.after]


def _only_candidates(
    models: Sequence[Checkpoint],
    all_rivals: Sequence[Rivals],
    evidence: WeightReader,
    is_worth_reading: Callable[[Tensor, Tensor], bool],
) -> tuple[list[Pair], set[int]]:
    """Returns the pairs that are equal, where neither tensor may be equal to any other.

    Also returns the ids of the first model's tensors that may have a partner, but not one that is certain.
    """
    ways: list[list[Pair]] = []  # for each candidate, the ways in which it could be equal
    unread_firsts: set[int] = set()  # the ids of candidates that are neither confirmed nor ruled out
    unread_seconds: set[int] = set()
    for rivals in all_rivals:
        for alike, candidates in evidence.look_alike(rivals):
            is_few = len(candidates) <= _MOST_CANDIDATES
            unread = set()
            for before in alike if candidates else ():
                if is_few and any(is_worth_reading(before, each) for each in candidates):
                    ways += [_ways_to_pair(models, before, after) for after in candidates]
                else:
                    unread.add(before.id)
            unread_firsts |= unread
            unread_seconds.update(after.id for after in candidates if unread)

    equal = _confirmed(ways, evidence)
    firsts, seconds = Counter(pair.before.id for pair in equal), Counter(pair.after.id for pair in equal)
    certain = [
        pair
        for pair in equal
        if firsts[pair.before.id] == seconds[pair.after.id] == 1 and pair.after.id not in unread_seconds
    ]
    return certain, {*firsts, *unread_firsts} - {pair.before.id for pair in certain}


def _confirmed(ways: list[list[Pair]], evidence: WeightReader) -> list[Pair]:
    """Returns, for each candidate, the first of its possible pairings in which the values are equal."""
    equal: list[Pair] = []
    while ways:
        errors = evidence.errors([first for first, *_ in ways])
        untried = []
        for pair, *others in ways:
            if pair in errors and errors[pair] <= rounding_between(pair.before.type, pair.after.type):
                equal.append(pair._replace(basis="rounded") if errors[pair] else pair)
            elif others:
                untried.append(others)
        ways = untried
    return equal


def _ways_to_pair(models: Sequence[Checkpoint], before: Tensor, after: Tensor) -> list[Pair]:
    """A square matrix may be equal as it is, or transposed."""
    first, second = without_ones(models[0].torch_shape(before)), without_ones(models[1].torch_shape(after))
    pair = Pair(before, after, is_reshaped=False, basis="values")
    ways = [pair] if first == second else []
    if len(first) == 2 and first == second[::-1]:
        ways.append(pair._replace(rearranged="transposed"))
    return ways


def _partner_modules(pairs: Sequence[Pair]) -> dict[str, str]:
    """Returns the modules whose paired tensors are all in one module of the other model."""
    links = {(module_of(pair.before), module_of(pair.after)) for pair in pairs}
    firsts, seconds = Counter(first for first, _ in links), Counter(second for _, second in links)
    return {first: second for first, second in links if first and second and firsts[first] == seconds[second] == 1}


def _rivals_within(modules: dict[str, str], pairing: Pairing) -> list[Rivals]:
    before, after = defaultdict(list), defaultdict(list)
    for tensor in pairing.removed:
        before[module_of(tensor)].append(tensor)
    for tensor in pairing.added:
        after[module_of(tensor)].append(tensor)
    return [
        rivals
        for first, second in modules.items()
        for rivals in _rivals(pairing.models, before[first], after[second])
    ]


def _namesakes(all_rivals: Sequence[Rivals], models: Sequence[Checkpoint]) -> Iterator[Pair]:
    """Pairs the tensors of two partner modules that have one shape and end in the same word, such as bias."""
    for rivals in all_rivals:
        by_word = {_last_word(after): after for after in rivals.after}
        for before in rivals.before:
            after = by_word.pop(_last_word(before), None)
            if after and models[0].torch_shape(before) == models[1].torch_shape(after):
                yield Pair(before, after, is_reshaped=False, basis="module")
