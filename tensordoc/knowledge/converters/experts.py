"""The converters of mixtures of experts. Experts that are saved one by one are stacked without a rule."""

from collections.abc import Callable
from typing import Any

from tensordoc.knowledge.converters import attention
from tensordoc.knowledge.converters.attention import HALF_ROTARY, RENAMED, by_sections, sliding
from tensordoc.knowledge.converters.converter import (
    HEAD_SIZE,
    HEADS,
    KV_HEADS,
    RMS_EPSILON,
    VALUE_SIZE,
    WIDTH,
    WINDOW,
    Converter,
    Origin,
    Treatment,
    Written,
    all_but_every,
    renames,
)
from tensordoc.knowledge.steps import TRANSPOSE, Figures, Shape, Step, from_each_group, half, interleave, share

SHARED_WIDTH = "expert_shared_feed_forward_length"
_GATE_AND_UP, _DOWN = r"experts\.gate_up_proj(?:\.weight)?", r"experts\.down_proj(?:\.weight)?"
_LATENT_UP, _FUSED = r"self_attn\.kv_b_proj\.weight", r"query_key_value\.weight"


def _stacked(first: tuple[Step, ...] = (), of_down: tuple[Step, ...] = ()) -> Converter:
    """The source holds all of a block's experts in two tensors. The arguments are the first steps with each."""
    return Converter(
        origins=(
            Origin("ffn_gate_exps.weight", _GATE_AND_UP, (*first, half(0))),
            Origin("ffn_up_exps.weight", _GATE_AND_UP, (*first, half(1))),
            Origin("ffn_gate_up_exps.weight", _GATE_AND_UP, first),
            Origin("ffn_down_exps.weight", _DOWN, of_down),
        )
    )


def _with_width_at(axis: int) -> tuple[Step]:
    """Qwen published these experts inputs first, and transformers saves them outputs first."""
    return (
        TRANSPOSE._replace(argument=lambda shape, figures: None if shape[axis] == figures[WIDTH] else shape[-2]),
    )


def _normalises(does: bool) -> Converter:
    """llama.cpp has its own rule on whether the weights of the chosen experts add up to 1."""
    return Converter(built_in={"norm_topk_prob": does}, assumed={"norm_topk_prob": False})


def _keys_of_each_head(shape: Shape, figures: Figures) -> list[int]:
    return from_each_group(shape[-2], figures[HEADS], 0, figures["qk_nope_head_dim"])


def _values_of_each_head(shape: Shape, figures: Figures) -> list[int]:
    return from_each_group(shape[-2], figures[HEADS], figures["qk_nope_head_dim"], shape[-2])


def _by_form(split: Callable[[Figures], Any], whole: Callable[[Figures], Any]) -> Written:
    """Older converters leave the latent keys and values in one matrix, and describe the heads that it gives."""
    return Written(lambda figures: (split if f"{HEAD_SIZE}_mla" in figures["metadata"] else whole)(figures))


def _whole_key(figures: Figures) -> Any:
    return figures["qk_nope_head_dim"] + figures["qk_rope_head_dim"]


def _of_fused(part: int) -> Step:
    """The parts are the queries, the keys and the values."""

    def rows(shape: Shape, figures: Figures) -> range:
        ends = (0, figures[HEADS], figures[HEADS] + figures[KV_HEADS], figures[HEADS] + 2 * figures[KV_HEADS])
        size = share(shape[-2], ends[-1])
        return range(shape[-2])[ends[part] * size : ends[part + 1] * size]

    return Step("rows", "split", rows)


def _every_other(axis: int, first: int) -> Step:
    return Step(
        "rows" if axis == -2 else "columns", "taken by turns", lambda shape, figures: range(first, shape[axis], 2)
    )


