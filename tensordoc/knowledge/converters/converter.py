"""The parts of a converter, and the settings that it writes for every architecture."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc.knowledge.steps import Figures, Step


class Treatment(NamedTuple):
    names: str  # a pattern for the GGUF names of the tensors
    steps: tuple[Step, ...]
    only_if: Callable[[Figures], Any] = lambda figures: True


class Origin(NamedTuple):
    """This says where a tensor comes from, if the meaning of its name does not. The first row that fits counts."""

    target: str  # its GGUF name, without any blk.N.
    source: str  # a pattern for the end of its source's name. If several tensors of a block fit, they are stacked.
    steps: tuple[Step, ...] = ()


def renames(sources: Mapping[str, str], *parts: str) -> tuple[Origin, ...]:
    """Takes a pattern for each module's source, by its GGUF name. Without `parts`, each has only a weight."""
    return tuple(
        Origin(f"{target}.{part}", rf"(?:{source})\.{part}")
        for target, source in sources.items()
        for part in parts or ("weight",)
    )


class Written(NamedTuple):
    """This is a setting in the metadata."""

    # The figures that hold it, of which the first counts, or else a function that works it out from them.
    source: str | Callable[[Figures], Any]
    # What llama.cpp takes where the key is absent. A function gets the metadata, by what follows the architecture.
    default: Any = None
    is_inert: bool = False  # Another value changes no result.
    meaning: Callable[[Any, Figures], Any] | None = None  # turns a value into one form, given the metadata


HEADS, KV_HEADS, HEAD_SIZE = "attention.head_count", "attention.head_count_kv", "attention.key_length"
WIDTH, RMS_EPSILON, EPSILON = "embedding_length", "attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"
VALUE_SIZE, WINDOW, ACTIVATION = "attention.value_length", "attention.sliding_window", "hidden_activation"
_DRAFTS, _LARGEST_HEAD, _MOST_BLOCKS = "nextn_predict_layers", 2**16, 2**16
OTHER_SENSES = r"vision[._]|visual\.|audio[._]|image_newline"  # Tensors so named go into a file of their own.
DRAFT_NAMES = r"(?:model\.)?mtp\.(?:layers\.(\d{1,4})\.)?"  # Such blocks follow the model's own in a GGUF file.


def _frequency_divisors(figures: Figures) -> list[float] | None:
    """Llama 3 slows its low frequencies by the whole factor, the middle ones in part, and leaves the high ones."""
    if figures.get("rope.scaling.type") != "llama3":
        return None
    size, factor = figures[HEAD_SIZE], figures["rope.scaling.factor"]
    low, high = figures["rope_scaling.low_freq_factor"], figures["rope_scaling.high_freq_factor"]
    context = figures["rope_scaling.original_max_position_embeddings"]
    turns = (context / figures["rope.freq_base"] ** (place / size) / math.tau for place in frequencies(size))
    kept = (1 if each > high else 0 if each <= low else (each - low) / (high - low) for each in turns)
    return [1 / (each + (1 - each) / factor) for each in kept]


def frequencies(head_size: int) -> range:
    if head_size > _LARGEST_HEAD:
        raise ValueError("No head is that large.")
    return range(0, head_size, 2)


class Converter(NamedTuple):
    """Its functions get the source's figures, with the GGUF file's `metadata` and its number of `tokens`."""

    treatments: tuple[Treatment, ...] = ()
    origins: tuple[Origin, ...] = ()
    dropped: Callable[[Figures], str] = lambda figures: ""  # a pattern for the source's tensors that it leaves out
    dropped_if_zero: str = ""  # a pattern like an origin's source
    listed: Mapping[str, str] = {}  # By their whole key, the lists that it makes of a tensor from each block.
    # By name, the tensors that it makes from the config. A function gives None where there is to be no such tensor.
    made: Mapping[str, Callable[[Figures], Sequence[float] | None]] = {"rope_freqs.weight": _frequency_divisors}
    settings: Mapping[str, Written | None] = {}  # They replace those of SETTINGS, and None passes over a key.
    built_in: Mapping[str, Any] = {}  # They replace those of BUILT_IN in the same way.
    assumed: Mapping[str, Any] = {}  # what transformers takes where the config is silent
    other_names: tuple[str, ...] = ()  # of the architecture, which it writes for some models
    only_if: Callable[[Figures], Any] = lambda figures: True  # It does more to other models than is stated here.

    def plus(self, *others: "Converter") -> "Converter":
        """Adds the others' rows to its own. Where two have one key, the later counts."""
        fields = self._asdict()
        for other in others:
            for name, value in other._asdict().items():
                if isinstance(value, tuple):
                    fields[name] += value
                elif value is not self._field_defaults[name]:
                    fields[name] = {**fields[name], **value} if isinstance(value, Mapping) else value
        return Converter(**fields)


def model_blocks(metadata: Figures) -> int:
    """The count leaves out the blocks that only draft tokens."""
    return int(metadata["block_count"] - metadata.get(_DRAFTS, 0))


def all_but_every(period: int, blocks: int) -> list[bool]:
    return [(number + 1) % period != 0 for number in range(min(blocks, _MOST_BLOCKS))]


