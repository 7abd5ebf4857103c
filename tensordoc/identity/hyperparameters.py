"""The figures that define one tower of a model, as a record."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc.blocks.block import Block
from tensordoc.blocks.declared import head_size, kv_heads, layer_count
from tensordoc.identity.architectures import Architecture
from tensordoc.identity.stacks import Stack
from tensordoc.metadata.settings import Settings

# The fields that are one setting each.
_SETTING_OF = {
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


class Rope(NamedTuple):
    base: float | None
    sliding_base: float | None  # where sliding layers have their own
    scaling: str | None
    factor: float | None


class Hyperparameters(NamedTuple):
    """None is unknown, or does not apply. Where layers differ, a figure is that of most of them."""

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
    ranges: Mapping[str, tuple[int, int]]  # the least and the most, by field
    from_shapes: list[str]  # the fields that the file does not declare


def hyperparameters_of(
    settings: Settings, architecture: Architecture | None, blocks: Sequence[Block], stack: Stack | None
) -> Hyperparameters:
    stages = settings.numbers("stage_depths")
    attending = [block for block in blocks if block.attention]
    # Mamba-2 has heads too, but only attention has key-value heads.
    has_attention = bool(attending or not blocks or settings.number("attention.head_count_kv"))
    spread = {field: settings.numbers(key) for field, key in _SETTING_OF.items()}
    if len(stages) > 1:
        spread["width"] = _stage_widths(settings, len(stages))
    elif attending:
        spread["kv_heads"] = [block.kv_heads for block in attending]
        if not settings.number("attention.key_length_mla"):
            spread["head_size"] = [block.key_length for block in attending]
    ranges = {
        field: (min(known), max(known)) for field, values in spread.items() if len(known := set(values) - {0}) > 1
    }

    def number(key: str) -> int | None:
        return settings.number(key) or None

    def typical(field: str) -> int | None:
        """No one figure stands for stages that differ."""
        return None if len(stages) > 1 and field in ranges else number(_SETTING_OF[field])

    heads = typical("heads") if has_attention else None
    shared_heads = 1 if kv_heads(settings) == [1] else typical("kv_heads")
    if not shared_heads and "attention.head_count_kv" not in settings.unusable:
        shared_heads = heads
    # An audio encoder's config often holds the vocabulary of a decoder.
    is_beside_text = settings.section.half == "encoder" or (settings.section.path and not settings.section.half)
    reads_tokens = not (is_beside_text and number("num_mel_bins"))
    vocabulary = number("vocab_size") if reads_tokens else None
    # A config's positions are tokens only where there is a vocabulary.
    is_text = bool(vocabulary) or not (settings.from_config or settings.section.path)
    # Where one config describes both sides, what it says of images and sound is the encoder's.
    takes_signal = settings.section.half != "decoder"
    single_stream = number("single_stream_layers")
    layers = sum(stages) or layer_count(settings)
    experts = typical("experts")
    networks = [network for block in blocks for network in (block.network, block.expert) if network]
    return Hyperparameters(
        layers=layers + (single_stream or 0) if layers else None,
        width=typical("width"),
        heads=heads,
        kv_heads=shared_heads if heads else None,
        vocabulary=vocabulary,
        context=number("context_length") if is_text else None,
        feed_forward_width=typical("feed_forward_width"),
        experts=experts,
        experts_used=typical("experts_used") if experts else None,
        shared_experts=number("expert_shared_count") if experts else None,
        expert_width=typical("expert_width") if experts else None,
        head_size=head_size(settings) if heads and len(stages) <= 1 else None,
        latent_rank=number("attention.kv_lora_rank"),
        sliding_window=_window(settings, blocks),
        state_size=number("ssm.state_size"),
        cross_attention_width=number("cross_attention_width"),
        draft_layers=number("nextn_predict_layers"),
        single_stream_layers=single_stream,
        stages=stages if len(stages) > 1 else None,
        activation=settings.get("hidden_activation"),
        gated=any(network.is_gated for network in networks) or None,
        norm=_norm(settings, architecture, stack),
        norm_epsilon=_epsilon(settings),
        tied_embeddings=None,
        positions=settings.get("position_type"),
        rope=_rope(settings),
        image_size=settings.get("image_size") if takes_signal else None,
        patch_size=settings.get("patch_size") if takes_signal else None,
        channels=number("channels") if takes_signal else None,
        mel_bins=number("num_mel_bins") if takes_signal else None,
        sampling_rate=number("sampling_rate") if takes_signal else None,
        ranges=ranges,
        from_shapes=[field for field, key in _SETTING_OF.items() if key in settings.from_shapes],
    )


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
