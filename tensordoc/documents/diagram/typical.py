"""One block of a network of stages, opened in a figure of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.blocks.layers import Layer, parameters_of
from tensordoc.analysis.blocks.measured import measure
from tensordoc.analysis.blocks.wiring import wiring_of
from tensordoc.analysis.network.residual_blocks import kind_of_convolution, residual_block_of
from tensordoc.analysis.network.tree import OpenBlock, Submodule
from tensordoc.analysis.structure.english import uncapitalised
from tensordoc.documents.diagram import boxes
from tensordoc.documents.diagram.panels import Panel
from tensordoc.knowledge.design_rules import WiringRule
from tensordoc.render.drawing.graph import Flow, Node, chain, framed, port, residual


class Typical(NamedTuple):
    name: str
    figure: Flow
    layers: list[Layer]


def typical_block(blocks: Sequence[Submodule], stage: str, convention: WiringRule) -> Typical | None:
    """Draws the second block, since a stage's first may change the size and have no residual path."""
    if len(blocks) < 2:
        return None
    layers = blocks[1].inner_layers
    found = _of_convolutions(layers) or _of_transformer(layers, convention)
    if found is None:
        return None
    name, flow = found
    title = name[0].upper() + name[1:]
    remark = f"from {uncapitalised(stage)}"
    drawn = parameters_of(layer for layer in layers if boxes.holding([layer], flow))
    figure = framed(title, chain(port("In"), flow, port("Out")), drawn, repeats=1, remark=remark)
    return Typical(name, figure, layers)


def _of_transformer(layers: list[Layer], convention: WiringRule) -> tuple[str, Flow] | None:
    wiring = wiring_of(layers, convention)
    if wiring is None or len(wiring.steps) < 2:
        return None
    block = OpenBlock(measure(layers), wiring, {layer.module: layer for layer in layers})
    return "transformer block", Panel([block], None).draw()


def _of_convolutions(layers: list[Layer]) -> tuple[str, Flow] | None:
    block = residual_block_of(layers)
    if block is None:
        return None
    nodes = [_convolution(layer, norms) for layer, norms in block.steps]
    if block.squeeze:
        squeeze = boxes.box("Squeeze-and-excitation", ["rescales each channel"], block.squeeze, "convolution")
        nodes.insert(block.squeeze_position, squeeze)
    return block.name, residual(chain(*nodes))


def _convolution(layer: Layer, own: list[Layer]) -> Node:
    kernel = boxes.kernel_of(layer) or f"1{boxes.TIMES}1"
    title = f"{kernel} {'depthwise ' if kind_of_convolution(layer) == 'depthwise' else ''}convolution"
    return boxes.box(title, [f"{layer.shape[0]:,} channels" + (", with a norm" if own else "")], [layer, *own])
