"""Which tensor of one model is which tensor of another."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Tensor
from tensordoc.structure.groups import Structure

# Labels that converters treat as one layer, tried after equal labels have been paired.
_SAME_LAYER = (
    ("Post-Attention Normalization", "Feed-Forward Network Normalization"),
    ("Pre-Feed-Forward Normalization", "Feed-Forward Network Normalization"),
    ("Feed-Forward Network Expert Router Score Correction", "Expert Router Score Correction"),
    ("Shared Token Embedding", "Token Embedding"),
    ("Embedding Normalization", "Token Embedding Normalization"),
    ("Input Projection", "Input"),
    ("Normalization", "Attention Normalization"),
    ("Feed-Forward Network Normalization", "Layer Output Normalization"),
    ("Output Normalization", "Layer Output Normalization"),
)
_EXPERT = re.compile(r"Expert [0-9]+ ")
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


class _Matcher:
    def __init__(self, before: Checkpoint, after: Checkpoint) -> None:
        self._sides = before, after
        self.left = {tensor.name: tensor for tensor in before.tensors}
        self.right = {tensor.name: tensor for tensor in after.tensors}
        self.pairs: list[Pair] = []

    def pair(self, names: Iterable[tuple[str, str]]) -> int:
        count = len(self.pairs)
        for old, new in names:
            if old in self.left and new in self.right:
                first, second = self.left.pop(old), self.right.pop(new)
                self.pairs.append(Pair(first, second, not self._same_shape(first, second)))
        return len(self.pairs) - count

    def _same_shape(self, first: Tensor, second: Tensor) -> bool:
        before, after = self._sides
        if before.traits.naming == after.traits.naming:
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


def _endings(name: str) -> list[str]:
    """Longest first."""
    pieces = _SEPARATOR.split(name, maxsplit=10)
    return ["".join(pieces[start:]) for start in range(len(pieces))]


def pair_tensors(before: Checkpoint, after: Checkpoint, structures: tuple[Structure, Structure]) -> Pairing:
    matcher = _Matcher(before, after)
    matcher.pair([(name, name) for name in matcher.left])
    merged = _pair_by_label(matcher, *structures) if before.traits.naming != after.traits.naming else []
    renames: list[Rename] = []
    while matcher.left and matcher.right and len(renames) < 16 and (rename := matcher.likeliest_rename()):
        old, new = rename
        count = matcher.pair([(name, new + name[len(old) :]) for name in matcher.left if name.startswith(old)])
        renames.append(Rename(old, new, count))
    pairs = sorted(matcher.pairs, key=lambda pair: pair.after.id)
    return Pairing(pairs, list(matcher.left.values()), list(matcher.right.values()), renames, merged)


def _by_label(structure: Structure) -> dict[tuple[str, str], Tensor]:
    """By block and label, without the wording that only one format has."""
    has_decoder_only = not any(group.label.startswith("Encoder") for group in structure.groups)
    has_encoder_only = not any(group.label.startswith("Decoder") for group in structure.groups)
    lone = "Decoder " if has_decoder_only else "Encoder " if has_encoder_only else ""
    return {
        (
            group.label.removeprefix(lone),
            name.label.replace("Self-Attention", "Attention").removeprefix(lone),
        ): tensor
        for group in structure.groups
        for tensor, name in group.members()
    }


def _pair_by_label(matcher: _Matcher, before: Structure, after: Structure) -> list[tuple[list[Tensor], Tensor]]:
    left, right = _by_label(before), _by_label(after)
    matcher.pair((tensor.name, right[key].name) for key, tensor in left.items() if key in right)
    for first, second in (order for synonyms in _SAME_LAYER for order in (synonyms, synonyms[::-1])):
        others = (((block, label.replace(first, second, 1)), tensor) for (block, label), tensor in left.items())
        matcher.pair((tensor.name, right[key].name) for key, tensor in others if key in right)

    merged = []
    for separate, stacked, pool, other_pool in (
        (left, right, matcher.left, matcher.right),
        (right, left, matcher.right, matcher.left),
    ):
        experts: dict[tuple[str, str], list[Tensor]] = defaultdict(list)
        for (block, label), tensor in separate.items():
            if tensor.name in pool and _EXPERT.search(label):
                experts[block, _EXPERT.sub("Experts ", label)].append(tensor)
        for key, members in experts.items():
            whole = stacked.get(key)
            if whole and whole.name in other_pool and whole.elements == sum(member.elements for member in members):
                merged.append(([pool.pop(member.name) for member in members], other_pool.pop(whole.name)))
    return merged
