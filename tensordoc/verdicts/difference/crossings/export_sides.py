"""A checkpoint and its export, seen from the checkpoint, whichever of them was given first."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.matching.graphs.nodes import Node, Value, leading_to
from tensordoc.verdicts.matching.graphs.plain import PlainGraph
from tensordoc.verdicts.matching.pairs import Basis, Derivation, Pair
from tensordoc.verdicts.matching.tensors import Pairing

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.values import Values
    from tensordoc.weights.layers import Layer


class GraphLayer(NamedTuple):
    """This is a convolution or a linear layer of the export."""

    weight: Tensor
    bias: Tensor | None
    groups: int  # 0 unless it is a transposed convolution


class ExportSides:
    def __init__(self, layered: Sequence[Checkpoint], source: int, values: "Values | None") -> None:
        self.source, self.values = source, values
        self.original, self.export = layered[source], layered[1 - source]
        self.by_name = {tensor.name: tensor for tensor in self.original.tensors}
        self.graph = PlainGraph(self.export)
        self.nodes = leading_to(self.graph.outputs.values())
        self.uses = Counter(each.tensor for node in self.nodes for each in node.inputs if each.tensor)
        added = {
            product.node: bias
            for node in self.nodes
            if node.kind == "Add" and len(node.inputs) == 2
            for product, bias in (node.inputs, node.inputs[::-1])
            if bias.tensor
        }
        self.layers = list(dict.fromkeys(filter(None, (self._layer(node, added.get(node)) for node in self.nodes))))

    def _layer(self, node: Node, added: Value | None) -> GraphLayer | None:
        weight = self.input_of(node, 1) if node.kind in ("Conv", "ConvTranspose", "MatMul", "Gemm") else None
        if not weight or len(shape := self.export.torch_shape(weight)) < 2 or not math.prod(shape):
            return None
        groups = node.attributes.get("group", 1) if node.kind == "ConvTranspose" else 0
        if type(groups) is not int or groups < 0 or shape[0] % max(groups, 1):
            return None
        bias = self.export.tensor(added.tensor) if added and node.kind == "MatMul" else self.input_of(node, 2)
        return GraphLayer(weight, bias if bias and bias.weights == channels_of(shape, groups) else None, groups)

    def input_of(self, node: Node, position: int) -> Tensor | None:
        name = node.inputs[position].tensor if position < len(node.inputs) else ""
        return self.export.tensor(name) if name else None

    def pair(self, original: Tensor, exported: Tensor, basis: Basis, derivation: Derivation | None = None) -> Pair:
        both = original, exported
        basis = "name" if original.name == exported.name else basis
        return Pair(both[self.source], both[1 - self.source], False, basis, derivation=derivation)

    def ends(self, pair: Pair) -> tuple[Tensor, Tensor]:
        """Returns the checkpoint's tensor and then the export's."""
        return pair[:2][self.source], pair[:2][1 - self.source]

    def unpaired(self, pairing: Pairing) -> tuple[list[Tensor], list[Tensor]]:
        both = pairing.removed, pairing.added
        return both[self.source], both[1 - self.source]

    def read(self, tensor: Tensor | None, is_exported: bool = False) -> "Layer | None":
        """Returns None where the values may not or cannot be read."""
        if not (self.values and tensor):
            return None
        from tensordoc.weights.layers import layer_of  # Headers need no numpy.

        side, sides = self.source ^ is_exported, self.values.sides
        layer = layer_of(sides.models[side], sides.packings[side], tensor)
        return None if isinstance(layer, str) else layer

    def agree(self, pair: Pair) -> bool:
        found = self.values.measure([pair])[0] if self.values else []
        return any(each.explanation != "nothing" for each in found)


def channels_of(shape: tuple[int, ...], groups: int) -> int:
    return shape[1] * groups if groups else shape[0]


def shared_steps(first: str, second: str) -> int:
    """Counts the steps with which two dotted names both begin."""
    steps = list(zip(first.split("."), second.split("."), strict=False))
    return next((number for number, (one, other) in enumerate(steps) if one != other), len(steps))
