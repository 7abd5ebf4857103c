"""What a report says of trainable and frozen parameters, buffers and ties, for a model in memory."""

from collections import defaultdict
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.analysis.sizes.trainable import Count, Trainable
from tensordoc.analysis.structure.groups import Group, Structure
from tensordoc.model import Tensor


class TrainableRow(NamedTuple):
    """A row stands for one group, or the blocks of a stack that have the same counts.

    The counts are those of one block.
    """

    title: str
    trainable: int
    frozen: int
    percent: float


def trainable_rows(trainable: Trainable, structure: Structure) -> list[TrainableRow]:
    rows = []
    for stack in structure.stacks:
        alike: dict[Count, list[Group]] = defaultdict(list)
        for group in stack:
            alike[trainable.by_group[group.id]].append(group)
        for count, groups in alike.items():
            numbers = wording.ranges(group.number or 0 for group in groups)
            title = f"{groups[0].noun}s {numbers}, each" if groups[1:] else groups[0].title
            if any(count):
                rows.append(TrainableRow(title, count.trainable, count.frozen, count.percent))
    return rows


def standing(tensor: Tensor) -> str:
    """Says what sets the tensor apart from a trainable parameter, or returns "" if nothing is known to."""
    details = tensor.details
    if details.tied_to:
        return f"tied to {details.tied_to}"
    return "buffer" if details.buffer else "frozen" if details.is_trainable is False else ""


def as_json(trainable: Trainable) -> dict[str, Any]:
    return {
        "parameters": trainable.whole.trainable,
        "frozen": trainable.whole.frozen,
        "by_group": {group: count.trainable for group, count in trainable.by_group.items()},
    }
