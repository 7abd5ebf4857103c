"""Pairing all the tensors of two models. Each strategy works on those that the earlier ones left."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.matching.finder import Finder, Index, Layer
from tensordoc.matching.prefixes import likeliest_rename
from tensordoc.model import Tensor
from tensordoc.structure.groups import Structure, module_path

# Terms that converters treat as one layer. Each first is read as its second, once equal ones have been paired.
_SAME_LAYER = (
    ("post_attention normalization", "feed_forward normalization"),
    ("pre_feed_forward normalization", "feed_forward normalization"),
    ("feed_forward expert_router score correction", "expert_router score correction"),
    ("shared token_embedding", "token_embedding"),
    ("token_embedding normalization", "embedding normalization"),
    ("input projection", "input"),
    ("attention normalization", "normalization"),
    ("layer output normalization", "feed_forward normalization"),
    ("layer output normalization", "output normalization"),
)
_OLD_SPELLINGS = {"gamma": "weight", "beta": "bias"}  # of a norm's parts, in BERT's first checkpoints
_MOST_RENAMES = 16


class Pair(NamedTuple):
    before: Tensor
    after: Tensor
    is_reshaped: bool


class Rename(NamedTuple):
    before: str  # a prefix
    after: str
    tensors: int


Join = tuple[list[Tensor], Tensor]  # several tensors of either model, and the one of the other that holds them all


@dataclass(frozen=True, eq=False)
class _Stored(Layer):
    """One of a layer's tensors."""

    tensor: Tensor
    unpaired: dict[str, Tensor]  # what is left of its model

    @property
    def is_unpaired(self) -> bool:
        return self.tensor.name in self.unpaired


class Pairing:
    def __init__(self, before: Checkpoint, after: Checkpoint, structures: tuple[Structure, Structure]) -> None:
        self._before, self._after, self._structures = before, after, structures
        self._left = {tensor.name: tensor for tensor in before.tensors}
        self._right = {tensor.name: tensor for tensor in after.tensors}
        self.pairs: list[Pair] = []
        self.renames: list[Rename] = []
        self.merged: list[Join] = []  # experts
        self.fused: list[Join] = []  # such as query, key and value
        self.respelled = 0  # pairs that are gamma or beta in one model, and weight or bias in the other

        if before.traits.has_details or after.traits.has_details:  # An exporter numbers anonymous weights anew.
            by_path = {tensor.path: tensor.name for tensor in after.tensors}
            self._pair((tensor.name, by_path.get(tensor.path, "")) for tensor in before.tensors)
        self._pair_by_prefix("", "")
        # Any two blocks have a query, so meaning counts only across formats. There a prefix that fits is chance.
        across_formats = before.traits.naming != after.traits.naming
        if across_formats:
            self._pair_across_dialects(by_meaning=True)
        self._find_renames()
        self.translated = 0 if across_formats else self._pair_across_dialects(by_meaning=False)

        self.pairs.sort(key=lambda pair: pair.after.id)
        self.removed = _without_tied(self._left.values(), [pair.before for pair in self.pairs])
        self.added = _without_tied(self._right.values(), [pair.after for pair in self.pairs])

    def _pair(self, names: Iterable[tuple[str, str]]) -> int:
        count = len(self.pairs)
        for old, new in names:
            if old in self._left and new in self._right:
                first, second = self._left.pop(old), self._right.pop(new)
                self.pairs.append(Pair(first, second, not self._same_shape(first, second)))
        return len(self.pairs) - count

    def _same_shape(self, first: Tensor, second: Tensor) -> bool:
        before, after = self._before, self._after
        if before.traits.naming == after.traits.naming:
            if before.traits.has_details or after.traits.has_details:
                return before.torch_shape(first) == after.torch_shape(second)
            return first.shape == second.shape
        # Converters drop and add axes of length 1.
        return [n for n in before.torch_shape(first) if n != 1] == [n for n in after.torch_shape(second) if n != 1]

    def _pair_by_prefix(self, old: str, new: str) -> int:
        wanted = [(name, new + name[len(old) :]) for name in self._left if name.startswith(old)]
        count = self._pair(wanted)
        by_spelling = {_respelled(name): name for name in self._right}
        respelled = self._pair((name, by_spelling.get(_respelled(other), other)) for name, other in wanted)
        self.respelled += respelled
        return count + respelled

    def _find_renames(self) -> None:
        while self._left and self._right and len(self.renames) < _MOST_RENAMES:
            prefixes = likeliest_rename(self._left, self._right, self._same_shape)
            if prefixes is None:
                break
            self.renames.append(Rename(*prefixes, tensors=self._pair_by_prefix(*prefixes)))

    def _pair_across_dialects(self, by_meaning: bool) -> int:
        """Returns how many pairs it made."""
        if not (self._left and self._right):
            return 0
        count = len(self.pairs)
        before, after = map(_unpaired, self._structures, (self._left, self._right))
        finder = Finder(after)
        keys: list[Callable[[_Stored], str]] = [partial(_translation_key, finder)]
        if by_meaning:
            keys += [partial(_terms_key, finder, ("", "")), partial(_experts_key, finder)]
            keys += [partial(_terms_key, finder, synonyms) for synonyms in _SAME_LAYER]
        for key_of in keys:
            left, right = (Index([each for each in model if each.is_unpaired], key_of) for model in (before, after))
            for key, (first, *others) in left.layers.items():
                seconds = right.layers.get(key, [])
                if len(seconds) == 1 and not others:
                    self._pair([(first.tensor.name, seconds[0].tensor.name)])
            self._join(left, right)
            self._join(right, left)
        return len(self.pairs) - count

    def _join(self, wholes: Index[_Stored], pieces: Index[_Stored]) -> None:
        for key, (whole, *others) in wholes.layers.items():
            members = [member for holder in dict.fromkeys(pieces.find(key)) for member in pieces.layers[holder]]
            if others or len(members) < 2 or not all(each.is_unpaired for each in (whole, *members)):
                continue
            if whole.tensor.elements == sum(member.tensor.elements for member in members):
                *separate, joined = (each.unpaired.pop(each.tensor.name) for each in (*members, whole))
                joins = self.fused if members[0].meaning.expert is None else self.merged
                joins.append((separate, joined))


