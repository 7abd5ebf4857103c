"""Where in a model each measured tensor lies, and the error of several together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensordoc.analysis.structure.groups import Group, Structure, module_path
from tensordoc.analysis.structure.names import Name
from tensordoc.knowledge.packings.table import PACKED_ENDINGS
from tensordoc.verdicts.difference.changes import Distance


class Placed(NamedTuple):
    distance: Distance
    group: Group
    meaning: Name
    layer: str  # its module: ffn_down in a block, and the whole name outside one
    name: str  # its layer, and which of that layer's tensors it is unless it is the weight: ffn_down.bias
    region: str  # its block, or its layer if it is in none, as a sentence names it: block 3, the embedding
    has_plain_name: bool  # Otherwise its region is its layer's own name.

    @property
    def is_in_block(self) -> bool:
        return _is_block(self.group)

    @property
    def is_buffer(self) -> bool:
        return bool(self.meaning.buffer or self.distance.pair.after.details.buffer)


def place(distances: Iterable[Distance], structure: Structure, of_before: bool = False) -> list[Placed]:
    """The result follows the order of `structure`, which is the second model's unless `of_before` is set."""
    by_tensor = defaultdict(list)
    for distance in distances:
        by_tensor[(distance.pair.before if of_before else distance.pair.after).id].append(distance)
    placed = []
    for group in structure.groups if by_tensor else ():
        layers = _layers(group)
        plain_names = _plain_names(group, layers)
        for (tensor, meaning), ending, layer in zip(group.members(), group.endings, layers, strict=True):
            suffix = ending.removeprefix(meaning.module) if meaning.module and meaning.part else ""
            name = layer + ("" if suffix in PACKED_ENDINGS else suffix.removesuffix(".weight"))
            region = in_sentence(group.title) if _is_block(group) else plain_names.get(layer, f"`{layer}`")
            placed += [
                Placed(each, group, meaning, layer, name, region, layer in plain_names)
                for each in by_tensor.get(tensor.id, ())
            ]
    return placed


def _is_block(group: Group) -> bool:
    return group.stack is not None and group.number is not None


def _layers(group: Group) -> list[str]:
    """Returns the name of a layer for each of the group's tensors."""
    members = zip(group.members(), group.endings, strict=True)
    if _is_block(group):
        return [meaning.module.strip("._") or ending.strip("._") for (_, meaning), ending in members]
    return [
        (meaning.part and module_path(tensor, ending, meaning)) or tensor.name
        for (tensor, meaning), ending in members
    ]


def _plain_names(group: Group, layers: Sequence[str]) -> dict[str, str]:
    """Gives plain names to the largest embedding, and to the output layer if there is only one."""
    if _is_block(group) or group.component.category != "main":
        return {}
    embeddings, outputs = {}, set()
    for (tensor, meaning), layer in zip(group.members(), layers, strict=True):
        if meaning.area == "embedding":
            embeddings[tensor.elements] = layer
        elif meaning.area == "output" and "pooler" not in meaning.terms:
            outputs.add(layer)
    names = {embeddings[max(embeddings)]: "the embedding"} if embeddings else {}
    if len(outputs) == 1:
        names[outputs.pop()] = "the output layer"
    return names


def in_sentence(title: str) -> str:
    """Lowers the capitals of ordinary words, so "VAE Down Block 1" becomes "VAE down block 1"."""
    return " ".join(word.lower() if word.istitle() else word for word in title.split())


def mean_error(distances: Sequence[Distance]) -> float | None:
    """Each tensor counts by its size. One that was all zeros is left out, unless nothing else changed."""
    counted = [each for each in distances if not each.was_zero]
    total = sum(each.error * each.pair.after.weights for each in counted)
    if not total and len(counted) < len(distances):
        return math.inf
    elements = sum(each.pair.after.weights for each in counted)
    return total / elements if elements else None
