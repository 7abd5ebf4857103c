"""The words in the box of each kind of layer. What is not known is left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from tensordoc import wording
from tensordoc.analysis.blocks.block import RECURRENT_DESIGNS, Block, Network
from tensordoc.analysis.blocks.layers import Layer, add, in_area, kernels_in, parameters_of, tensors_of
from tensordoc.analysis.identity.hyperparameters import Hyperparameters
from tensordoc.analysis.network.mixing import Mixing, latent_rank, name_of_mixer
from tensordoc.analysis.structure.english import in_sentence_case
from tensordoc.render.drawing.graph import Flow, Frame, Item, Node, Space, framed

TIMES = "\N{MULTIPLICATION SIGN}"
_ACTIVATIONS = {"silu": "SiLU", "swish": "SiLU", "gelu": "GELU", "relu2": "squared ReLU", "relu": "ReLU"}
_WINDOWS = {"sliding": "Sliding-window attention", "chunked": "Chunked attention"}
_ATTENTION_EXTRAS = {
    "relative_position": "relative positions",
    "sinks": "sinks",
    "gate": "a gate",
}
_COMPRESSED = {"query": "queries", "key_value": "keys and values"}
CONTENTS = {
    "convolution": "convolutions",
    "attention": "attention",
    "parallel": "attention",
    "cross_attention": "cross-attention",
    "recurrent": "recurrent layers",
    "feed_forward": "feed-forward",
    "expert": "experts",
}
_LONGEST_CHAIN, _WIDEST_KERNEL = 4, 64


def box(title: str, details: Iterable[str], layers: Sequence[Layer], style: str = "") -> Node:
    largest_first = sorted(layers, key=lambda layer: -(layer.parameters or 0))
    tensors = [tensor for layer in largest_first for tensor in tensors_of(layer)]
    return Node(title, details, style or _area_of(layers), parameters=parameters_of(layers), tensors=tensors)


def _area_of(layers: Sequence[Layer]) -> str:
    """The area with most of the weights gives a box its colour. Whole transformer blocks have one of their own."""
    weights: Counter[str] = Counter()
    for layer in layers:
        weights[layer.area or "other"] += layer.parameters or 0
    largest = weights.most_common(1)[0][0] if weights else "other"
    return "parallel" if {"attention", "feed_forward"} <= weights.keys() and largest != "embedding" else largest


def holding(layers: Sequence[Layer], flow: Flow) -> list[Node]:
    """Returns the boxes that stand for any of these layers."""
    wanted = {tensors_of(layer)[0] for layer in layers}
    return [node for node in flow.nodes if not wanted.isdisjoint(node.tensors)]


def in_one_block(node: Node, blocks: Iterable[Sequence[Layer]]) -> Node:
    """Gives a box the parameters that it has in each block, which are a range where the blocks differ."""
    own = set(node.tensors)
    shares = ([layer for layer in layers if tensors_of(layer)[0] in own] for layers in blocks)
    counts = sorted(parameters_of(layers) or 0 for layers in shares if layers)
    if node.parameters and counts:
        least, most = wording.short(counts[0]), wording.short(counts[-1])
        node.parameters = counts[0] if least == most else None
        node.details += [] if least == most else [f"{least} to {most} parameters"]
    return node


def enclosed(title: str, flow: Flow, remark: str = "") -> Flow:
    """Frames a figure, with the total of what is drawn in it."""
    return framed(title, flow, _total(flow.item), remark=remark)


def _total(item: Item) -> int | None:
    if isinstance(item, Node):
        return item.parameters if item.tensors else item.parameters or 0
    if isinstance(item, Frame):
        return item.parameters
    return 0 if isinstance(item, Space) else add(map(_total, item.items))


def span(figures: Sequence[int | None]) -> str:
    """Returns the one figure that holds for all, or their range, or "" if any is unknown."""
    known = sorted({figure for figure in figures if figure})
    if not known or not all(figures):
        return ""
    return f"{known[0]:,} to {known[-1]:,}" if known[1:] else f"{known[0]:,}"


def channels(figures: Sequence[int | None]) -> str:
    text = span(figures)
    return text and f"{text} {'channel' if text == '1' else 'channels'}"


def closed(title: str, layers: Sequence[Layer], *details: str) -> Node:
    """Makes one box for a module whose inside is not drawn."""
    return box(title, [*details, chained_widths(layers) or contents(layers)], layers)


def contents(layers: Sequence[Layer]) -> str:
    areas = {layer.area for layer in layers}
    return ", ".join(dict.fromkeys(words for area, words in CONTENTS.items() if area in areas))


def chained_widths(layers: Sequence[Layer]) -> str:
    """A table of vectors has no input and output, so layers that include one have no widths."""
    return "" if in_area(layers, "embedding") else widths(layers)


def norm(layers: Sequence[Layer], figures: Hyperparameters | None) -> Node:
    is_batch_norm = all(layer.has("batch_normalization") for layer in layers)
    node = box("Batch norm" if is_batch_norm else (figures and figures.norm) or "Norm", [], layers, "norm")
    node.shape = "pill"
    return node


def attention(block: Block, layers: Sequence[Layer], mixing: Mixing, has_windows: bool) -> Node:
    design = block.attention_design
    title = in_sentence_case((design, "attention")) if design else "Self-attention"
    details = heads(block)
    if design == "latent":
        ranks = ((words, latent_rank(layers, term)) for term, words in _COMPRESSED.items())
        details += [f"{words} compressed to {rank:,}" for words, rank in ranks if rank]
    if block.attention in _WINDOWS and block.window:
        title = _WINDOWS[block.attention]
        details.append(f"sees {wording.counted(block.window, 'token')}")
    elif block.attention == "full" and has_windows:
        title = "Full attention"
        details.append("sees the whole context")
    extras = ["causal" if mixing.is_causal else "", mixing.positions_in(block), *_attention_extras(layers)]
    return box(title, [*details, ", ".join(filter(None, extras))], layers, "attention")


def heads(block: Block) -> list[str]:
    if not block.heads:
        return [f"width {block.width:,}"] if block.width else []
    if block.attention_design == "latent":
        return [wording.counted(block.heads, "head")]
    text = wording.counted(block.heads, "head") + (f" of {block.key_length:,}" if block.key_length else "")
    return [text, wording.counted(block.kv_heads, "key-value head")] if 0 < block.kv_heads < block.heads else [text]


def _attention_extras(layers: Sequence[Layer]) -> Iterator[str]:
    if any(layer.has("query", "key") and not layer.has("compression") for layer in in_area(layers, "norm")):
        yield "query and key norms"
    yield from (words for term, words in _ATTENTION_EXTRAS.items() if any(layer.has(term) for layer in layers))


def recurrent(design: str, layers: Sequence[Layer], figures: Hyperparameters | None) -> Node:
    state = figures.state_size if figures and design == "state_space" else None
    detail = f"state of size {state:,}" if state else "a state, and no cache"
    return box(name_of_mixer(layers) or RECURRENT_DESIGNS[design].title, [detail], layers)


def network(
    title: str,
    block: Block,
    design: Network | None,
    layers: Sequence[Layer],
    figures: Hyperparameters | None,
    style: str = "",
) -> Node:
    """Makes the box of a feed-forward network, with a detail such as "576 → 1,536 → 576, SiLU"."""
    lengths = (
        f"{block.width:,} → {design.width:,} → {block.width:,}" if design and design.width and block.width else ""
    )
    declared = str(figures.activation).lower() if figures else ""
    activation = next((name for spelling, name in _ACTIVATIONS.items() if spelling in declared), "")
    return box(title, [", ".join(filter(None, (lengths, activation)))], layers, style)


def kernel_of(layer: Layer) -> str:
    """Returns the kernel's size, such as 3x3, or "" for a layer that has none."""
    kernel = layer.shape[2:]
    return f"{kernel[0]}-wide" if len(kernel) == 1 else TIMES.join(map(str, kernel))


