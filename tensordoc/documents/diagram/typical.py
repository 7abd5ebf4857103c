"""One block of a network of stages, opened in a figure of its own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.blocks.conventions import Convention
from tensordoc.analysis.blocks.layers import Layer, in_area, parameters_of
from tensordoc.analysis.blocks.measured import measure
from tensordoc.analysis.blocks.wiring import wiring_of
from tensordoc.analysis.network.opened import OpenBlock
from tensordoc.analysis.network.tree import Submodule
from tensordoc.analysis.structure.english import uncapitalised
from tensordoc.documents.diagram import boxes
from tensordoc.documents.diagram.panels import Panel
from tensordoc.render.drawing.graph import Flow, Node, chain, framed, port, residual

# Residual blocks of convolutions, by the kinds of their layers in order. "narrow" and "widen" are 1x1.
_DESIGNS = {
    ("spatial", "spatial"): "Basic residual block",
    ("narrow", "spatial", "widen"): "Bottleneck block",
    ("keep", "spatial", "keep"): "Bottleneck block",
    ("widen", "depthwise", "narrow"): "Inverted residual block",
    ("depthwise", "widen", "narrow"): "ConvNeXt block",
    ("expand", "narrow"): "Fused inverted residual block",
}
_SQUEEZE = r"(?:^|\.)(?:se|se_module|squeeze\w*|\d\.attention)\."
_CHAINED = r"conv_?\d(?:\.conv)?|layer\.\d\.convolution"  # The first two designs need such names.


class Typical(NamedTuple):
    name: str
    figure: Flow
    layers: list[Layer]


def typical_block(blocks: Sequence[Submodule], stage: str, convention: Convention) -> Typical | None:
    """Never a stage's first block, which may change the size and have no residual path."""
    if len(blocks) < 2:
        return None
    layers = blocks[1].inner_layers
    found = _of_convolutions(layers) or _of_transformer(layers, convention)
    if found is None:
        return None
    title, flow = found
    remark = f"from {uncapitalised(stage)}"
    figure = framed(title, chain(port("In"), flow, port("Out")), parameters_of(layers), repeats=1, remark=remark)
    return Typical(title.replace(title[0], title[0].lower(), title[1:].islower()), figure, layers)


def _of_transformer(layers: list[Layer], convention: Convention) -> tuple[str, Flow] | None:
    wiring = wiring_of(layers, convention)
    if wiring is None or len(wiring.steps) < 2:
        return None
    block = OpenBlock(measure(layers), wiring, {layer.module: layer for layer in layers})
    return "Transformer block", Panel([block], None).draw()


def _of_convolutions(layers: list[Layer]) -> tuple[str, Flow] | None:
    squeeze = [layer for layer in layers if re.search(_SQUEEZE, layer.module)]
    weights = [layer for layer in layers if len(layer.shape) > 1 and layer.is_linear and layer not in squeeze]
    if not 1 < len(weights) <= 3 or len([layer for layer in squeeze if len(layer.shape) > 1]) > 2:
        return None
    order = _in_order(weights)
    title = _DESIGNS.get(tuple(map(_kind, order)))
    if title is None:
        return None
    norms = [layer for layer in in_area(layers, "norm") if layer not in squeeze]
    nodes: list[Node | None] = [_convolution(layer, order, norms) for layer in order]
    if squeeze:
        # It follows the layer whose channels it has. Where all have the same, its place cannot be told.
        channels = max(layer.shape[0] for layer in squeeze if layer.shape)
        places = [position for position, layer in enumerate(order) if layer.shape[0] == channels]
        if len(places) == len(order) or not places:
            return None
        nodes.insert(
            places[-1] + 1, boxes.box("Squeeze-and-excitation", ["rescales each channel"], squeeze, "convolution")
        )
    return title, residual(chain(*nodes))


def _in_order(weights: list[Layer]) -> list[Layer]:
    """By their numbers, or else by how the channels of a depthwise convolution fit. Empty where neither tells."""
    if all(re.fullmatch(_CHAINED, layer.module) for layer in weights):
        orders = [weights]
    else:
        by_kind = {_kind(layer): layer for layer in weights}
        orders = [
            [by_kind[kind] for kind in design]
            for design in _DESIGNS
            if sorted(design) == sorted(map(_kind, weights)) and "spatial" not in design
        ]
        # An inverted residual's depthwise layer is its widest, and ConvNeXt's its narrowest.
        orders = [order for order in orders if all(map(_fits, order, order[1:]))]
    return next((order for order in orders if _inputs(order[0]) == order[-1].shape[0]), [])


def _inputs(layer: Layer) -> int:
    return layer.shape[0] if layer.shape[1] == 1 else layer.shape[1]


def _fits(earlier: Layer, later: Layer) -> bool:
    return earlier.shape[0] == _inputs(later)


def _kind(layer: Layer) -> str:
    outputs, inputs, *kernel = layer.shape
    if max(kernel, default=1) == 1:
        return "widen" if outputs > inputs else "narrow" if outputs < inputs else "keep"
    if inputs == 1:
        return "depthwise"
    return "expand" if "exp" in layer.module else "spatial"


def _convolution(layer: Layer, order: list[Layer], norms: list[Layer]) -> Node:
    """With the norm that is in its module, or that has its number."""
    holder = layer.module.rpartition(".")[0]
    own = [norm for norm in norms if holder and norm.module.rpartition(".")[0] == holder]
    if not own and len(norms) == len(order) and all(norm.module[-1].isdecimal() for norm in norms):
        own = [norms[order.index(layer)]]
    kernel = boxes.kernel_of(layer) or f"1{boxes.TIMES}1"
    title = f"{kernel} {'depthwise ' if _kind(layer) == 'depthwise' else ''}convolution"
    return boxes.box(title, [f"{layer.shape[0]:,} channels" + (", with a norm" if own else "")], [layer, *own])
