"""How many parameters training may change. Only a model in memory knows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.analysis.structure.groups import Structure
from tensordoc.model import Tensor
from tensordoc.wording import percent_of


class Count(NamedTuple):
    trainable: int
    frozen: int

    @property
    def percent(self) -> float:
        return percent_of(self.trainable, self.trainable + self.frozen)


class Trainable(NamedTuple):
    whole: Count
    by_group: dict[str, Count]


def count_trainable(structure: Structure, packing: Packing) -> Trainable | None:
    """Returns None where it is not known how many parameters are trainable."""
    is_declared = any(tensor.details.is_trainable is not None for tensor in structure.detailed)
    if not is_declared or None in packing.parameters.values():
        return None
    by_group = {group.id: _count(group.tensors, packing) for group in structure.groups}
    return Trainable(_sum(by_group.values()), by_group)


def _count(tensors: Sequence[Tensor], packing: Packing) -> Count:
    trainable = packing.parameters_in(tensor for tensor in tensors if tensor.details.is_trainable)
    return Count(trainable, frozen=packing.parameters_in(tensors) - trainable)


def _sum(counts: Iterable[Count]) -> Count:
    trainable, frozen = zip(*counts, strict=True)
    return Count(sum(trainable), sum(frozen))