def as_pattern(value: Any, metadata: Figures) -> list[bool]:
    """A pattern is a flag for each block, or else the period at which a block lacks the flag."""
    return list(map(bool, value)) if isinstance(value, list) else all_but_every(value, model_blocks(metadata))


def _at_least_one(value: Any, metadata: Figures) -> Any:
    return value or 1


ROPE_SCALINGS = (
    "default",
    "none",
    "linear",
    "dynamic",
    "yarn",
    "llama3",
    "longrope",
    "su",
    "mrope",
    "proportional",
)


def _head_size(metadata: Figures) -> Any:
    return metadata[WIDTH] // metadata[HEADS] if metadata[HEADS] else 0


def _scaling(figures: Figures) -> str:
    """The other kinds are tensors, or scale nothing within the model's context."""
    kind = figures.get("rope.scaling.type")
    return str(kind) if kind in ("linear", "yarn") else "none"


def _scaling_in_effect(kind: Any, metadata: Figures) -> Any:
    return (
        "none"
        if kind == "linear" and metadata.get("rope.scaling.factor", _old_factor(metadata)) in (0, 1)
        else kind
    )


def _old_factor(metadata: Figures) -> Any:
    return metadata.get("rope.scale_linear", 1)


def _original_context(figures: Figures) -> Any:
    if _scaling(figures) != "yarn":
        return None
    return figures.get("rope_scaling.original_max_position_embeddings") or figures["context_length"]


def _yarn_attention_factor(figures: Figures) -> float | None:
    return 0.1 * math.log(figures["rope.scaling.factor"]) + 1 if _scaling(figures) == "yarn" else None


# Each key is what follows the architecture's name.
SETTINGS: Mapping[str, Written | None] = {
    "block_count": Written(lambda figures: figures["block_count"] + figures["metadata"].get(_DRAFTS, 0)),
    _DRAFTS: Written(lambda figures: figures[_DRAFTS] if figures["metadata"].get(_DRAFTS) else 0, default=0),
    "context_length": Written("context_length", is_inert=True),
    "vocab_size": Written("vocab_size", is_inert=True),
    WIDTH: Written(WIDTH),
    "feed_forward_length": Written("feed_forward_length"),
    HEADS: Written(HEADS),
    KV_HEADS: Written(KV_HEADS, default=lambda metadata: metadata[HEADS]),
    HEAD_SIZE: Written(HEAD_SIZE, default=_head_size),
    VALUE_SIZE: Written(f"{VALUE_SIZE} {HEAD_SIZE}", default=_head_size),
    "attention.causal": Written(lambda figures: figures.get("is_causal", True), default=True),
    RMS_EPSILON: Written(f"{RMS_EPSILON} norm_epsilon {EPSILON}"),
    EPSILON: None,  # The converter may write both, and llama.cpp reads only the one that fits its norms.
    "rope.freq_base": Written("rope.freq_base", default=10_000),
    "rope.dimension_count": Written(
        lambda figures: int(figures[HEAD_SIZE] * figures.get("partial_rotary_factor", 1)),
        default=lambda metadata: metadata.get(HEAD_SIZE) or _head_size(metadata),
    ),
    "rope.scaling.type": Written(_scaling, default="linear", meaning=_scaling_in_effect),
    "rope.scale_linear": None,
    "rope.scaling.attn_factor": Written(lambda figures: 1, default=1),
    "rope.scaling.factor": Written(
        lambda figures: 1 if _scaling(figures) == "none" else figures["rope.scaling.factor"],
        default=_old_factor,
        meaning=_at_least_one,
    ),
    "rope.scaling.original_context_length": Written(
        _original_context,
        default=lambda metadata: metadata["context_length"],
    ),
    # The converter writes these, but llama.cpp does not read them.
    **dict.fromkeys(
        f"rope.scaling.yarn_{name}" for name in ("beta_fast", "beta_slow", "ext_factor", "attn_factor")
    ),
    "expert_count": Written("expert_count", default=0),
    "expert_used_count": Written("expert_used_count", default=0),
    "expert_feed_forward_length": Written(
        "moe_intermediate_size",
        default=lambda metadata: metadata["feed_forward_length"] // metadata["expert_used_count"],
    ),
    "expert_group_count": Written("n_group", default=1, meaning=_at_least_one),
    "expert_group_used_count": Written("topk_group", default=1, meaning=_at_least_one),
    "expert_gating_func": Written(lambda figures: {"softmax": 1, "sigmoid": 2}[figures["scoring_func"]], default=1),
    # These say how a model is to be used, or how the file came about.
    **dict.fromkeys(("pooling_type", "tensor_data_layout", "rope.scaling.finetuned")),
}
# llama.cpp reads no key for these figures. Each has the value that it takes, or a function that gives that.
BUILT_IN: Mapping[str, Any] = {
    ACTIVATION: "silu",
    "use_bidirectional_attention": False,
    "rope_scaling.beta_fast": 32,
    "rope_scaling.beta_slow": 1,
    "rope_scaling.attention_factor": _yarn_attention_factor,
    "rope_scaling.long_factor": 1,
    "rope_scaling.short_factor": 1,
}