def convolutions(layers: Sequence[Layer], title: str = "") -> Node:
    """Makes a box for one or several convolutions, with the channels that come out where that can be told."""
    kernels = kernels_in(layers)
    if len(kernels) == 1:
        own_title = f"{kernel_of(kernels[0])} {'transposed ' if kernels[0].is_transposed else ''}convolution"
        given = channels(kernels[0].shape[:1])
        return box(title or own_title, [f"{own_title}, {given}" if title else given], layers)
    counted = wording.counted(len(kernels), "convolution") if kernels else ""
    return box(title or counted or "Convolutions", [counted if title else "", widths(layers)], layers)


def widths(layers: Sequence[Layer]) -> str:
    """Returns widths such as "768 → 768 → 2", if in just one order each layer takes what the one before gives."""
    weights = [layer for layer in layers if len(layer.shape) > 1]
    if not 0 < len(weights) <= _LONGEST_CHAIN or not all(map(_has_outputs_first, weights)):
        return ""
    square_first = sorted(weights, key=lambda layer: layer.shape[0] != layer.shape[1])
    for order in (weights, square_first):
        if all(later.shape[1] == earlier.shape[0] for earlier, later in pairwise(order)):
            return " → ".join(f"{width:,}" for width in (order[0].shape[1], *(layer.shape[0] for layer in order)))
    return ""


def _has_outputs_first(layer: Layer) -> bool:
    """This is false for a depthwise kernel, and for several matrices in one tensor."""
    return layer.is_linear and layer.shape[1] > 1 and max(layer.shape[2:], default=1) <= _WIDEST_KERNEL
