"""A U-Net as a U: its levels going down on the left and up on the right, with the skips between them."""

from collections.abc import Sequence
from itertools import pairwise

from tensordoc import wording
from tensordoc.analysis.blocks.layers import Layer, in_area, kernels_in
from tensordoc.analysis.network.levels import Level, arms_of
from tensordoc.analysis.network.tree import Submodule, layers_in, named, size_of, without
from tensordoc.documents.diagram import boxes, ends
from tensordoc.documents.diagram.denoiser import surroundings_of
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.knowledge import module_names as names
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

_NOTABLE_SHARE = 0.1
_INDENT, _HOLLOW = 14, 96  # how far each level moves inward, and what is left between the lowest two


def draw_unet(sheet: Sheet, parts: Sequence[Submodule]) -> Flow | None:
    """Draws a UNet, or a ControlNet, which is the left half of one. Returns None for anything else."""
    control = named(parts, names.CONTROL)
    zeros = without(named(parts, names.ZERO_CONVOLUTIONS), control)
    arms = arms_of(parts)
    if not arms or not (arms.right or zeros):
        return None
    levels = {_box(f"Down {number}", level): level for number, level in enumerate(arms.left)}
    levels |= {_box("Middle", arms.middle): arms.middle} if arms.middle else {}
    levels |= {_box(f"Up {number}", level): level for number, level in enumerate(arms.right)}
    timed = [node for node, level in levels.items() if any(map(_takes_time, layers_in(level)))]
    attending = [node for node, level in levels.items() if in_area(layers_in(level), "cross_attention")]

    time, latent, text, output, rest = surroundings_of(parts, reads_text=bool(attending))
    known = named(parts, names.UNET_PARTS)
    if size_of(without(rest, known, control, zeros)) > _NOTABLE_SHARE * size_of(parts):
        return None
    if not time:
        latent = chain(
            port(ends.input_of(sheet, layers_in(arms.first or arms.left[0])) or "Input"), *latent.nodes[1:]
        )
    latent = chain(latent, _convolutions(arms.first))
    edges = links(time.exits, timed, "timing", "timestep") if time else []
    edges += links(text.exits, attending, "side", "text") if text else []
    if not arms.right:
        return _controlnet([time, latent, text], list(levels), control, zeros).plus(edges)
    output = output or chain(_convolutions(named(parts, names.UNET_LAST)), port("Output"))
    return _as_a_u([time, text], latent, list(levels), len(arms.left), output).plus(edges)


def _convolutions(modules: Sequence[Submodule]) -> Node | None:
    return boxes.convolutions(layers_in(modules)) if modules else None


def _as_a_u(conditions: list[Flow | None], source: Flow, nodes: list[Node], depth: int, output: Flow) -> Flow:
    downs, ups = nodes[:depth], nodes[-depth:][::-1]
    rows: list[Item] = []
    edges = [*source.edges, *output.edges, *links(source.exits, nodes[:1]), *links(nodes[-1:], output.entries)]
    edges += [Edge(*pair) for pair in pairwise(nodes)]
    edges += [
        Edge(down, up, "skip", "skip")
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
    return flow.plus(links(nodes[:-1], [convolutions], "skip", "skip"))


def _takes_time(layer: Layer) -> bool:
    return layer.name.layer == "embedding.time" or layer.area == "modulation"


def _box(title: str, level: Level) -> Node:
    layers = layers_in(level)
    residuals = sum(layer.name.layer == "embedding.time" for layer in layers)
    transformers = sum(layer.name.layer == "cross_attention.query" for layer in layers)
    details = [
        boxes.channels([layer.shape[0] for layer in kernels_in(layers)]),
        wording.counted(residuals, "residual block") if residuals else "",
        wording.counted(transformers, "transformer block") if transformers else "",
        "attention" if in_area(layers, "attention") and not transformers else "",
    ]
    return boxes.box(title, details, layers)