STACKED = _stacked()
_DRAFT_LAYERS = {
    **{name: name for name in ("eh_proj", "enorm", "hnorm", "embed_tokens")},
    **{f"shared_head_{name}": rf"shared_head\.{name}" for name in ("head", "norm")},
}
ROUTED = Converter(
    origins=(
        *STACKED.origins,
        *renames({f"nextn.{target}": rf"\d+\.{source}" for target, source in _DRAFT_LAYERS.items()}),
    ),
    settings={
        "leading_dense_block_count": Written("first_k_dense_replace", default=0),
        "expert_shared_count": Written("expert_shared_count", default=0),
        "expert_weights_scale": Written("routed_scaling_factor", default=1),
        "expert_weights_norm": Written("norm_topk_prob", default=False),
    },
)
MIXTRAL = attention.MIXTRAL.plus(STACKED)
QWEN_SHARED = STACKED._replace(
    settings={
        SHARED_WIDTH: Written(
            "shared_expert_intermediate_size", default=lambda metadata: metadata["feed_forward_length"]
        )
    }
)
QWEN2_MOE = QWEN_SHARED.plus(RENAMED, _normalises(False))
QWEN3_MOE = STACKED.plus(RENAMED, _normalises(True))
QWEN3_VL_MOE = _stacked(_with_width_at(-1), _with_width_at(-2)).plus(
    attention.QWEN3_VL, Converter(built_in={"norm_topk_prob": True})
)
OLMOE = STACKED.plus(_normalises(False), Converter(built_in={"clip_qkv": 0}, assumed={RMS_EPSILON: 1e-5}))
GRANITE_MOE = attention.GRANITE.plus(
    STACKED,
    Converter(
        origins=tuple(
            Origin(f"ffn_{layer}{ending}.weight", rf"{module}\.{source}_linear\.weight", steps)
            for module, ending in (("block_sparse_moe", "_exps"), ("shared_mlp", "_shexp"), ("shared_mlp", ""))
            for layer, source, steps in (
                ("gate", "input", (half(0),)),
                ("up", "input", (half(1),)),
                ("down", "output", ()),
            )
        ),
        settings={SHARED_WIDTH: Written("shared_intermediate_size", default=0)},
    ),
)
# GLM's routers use a sigmoid, and llama.cpp knows that of a file that does not say so.
_BY_SIGMOID = Converter(settings={"expert_gating_func": Written(lambda figures: 2, default=2)})
GLM4_MOE = ROUTED.plus(_BY_SIGMOID, HALF_ROTARY, by_sections())
LING = ROUTED.plus(
    Converter(
        (
            Treatment(
                r"^output\.",
                (Step("normalise columns", "normalised", lambda shape, figures: 1e-7),),
                only_if=lambda figures: figures.get("norm_head"),
            ),
        ),
        (
            Origin("attn_q.weight", _FUSED, (_of_fused(0), interleave(HEADS))),
            Origin("attn_k.weight", _FUSED, (_of_fused(1), interleave(KV_HEADS))),
            Origin("attn_v.weight", _FUSED, (_of_fused(2),)),
        ),
    ),
)
LLAMA4 = _stacked((TRANSPOSE,), (TRANSPOSE,)).plus(
    Converter(
        settings={
            "feed_forward_length": Written("intermediate_size_mlp"),
            "expert_feed_forward_length": Written("intermediate_size"),
            "interleave_moe_layer_step": Written("interleave_moe_layer_step"),
            # Any window but 0 means chunks of 8,192 tokens.
            WINDOW: Written(
                lambda figures: max(figures["blocks.window"]),
                default=8192,
                meaning=lambda value, metadata: value and 8192,
            ),
        },
        built_in={
            "no_rope_layers": lambda figures: (
                all_but_every(4, figures["block_count"]) if any(figures["blocks.window"]) else 1
            ),
            "use_qk_norm": lambda figures: figures["expert_count"] != 128,
            "attn_temperature_tuning": lambda figures: figures["attn_temperature_tuning"] or True,
            "attn_scale": 0.1,
            "floor_scale": 8192,
        },
    )
)
# Packed experts already have their outputs first.
GPT_OSS = Converter(
    origins=(
        *(
            origin
            for first, layer in enumerate(("gate", "up"))
            for origin in (
                Origin(f"ffn_{layer}_exps.weight", "gate_up_proj_blocks", (_every_other(-2, first),)),
                Origin(f"ffn_{layer}_exps.weight", _GATE_AND_UP, (TRANSPOSE, _every_other(-2, first))),
                Origin(f"ffn_{layer}_exps.bias", "gate_up_proj_bias", (_every_other(-1, first),)),
            )
        ),
        Origin("ffn_down_exps.weight", "down_proj_blocks"),
        Origin("ffn_down_exps.weight", _DOWN, (TRANSPOSE,)),
        Origin("ffn_down_exps.bias", "down_proj_bias"),
        Origin("attn_sinks.weight", "sinks"),
    ),
    settings={"expert_feed_forward_length": Written("intermediate_size")},
    built_in={"swiglu_limit": 7, "swiglu_alpha": 1.702},
).plus(sliding(2))

_TURN_EACH_HEAD = Step("transpose", "transposed", lambda shape, figures: figures["qk_nope_head_dim"])
DEEPSEEK2 = Converter(
    origins=(
        Origin("attn_k_b.weight", _LATENT_UP, (Step("rows", "split", _keys_of_each_head), _TURN_EACH_HEAD)),
        Origin("attn_v_b.weight", _LATENT_UP, (Step("rows", "split", _values_of_each_head),)),
        Origin("attn_kv_b.weight", _LATENT_UP),
    ),
    settings={
        KV_HEADS: _by_form(lambda figures: 1, lambda figures: figures[HEADS]),
        HEAD_SIZE: _by_form(lambda figures: figures["kv_lora_rank"] + figures["qk_rope_head_dim"], _whole_key),
        VALUE_SIZE: _by_form(lambda figures: figures["kv_lora_rank"], lambda figures: figures["v_head_dim"]),
        f"{HEAD_SIZE}_mla": Written(_whole_key, default=lambda metadata: metadata[HEAD_SIZE]),
        f"{VALUE_SIZE}_mla": Written("v_head_dim", default=lambda metadata: metadata[VALUE_SIZE]),
        "attention.q_lora_rank": Written("q_lora_rank", default=0),
        "attention.kv_lora_rank": Written("kv_lora_rank"),
        "rope.dimension_count": Written("qk_rope_head_dim"),
        "rope.scaling.yarn_log_multiplier": Written(
            lambda figures: 0.1 * figures.get("rope_scaling.mscale_all_dim", 0), default=0
        ),
    },
    built_in={"rope_interleave": True},
    assumed={"q_lora_rank": 0},
).plus(ROUTED)
DEEPSEEK3 = DEEPSEEK2.plus(Converter(assumed={"scoring_func": "sigmoid"}))
