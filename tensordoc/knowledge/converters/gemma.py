"""The converters of the Gemma family."""

from collections.abc import Callable
from typing import Any

from tensordoc.knowledge.converters.attention import GELU, NORMS_RAISED, sliding
from tensordoc.knowledge.converters.converter import (
    HEAD_SIZE,
    HEADS,
    KV_HEADS,
    RMS_EPSILON,
    VALUE_SIZE,
    WIDTH,
    Converter,
    Origin,
    Treatment,
    Written,
    frequencies,
    renames,
)
from tensordoc.knowledge.converters.experts import STACKED
from tensordoc.knowledge.steps import Figures, Shape, Step


def _scores_scaled(blocks_of_27b: int) -> Converter:
    """llama.cpp knows the 27B model by its depth, and scales the scores of every other by the head size."""

    def scalar(figures: Figures) -> Any:
        return figures[WIDTH] // figures[HEADS] if figures["block_count"] == blocks_of_27b else figures[HEAD_SIZE]

    return Converter(built_in={"query_pre_attn_scalar": scalar}, assumed={"query_pre_attn_scalar": 256})


def _a_row_for_each_token(shape: Shape, figures: Figures) -> list[int]:
    return [row if row < shape[-2] else -1 for row in range(figures["tokens"] or shape[-2])]


def _head_size_where(slides: bool) -> Callable[[Figures], Any]:
    def size(figures: Figures) -> Any:
        blocks = zip(figures["blocks.head_size"], figures["blocks.window"], strict=True)
        return max(size for size, window in blocks if bool(window) == slides)

    return size


def _still_frequencies(figures: Figures) -> list[float]:
    """A huge divisor stops the frequencies that full attention does not turn."""
    size = _head_size_where(slides=False)(figures)
    turned = int(size * figures["partial_rotary_factor"] / 2)
    return [1.0 if place < 2 * turned else 1e30 for place in frequencies(size)]


def _sparsity_scales(figures: Figures) -> list[float]:
    from statistics import NormalDist  # It is slow to import.

    return [
        NormalDist().inv_cdf(each) if each else float("-inf") for each in figures["activation_sparsity_pattern"]
    ]


GEMMA = NORMS_RAISED.plus(GELU)
GEMMA2 = Converter(
    settings={
        "attn_logit_softcapping": Written(lambda figures: figures.get("attn_logit_softcapping", 0), default=50),
        "final_logit_softcapping": Written(lambda figures: figures.get("final_logit_softcapping", 0), default=30),
    },
).plus(GEMMA, sliding(2, 4096), _scores_scaled(46))
_SINCE_GEMMA3 = Converter(
    (Treatment(r"token_embd\.", (Step("rows", "fitted to the tokens", _a_row_for_each_token),)),),
    settings={
        "rope.freq_base_swa": Written("rope.freq_base_swa", default=10_000),
        "final_logit_softcapping": Written("final_logit_softcapping", default=0),
    },
    assumed={
        HEADS: 8,
        KV_HEADS: 4,
        HEAD_SIZE: 256,
        RMS_EPSILON: 1e-6,
        "rope.freq_base": 1_000_000,
        "rope.freq_base_swa": 10_000,
        "final_logit_softcapping": 0,
    },
).plus(GELU)
GEMMA3 = sliding(6).plus(_SINCE_GEMMA3, NORMS_RAISED, _scores_scaled(62))
_PER_LAYER_INPUTS = Converter(
    origins=renames(
        {
            "per_layer_token_embd": "embed_tokens_per_layer",
            "inp_gate": "per_layer_input_gate",
            "proj": "per_layer_projection",
            "post_norm": "post_per_layer_input_norm",
        }
    ),
    settings={
        "embedding_length_per_layer_input": Written("hidden_size_per_layer_input"),
        "attention.shared_kv_layers": Written("num_kv_shared_layers", default=0),
    },
)
_OF_GEMMA3N = {
    "altup_proj": r"altup_projections\.\d+",
    "altup_unembd_proj": r"altup_unembed_projections\.\d+",
    "altup_router": "modality_router",
    "altup_predict_coef": "prediction_coefs",
    "altup_correct_coef": "correction_coefs",
    "laurel_l": "linear_left",
    "laurel_r": "linear_right",
    "laurel_post_norm": "post_laurel_norm",
}
GEMMA3N = sliding(5).plus(
    _SINCE_GEMMA3,
    _PER_LAYER_INPUTS,
    Converter(
        origins=(*renames(_OF_GEMMA3N), Origin("altup_correct_scale.weight", "correct_output_scale")),
        settings={
            "altup.active_idx": Written("altup_active_idx"),
            "altup.num_inputs": Written("altup_num_inputs"),
            "activation_sparsity_scale": Written(_sparsity_scales),
            "final_logit_softcapping": Written("final_logit_softcapping", default=30),
        },
        built_in={
            "altup_correct_scale": True,
            "num_kv_shared_layers": lambda figures: max(figures["block_count"] - 20, 0),
            "activation_sparsity_pattern": lambda figures: [
                0.95 * (block < 10) for block in range(len(figures["blocks.heads"]))
            ],
        },
        assumed={"final_logit_softcapping": 30},
    ),
)
GEMMA4 = sliding(6).plus(
    _SINCE_GEMMA3,
    _PER_LAYER_INPUTS,
    Converter(
        origins=(
            *STACKED.origins,
            Origin("ffn_gate_inp.weight", r"router\.proj\.weight"),
            Origin("layer_output_scale.weight", "layer_scalar"),
            Origin("ffn_gate_inp.scale", r"router\.scale"),
            Origin("ffn_down_exps.scale", r"router\.per_expert_scale"),
        ),
        made={"rope_freqs.weight": _still_frequencies},
        settings={
            **dict.fromkeys((HEAD_SIZE, VALUE_SIZE), Written(_head_size_where(slides=False))),
            **dict.fromkeys((f"{HEAD_SIZE}_swa", f"{VALUE_SIZE}_swa"), Written(_head_size_where(slides=True))),
            "rope.dimension_count": Written(
                _head_size_where(slides=False), default=lambda metadata: metadata[HEAD_SIZE]
            ),
            "rope.dimension_count_swa": Written(
                _head_size_where(slides=True), default=lambda metadata: metadata[HEAD_SIZE]
            ),
            KV_HEADS: Written("blocks.kv_heads"),
            "feed_forward_length": Written("blocks.network_width"),
            "expert_feed_forward_length": Written("expert_feed_forward_length"),
        },
        # A model that is bidirectional only within images reads text as llama.cpp does.
        built_in={
            "use_bidirectional_attention": lambda figures: (
                "vision" if figures["use_bidirectional_attention"] == "vision" else False
            )
        },
    ),
)
