"""The weights of one component of a base, and the ways to look one up."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from tensordoc.analysis import Analysis
from tensordoc.fit.addresses import ModuleAddress, address_of
from tensordoc.fit.translations import pieces_of, translate
from tensordoc.fit.weights import Weight, weights_of
from tensordoc.structure.components import MAIN, Component, component_of
from tensordoc.structure.groups import Group
from tensordoc.structure.layers import area_of
from tensordoc.structure.names import Name

_USUAL_RESIDUAL_BLOCKS = 2
_HALVES = {"encoder", "decoder"}


class WeightPiece(NamedTuple):
    """A weight, or some rows of a fused one."""

    weight: Weight
    siblings: tuple[str, ...]  # the keys of all the weight's pieces, in order


Index = dict[str, WeightPiece]


class Pool:
    def __init__(self, side: Analysis, component: Component, weights: list[tuple[ModuleAddress, Weight]]) -> None:
        self.side = side
        self.weights = [weight for _, weight in weights]
        self.by_path = {address.path: weight for address, weight in weights}
        self.by_shorter_path = {address.shorter: weight for address, weight in weights}
        # In a pipeline's folder, a file's tensors do not say which component it is, and its subfolder does.
        folder = side.file_name.rpartition("/")[0]
        named = component_of(f"{folder.rpartition('/')[2]}.")[0]
        self.component = component if named is MAIN else named
        self.place = (folder, self.component.id)  # the same for copies, such as model.fp16.safetensors

    def translated(self, path: str) -> str:
        return translate(path, self._residual_blocks)

    @cached_property
    def _residual_blocks(self) -> int:
        """In a UNet's first stage, which ends at the first step that is no residual block."""
        count = 0
        while (
            f"down_blocks_0_resnets_{count}_conv1" in self.by_path
            or f"input_blocks_{count + 1}_0_in_layers_2" in self.by_path
        ):
            count += 1
        return count or _USUAL_RESIDUAL_BLOCKS

    @cached_property
    def by_translation(self) -> Index:
        return _index((self.translated(path), weight) for path, weight in self.by_path.items())

    @cached_property
    def translated_patterns(self) -> set[str]:
        return set(map(without_numbers, self.by_translation))

    @cached_property
    def block_numbers(self) -> set[int | None]:
        return {weight.group.number for weight in self.weights}

    @cached_property
    def _translated_blocks(self) -> set[str]:
        return set(map(_block_of, self.by_translation))

    def has_block_of(self, translated: str) -> bool:
        return _block_of(translated) in self._translated_blocks

    @cached_property
    def has_both_halves(self) -> bool:
        return {term for weight in self.weights for term in weight.group.terms} >= _HALVES

    def block_key(self, group: Group) -> str:
        if group.number is None:
            return "top"
        half = "decoder" if self.has_both_halves and "decoder" in group.terms else "block"
        return f"{half} {group.number}"

    def layer_key(self, group: Group, layer: str | None) -> str:
        return f"{self.block_key(group)} {layer}"

    def terms_key(self, group: Group, meaning: Name) -> str:
        terms = ("attention" if term == "self_attention" else term for term in meaning.terms)
        return f"{self.block_key(group)} {' '.join(terms)}"

    @cached_property
    def by_layer(self) -> Index:
        """A layer's separate experts count as one stacked weight."""
        experts = Counter(
            self.layer_key(weight.group, weight.meaning.layer)
            for weight in self.weights
            if weight.meaning.expert is not None
        )
        stacked = []
        for weight in self.weights:
            if weight.meaning.expert == 0:
                count = experts[self.layer_key(weight.group, weight.meaning.layer)]
                stacked.append(weight._replace(shape=weight.shape._replace(experts=count)))
            elif weight.meaning.expert is None and weight.meaning.layer:
                stacked.append(weight)
        return _unique(stacked, lambda weight: self.layer_key(weight.group, weight.meaning.layer))

    @cached_property
    def by_terms(self) -> Index:
        """Tells apart layers with one id, such as the two halves of a latent query."""
        plain = [weight for weight in self.weights if area_of(weight.meaning.layer) != "expert"]
        return _unique(plain, lambda weight: self.terms_key(weight.group, weight.meaning))

    @cached_property
    def embedding(self) -> Weight | None:
        return next((weight for weight in self.weights if weight.meaning.layer == "embedding.token"), None)


def without_numbers(path: str) -> str:
    return re.sub(r"(?<=_)\d+(?=_)", "", path)


def _block_of(path: str) -> str:
    return re.sub(r"(?<=_)(\d+)_.*", r"\1", path)


def _index(keyed: Iterable[tuple[str, Weight]]) -> Index:
    index = {}
    for key, weight in keyed:
        piece = WeightPiece(weight, siblings=pieces_of(key))
        index.update(dict.fromkeys(piece.siblings, piece))
    return index


def _unique(weights: list[Weight], key_of: Callable[[Weight], str]) -> Index:
    keyed = [(key_of(weight), weight) for weight in weights]
    uses = Counter(key for key, _ in keyed)
    return _index((key, weight) for key, weight in keyed if uses[key] == 1)


def pools_of(side: Analysis) -> list[Pool]:
    members: dict[Component, list[tuple[ModuleAddress, Weight]]] = defaultdict(list)
    for weight in weights_of(side):
        address = address_of(weight.name)
        members[address.component].append((address, weight))
    return [Pool(side, component, weights) for component, weights in members.items() if component.category != "ema"]