def _unpaired(structure: Structure, unpaired: dict[str, Tensor]) -> list[_Stored]:
    return [
        _Stored(module_path(tensor, ending, name) if name.part else tensor.path, group, name, tensor, unpaired)
        for group in structure.groups
        for (tensor, name), ending in zip(group.members(), group.endings, strict=True)
        if tensor.name in unpaired
    ]


def _translation_key(finder: Finder[_Stored], stored: _Stored) -> str:
    is_norms_scale = stored.meaning.layer == "norm" and stored.meaning.part == "scale"  # Flux's word for a weight
    part = "weight" if is_norms_scale else stored.meaning.part
    return f"{stored.address.component.id} {part} {finder.key(stored, 'translation')}"


def _stack_and_part(finder: Finder[_Stored], stored: _Stored) -> str:
    return " ".join(
        [*(term for term in stored.group.terms if term not in finder.implied_terms), stored.meaning.part]
    )


def _terms_key(finder: Finder[_Stored], synonyms: tuple[str, str], stored: _Stored) -> str:
    old, new = synonyms
    terms = f"{finder.key(stored, 'terms')} ".replace(f" {old} ", f" {new} ", 1)
    return f"{_stack_and_part(finder, stored)} {terms}"


def _experts_key(finder: Finder[_Stored], stored: _Stored) -> str:
    return (
        f"{_stack_and_part(finder, stored)} {finder.key(stored, 'layer id')}"
        if stored.meaning.area == "expert"
        else ""
    )


def _respelled(name: str) -> str:
    module, dot, part = name.rpartition(".")
    return module + dot + _OLD_SPELLINGS.get(part, part)


def _without_tied(unpaired: Iterable[Tensor], paired: list[Tensor]) -> list[Tensor]:
    """safetensors keeps only one name of a tied weight, and has lost nothing by that."""
    kept = {tensor.details.tied_to or tensor.name for tensor in paired}
    return [tensor for tensor in unpaired if (tensor.details.tied_to or tensor.name) not in kept]
