"""The well-known residual blocks of convolutions are told by the shapes of their layers."""

import re
from typing import NamedTuple

from tensordoc.analysis.blocks.layers import Layer, in_area

# Residual blocks of convolutions, by the kinds of their layers in order. "narrow" and "widen" are 1x1.
_DESIGNS = {
    ("spatial", "spatial"): "basic residual block",
    ("narrow", "spatial", "widen"): "bottleneck block",
    ("keep", "spatial", "keep"): "bottleneck block",
    ("widen", "depthwise", "narrow"): "inverted residual block",
    ("depthwise", "widen", "narrow"): "ConvNeXt block",
    ("expand", "narrow"): "fused inverted residual block",
}


_SQUEEZE = r"(?:^|\.)(?:se|se_module|squeeze\w*|\d\.attention)\."
_CHAINED = r"conv_?\d(?:\.conv)?|layer\.\d\.convolution"  # The first two designs need such names.


class ResidualBlock(NamedTuple):
    name: str
    steps: list[tuple[Layer, list[Layer]]]  # each convolution with its norm, in order
    squeeze: list[Layer]  # of squeeze-and-excitation
    squeeze_position: int  # how many steps come before it


def residual_block_of(layers: list[Layer]) -> ResidualBlock | None:
    squeeze = [layer for layer in layers if layer.is_named(_SQUEEZE)]
    weights = [layer for layer in layers if len(layer.shape) > 1 and layer.is_linear and layer not in squeeze]
    if not 1 < len(weights) <= 3 or len([layer for layer in squeeze if len(layer.shape) > 1]) > 2:
        return None
    order = _in_order(weights)
    name = _DESIGNS.get(tuple(map(kind_of_convolution, order)))
    if name is None:
        return None
    norms = [layer for layer in in_area(layers, "norm") if layer not in squeeze]
    steps = [(layer, _own_norms(layer, order, norms)) for layer in order]
    if not squeeze:
        return ResidualBlock(name, steps, squeeze, 0)
    # It follows the layer whose channels it has. Where all have the same, its place cannot be told.
    channels = max(layer.shape[0] for layer in squeeze if layer.shape)
    places = [position for position, layer in enumerate(order) if layer.shape[0] == channels]
    return ResidualBlock(name, steps, squeeze, places[-1] + 1) if 0 < len(places) < len(order) else None


def _own_norms(layer: Layer, order: list[Layer], norms: list[Layer]) -> list[Layer]:
    """A convolution's norm is in its module, or else has its number."""
    holder = layer.module.rpartition(".")[0]
    own = [norm for norm in norms if holder and norm.module.rpartition(".")[0] == holder]
    if not own and len(norms) == len(order) and all(norm.module[-1].isdecimal() for norm in norms):
        return [norms[order.index(layer)]]
    return own


def _in_order(weights: list[Layer]) -> list[Layer]:
    """Orders layers by their numbers, or else by how their channels fit. Returns [] where neither tells."""
    if all(re.fullmatch(_CHAINED, layer.module) for layer in weights):
        orders = [weights]
    else:
        by_kind = {kind_of_convolution(layer): layer for layer in weights}
        orders = [
            [by_kind[kind] for kind in design]
            for design in _DESIGNS
            if sorted(design) == sorted(map(kind_of_convolution, weights)) and "spatial" not in design
        ]
        # An inverted residual's depthwise layer is its widest, and ConvNeXt's its narrowest.
        orders = [order for order in orders if all(map(_fits, order, order[1:]))]
    return next((order for order in orders if _inputs(order[0]) == order[-1].shape[0]), [])


def _inputs(layer: Layer) -> int:
    return layer.shape[0] if layer.shape[1] == 1 else layer.shape[1]


def _fits(earlier: Layer, later: Layer) -> bool:
    return earlier.shape[0] == _inputs(later)


def kind_of_convolution(layer: Layer) -> str:
    outputs, inputs, *kernel = layer.shape
    if max(kernel, default=1) == 1:
        return "widen" if outputs > inputs else "narrow" if outputs < inputs else "keep"
    if inputs == 1:
        return "depthwise"
    return "expand" if "exp" in layer.module else "spatial"
