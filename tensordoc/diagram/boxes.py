"""The words in the box of each kind of layer. What is not known is left out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.diagram.figure import Box
from tensordoc.diagram.layers import Layer, parameters_of
from tensordoc.identity.hyperparameters import Hyperparameters
from tensordoc.sizes.blocks import Block
from tensordoc.structure.english import english
from tensordoc.structure.vocabulary import Terms


class Recurrence(NamedTuple):
    title: str
    phrase: str  # in a sentence


_RECURRENT = {
    "linear_attention": Recurrence("Linear attention", "linear attention"),
    "time_mixing": Recurrence("Time-mixing", "time-mixing"),
    "state_space": Recurrence("State-space layer", "a state-space layer"),
    "lstm": Recurrence("LSTM", "an LSTM"),
    "mlstm": Recurrence("mLSTM", "an mLSTM"),
    "gru": Recurrence("GRU", "a GRU"),
}
_ACTIVATIONS = {"silu": "SiLU", "swish": "SiLU", "gelu": "GELU", "relu2": "squared ReLU", "relu": "ReLU"}
_WINDOWS = {"sliding": "Sliding-window", "chunked": "Chunked"}


class Setting(NamedTuple):
    """What is declared of the block that is being drawn."""

    figures: Hyperparameters | None = None
    block: Block | None = None
    has_windows: bool = False  # some block of its stack has one
    width: int | None = None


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


def in_sentence_case(terms: Terms) -> str:
    """Pooled text embedding, and VAE encoder."""
    first, *others = english(terms).replace('"', "").split(" ")
    words = [
        "-".join(part.lower() if part[1:].islower() else part for part in word.split("-"))
        for word in (first, *others)
    ]
    text = " ".join(words)
    return text[:1].upper() + text[1:] if first[:1].isupper() else text


def head_counts(setting: Setting) -> tuple[int | None, int | None]:
    """Of queries, and of keys and values."""
    figures = setting.figures
    if figures is None or not figures.heads or "heads" in figures.ranges:
        return None, None
    return figures.heads, (setting.block and setting.block.kv_heads) or figures.kv_heads


def attention_kind(layers: Sequence[Layer], setting: Setting) -> str:
    """grouped-query, latent and so on, or "" where nothing tells."""
    if any(layer.has("key_value") and layer.has("compression") for layer in layers):
        return "latent"
    if any(layer.has("text") and layer.has("query", "query_key_value") for layer in layers):
        return "joint"
    if any(layer.has("offsets") for layer in layers):
        return "deformable"
    heads, shared = head_counts(setting)
    if heads and shared:
        return "multi-head" if shared == heads else "multi-query" if shared == 1 else "grouped-query"
    rows = {layer.name.layer: layer.shape[0] for layer in layers if len(layer.shape) == 2}
    keys, queries = rows.get("attention.key"), rows.get("attention.query")
    # Queries twice as wide as keys may only hold a gate.
    return "grouped-query" if keys and queries and queries > 2 * keys else ""


def attention(layers: Sequence[Layer], norms: Sequence[Layer], setting: Setting) -> Box:
    kind, figures, block = attention_kind(layers, setting), setting.figures, setting.block
    title = f"{kind} attention".capitalize() if kind else "Self-attention"
    details = [_heads(setting, shares=kind not in ("latent", "multi-head"))]
    if kind == "latent" and figures and figures.latent_rank:
        details.append(f"keys and values compressed to {figures.latent_rank:,}")
    elif kind == "joint":
        details.append("over image and text together")
    if block and block.attention in _WINDOWS:
        title = f"{_WINDOWS[block.attention]} attention"
        details.append(f"sees {wording.counted(block.window, 'token')}" if block.window else "")
    elif block and block.attention == "full" and setting.has_windows:
        title = "Full attention"
        details.append("sees the whole context")
    details.append(", ".join(_attention_extras(layers, norms, setting)))
    return box(title, details, [*layers, *norms], "attention")


def _heads(setting: Setting, shares: bool) -> str:
    heads, shared = head_counts(setting)
    if not heads or setting.figures is None:
        return f"width {setting.width:,}" if setting.width else ""
    size = setting.figures.head_size
    if "head_size" in setting.figures.ranges:
        size = setting.block.key_length if setting.block else None
    text = wording.counted(heads, "head") + (f" of {size:,}" if size and not setting.figures.latent_rank else "")
    if shares and shared and shared < heads:
        text += f", {wording.counted(shared, 'key-value head')}"
    return text


def _attention_extras(layers: Sequence[Layer], norms: Sequence[Layer], setting: Setting) -> Iterator[str]:
    if any(layer.has("relative_position") for layer in layers):
        yield "relative positions"
    if any(norm.has("query", "key") and not norm.has("compression") for norm in norms):
        yield "query and key norms"
    for term, words in (("sinks", "sinks"), ("gate", "a gate"), ("indexer", "a sparse indexer")):
        if any(layer.has(term) for layer in layers):
            yield words


def cross_attention(layers: Sequence[Layer], norms: Sequence[Layer], setting: Setting) -> Box:
    keys = [
        layer.shape[1] for layer in layers if layer.name.layer == "cross_attention.key" and len(layer.shape) == 2
    ]
    source = f"reads vectors of width {keys[0]:,}" if keys and keys[0] != setting.width else ""
    return box("Cross-attention", [_heads(setting, shares=True), source], [*layers, *norms], "cross_attention")


def recurrent_kind(layers: Sequence[Layer]) -> Recurrence:
    kinds = (kind for term, kind in _RECURRENT.items() if any(layer.has(term) for layer in layers))
    return next(kinds, Recurrence("Recurrent layer", "a recurrent layer"))


def recurrent(layers: Sequence[Layer], norms: Sequence[Layer], setting: Setting) -> Box:
    kind = recurrent_kind(layers)
    state = setting.figures.state_size if setting.figures and kind == _RECURRENT["state_space"] else None
    details = [f"state of size {state:,}" if state else "a state, no cache"]
    if any(layer.has("convolution") for layer in layers):
        details.append("short convolution")
    return box(kind.title, details, [*layers, *norms], "recurrent")


def is_gated(layers: Sequence[Layer]) -> bool:
    """By name, or by a first matrix that is twice as wide as the second."""
    if any(layer.has("gate_projection") for layer in layers):
        return True
    up, down = (_matrix(layers, term) for term in ("up_projection", "down_projection"))
    return bool(up and down) and up[0] * up[1] == 2 * down[0] * down[1]


def _matrix(layers: Sequence[Layer], term: str) -> tuple[int, ...]:
    shapes = [layer.shape for layer in layers if layer.has(term) and len(layer.shape) > 1]
    if not shapes:
        return ()
    is_kernel = len(shapes[0]) > 2 and layers[0].area != "expert"
    return shapes[0][:2] if is_kernel else shapes[0][-2:]


def _widths(layers: Sequence[Layer], setting: Setting, declared: int | None) -> str:
    """576 → 1,536 → 576"""
    down, width, inner = _matrix(layers, "down_projection"), setting.width, declared
    if down:
        width, inner = down[::-1] if down[1] == width else down
    return f"{width:,} → {inner:,} → {width:,}" if width and inner else ""


def _activation(setting: Setting) -> str:
    declared = str(setting.figures.activation).lower() if setting.figures else ""
    return next((name for spelling, name in _ACTIVATIONS.items() if spelling in declared), "")


def feed_forward(layers: Sequence[Layer], stream: Terms, setting: Setting) -> Box:
    title = in_sentence_case((*stream, *(["gated"] if is_gated(layers) else []), "feed_forward"))
    declared = setting.figures.feed_forward_width if setting.figures else None
    detail = ", ".join(filter(None, (_widths(layers, setting, declared), _activation(setting))))
    return box(title, [detail], layers, "feed_forward")


def expert_count(layers: Sequence[Layer], setting: Setting) -> int | None:
    stacked = [layer.shape[0] for layer in layers if len(layer.shape) == 3]
    apart = max(layer.copies for layer in layers)
    if apart > 1:
        return apart
    if stacked:
        return stacked[0]
    return setting.figures.experts if setting.figures else None


def router(layers: Sequence[Layer], count: int | None, setting: Setting) -> Box:
    used = setting.figures.experts_used if setting.figures else None
    return box("Router", [f"picks {used:,} of {count:,} experts for each token" if used and count else ""], layers)


def experts(layers: Sequence[Layer], setting: Setting) -> Box:
    count = expert_count(layers, setting)
    widths = _widths(layers, setting, setting.figures.expert_width if setting.figures else None)
    return box(wording.counted(count, "expert") if count else "Experts", [widths], layers, "expert")


def shared_expert(layers: Sequence[Layer], setting: Setting) -> Box:
    return box("Shared expert", [_widths(layers, setting, None), "runs for every token"], layers)


def norm(layers: Sequence[Layer], setting: Setting, remark: str = "") -> Box:
    title = (setting.figures and setting.figures.norm) or "Norm"
    if all(layer.has("batch_normalization") for layer in layers):
        title = "Batch norm"
    counted = title if len(layers) == 1 else f"{len(layers)} \N{MULTIPLICATION SIGN} {title}"
    return box(counted + remark, [], layers, "norm")._replace(parameters=None)


def kernel_of(layer: Layer) -> str:
    """3x3, or "" for a layer that has none."""
    kernel = layer.shape[2:]
    return (
        "\N{MULTIPLICATION SIGN}".join(map(str, kernel))
        if len(kernel) > 1
        else f"{kernel[0]}-wide"
        if kernel
        else ""
    )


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
    return box(
        "Other layers", [wording.some([name[:1].lower() + name[1:] for name in names if name])], layers, "other"
    )


def _unnumbered(terms: Terms) -> str:
    return in_sentence_case(tuple(term for term in terms if not term.isdigit()))
