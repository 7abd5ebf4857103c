"""The weights of each component of a base, such as its denoiser or a text encoder."""

import re
from collections import defaultdict
from functools import cached_property

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.components import MAIN, Component, component_of
from tensordoc.verdicts.fit.weights import Weight, weights_of
from tensordoc.verdicts.matching.finder import Finder, FoundLayer


class BaseComponent(Finder[Weight]):
    def __init__(self, model: Analysis, component: Component, weights: list[Weight]) -> None:
        super().__init__(weights)
        self.model = model
        # In a pipeline's folder, a file's tensors do not say which component it is, and its subfolder does.
        folder = model.file_name.rpartition("/")[0]
        named = component_of(f"{folder.rpartition('/')[2]}.")[0]
        self.component = component if named is MAIN else named
        self.place = (folder, self.component.id)  # the same for copies, such as model.fp16.safetensors
        self.block_numbers = {weight.group.number for weight in weights}
        self.embedding = next((weight for weight in weights if weight.meaning.layer == "embedding.token"), None)

    def has_in_some_block(self, layer: FoundLayer) -> bool:
        return _without_numbers(self.key(layer, "translation")) in self._patterns

    def lacks_block_of(self, layer: FoundLayer) -> bool:
        if layer.group.number is None:
            return False
        is_absent = _block_of(self.key(layer, "translation")) not in self._blocks
        return layer.group.number not in self.block_numbers or (is_absent and self.has_in_some_block(layer))

    @cached_property
    def _patterns(self) -> set[str]:
        return set(map(_without_numbers, self.index("translation").holders))

    @cached_property
    def _blocks(self) -> set[str]:
        return set(map(_block_of, self.index("translation").holders))


def _without_numbers(path: str) -> str:
    return re.sub(r"(?<=_)\d+(?=_)", "", path)


def _block_of(path: str) -> str:
    return re.sub(r"(?<=_)(\d+)_.*", r"\1", path)


def components_of(model: Analysis) -> list[BaseComponent]:
    members = defaultdict(list)
    for weight in weights_of(model):
        if weight.address.component.category != "ema":
            members[weight.address.component].append(weight)
    return [BaseComponent(model, component, weights) for component, weights in members.items()]
