"""A diffusion transformer, with its three inputs: the noisy latent, the timestep and the text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.blocks.layers import Layer, in_area, kernels_in, parameters_of
from tensordoc.analysis.blocks.measured import network_of
from tensordoc.analysis.network.tree import OpenBlock, Submodule, layers_in, named, size_of, without
from tensordoc.analysis.structure.english import in_sentence_case
from tensordoc.documents.diagram import boxes
from tensordoc.documents.diagram.panels import Panel, blocks_in, draw_stack, figures_of, frame_of
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.knowledge import module_names as names
from tensordoc.render.drawing.graph import (
    Abreast,
    Column,
    Edge,
    Flow,
    Node,
    Space,
    chain,
    fork_node,
    links,
    port,
    residual,
    side_by_side,
    sum_node,
)

_NOTABLE_SHARE = 0.25
_SPINE = 30  # the room that is left for the main stream
_MOST_ENCODERS = 3


class Surroundings(NamedTuple):
    """These are the inputs and the output of a denoiser, and the modules that are left."""

    time: Flow | None
    latent: Flow
    text: Flow | None
    output: Flow | None
    rest: list[Submodule]


def surroundings_of(parts: Sequence[Submodule], reads_text: bool) -> Surroundings:
    parts = [each for part in parts for each in (part.parts if part.is_named(names.CONDITIONS) else [part])]
    time, text, latent, output = (
        named(parts, pattern) for pattern in (names.TIME, names.TEXT_INPUT, names.NOISY_INPUT, names.PREDICTION)
    )

    def source(title: str, box: str, modules: list[Submodule]) -> Flow:
        refiners = named(modules, names.REFINERS)
        layers = layers_in(without(modules, refiners))
        if len(kernels_in(layers)) == 1 and named(modules, names.INPUT_CONVOLUTION):
            return chain(port(title), boxes.convolutions(layers))
        detail = boxes.contents(layers) if in_area(layers, "attention") else boxes.widths(layers)
        return chain(port(title), boxes.box(box, [detail], layers) if layers else None, *map(_refiner, refiners))

    has_pooled = named(time, names.POOLED_TEXT) or any(
        layer.is_named(names.POOLED_TEXT_LAYER) for layer in layers_in(time)
    )
    last = layers_in(output)
    head = boxes.convolutions(last) if kernels_in(last) else boxes.box("Output layer", [], last, "output")
    return Surroundings(
        time=source("Timestep, pooled text" if has_pooled else "Timestep", "Conditioning", time) if time else None,
        latent=source("Noisy input", "Patch embedding", latent),
        text=source("Text vectors", "Text projection", text) if text or reads_text else None,
        output=chain(head, port("Prediction")) if output else None,
        rest=without(parts, time, text, latent, output),
    )


def _refiner(module: Submodule) -> Node:
    count = wording.counted(len(module.children), "block") if module.is_list else ""
    return boxes.closed(in_sentence_case(tuple(module.name.lower().split("_"))), module.layers, count)


def draw_transformer(sheet: Sheet, parts: Sequence[Submodule]) -> Flow | None:
    """Returns None where too little is known of the denoiser to draw it."""
    stacks = [
        stack
        for pattern in (names.FIRST_STACK, names.SECOND_STACK)
        for stack in named(parts, pattern)
        if stack.is_list
    ]
    layers = layers_in(stacks)
    reads_text = any(layer.area == "cross_attention" or layer.has("text") for layer in layers)
    time, latent, text, output, rest = surroundings_of(parts, reads_text)
    rest = without(rest, stacks)
    if not stacks or named(stacks[1:], names.FIRST_STACK) or size_of(rest) > _NOTABLE_SHARE * size_of(parts):
        return None

    items, edges = [], []
    modulated = boxes.holding(in_area(layers_in(named(parts, names.REFINERS)), "modulation"), latent)
    image, words = list(latent.exits), list(text.exits) if text else []
    for stack in stacks:
        drawn = _stack(sheet, stack, has_two=bool(stacks[1:]))
        flow = drawn.flow
        # Attention that has keys of its own for the text reads it from the side.
        has_text_keys = any(layer.has("text") for layer in in_area(stack.layers, "attention"))
        listening = (
            "attention" if has_text_keys and not in_area(stack.layers, "cross_attention") else "cross_attention"
        )
        crossing = [node for node in flow.nodes if node.style == listening]
        if drawn.has_two_streams:
            edges += links(image, flow.entries[:1]) + links(words, flow.entries[1:])
            image, words = list(flow.exits[:1]), list(flow.exits[1:])
        else:
            edges += links(image, flow.entries)
            edges += links(words, crossing, "side", "text") if crossing else links(words, flow.entries)
            image, words = list(flow.exits), words if crossing else []
        items.append(flow.item)
        edges += flow.edges
        modulated += drawn.modulated
    top = side_by_side(time, latent, text)
    edges += links(time.exits if time else [], modulated, "timing")
    if output:
        items.append(output.item)
        edges += links(image, output.entries) + list(output.edges)
    return Flow(Column([top.item, *items]), [], [], [*top.edges, *edges])


class _Stack(NamedTuple):
    flow: Flow
    modulated: list[Node]  # those that the conditioning goes to
    has_two_streams: bool = False


def _stack(sheet: Sheet, stack: Submodule, has_two: bool) -> _Stack:
    blocks = blocks_in(sheet, stack)
    if not blocks:
        node = boxes.closed(f"{len(stack.children):,} blocks", stack.layers)
        return _Stack(chain(node), [node])
    has_two_streams = blocks[0].block.attention_design == "joint" and not stack.is_named(names.SECOND_STACK)
    if has_two_streams:
        title, flow = "Double-stream block", _two_streams(sheet, stack, blocks)
    elif len({each.wiring for each in blocks}) == 1:
        title, flow = "Single-stream block" if has_two else "Block", Panel(blocks, figures_of(sheet, stack)).draw()
    else:
        flow = draw_stack(sheet, stack, blocks)
        return _Stack(flow, _modulated(flow))
    modulated = _modulated(flow)
    # A bare table is only added to the conditioning, and does not read it.
    modulation = [layer for layer in in_area(stack.layers, "modulation") if layer.is_linear]
    if modulation:
        node = _in_one_of(blocks, boxes.box("Modulation", ["scales and shifts"], modulation, "modulation"))
        flow = flow._replace(item=Column([Abreast([node, Space(_SPINE), Space()]), flow.item])).plus(
            links([node], modulated, "timing", "modulation")
        )
        modulated = [node]
    return _Stack(frame_of(title, flow, blocks), modulated, has_two_streams)


def _in_one_of(blocks: Sequence[OpenBlock], node: Node) -> Node:
    return boxes.in_one_block(node, (list(each.layers.values()) for each in blocks))


def _modulated(flow: Flow) -> list[Node]:
    return [node for node in flow.nodes if node.tensors and node.style not in ("norm", "cross_attention")]


def _two_streams(sheet: Sheet, stack: Submodule, blocks: list[OpenBlock]) -> Flow:
    """Image and text meet in attention, and each has a residual path and a feed-forward network of its own."""

    def layers_of(*kinds: str) -> list[Layer]:
        branches = ((each, branch) for each in blocks for step in each.wiring.steps for branch in step.branches)
        return [layer for each, branch in branches if branch.kind in kinds for layer in each.pick(branch.modules)]

    block, networks = blocks[0].block, layers_of("network")
    details = [*boxes.heads(block), "over image and text together"]
    attention = boxes.box("Joint attention", details, layers_of("attention", "cross_attention"), "attention")
    streams = []
    for title, is_text in (("Image feed-forward", False), ("Text feed-forward", True)):
        own = [layer for layer in networks if layer.has("text") == is_text]
        node = boxes.network(title, block, network_of(own, block.width), own, None)
        streams.append(chain(sum_node(), residual(_in_one_of(blocks, node)) if own else None))
    forks = side_by_side(fork_node(), fork_node())
    bypasses = [
        Edge(fork, stream.entries[0], "residual") for fork, stream in zip(forks.exits, streams, strict=True)
    ]
    return chain(forks, _in_one_of(blocks, attention), side_by_side(*streams)).plus(bypasses)


def draw_pipeline(companions: Sequence[Layer], denoiser: Sequence[Layer]) -> Flow:
    """The denoiser's box holds no tensors, since it is opened beside this figure."""
    encoders: dict[tuple[str, ...], list[Layer]] = defaultdict(list)
    decoder = []
    for layer in companions:
        component = layer.group.component
        if component.category == "text_encoder":
            encoders[component.terms].append(layer)
        elif component.category == "vae":
            decoder.append(layer)
    texts = [_encoder(in_sentence_case(terms), own) for terms, own in list(encoders.items())[:_MOST_ENCODERS]]
    prompt = chain(port("Prompt"), side_by_side(*texts)) if texts else None
    middle = Node("Denoiser", ["runs at each step"], parameters=parameters_of(denoiser))
    vae = boxes.box("VAE", ["decodes the latent"], decoder) if decoder else None
    is_video = any(len(layer.shape) == 5 for layer in decoder)
    result = port(("Video" if is_video else "Image") if vae else "Latent")
    return boxes.enclosed("Pipeline", chain(prompt, _with_noise(middle), vae, result))


def _with_noise(denoiser: Node) -> Flow:
    noise, step = port("Noise"), port("Timestep")
    beside = side_by_side(noise, denoiser, step)
    return Flow(beside.item, [denoiser], [denoiser], links([noise, step], [denoiser]))


def _encoder(title: str, layers: Sequence[Layer]) -> Node:
    blocks = len({layer.group.id for layer in layers if layer.group.number is not None})
    return boxes.box(title, [wording.counted(blocks, "block") if blocks else ""], layers)
