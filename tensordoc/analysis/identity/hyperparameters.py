"""The figures that define one tower of a model, as a record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.blocks.declared import head_size, kv_heads, layer_count
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.knowledge.architectures import Architecture

# The fields that are one setting each. The first few may differ from layer to layer.
_MAY_VARY = {
    "layers": "block_count",
    "width": "embedding_length",
    "heads": "attention.head_count",
    "kv_heads": "attention.head_count_kv",
    "head_size": "attention.key_length",
    "vocabulary": "vocab_size",
    "feed_forward_width": "feed_forward_length",
    "experts": "expert_count",
    "experts_used": "expert_used_count",
    "expert_width": "expert_feed_forward_length",
}
_SETTING_OF = _MAY_VARY | {
    "context": "context_length",
    "shared_experts": "expert_shared_count",
    "latent_rank": "attention.kv_lora_rank",
    "state_size": "ssm.state_size",
    "cross_attention_width": "cross_attention_width",
    "draft_layers": "nextn_predict_layers",
    "single_stream_layers": "single_stream_layers",
    "channels": "channels",
    "mel_bins": "num_mel_bins",
    "sampling_rate": "sampling_rate",
}
_AS_WRITTEN = {
    "activation": "hidden_activation",
    "positions": "position_type",
    "image_size": "image_size",
    "patch_size": "patch_size",
}
_GGUF_POOLINGS = {1: "mean", 2: "CLS", 3: "last-token", 4: "rank"}
_VECTOR_SIZES = (
    "vector_size",
    "dense_3_feat_out",
    "dense_2_feat_out",
    "embedding_length",
)  # the last layer's first


class Rope(NamedTuple):
    base: float | None
    sliding_base: float | None  # where sliding layers have their own
    scaling: str | None
    factor: float | None


class Hyperparameters(NamedTuple):
    """A field that is None is unknown, or does not apply. Where layers differ, a figure is that of most of them."""

    layers: int | None
    width: int | None
    heads: int | None
    kv_heads: int | None
    vocabulary: int | None
    context: int | None
    feed_forward_width: int | None
    experts: int | None
    experts_used: int | None
    shared_experts: int | None
    expert_width: int | None
    head_size: int | None
    latent_rank: int | None
    sliding_window: int | None
    state_size: int | None
    cross_attention_width: int | None
    draft_layers: int | None  # not among `layers`
    single_stream_layers: int | None  # among `layers`
    stages: list[int] | None  # the layers in each
    activation: str | None  # as the file spells it
    gated: bool | None  # True where the feed-forward network is seen to have a gate
    norm: str | None  # RMSNorm or LayerNorm
    norm_epsilon: float | None
    tied_embeddings: bool | None
    positions: str | None  # as the config spells it
    rope: Rope | None
    image_size: list[int] | None  # one number for a square
    patch_size: list[int] | None
    channels: int | None
    mel_bins: int | None
    sampling_rate: int | None
    pooling: str | None  # how an embedding model makes one vector of its tokens'
    vector_size: int | None
    ranges: Mapping[str, tuple[int, int]]  # the least and the most, by field
    from_shapes: list[str]  # the fields that the file does not declare


def hyperparameters_of(
    settings: Settings, architecture: Architecture | None, blocks: Sequence[Block], stack: Stack | None
) -> Hyperparameters:
    stages = settings.numbers("stage_depths")
    is_staged = len(stages) > 1
    ranges = _ranges(settings, blocks, len(stages))
    figures: dict[str, Any] = {field: settings.number(key) or None for field, key in _SETTING_OF.items()}
    figures |= {field: settings.get(key) for field, key in _AS_WRITTEN.items()}
    figures["head_size"] = head_size(settings)
    if is_staged:  # No one figure stands for stages that differ.
        figures |= dict.fromkeys([*ranges, "head_size"])
    figures["kv_heads"] = _shared_heads(settings, figures["kv_heads"], figures["heads"])
    if layers := sum(stages) or layer_count(settings):
        figures["layers"] = layers + (figures["single_stream_layers"] or 0)
    figures |= dict.fromkeys(_inapplicable(settings, blocks, figures))
    networks = [network for block in blocks for network in (block.network, block.expert) if network]
    pooling = settings.get("pooling") or _GGUF_POOLINGS.get(settings.get("pooling_type"))
    vector_size = next(filter(None, map(settings.number, _VECTOR_SIZES)), None)
    return Hyperparameters(
        **figures,
        sliding_window=_window(settings, blocks),
        stages=stages if is_staged else None,
        gated=any(network.is_gated for network in networks) or None,
        norm=_norm(settings, architecture, stack),
        norm_epsilon=_epsilon(settings),
        tied_embeddings=None,
        rope=_rope(settings),
        pooling=pooling,
        vector_size=vector_size if pooling not in (None, "rank") else None,
        ranges=ranges,
        from_shapes=[field for field, key in _SETTING_OF.items() if key in settings.from_shapes],
    )


def _ranges(settings: Settings, blocks: Sequence[Block], stages: int) -> dict[str, tuple[int, int]]:
    spread = {field: settings.numbers(key) for field, key in _MAY_VARY.items()}
    attending = [block for block in blocks if block.attention]
    if stages > 1:
        spread["width"] = _stage_widths(settings, stages)
    elif attending:
        spread["kv_heads"] = [block.kv_heads for block in attending]
        if not settings.number("attention.key_length_mla"):
            spread["head_size"] = [block.key_length for block in attending]
    known = {field: set(values) - {0} for field, values in spread.items()}
    return {field: (min(values), max(values)) for field, values in known.items() if len(values) > 1}


def _shared_heads(settings: Settings, declared: int | None, heads: int | None) -> int | None:
    if kv_heads(settings) == [1]:
        return 1
    return declared or (None if "attention.head_count_kv" in settings.unusable else heads)


def _inapplicable(settings: Settings, blocks: Sequence[Block], figures: Mapping[str, Any]) -> Iterator[str]:
    """Yields the fields that a config may hold for something other than this tower."""
    section = settings.section
    # Mamba-2 has heads too, but only attention has key-value heads.
    attends = not blocks or any(block.attention for block in blocks) or settings.number("attention.head_count_kv")
    if not (attends and figures["heads"]):
        yield from ("heads", "kv_heads", "head_size")
    if not figures["experts"]:
        yield from ("experts_used", "shared_experts", "expert_width")
    # An audio encoder's config often holds the vocabulary of a decoder.
    is_beside_text = section.half == "encoder" or (section.path and not section.half)
    if not figures["vocabulary"] or (is_beside_text and figures["mel_bins"]):
        yield "vocabulary"
        if settings.from_config or section.path:  # Its positions are then no tokens.
            yield "context"
    if section.half == "decoder":
        yield from ("image_size", "patch_size", "channels", "mel_bins", "sampling_rate")


def _stage_widths(settings: Settings, stages: int) -> list[int]:
    """Swin and its kin give the first width and the last, having doubled it at each stage."""
    widths, first = settings.numbers("embedding_length"), settings.number("first_stage_width")
    return [first, *widths] if first and stages > len(widths) else widths


def _window(settings: Settings, blocks: Sequence[Block]) -> int | None:
    if blocks and not any(block.attention == "unknown" for block in blocks):
        return next((block.window for block in blocks if block.window), None)
    return (
        None if settings.get("use_sliding_window") is False else settings.number("attention.sliding_window") or None
    )


def _norm(settings: Settings, architecture: Architecture | None, stack: Stack | None) -> str | None:
    """GGUF's key for the epsilon tells the kind. A config's does not always, but only LayerNorm has a bias."""
    is_rms = settings.get("attention.layer_norm_rms_epsilon") is not None
    if not settings.from_config:
        if is_rms:
            return "RMSNorm"
        return "LayerNorm" if settings.get("attention.layer_norm_epsilon") else None
    if architecture and architecture.norm:
        return architecture.norm
    if stack and stack.has_norm_biases:
        return "LayerNorm" if _epsilon(settings) and "attention" in stack.areas else None
    return "RMSNorm" if is_rms else None


def _epsilon(settings: Settings) -> float | None:
    keys = ("attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon", "norm_epsilon")
    epsilon = next(filter(None, map(settings.get, keys)), None)
    return float(f"{epsilon:.6g}") if epsilon else None  # GGUF holds it in single precision.


def _rope(settings: Settings) -> Rope | None:
    base, sliding_base = settings.get("rope.freq_base"), settings.get("rope.freq_base_swa")
    scaling = settings.get("rope.scaling.type")
    if scaling in ("none", "default"):
        scaling = None
    rope = Rope(
        base=base,
        sliding_base=sliding_base if sliding_base != base else None,
        scaling=scaling,
        factor=settings.get("rope.scaling.factor") if scaling else None,
    )
    return rope if any(rope) else None
