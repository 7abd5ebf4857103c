"""The converters of state-space models, and of their hybrids with attention."""

import math
from collections.abc import Callable
from typing import Any

from tensordoc.knowledge.converters import attention, experts
from tensordoc.knowledge.converters.attention import INTERLEAVED, OWN_CONTEXT, SQUARED_RELU, by_sections
from tensordoc.knowledge.converters.converter import (
    HEAD_SIZE,
    HEADS,
    KV_HEADS,
    VALUE_SIZE,
    WIDTH,
    Converter,
    Origin,
    Treatment,
    Written,
    as_pattern,
    renames,
)
from tensordoc.knowledge.steps import (
    NEGATE_EXPONENTIAL,
    Figures,
    Shape,
    Step,
    add,
    from_each_group,
    interleaved,
    multiply,
    share,
    tiled,
)

_GROUPS, _STATE = "ssm.group_count", "ssm.state_size"
_KEY_HEADS, _VALUE_HEADS = _GROUPS, "ssm.value_heads"


def _state_space(heads: Callable[[Figures], Any], inner: Callable[[Figures], Any]) -> Converter:
    """Since Mamba-2, the key for the rank of the time step holds the number of heads."""
    return Converter(
        (Treatment(r"\.ssm_a$", (NEGATE_EXPONENTIAL,)),),
        (Origin("ssm_dt.bias", "dt_bias"), Origin("ssm_a", "A_log"), *renames({"attn_norm": "input_layernorm"})),
        settings={
            "ssm.conv_kernel": Written("ssm.conv_kernel"),
            "ssm.inner_size": Written(inner),
            "ssm.time_step_rank": Written(heads),
            _STATE: Written(_STATE),
            _GROUPS: Written(_GROUPS, default=0),
        },
    )


def _expanded(figures: Figures) -> Any:
    return figures.get("ssm.inner_size") or int(figures["ssm.expansion"] * figures[WIDTH])


def _all_values(figures: Figures) -> Any:
    return figures[_VALUE_HEADS] * figures["ssm.value_length"]


def _in_groups(shape: Shape, figures: Figures) -> Shape:
    return figures[_GROUPS], share(math.prod(shape), figures[_GROUPS])


def _factors_of_inputs(shape: Shape, figures: Figures) -> list[float]:
    """The rows give the gate, the input, B, C and the time step, and each part has a factor of its own."""
    inner, state = _expanded(figures), figures[_GROUPS] * figures[_STATE]
    lengths = (inner, inner, state, state, shape[-2] - 2 * inner - 2 * state)
    if min(lengths) < 0:
        raise ValueError("The parts are more than the whole.")
    parts = zip(figures["ssm_multipliers"], lengths, strict=True)
    return [float(factor) for factor, length in parts for _ in range(length)]


def _if_experts(name: str, default: int = 0) -> Written:
    """transformers saves the settings of experts even for a model that has none."""
    return Written(lambda figures: figures[name] if any(figures["blocks.expert_width"]) else None, default)


def _multiplied(names: str, *factors: str) -> Treatment:
    return Treatment(names, (multiply(lambda figures: math.prod(float(figures.get(each, 1)) for each in factors)),))


def _of_each_key_head(*parts: int) -> Step:
    """Each key head has its query, its key, its values and their gates together. This takes some of the four."""

    def rows(shape: Shape, figures: Figures) -> list[int]:
        key, heads = figures[_STATE], figures[_KEY_HEADS]
        ends = (0, key, 2 * key, 2 * key + share(_all_values(figures), heads), shape[-2])
        return [row for part in parts for row in from_each_group(shape[-2], heads, ends[part], ends[part + 1])]

    return Step("rows", "regrouped", rows)


def _values_tiled(axis: int, follow_keys: bool = False) -> tuple[Step]:
    def places(shape: Shape, figures: Figures) -> list[int]:
        start = 2 * figures[_KEY_HEADS] * figures[_STATE] if follow_keys else 0
        return tiled(shape[axis], figures[_KEY_HEADS], figures[_VALUE_HEADS], start)

    return (Step("rows" if axis == -2 else "columns", "permuted", places),)


