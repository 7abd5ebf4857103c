"""The parts of a converter, and the settings that it writes for every architecture."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc.knowledge.steps import Figures, Step


class Treatment(NamedTuple):
    names: str  # a pattern for the GGUF names of the tensors
    steps: tuple[Step, ...]
    only_if: Callable[[Figures], Any] = lambda figures: True


class Origin(NamedTuple):
    """This says where a tensor of each block comes from, if the meaning of its name does not."""

    target: str  # what follows blk.N. in its GGUF name
    source: str  # a pattern for what follows the block's number in the name of its source
    steps: tuple[Step, ...] = ()


class Written(NamedTuple):
    """This is a setting in the metadata."""

    # The figures that hold it, of which the first counts, or else a function that works it out from them.
    source: str | Callable[[Figures], Any]
    # What llama.cpp takes where the key is absent. A function gets the metadata, by what follows the architecture.
    default: Any = None
    is_inert: bool = False  # Another value changes no result.


class Converter(NamedTuple):
    treatments: tuple[Treatment, ...] = ()
    origins: tuple[Origin, ...] = ()
    dropped: str = ""  # a pattern for the source's tensors that it leaves out
    # By name, the tensors that it makes from the config. A function gives None where there is to be no such tensor.
    made: Mapping[str, Callable[[Figures], Sequence[float] | None]] = {}
    settings: Mapping[str, Written | None] = {}  # They replace those of SETTINGS, and None passes over a key.
    assumed: Mapping[str, Any] = {}  # what transformers takes where the config is silent


HEADS, KV_HEADS, HEAD_SIZE = "attention.head_count", "attention.head_count_kv", "attention.key_length"
WIDTH, RMS_EPSILON, EPSILON = "embedding_length", "attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"
_WRITTEN_SCALINGS = ("linear", "yarn")


def _head_size(metadata: Figures) -> Any:
    return metadata[WIDTH] // metadata[HEADS] if metadata[HEADS] else 0


def _scaling(figures: Figures) -> str:
    """The other kinds are tensors, or are lost."""
    kind = figures.get("rope.scaling.type")
    return str(kind) if kind in _WRITTEN_SCALINGS else "none"


def _of_yarn(*names: str, otherwise: Any = None) -> Callable[[Figures], Any]:
    def value(figures: Figures) -> Any:
        if _scaling(figures) != "yarn":
            return None
        return next((figures[name] for name in names if name in figures), otherwise)

    return value


# Each key is what follows the architecture's name.
SETTINGS: Mapping[str, Written | None] = {
    "block_count": Written("block_count"),
    "context_length": Written("context_length", is_inert=True),
    "vocab_size": Written("vocab_size", is_inert=True),
    WIDTH: Written(WIDTH),
    "feed_forward_length": Written("feed_forward_length"),
    HEADS: Written(HEADS),
    KV_HEADS: Written(KV_HEADS, default=lambda metadata: metadata[HEADS]),
    HEAD_SIZE: Written(HEAD_SIZE, default=_head_size),
    "attention.value_length": Written(f"attention.value_length {HEAD_SIZE}", default=_head_size),
    RMS_EPSILON: Written(RMS_EPSILON),
    EPSILON: Written(EPSILON),
    "rope.freq_base": Written("rope.freq_base", default=10_000),
    "rope.dimension_count": Written(
        lambda figures: int(figures[HEAD_SIZE] * figures.get("partial_rotary_factor", 1)),
        default=lambda metadata: metadata.get(HEAD_SIZE) or _head_size(metadata),
    ),
    "rope.scaling.type": Written(
        _scaling, default=lambda metadata: "none" if metadata.get("rope.scaling.factor", 1) == 1 else "linear"
    ),
    "rope.scaling.factor": Written(
        lambda figures: 1 if _scaling(figures) == "none" else figures["rope.scaling.factor"], default=1
    ),
    "rope.scaling.original_context_length": Written(
        _of_yarn("rope_scaling.original_max_position_embeddings", "context_length"),
        default=lambda metadata: metadata["context_length"],
    ),
    "rope.scaling.yarn_beta_fast": Written(_of_yarn("rope_scaling.beta_fast", otherwise=32), default=32),
    "rope.scaling.yarn_beta_slow": Written(_of_yarn("rope_scaling.beta_slow", otherwise=1), default=1),
    "rope.scaling.yarn_ext_factor": Written(_of_yarn("rope_scaling.extrapolation_factor", otherwise=1), default=1),
    "rope.scaling.yarn_attn_factor": Written(
        _of_yarn("rope_scaling.attention_factor", "rope_scaling.attn_factor", otherwise=1), default=1
    ),
    "expert_count": Written("expert_count", default=0),
    "expert_used_count": Written("expert_used_count", default=0),
    "expert_feed_forward_length": Written(
        "moe_intermediate_size",
        default=lambda metadata: metadata["feed_forward_length"] // metadata["expert_used_count"],
    ),
    "expert_group_count": Written("n_group", default=1),
    "expert_group_used_count": Written("topk_group", default=1),
    "expert_gating_func": Written(lambda figures: {"softmax": 1, "sigmoid": 2}[figures["scoring_func"]], default=1),
    # These say how a model is to be used, or how the file came about.
    **dict.fromkeys(("attention.causal", "pooling_type", "tensor_data_layout", "rope.scaling.finetuned")),
}
