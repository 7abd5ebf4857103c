"""A group's tensors as the layers that a diagram shows: one for each module, and one for all of its experts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.sizes.packing import Packing
from tensordoc.structure.buffers import COPY, FROZEN
from tensordoc.structure.groups import Group
from tensordoc.structure.layers import area_of
from tensordoc.structure.names import Name
from tensordoc.structure.vocabulary import Terms
from tensordoc.wording import natural_key

KEPT_FOR_TRAINING = ("ema", "optimizer", "schedule")  # categories of component that no data flows through
_SHAPED_PARTS = ("weight", "weight_v", "")


class Layer(NamedTuple):
    name: Name
    terms: Terms  # its name's, less those of any inner block that has been opened
    shape: tuple[int, ...]  # outermost first; () where packing hides it
    parameters: int | None
    is_linear: bool  # A bare matrix, in no module, may be either way round.
    copies: int  # experts that are stored apart
    tensor: int
    group: str

    @property
    def area(self) -> str:
        return area_of(self.name.layer)

    def has(self, *terms: str) -> bool:
        """Any of these."""
        return any(term in self.terms for term in terms)


def layers_of(group: Group, checkpoint: Checkpoint, packing: Packing) -> list[Layer]:
    """In the order of their names. Buffers are left out."""
    found: dict[object, Layer] = {}
    experts: dict[object, set[int | None]] = {}
    for tensor, name in group.members():
        count = packing.parameters.get(tensor.id, tensor.elements)
        if count == 0 and name.buffer not in (COPY, FROZEN):
            continue
        module = name.module.removesuffix(".gamma").removesuffix(".beta")  # BERT's weight and bias
        key = module if name.expert is None else (name.layer, name.general_terms)
        layer = found.get(key) or Layer(
            name=name,
            terms=name.terms,
            shape=(),
            parameters=0,
            is_linear=False,
            copies=1,
            tensor=tensor.id,
            group=group.id,
        )
        experts.setdefault(key, set()).add(name.expert)
        if name.part in _SHAPED_PARTS and not layer.shape:
            is_plain = count in (0, tensor.elements)
            layer = layer._replace(
                is_linear=tensor.name.endswith(".weight"),
                shape=checkpoint.torch_shape(tensor) if is_plain else (),
                tensor=tensor.id,
            )
        found[key] = layer._replace(parameters=add([layer.parameters, count]), copies=len(experts[key]))
    return sorted(found.values(), key=lambda layer: natural_key(layer.name.module))


def add(counts: Iterable[int | None]) -> int | None:
    """Unknown if any is."""
    listed = list(counts)
    return None if None in listed else sum(filter(None, listed))


def parameters_of(layers: Iterable[Layer]) -> int | None:
    return add(layer.parameters for layer in layers)


def width_of(layers: Sequence[Layer]) -> int | None:
    """The length of the vectors that a block passes on: the side that most of its norms and matrices share."""
    norms = [layer.shape[0] for layer in layers if layer.area == "norm" and len(layer.shape) == 1]
    sides = Counter(side for layer in layers if len(layer.shape) == 2 for side in set(layer.shape))
    votes = sides + Counter(length for length in norms if length in sides or not sides)
    ranked = votes.most_common(2)
    if not ranked or (len(ranked) == 2 and ranked[0][1] == ranked[1][1] and not norms):
        return min(sides, default=None)
    return ranked[0][0]