_WITHOUT_ATTENTION = OWN_CONTEXT.plus(
    Converter(
        settings=dict.fromkeys(
            (HEADS, KV_HEADS, HEAD_SIZE, VALUE_SIZE, "rope.dimension_count", "feed_forward_length")
        )
    )
)
_GROUPED_NORM = Converter((Treatment(r"\.ssm_norm\.", (Step("reshape", "grouped", _in_groups),)),))
_SOME_ATTENTION = Converter(settings={KV_HEADS: Written("blocks.kv_heads")})
_MAMBA_MIXERS = _state_space(lambda figures: figures["mamba_n_heads"], _expanded).plus(_GROUPED_NORM)

MAMBA = _state_space(lambda figures: figures["time_step_rank"], lambda figures: figures["intermediate_size"]).plus(
    _WITHOUT_ATTENTION,
    Converter(
        settings={"ssm.dt_b_c_rms": Written(lambda figures: figures["model_type"] == "falcon_mamba", default=False)}
    ),
)
MAMBA2 = _state_space(lambda figures: figures["num_heads"], _expanded).plus(_GROUPED_NORM, _WITHOUT_ATTENTION)
GRANITE_HYBRID = experts.GRANITE_MOE.plus(
    _MAMBA_MIXERS, _SOME_ATTENTION, OWN_CONTEXT, Converter(other_names=("granite", "granitemoe"))
)
# Only half of a Bamba head turns. A file whose whole heads are interleaved, like Granite's, gives other logits.
_ROTARY_INTERLEAVED = Treatment(r"\.attn_[qk]\.", (attention.rotary_rows(lambda rows: interleaved(rows, 1)),))
BAMBA = GRANITE_HYBRID.plus(attention.HALF_ROTARY)._replace(
    treatments=(*_MAMBA_MIXERS.treatments, _ROTARY_INTERLEAVED)
)
NEMOTRON_H = _state_space(lambda figures: figures[_VALUE_HEADS], _all_values).plus(
    INTERLEAVED,
    _GROUPED_NORM,
    _SOME_ATTENTION,
    OWN_CONTEXT,
    SQUARED_RELU,
    Converter(
        settings={
            "feed_forward_length": Written(
                lambda figures: list(map(max, figures["blocks.network_width"], figures["blocks.expert_width"]))
            ),
            **dict.fromkeys(("rope.dimension_count", "rope.freq_base")),  # It has no rotary positions.
            "expert_count": _if_experts("expert_count"),
            "expert_used_count": _if_experts("expert_used_count"),
            "expert_feed_forward_length": _if_experts("moe_intermediate_size"),
            experts.SHARED_WIDTH: _if_experts("moe_shared_expert_intermediate_size"),
            "expert_shared_count": _if_experts("n_shared_experts"),
            "expert_weights_scale": _if_experts("routed_scaling_factor", default=1),
            "expert_weights_norm": _if_experts("norm_topk_prob"),
            "moe_latent_size": _if_experts("moe_latent_size"),
        },
        other_names=("nemotron_h_moe",),
        # Two layers for drafting are folded into one block.
        only_if=lambda figures: not figures["metadata"].get("nextn_predict_layers"),
    ),
)
FALCON_H1 = _MAMBA_MIXERS.plus(
    Converter(
        (
            Treatment(r"\.ffn_gate\.", (multiply(lambda figures: figures["mlp_multipliers"][0]),)),
            Treatment(r"\.ffn_down\.", (multiply(lambda figures: figures["mlp_multipliers"][1]),)),
            Treatment(
                r"\.ssm_in\.weight", (Step("multiply rows", "multiplied as the config says", _factors_of_inputs),)
            ),
            _multiplied(r"\.ssm_in\.weight", "ssm_in_multiplier"),
            _multiplied(r"\.ssm_out\.", "ssm_out_multiplier"),
            _multiplied(r"\.attn_[qkv]\.weight", "attention_in_multiplier"),
            _multiplied(r"\.attn_k\.", "key_multiplier"),
            _multiplied(r"\.attn_output\.", "attention_out_multiplier"),
            _multiplied(r"^token_embd\.", "embedding_multiplier"),
            _multiplied(r"^output\.", "lm_head_multiplier"),
        ),
        (Origin("ffn_norm", r"pre_ff_layernorm\.weight"),),
        # A tied head is the embedding, with the factor that the embedding has been given.
        built_in={
            "lm_head_multiplier": lambda figures: (
                figures["embedding_multiplier"] if figures["tied_embeddings"] else None
            )
        },
    )
)
PLAMO2 = _state_space(lambda figures: figures[_VALUE_HEADS], _all_values).plus(
    attention.PLAMO_NORMS,
    Converter(
        origins=(
            Origin("ssm_x.weight", r"bcdt_proj\.weight"),
            *(Origin(f"ssm_{each.lower()}_norm", f"{each}_norm_weight") for each in ("dt", "B", "C")),
            *(Origin(f"attn_{each}_norm.weight", f"{each}_weight") for each in "qk"),
        ),
        settings={
            HEADS: Written("blocks.heads"),
            KV_HEADS: Written("blocks.kv_heads"),
            **dict.fromkeys((HEAD_SIZE, VALUE_SIZE), Written("hidden_size_per_head")),
            "rope.dimension_count": None,
        },
    ),
)

