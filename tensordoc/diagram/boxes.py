"""The words in the box of each kind of layer. What is not known is left out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.blocks.block import RECURRENT_DESIGNS, Block, Network
from tensordoc.blocks.layers import Layer, parameters_of
from tensordoc.blocks.measured import network_of
from tensordoc.diagram.figure import Box
from tensordoc.identity.hyperparameters import Hyperparameters
from tensordoc.structure.english import in_sentence_case, uncapitalised
from tensordoc.structure.vocabulary import Terms

_ACTIVATIONS = {"silu": "SiLU", "swish": "SiLU", "gelu": "GELU", "relu2": "squared ReLU", "relu": "ReLU"}
_WINDOWS = {"sliding": "Sliding-window", "chunked": "Chunked"}


class Givens(NamedTuple):
    """What is declared of the block that is being drawn."""

    figures: Hyperparameters | None = None
    block: Block = Block(number=0)
    has_windows: bool = False  # some block of its stack has one


def box(title: str, details: Iterable[str], layers: Sequence[Layer], area: str = "") -> Box:
    largest = max(layers, key=lambda layer: layer.parameters or 0)
    return Box(
        title=title,
        details=tuple(filter(None, details)),
        area=area or largest.area or "other",
        parameters=parameters_of(layers),
        tensor=largest.tensor,
        group=largest.group,
        layer=largest.name.layer,
    )


def attention(layers: Sequence[Layer], norms: Sequence[Layer], givens: Givens) -> Box:
    figures, block = givens.figures, givens.block
    design = block.attention_design
    title = in_sentence_case((design, "attention")) if design else "Self-attention"
    details = [_heads(givens, shares=design not in ("latent", "multi_head"))]
    if design == "latent" and figures and figures.latent_rank:
        details.append(f"keys and values compressed to {figures.latent_rank:,}")
    elif design == "joint":
        details.append("over image and text together")
    if block.attention in _WINDOWS:
        title = f"{_WINDOWS[block.attention]} attention"
        details.append(f"sees {wording.counted(block.window, 'token')}" if block.window else "")
    elif block.attention == "full" and givens.has_windows:
        title = "Full attention"
        details.append("sees the whole context")
    positions = "relative positions" if any(layer.has("relative_position") for layer in layers) else ""
    details.append(", ".join(filter(None, (positions, *_attention_extras(layers, norms)))))
    return box(title, details, [*layers, *norms], "attention")


def _heads(givens: Givens, shares: bool) -> str:
    heads, shared, size = givens.block.heads, givens.block.kv_heads, givens.block.key_length
    if not heads:
        return f"width {givens.block.width:,}" if givens.block.width else ""
    text = wording.counted(heads, "head") + (
        f" of {size:,}" if size and givens.block.attention_design != "latent" else ""
    )
    if shares and shared and shared < heads:
        text += f", {wording.counted(shared, 'key-value head')}"
    return text


def _attention_extras(layers: Sequence[Layer], norms: Sequence[Layer]) -> Iterator[str]:
    if any(norm.has("query", "key") and not norm.has("compression") for norm in norms):
        yield "query and key norms"
    for term, words in (("sinks", "sinks"), ("gate", "a gate"), ("indexer", "a sparse indexer")):
        if any(layer.has(term) for layer in layers):
            yield words


def cross_attention(layers: Sequence[Layer], norms: Sequence[Layer], givens: Givens) -> Box:
    keys = [
        layer.shape[1] for layer in layers if layer.name.layer == "cross_attention.key" and len(layer.shape) == 2
    ]
    source = f"reads vectors of width {keys[0]:,}" if keys and keys[0] != givens.block.width else ""
    return box("Cross-attention", [_heads(givens, shares=True), source], [*layers, *norms], "cross_attention")


def recurrent(layers: Sequence[Layer], norms: Sequence[Layer], givens: Givens) -> Box:
    design = givens.block.recurrent or "recurrent"
    title = RECURRENT_DESIGNS[design].removeprefix("a ").removeprefix("an ")
    state = givens.figures.state_size if givens.figures and design == "state_space" else None
    details = [f"state of size {state:,}" if state else "a state, no cache"]
    if any(layer.has("convolution") for layer in layers):
        details.append("short convolution")
    return box(title[0].upper() + title[1:], details, [*layers, *norms], "recurrent")


def _widths(network: Network | None, givens: Givens) -> str:
    """576 → 1,536 → 576"""
    width, inner = givens.block.width, network and network.width
    return f"{width:,} → {inner:,} → {width:,}" if width and inner else ""


def _activation(givens: Givens) -> str:
    declared = str(givens.figures.activation).lower() if givens.figures else ""
    return next((name for spelling, name in _ACTIVATIONS.items() if spelling in declared), "")


def feed_forward(layers: Sequence[Layer], stream: Terms, givens: Givens) -> Box:
    network = givens.block.network if not stream else network_of(layers, givens.block.width)
    title = in_sentence_case((*stream, *(["gated"] if network and network.is_gated else []), "feed_forward"))
    detail = ", ".join(filter(None, (_widths(network, givens), _activation(givens))))
    return box(title, [detail], layers, "feed_forward")


def router(layers: Sequence[Layer], givens: Givens) -> Box:
    used, count = givens.block.experts_used, givens.block.experts
    return box("Router", [f"picks {used:,} of {count:,} experts for each token" if used and count else ""], layers)


def experts(layers: Sequence[Layer], givens: Givens) -> Box:
    count, widths = givens.block.experts, _widths(givens.block.expert, givens)
    return box(wording.counted(count, "expert") if count else "Experts", [widths], layers, "expert")


def shared_expert(layers: Sequence[Layer], givens: Givens) -> Box:
    return box(
        "Shared expert", [_widths(network_of(layers, givens.block.width), givens), "runs for every token"], layers
    )


def norm(layers: Sequence[Layer], givens: Givens, remark: str = "") -> Box:
    title = (givens.figures and givens.figures.norm) or "Norm"
    if all(layer.has("batch_normalization") for layer in layers):
        title = "Batch norm"
    counted = title if len(layers) == 1 else f"{len(layers)} \N{MULTIPLICATION SIGN} {title}"
    return box(counted + remark, [], layers, "norm")._replace(parameters=None)


def kernel_of(layer: Layer) -> str:
    """3x3, or "" for a layer that has none."""
    kernel = layer.shape[2:]
    if len(kernel) == 1:
        return f"{kernel[0]}-wide"
    return "\N{MULTIPLICATION SIGN}".join(map(str, kernel))


def convolution(layer: Layer) -> Box:
    is_depthwise = len(layer.shape) > 2 and layer.shape[1] == 1 and layer.has("depthwise")
    title = " ".join(filter(None, (kernel_of(layer), "depthwise" if is_depthwise else "", "convolution")))
    if len(layer.shape) == 2 and layer.has("pointwise"):
        title = "pointwise convolution"
    if len(layer.shape) > 1 and not layer.has("transposed", "upsampler"):  # Those have their inputs first.
        title += f", {wording.counted(layer.shape[0], 'channel')}"
    return box(title[:1].upper() + title[1:], [], [layer], "convolution")


def convolutions(title: str, layers: Sequence[Layer]) -> Box:
    """Several in one box."""
    kernels = [layer for layer in layers if len(layer.shape) > 2 and not layer.has("shortcut")]
    sizes = wording.some(list(dict.fromkeys(map(kernel_of, kernels))))
    noun = "convolution" if len(kernels) == 1 else "convolutions"
    detail = f"{sizes} {noun}, {wording.counted(kernels[-1].shape[0], 'channel')}" if kernels else ""
    return box(title, [detail], layers, "convolution")


def contents(title: str, layers: Sequence[Layer]) -> Box:
    """For something that is not opened."""
    convolutions = sum(len(layer.shape) > 2 and layer.area == "convolution" for layer in layers)
    detail = wording.counted(convolutions, "convolution") if convolutions else ""
    return box(title, [detail, "attention" if any(layer.area == "attention" for layer in layers) else ""], layers)


def others(layers: Sequence[Layer]) -> Box:
    names = list(dict.fromkeys(_unnumbered(layer.terms) for layer in layers))
    if len(names) == 1 and names[0]:
        shape = wording.shape(layers[0].shape) if len(layers) == 1 and len(layers[0].shape) > 1 else ""
        return box(names[0], [shape], layers)
    if names == [""]:
        return box("Linear layer" if len(layers[0].shape) == 2 else "Weights", [], layers)
    return box("Other layers", [wording.some([uncapitalised(name) for name in names if name])], layers, "other")


def _unnumbered(terms: Terms) -> str:
    return in_sentence_case(tuple(term for term in terms if not term.isdigit()))
