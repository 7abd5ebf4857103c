"""A U-Net as a U: its levels going down on the left and up on the right, with the skips between them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.blocks.layers import Layer, in_area, usual_channels
from tensordoc.analysis.network.tree import Submodule, layers_in, named, size_of, without
from tensordoc.documents.diagram import boxes, ends
from tensordoc.documents.diagram.denoiser import surroundings_of
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.render.drawing.graph import (
    Abreast,
    Column,
    Edge,
    Flow,
    Item,
    Node,
    Space,
    chain,
    links,
    port,
    side_by_side,
    sum_node,
)

_DOWN = r"down(?:s|_blocks)?|input_blocks|(?:down|enc|encoder)_?\d"
_MIDDLE = r"mid(?:dle)?(?:_block)?|bottleneck"
_UP = r"up(?:s|_blocks)?|output_blocks|(?:up|dec|decoder|upconv)_?\d"
_FIRST, _LAST = r"inc", r"outc|final(?:_conv)?|conv"  # as segmentation networks name them
_CONTROL, _ZERO_CONVOLUTIONS = (
    r"controlnet_cond_embedding|input_hint_block",
    r"controlnet_\w+|zero_convs|middle_block_out",
)
_NOTABLE_SHARE, _MOST_LEVELS = 0.1, 7
_INDENT, _HOLLOW = 14, 70  # how far each level moves inward, and what is left between the lowest two
_Level = list[Submodule]


class _Arms(NamedTuple):
    first: list[Submodule]  # before the top level
    left: list[_Level]
    middle: _Level
    right: list[_Level]  # from the bottom


def draw_unet(sheet: Sheet, parts: Sequence[Submodule]) -> Flow | None:
    """Also a ControlNet, which is the left half of one. None for anything else."""
    control = named(parts, _CONTROL)
    zeros = without(named(parts, _ZERO_CONVOLUTIONS), control)
    arms = _arms_of(parts)
    if not arms or not (arms.right or zeros):
        return None
    levels = {_box(f"Down {number}", level): level for number, level in enumerate(arms.left)}
    levels |= {_box("Middle", arms.middle): arms.middle} if arms.middle else {}
    levels |= {_box(f"Up {number}", level): level for number, level in enumerate(arms.right)}
    timed = [node for node, level in levels.items() if any(map(_takes_time, layers_in(level)))]
    attending = [node for node, level in levels.items() if in_area(layers_in(level), "cross_attention")]

    time, latent, text, output, rest = surroundings_of(parts, reads_text=bool(attending))
    known = named(parts, "|".join((_FIRST, _DOWN, _MIDDLE, _UP, _LAST)))
    if size_of(without(rest, known, control, zeros)) > _NOTABLE_SHARE * size_of(parts):
        return None
    if not time:
        latent = chain(port(ends.input_of(sheet, layers_in(arms.first or arms.left[0]))), *latent.nodes[1:])
    latent = chain(latent, _convolutions(arms.first))
    edges = links(time.exits, timed, "timing") if time else []
    edges += links(text.exits, attending, "side") if text else []
    if not arms.right:
        return _controlnet([time, latent, text], list(levels), control, zeros).plus(edges)
    output = output or chain(_convolutions(named(parts, _LAST)), port("Output"))
    return _as_a_u([time, text], latent, list(levels), len(arms.left), output).plus(edges)


def _arms_of(parts: Sequence[Submodule]) -> _Arms | None:
    first, down, middle, up = (named(parts, names) for names in (_FIRST, _DOWN, _MIDDLE, _UP))
    left, right = _levels(down), _levels(up)
    if not 0 < len(left) <= _MOST_LEVELS or len(right) not in (0, len(left)):
        return None
    if down[0].name == "input_blocks":  # Its first step is the input convolution.
        first, left[0] = left[0][:1], left[0][1:]
    if not all(left):
        return None
    if first and right and not middle:  # The first block is then the top level.
        left, middle, first = [first, *left[:-1]], left[-1], []
    # Some networks number these levels from the top, but all have the most channels at the bottom.
    right.sort(key=lambda level: -(usual_channels(layers_in(level)) or 0))
    return _Arms(first, left, middle, right)


def _convolutions(modules: Sequence[Submodule]) -> Node | None:
    return boxes.convolutions(layers_in(modules)) if modules else None


def _as_a_u(conditions: list[Flow | None], source: Flow, nodes: list[Node], depth: int, output: Flow) -> Flow:
    downs, ups = nodes[:depth], nodes[-depth:][::-1]
    rows: list[Item] = []
    edges = [*source.edges, *output.edges, *links(source.exits, nodes[:1]), *links(nodes[-1:], output.entries)]
    edges += [Edge(*pair) for pair in pairwise(nodes)]
    edges += [
        Edge(down, up, "skip")
        for down, up in zip(downs, ups, strict=True)
        if (down, up) != tuple(nodes[depth - 1 : depth + 1])
    ]
    if any(conditions):
        top = side_by_side(*conditions)
        rows.append(top.item)
        edges += top.edges
    hollow = _HOLLOW + 2 * _INDENT * (depth - 1)
    rows.append(Abreast([source.item, Space(hollow, is_channel=True), Column(output.nodes[::-1])], from_below=True))
    for level, (down, up) in enumerate(zip(downs, ups, strict=True)):
        rows.append(Abreast([down, Space(hollow - 2 * _INDENT * level, is_channel=True), up]))
    return Flow(Column([*rows, *nodes[depth:-depth]]), [], [], edges)


def _controlnet(
    inputs: list[Flow | None], nodes: list[Node], control: list[Submodule], zeros: list[Submodule]
) -> Flow:
    time, latent, text = inputs
    assert latent
    hint = (
        chain(port("Control image"), boxes.convolutions(layers_in(control), "Control embedding"))
        if control
        else None
    )
    convolutions = boxes.convolutions(layers_in(zeros), "Zero convolutions")
    main = chain(
        side_by_side(latent, hint),
        sum_node() if hint else None,
        *nodes,
        convolutions,
        port("Residuals for a U-Net"),
    )
    top = side_by_side(time, text) if time or text else None
    flow = main._replace(item=Column([top.item, main.item])).plus(top.edges) if top else main
    return flow.plus(links(nodes[:-1], [convolutions], "skip"))


def _levels(modules: Sequence[Submodule]) -> list[_Level]:
    """The original U-Net numbers its steps straight through, and a level ends where the size changes."""
    if len(modules) != 1 or not modules[0].is_list:
        numbers = dict.fromkeys(sorted(module.number or 0 for module in modules))
        return [[module for module in modules if (module.number or 0) == number] for number in numbers]
    if not modules[0].is_named("(?:in|out)put_blocks"):
        return [[child] for child in modules[0].children]
    levels: list[_Level] = [[]]
    for step in modules[0].children:
        levels[-1].append(step)
        if any(named(part.children, "op|conv") for part in step.children):
            levels.append([])
    return [level for level in levels if level]


def _takes_time(layer: Layer) -> bool:
    return layer.name.layer == "embedding.time" or layer.area == "modulation"


def _box(title: str, level: _Level) -> Node:
    layers = layers_in(level)
    channels, residuals = (
        usual_channels(layers),
        sum(layer.name.layer == "embedding.time" for layer in layers),
    )
    transformers = sum(layer.name.layer == "cross_attention.query" for layer in layers)
    details = [
        wording.counted(channels, "channel") if channels else "",
        wording.counted(residuals, "residual block") if residuals else "",
        wording.counted(transformers, "transformer block") if transformers else "",
        "attention" if in_area(layers, "attention") and not transformers else "",
    ]
    return boxes.box(title, details, layers)
