"""Which tensor of one model is which tensor of another."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Tensor
from tensordoc.structure.groups import Structure
from tensordoc.structure.vocabulary import Terms

# Terms that converters treat as one layer, tried after equal ones have been paired.
_SAME_LAYER = (
    ("post_attention normalization", "feed_forward normalization"),
    ("pre_feed_forward normalization", "feed_forward normalization"),
    ("feed_forward expert_router score correction", "expert_router score correction"),
    ("shared token_embedding", "token_embedding"),
    ("embedding normalization", "token_embedding normalization"),
    ("input projection", "input"),
    ("normalization", "attention normalization"),
    ("feed_forward normalization", "layer output normalization"),
    ("output normalization", "layer output normalization"),
)
_OLD_SPELLINGS = {"gamma": "weight", "beta": "bias"}
_SEPARATOR = re.compile(r"(?<=[._/])")


class Pair(NamedTuple):
    before: Tensor
    after: Tensor
    is_reshaped: bool


class Rename(NamedTuple):
    before: str  # a prefix
    after: str
    tensors: int


class Pairing(NamedTuple):
    pairs: list[Pair]
    removed: list[Tensor]
    added: list[Tensor]
    renames: list[Rename]
    merged: list[tuple[list[Tensor], Tensor]]  # separate experts, and the one tensor that stacks them
    respelled: int  # pairs that are gamma or beta on one side, and weight or bias on the other


class _Meaning(NamedTuple):
    """What is left of a tensor's name without the habits of its format."""

    stack: Terms
    block: int | None
    terms: Terms
    part: str
    expert: int | None


class _Matcher:
    def __init__(self, before: Checkpoint, after: Checkpoint) -> None:
        self._sides = before, after
        self.left = {tensor.name: tensor for tensor in before.tensors}
        self.right = {tensor.name: tensor for tensor in after.tensors}
        self.pairs: list[Pair] = []
        self.respelled = 0

    def pair(self, names: Iterable[tuple[str, str]]) -> int:
        count = len(self.pairs)
        for old, new in names:
            if old in self.left and new in self.right:
                first, second = self.left.pop(old), self.right.pop(new)
                self.pairs.append(Pair(first, second, not self._same_shape(first, second)))
        return len(self.pairs) - count

    def pair_by_prefix(self, old: str, new: str) -> int:
        """Those left whose names are the same but for this change of prefix, or but for that and their spelling."""
        wanted = [(name, new + name[len(old) :]) for name in self.left if name.startswith(old)]
        count = self.pair(wanted)
        by_spelling = {_respelled(name): name for name in self.right}
        respelled = self.pair((name, by_spelling.get(_respelled(other), other)) for name, other in wanted)
        self.respelled += respelled
        return count + respelled

    def _same_shape(self, first: Tensor, second: Tensor) -> bool:
        before, after = self._sides
        if before.traits.naming == after.traits.naming:
            if before.traits.has_details or after.traits.has_details:
                return before.torch_shape(first) == after.torch_shape(second)
            return first.shape == second.shape
        # Converters drop and add axes of length 1.
        return [n for n in before.torch_shape(first) if n != 1] == [n for n in after.torch_shape(second) if n != 1]

    def likeliest_rename(self) -> tuple[str, str] | None:
        """The change of prefix that pairs the most tensors of equal shape, if it is more than chance."""
        by_ending: dict[str, list[Tensor]] = defaultdict(list)
        for tensor in self.right.values():
            for ending in _endings(tensor.name):
                by_ending[ending].append(tensor)
        votes: Counter[tuple[str, str]] = Counter()
        for old in self.left.values():
            ending = next((ending for ending in _endings(old.name) if ending in by_ending), "")
            if ending and len(candidates := by_ending[ending]) == 1 and self._same_shape(old, candidates[0]):
                votes[old.name.removesuffix(ending), candidates[0].name.removesuffix(ending)] += 1
        for (old_prefix, new_prefix), count in votes.most_common(1):
            is_whole_name = count == len(self.left) == len(self.right) and not (old_prefix and new_prefix)
            is_inside_a_block = re.search(r"\.[0-9]+\.", old_prefix) and re.search(r"\.[0-9]+\.", new_prefix)
            if (count > 1 and not is_inside_a_block) or is_whole_name:
                return old_prefix, new_prefix
        return None


