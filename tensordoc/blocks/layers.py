"""A block as layers: one for each module, and one for the same module of all its experts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Tensor
from tensordoc.structure.buffers import COPY, FROZEN
from tensordoc.structure.groups import Group
from tensordoc.structure.names import Name
from tensordoc.structure.vocabulary import Terms
from tensordoc.wording import natural_key

Counts = Mapping[int, int | None]  # by tensor id, the parameters of those that have not one for each element
_SHAPED_PARTS = ("weight", "weight_v", "")


class Layer(NamedTuple):
    name: Name
    terms: Terms  # its name's, less those of any inner block that has been opened
    shape: tuple[int, ...]  # outermost first; () where packing hides it
    rows: int | None  # of its matrix. Most packings keep them.
    parameters: int | None
    is_linear: bool  # A bare matrix, in no module, may be either way round.
    experts: int | None  # whether they are stored apart or stacked
    tensor: int
    group: str

    @property
    def area(self) -> str:
        return self.name.area

    def has(self, *terms: str) -> bool:
        """Any of these."""
        return any(term in self.terms for term in terms)


class _Member(NamedTuple):
    tensor: Tensor
    name: Name
    parameters: int | None


def layers_of(group: Group, checkpoint: Checkpoint, counts: Counts) -> list[Layer]:
    """In the order of their names. Buffers are left out."""
    modules: dict[object, list[_Member]] = defaultdict(list)
    for tensor, name in group.members():
        count = counts.get(tensor.id, tensor.elements)
        if count != 0 or name.buffer in (COPY, FROZEN):
            modules[_module_of(name)].append(_Member(tensor=tensor, name=name, parameters=count))
    layers = [_layer(members, group, checkpoint) for members in modules.values()]
    return sorted(layers, key=lambda layer: natural_key(layer.name.module))


def _module_of(name: Name) -> object:
    if name.expert is not None:
        return name.layer, tuple(filterfalse(str.isdigit, name.terms))
    return name.module.removesuffix(".gamma").removesuffix(".beta")  # BERT's weight and bias


def _layer(members: list[_Member], group: Group, checkpoint: Checkpoint) -> Layer:
    weight = next((member for member in members if member.name.part in _SHAPED_PARTS), None)
    stored = checkpoint.torch_shape(weight.tensor) if weight else ()
    is_packed = weight is None or weight.parameters not in (0, weight.tensor.elements)
    tensor = (weight or members[0]).tensor
    return Layer(
        name=members[0].name,
        terms=members[0].name.terms,
        shape=() if is_packed else stored,
        rows=stored[0] if len(stored) == 2 and stored[1] > 1 else None,
        parameters=add(member.parameters for member in members),
        is_linear=tensor.path.endswith(".weight"),
        experts=_expert_count(members, checkpoint) if members[0].name.area == "expert" else None,
        tensor=tensor.id,
        group=group.id,
    )


def _expert_count(members: list[_Member], checkpoint: Checkpoint) -> int | None:
    if members[0].name.expert is not None:
        return len({member.name.expert for member in members})
    shapes = (checkpoint.torch_shape(member.tensor) for member in members)
    return next((shape[0] for shape in shapes if len(shape) > 2), None)


def in_area(layers: Sequence[Layer], *areas: str) -> list[Layer]:
    return [layer for layer in layers if layer.area in areas]


def add(counts: Iterable[int | None]) -> int | None:
    """Unknown if any is."""
    listed = list(counts)
    return None if None in listed else sum(filter(None, listed))


def parameters_of(layers: Iterable[Layer]) -> int | None:
    return add(layer.parameters for layer in layers)
