"""Where in a model each measured tensor lies, and the error of several together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensordoc.comparison.changes import Distance
from tensordoc.structure.groups import Group, Structure, module_path
from tensordoc.structure.names import Name

_NAMED_AREAS = {"embedding": "the embedding", "output": "the output layer"}


class Placed(NamedTuple):
    distance: Distance
    group: Group
    meaning: Name
    layer: str  # its module: ffn_down in a block, and the whole name outside one

    @property
    def is_in_block(self) -> bool:
        return self.group.stack is not None and self.group.number is not None

    @property
    def region(self) -> str:
        """Its block, or what it is if it is in none, as a sentence names it: block 3, the embedding."""
        if self.is_in_block:
            return in_sentence(self.group.title)
        is_main = self.group.component.category == "main"
        return (is_main and _NAMED_AREAS.get(self.meaning.area)) or f"`{self.layer}`"


def place(distances: Iterable[Distance], structure: Structure, of_before: bool = False) -> list[Placed]:
    """In the order of this structure, which is the second model's unless `of_before`."""
    by_tensor = defaultdict(list)
    for distance in distances:
        by_tensor[(distance.pair.before if of_before else distance.pair.after).id].append(distance)
    placed = []
    for group in structure.groups if by_tensor else ():
        for (tensor, meaning), ending in zip(group.members(), group.endings, strict=True):
            if group.stack is not None and group.number is not None:
                layer = meaning.module.strip("._") or ending.strip("._")
            else:
                layer = (meaning.part and module_path(tensor, ending, meaning)) or tensor.name
            placed += [Placed(distance, group, meaning, layer) for distance in by_tensor.get(tensor.id, ())]
    return placed


def in_sentence(title: str) -> str:
    """VAE Down Block 1 becomes VAE down block 1."""
    return " ".join(word.lower() if word.istitle() else word for word in title.split())


def mean_error(distances: Sequence[Distance]) -> float | None:
    """Each tensor counts by its size. One that was all zeros is left out, unless nothing else changed."""
    counted = [each for each in distances if not each.was_zero]
    total = sum(each.error * each.pair.after.elements for each in counted)
    if not total and len(counted) < len(distances):
        return math.inf
    elements = sum(each.pair.after.elements for each in counted)
    return total / elements if elements else None
