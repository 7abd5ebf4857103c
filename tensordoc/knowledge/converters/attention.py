"""The converters of plain transformers."""

import math

from tensordoc.knowledge.converters.converter import (
    EPSILON,
    HEAD_SIZE,
    HEADS,
    KV_HEADS,
    WIDTH,
    Converter,
    Origin,
    Treatment,
    Written,
)
from tensordoc.knowledge.steps import TRANSPOSE, Figures, Step, add, interleave, regrouped

INTERLEAVED = (
    Treatment(r"\.attn_q\.", (interleave(HEADS),)),
    Treatment(r"\.attn_k\.", (interleave(KV_HEADS),)),
)
NORMS_RAISED = Treatment(r"norm\.weight$", (add(1),))
WINDOW = {"attention.sliding_window": Written("attention.sliding_window", default=0)}
_REGROUP = Step("rows", "regrouped", lambda shape, figures: regrouped(shape[-2], figures[HEADS], figures[KV_HEADS]))
_REGROUPED = (Treatment(r"\.attn_qkv\.", (_REGROUP,)),)
_FIXED_POSITIONS = {"context_length": Written("context_length")}
_OWN_CONTEXT = {"context_length": None}


def _frequency_divisors(figures: Figures) -> list[float] | None:
    """Llama 3 slows its low frequencies by the whole factor, the middle ones in part, and leaves the high ones."""
    if figures.get("rope.scaling.type") != "llama3":
        return None
    size, factor = figures[HEAD_SIZE], figures["rope.scaling.factor"]
    low, high = figures["rope_scaling.low_freq_factor"], figures["rope_scaling.high_freq_factor"]
    context = figures["rope_scaling.original_max_position_embeddings"]
    turns = (context / figures["rope.freq_base"] ** (place / size) / math.tau for place in range(0, size, 2))
    kept = (min(max((each - low) / (high - low), 0), 1) for each in turns)
    return [1 / (each + (1 - each) / factor) for each in kept]


def _phi3_attention_factor(figures: Figures) -> float:
    longest, original = figures["context_length"], figures.get("original_max_position_embeddings")
    if "rope_scaling.long_factor" not in figures:
        return 1
    original = original or figures["rope_scaling.original_max_position_embeddings"]
    return math.sqrt(math.log(longest) / math.log(original)) if longest > original else 1


RENAMED = Converter()
QWEN = Converter(assumed={"rope.freq_base": 10_000})
LLAMA = Converter(INTERLEAVED, made={"rope_freqs.weight": _frequency_divisors}, assumed={"rope.freq_base": 10_000})
MIXTRAL = LLAMA._replace(assumed={"rope.freq_base": 1_000_000})
GRANITE = LLAMA._replace(
    settings={
        "attention.scale": Written(
            "attention_multiplier", default=lambda metadata: (metadata[WIDTH] // metadata[HEADS]) ** -0.5
        ),
        "embedding_scale": Written("embedding_multiplier", default=1),
        "residual_scale": Written("residual_multiplier", default=1),
        "logit_scale": Written("logits_scaling"),
    }
)
OLMO = Converter(
    INTERLEAVED,
    settings={EPSILON: Written(lambda figures: 1e-5), "attention.clamp_kqv": Written("clip_qkv", default=0)},
    assumed={"clip_qkv": 0},
)
GEMMA2 = Converter(
    (NORMS_RAISED,),
    settings={
        "attention.sliding_window": Written("attention.sliding_window", default=4096),
        "attn_logit_softcapping": Written("attn_logit_softcapping", default=50),
        "final_logit_softcapping": Written("final_logit_softcapping", default=30),
    },
)
# The rows past the tokenizer's end are cut, so the embedding keeps as many as the file has tokens.
_CUT_TO_TOKENS = Step("rows", "cut short", lambda shape, figures: range(min(shape[-2], figures["tokens"])))
GEMMA3 = Converter(
    (NORMS_RAISED, Treatment(r"^token_embd\.", (_CUT_TO_TOKENS,), only_if=lambda figures: "tokens" in figures)),
    settings={
        **WINDOW,
        "rope.freq_base_swa": Written("rope.freq_base_swa", default=10_000),
        "final_logit_softcapping": Written("final_logit_softcapping", default=0),
    },
    assumed={
        HEADS: 8,
        KV_HEADS: 4,
        HEAD_SIZE: 256,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1_000_000,
        "rope.freq_base_swa": 10_000,
        "final_logit_softcapping": 0,
    },
)
PHI3 = Converter(
    origins=(Origin("ffn_up.weight", r"mlp\.gate_up_proj\.weight"),),
    made={
        "rope_factors_long.weight": lambda figures: figures.get("rope_scaling.long_factor"),
        "rope_factors_short.weight": lambda figures: figures.get("rope_scaling.short_factor"),
    },
    settings={
        "attention.sliding_window": Written("attention.sliding_window", default=0, is_inert=True),
        "rope.scaling.attn_factor": Written(_phi3_attention_factor, default=1),
        "rope.scaling.original_context_length": Written(
            "original_max_position_embeddings rope_scaling.original_max_position_embeddings",
            default=lambda metadata: metadata["context_length"],
        ),
    },
)
GPT2 = Converter(
    (Treatment(r"\.(?:attn_qkv|attn_output|ffn_up|ffn_down)\.weight$", (TRANSPOSE,)),), settings=_FIXED_POSITIONS
)
GPT_NEOX = Converter(
    _REGROUPED,
    settings={"use_parallel_residual": Written("use_parallel_residual")},
    assumed={"use_parallel_residual": True, "partial_rotary_factor": 0.25},
)
BLOOM = Converter(_REGROUPED, settings=_OWN_CONTEXT)
FALCON = Converter(
    _REGROUPED,
    origins=tuple(
        Origin(f"{target}.{part}", rf"{source}\.{part}")
        for target, source in (("attn_norm", "ln_mlp"), ("attn_norm_2", "ln_attn"))
        for part in ("weight", "bias")
    ),
    settings=_OWN_CONTEXT,
)
BERT = Converter(dropped=r"(?:^|\.)(?:pooler|cls)\.", settings=_FIXED_POSITIONS)