_IN_LINEAR_ATTENTION = {
    "attn_qkv": "in_proj_qkv",
    "attn_gate": "in_proj_z",
    "ssm_alpha": "in_proj_a",
    "ssm_beta": "in_proj_b",
    "ssm_ba": "in_proj_ba",
    "ssm_conv1d": "conv1d",
    "ssm_norm": "norm",
    "ssm_out": "out_proj",
}
_QKVZ = r"in_proj_qkvz\.weight"
_GATED_DELTA = _state_space(lambda figures: figures[_VALUE_HEADS], _all_values).plus(
    experts.QWEN_SHARED,
    Converter(
        (Treatment(r"(?<!ssm_)norm\.weight$", (add(1),)),),
        renames({target: rf"linear_attn\.{source}" for target, source in _IN_LINEAR_ATTENTION.items()}),
        settings={
            "attention.recurrent_layers": Written(
                "blocks.is_recurrent",
                default=lambda metadata: metadata.get("full_attention_interval", 4),
                meaning=as_pattern,
            ),
            "full_attention_interval": None,
        },
        built_in={"norm_topk_prob": True},
        assumed={"partial_rotary_factor": 0.25},
    ),
)
QWEN3_NEXT = _GATED_DELTA.plus(
    Converter(
        origins=(
            Origin("attn_qkv.weight", _QKVZ, (_of_each_key_head(0, 1, 2),)),
            Origin("attn_gate.weight", _QKVZ, (_of_each_key_head(3),)),
            Origin("ssm_in.weight", _QKVZ),  # Older converters leave it whole.
        )
    )
)
# No rule pairs the block that drafts tokens, since its source is a stack of its own.
_IN_DRAFT = {
    **{f"attn_{each}": rf"self_attn\.{each}_proj" for each in "qkv"},
    **{f"attn_{each}_norm": rf"self_attn\.{each}_norm" for each in "qk"},
    **{f"ffn_{each}": rf"mlp\.{each}_proj" for each in ("gate", "up", "down")},
    **{f"ffn_{each}_exps": rf"mlp\.experts\.\d+\.{each}_proj" for each in ("gate", "up", "down")},
    **{f"ffn_{each}_shexp": rf"mlp\.shared_expert\.{each}_proj" for each in ("gate", "up", "down")},
    "attn_output": r"self_attn\.o_proj",
    "attn_norm": "input_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_gate_inp": r"mlp\.gate",
    "ffn_gate_inp_shexp": r"mlp\.shared_expert_gate",
    "nextn.eh_proj": "fc",
    "nextn.enorm": "pre_fc_norm_embedding",
    "nextn.hnorm": "pre_fc_norm_hidden",
    "nextn.shared_head_norm": "norm",
}
QWEN35 = _GATED_DELTA.plus(
    by_sections(11, 11, 10),
    Converter(
        (
            Treatment(r"\.(?:attn_qkv|ssm_conv1d)\.", _values_tiled(-2, follow_keys=True)),
            Treatment(r"\.(?:attn_gate|ssm_alpha|ssm_beta|ssm_dt|ssm_a)\b", _values_tiled(-2)),
            Treatment(r"\.ssm_out\.", _values_tiled(-1)),
        ),
        renames({target: rf"mtp\.(?:layers\.\d+\.)?{source}" for target, source in _IN_DRAFT.items()}),
    ),
)
QWEN35_MOE = QWEN35.plus(Converter(settings={"feed_forward_length": None}))
