"""A block as layers, one for each module and one for all of its experts, and what they tell of its design."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Literal, NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.identity.hyperparameters import Hyperparameters
from tensordoc.model import Tensor
from tensordoc.sizes.blocks import DeclaredBlock
from tensordoc.sizes.packing import Packing
from tensordoc.structure.buffers import COPY, FROZEN
from tensordoc.structure.groups import Group
from tensordoc.structure.names import Name
from tensordoc.structure.vocabulary import Terms
from tensordoc.wording import natural_key

_SHAPED_PARTS = ("weight", "weight_v", "")
_RECURRENT_TERMS = ("linear_attention", "time_mixing", "state_space", "lstm", "mlstm", "gru")
AttentionDesign = Literal["latent", "joint", "deformable", "multi_head", "multi_query", "grouped_query"]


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
        return self.name.area

    def has(self, *terms: str) -> bool:
        """Any of these."""
        return any(term in self.terms for term in terms)


class _Member(NamedTuple):
    tensor: Tensor
    name: Name
    parameters: int | None


def layers_of(group: Group, checkpoint: Checkpoint, packing: Packing) -> list[Layer]:
    """In the order of their names. Buffers are left out."""
    modules: dict[object, list[_Member]] = defaultdict(list)
    for tensor, name in group.members():
        count = packing.parameters.get(tensor.id, tensor.elements)
        if count != 0 or name.buffer in (COPY, FROZEN):
            modules[_module_of(name)].append(_Member(tensor=tensor, name=name, parameters=count))
    layers = [_layer(members, group, checkpoint) for members in modules.values()]
    return sorted(layers, key=lambda layer: natural_key(layer.name.module))


def _module_of(name: Name) -> object:
    if name.expert is not None:  # All experts' layers of one name count as one.
        return name.layer, tuple(filterfalse(str.isdigit, name.terms))
    return name.module.removesuffix(".gamma").removesuffix(".beta")  # BERT's weight and bias


def _layer(members: list[_Member], group: Group, checkpoint: Checkpoint) -> Layer:
    weight = next((member for member in members if member.name.part in _SHAPED_PARTS), None)
    has_shape = weight is not None and weight.parameters in (0, weight.tensor.elements)
    tensor = (weight or members[0]).tensor
    return Layer(
        name=members[0].name,
        terms=members[0].name.terms,
        shape=checkpoint.torch_shape(tensor) if has_shape else (),
        parameters=add(member.parameters for member in members),
        is_linear=tensor.path.endswith(".weight"),
        copies=len({member.name.expert for member in members}),
        tensor=tensor.id,
        group=group.id,
    )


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


def head_counts(
    figures: Hyperparameters | None, block: DeclaredBlock | None = None
) -> tuple[int | None, int | None]:
    """Of queries, and of keys and values."""
    if figures is None or not figures.heads or "heads" in figures.ranges:
        return None, None
    return figures.heads, (block and block.kv_heads) or figures.kv_heads


def attention_design(
    layers: Sequence[Layer], figures: Hyperparameters | None, block: DeclaredBlock | None = None
) -> AttentionDesign | None:
    """None where nothing tells."""
    if any(layer.has("key_value") and layer.has("compression") for layer in layers):
        return "latent"
    if any(layer.has("text") and layer.has("query", "query_key_value") for layer in layers):
        return "joint"
    if any(layer.has("offsets") for layer in layers):
        return "deformable"
    heads, shared = head_counts(figures, block)
    if heads and shared == heads:
        return "multi_head"
    if heads and shared:
        return "multi_query" if shared == 1 else "grouped_query"
    rows = {layer.name.layer: layer.shape[0] for layer in layers if len(layer.shape) == 2}
    keys, queries = rows.get("attention.key"), rows.get("attention.query")
    # Queries twice as wide as keys may only hold a gate.
    return "grouped_query" if keys and queries and queries > 2 * keys else None


def recurrent_design(layers: Sequence[Layer]) -> str:
    """The term that tells most of them."""
    return next((term for term in _RECURRENT_TERMS if any(layer.has(term) for layer in layers)), "recurrent")


def is_gated(layers: Sequence[Layer]) -> bool:
    """By name, or by a first matrix that is twice as wide as the second."""
    if any(layer.has("gate_projection") for layer in layers):
        return True
    up, down = (matrix_of(layers, term) for term in ("up_projection", "down_projection"))
    return bool(up and down) and up[0] * up[1] == 2 * down[0] * down[1]


def matrix_of(layers: Sequence[Layer], term: str) -> tuple[int, ...]:
    shapes = [layer.shape for layer in layers if layer.has(term) and len(layer.shape) > 1]
    if not shapes:
        return ()
    is_kernel = len(shapes[0]) > 2 and layers[0].area != "expert"
    return shapes[0][:2] if is_kernel else shapes[0][-2:]


def expert_count(layers: Sequence[Layer], figures: Hyperparameters | None) -> int | None:
    stacked = [layer.shape[0] for layer in layers if len(layer.shape) == 3]
    apart = max(layer.copies for layer in layers)
    if apart > 1:
        return apart
    if stacked:
        return stacked[0]
    return figures.experts if figures else None
