"""A block as layers: one for each module, and one for the same module of all its experts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import NamedTuple

from tensordoc.analysis.structure.groups import Group, module_path
from tensordoc.analysis.structure.names import Name
from tensordoc.knowledge.buffers import COPY, FROZEN
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.wording import natural_key

Counts = Mapping[int, int | None]  # by tensor id, the parameters of those that have not one for each element
_SHAPED_PARTS = ("weight", "weight_v", "")


class Layer(NamedTuple):
    name: Name
    module: str  # its name within its block: self_attn.q_proj
    shape: tuple[int, ...]  # outermost first; () where packing hides it
    rows: int | None  # of its matrix. Most packings keep them.
    parameters: int | None
    is_linear: bool  # A bare matrix, in no module, may be either way round.
    experts: int | None  # whether they are stored apart or stacked
    group: Group
    positions: tuple[int, ...]  # of its tensors in the group, the weight first
    is_transposed: bool = False  # a transposed convolution, whose `shape` has been put outputs first

    @property
    def path(self) -> str:
        """Returns the layer's whole name, such as model.layers.3.self_attn.q_proj."""
        tensor = self.group.tensors[self.positions[0]]
        return (
            module_path(tensor, self.group.endings[self.positions[0]], self.name) if self.name.part else tensor.path
        )

    @property
    def area(self) -> str:
        return self.name.area

    def is_named(self, pattern: str) -> bool:
        return re.search(pattern, self.module) is not None

    def has(self, *terms: str) -> bool:
        """Tells whether the layer's name has any of these terms."""
        return any(term in self.name.terms for term in terms)


class _Member(NamedTuple):
    position: int
    tensor: Tensor
    name: Name
    parameters: int | None


def layers_of(group: Group, checkpoint: Checkpoint, counts: Counts) -> list[Layer]:
    """The layers come in the order of their names. A module that holds only buffers is not a layer."""
    modules: dict[object, list[_Member]] = defaultdict(list)
    for position, (tensor, name) in enumerate(group.members()):
        modules[_module_of(name)].append(_Member(position, tensor, name, counts.get(tensor.id, tensor.elements)))
    layers = [_layer(members, group, checkpoint) for members in modules.values() if any(map(_is_weights, members))]
    return sorted(layers, key=lambda layer: natural_key(layer.name.module))


def _is_weights(member: _Member) -> bool:
    return member.parameters != 0 or member.name.buffer in (COPY, FROZEN)


def _module_of(name: Name) -> object:
    if name.expert is not None:
        return name.layer, tuple(filterfalse(str.isdigit, name.terms))
    return name.module.removesuffix(".gamma").removesuffix(".beta")  # BERT's weight and bias


def _layer(members: list[_Member], group: Group, checkpoint: Checkpoint) -> Layer:
    weight = next((member for member in members if member.name.part in _SHAPED_PARTS and _is_weights(member)), None)
    stored = checkpoint.torch_shape(weight.tensor) if weight else ()
    is_packed = weight is None or weight.parameters not in (0, weight.tensor.elements)
    first = weight or members[0]
    return Layer(
        name=first.name,
        module=first.name.module.lstrip("._"),
        shape=() if is_packed else stored,
        rows=stored[0] if len(stored) == 2 and stored[1] > 1 else None,
        parameters=add(member.parameters for member in members),
        is_linear=first.tensor.path.endswith(".weight"),
        experts=_expert_count(members, checkpoint) if members[0].name.area == "expert" else None,
        group=group,
        positions=(first.position, *(member.position for member in members if member is not first)),
    )


def _expert_count(members: list[_Member], checkpoint: Checkpoint) -> int | None:
    if members[0].name.expert is not None:
        return len({member.name.expert for member in members})
    shapes = (checkpoint.torch_shape(member.tensor) for member in members)
    return next((shape[0] for shape in shapes if len(shape) > 2), None)


def in_area(layers: Sequence[Layer], *areas: str) -> list[Layer]:
    return [layer for layer in layers if layer.area in areas]


def add(counts: Iterable[int | None]) -> int | None:
    """The sum is None if any count is unknown."""
    listed = list(counts)
    return None if None in listed else sum(filter(None, listed))


def parameters_of(layers: Iterable[Layer]) -> int | None:
    return add(layer.parameters for layer in layers)


def kernels_in(layers: Sequence[Layer]) -> list[Layer]:
    return [layer for layer in layers if len(layer.shape) > 2 and layer.is_linear and layer.area != "expert"]


def with_outputs_first(layer: Layer) -> Layer:
    """A transposed convolution stores its inputs first. Its bias shows that, or else its name and its kernel."""
    if len(layer.shape) < 3 or layer.area == "expert":
        return layer
    first, second, *kernel = layer.shape
    tensors = (layer.group.tensors[position] for position in layer.positions)
    outputs = next((tensor.elements for tensor in tensors if tensor.path.endswith(".bias")), None)
    if first != second and outputs in (first, second):
        is_transposed = outputs == second
    else:
        is_transposed = second > 1 and (
            layer.has("transposed") or (layer.has("upsampler", "up") and kernel[-1] % 2 == 0)
        )
    return layer._replace(shape=(second, first, *kernel), is_transposed=True) if is_transposed else layer


def usual_channels(layers: Sequence[Layer]) -> int | None:
    """Returns the number of channels that most of these convolutions give."""
    outputs = Counter(layer.shape[0] for layer in kernels_in(layers))
    return outputs.most_common(1)[0][0] if outputs else None


def tensors_of(layer: Layer) -> list[int]:
    return [layer.group.tensors[position].id for position in layer.positions]