def _respelled(name: str) -> str:
    """BERT's first checkpoints call a norm's weight and bias gamma and beta."""
    module, dot, part = name.rpartition(".")
    return module + dot + _OLD_SPELLINGS.get(part, part)


def _endings(name: str) -> list[str]:
    """Longest first."""
    pieces = _SEPARATOR.split(name, maxsplit=10)
    return ["".join(pieces[start:]) for start in range(len(pieces))]


def pair_tensors(before: Checkpoint, after: Checkpoint, structures: tuple[Structure, Structure]) -> Pairing:
    matcher = _Matcher(before, after)
    if before.traits.has_details or after.traits.has_details:  # An exporter numbers anonymous weights anew.
        by_path = {tensor.path: tensor.name for tensor in after.tensors}
        matcher.pair([(tensor.name, by_path.get(tensor.path, "")) for tensor in before.tensors])
    matcher.pair_by_prefix("", "")
    merged = _pair_by_meaning(matcher, *structures) if before.traits.naming != after.traits.naming else []
    renames: list[Rename] = []
    while matcher.left and matcher.right and len(renames) < 16 and (rename := matcher.likeliest_rename()):
        old, new = rename
        count = matcher.pair_by_prefix(old, new)
        renames.append(Rename(old, new, count))
    pairs = sorted(matcher.pairs, key=lambda pair: pair.after.id)
    return Pairing(
        pairs=pairs,
        removed=_without_tied(matcher.left.values(), [pair.before for pair in pairs]),
        added=_without_tied(matcher.right.values(), [pair.after for pair in pairs]),
        renames=renames,
        merged=merged,
        respelled=matcher.respelled,
    )


def _without_tied(unpaired: Iterable[Tensor], paired: list[Tensor]) -> list[Tensor]:
    """safetensors keeps only one name of a tied weight, and has lost nothing by that."""
    kept = {tensor.details.tied_to or tensor.name for tensor in paired}
    return [tensor for tensor in unpaired if (tensor.details.tied_to or tensor.name) not in kept]


def _by_meaning(structure: Structure) -> dict[_Meaning, Tensor]:
    halves = {group.terms[0] for group in structure.groups if group.terms} & {"encoder", "decoder"}
    implied = set() if len(halves) == 2 else halves or {"decoder"}  # Only one format names a lone half.

    def plain(terms: Terms) -> Terms:
        terms = terms[1:] if terms and terms[0] in implied else terms
        return tuple("attention" if term == "self_attention" else term for term in terms)

    found: dict[_Meaning, Tensor] = {}
    for group in structure.groups:
        for tensor, name in group.members():
            meaning = _Meaning(
                stack=plain(group.terms),
                block=group.number,
                terms=plain(name.terms),
                part=name.part,
                expert=name.expert,
            )
            found.setdefault(meaning, tensor)
    return found


def _replaced(meaning: _Meaning, old: Terms, new: Terms) -> _Meaning:
    terms = meaning.terms
    for start in range(len(terms)):
        if terms[start : start + len(old)] == old:
            return meaning._replace(terms=terms[:start] + new + terms[start + len(old) :])
    return meaning


def _pair_by_meaning(matcher: _Matcher, before: Structure, after: Structure) -> list[tuple[list[Tensor], Tensor]]:
    left, right = _by_meaning(before), _by_meaning(after)
    matcher.pair((tensor.name, right[key].name) for key, tensor in left.items() if key in right)
    for synonyms in _SAME_LAYER:
        first, second = (tuple(terms.split()) for terms in synonyms)
        for old, new in ((first, second), (second, first)):
            others = [
                (_replaced(key, old, new), tensor) for key, tensor in left.items() if tensor.name in matcher.left
            ]
            matcher.pair((tensor.name, right[key].name) for key, tensor in others if key in right)

    merged = []
    for separate, stacked, pool, other_pool in (
        (left, right, matcher.left, matcher.right),
        (right, left, matcher.right, matcher.left),
    ):
        experts: dict[_Meaning, list[Tensor]] = defaultdict(list)
        for key, tensor in separate.items():
            if tensor.name in pool and key.expert is not None:
                experts[_replaced(key, ("expert", str(key.expert)), ("experts",))._replace(expert=None)].append(
                    tensor
                )
        for key, members in experts.items():
            whole = stacked.get(key)
            if whole and whole.name in other_pool and whole.elements == sum(member.elements for member in members):
                merged.append(([pool.pop(member.name) for member in members], other_pool.pop(whole.name)))
    return merged
