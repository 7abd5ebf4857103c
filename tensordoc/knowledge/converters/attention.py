"""The converters of plain transformers."""

import math
from collections.abc import Callable
from typing import Any

from tensordoc.knowledge.converters.converter import (
    ACTIVATION,
    EPSILON,
    HEAD_SIZE,
    HEADS,
    KV_HEADS,
    RMS_EPSILON,
    WIDTH,
    WINDOW,
    Converter,
    Origin,
    Treatment,
    Written,
    all_but_every,
    as_pattern,
    renames,
)
from tensordoc.knowledge.steps import (
    TRANSPOSE,
    Figures,
    Shape,
    Step,
    add,
    from_each_group,
    interleave,
    regrouped,
    share,
    tiled,
)


def sliding(period: int, window: int | None = 0) -> Converter:
    """The arguments are llama.cpp's defaults."""

    def pattern(value: Any, metadata: Figures) -> list[bool]:
        return [flag and bool(metadata.get(WINDOW, window)) for flag in as_pattern(value, metadata)]

    return Converter(
        settings={
            WINDOW: Written(lambda figures: max(figures["blocks.window"]) or None, default=window),
            f"{WINDOW}_pattern": Written(
                lambda figures: list(map(bool, figures["blocks.window"])), default=period, meaning=pattern
            ),
            "rope.freq_base_swa": Written(
                "rope.freq_base_swa rope.freq_base", default=lambda metadata: metadata.get("rope.freq_base", 10_000)
            ),
        }
    )


def by_sections(*usual: int) -> Converter:
    """M-RoPE shares a head's frequencies among time, height and width."""
    sections = Written(lambda figures: [*figures["rope_scaling.mrope_section"], 0, 0, 0][:4])
    return Converter(
        settings={"rope.dimension_sections": sections},
        assumed={"rope_scaling.mrope_section": list(usual)} if usual else {},
    )


def _phi3_attention_factor(figures: Figures) -> float:
    longest, original = figures["context_length"], figures.get("original_max_position_embeddings")
    if "rope_scaling.long_factor" not in figures:
        return 1
    if "rope_scaling.attention_factor" in figures:
        return float(figures["rope_scaling.attention_factor"])
    original = original or figures["rope_scaling.original_max_position_embeddings"]
    return math.sqrt(math.log(longest) / math.log(original)) if longest > original else 1


def rotary_rows(order: Callable[[int], list[int]]) -> Step:
    """Only the rows of each head that turn are put in another order, which is worked out from their number."""

    def rows(shape: Shape, figures: Figures) -> list[int]:
        size = figures[HEAD_SIZE]
        starts = from_each_group(shape[-2], share(shape[-2], size), 0, 1)
        rotary = int(size * min(max(figures["partial_rotary_factor"], 0), 1))
        in_head = [*order(rotary), *range(rotary, size)]
        return [start + row for start in starts for row in in_head]

    return Step("rows", "permuted", rows)


# These are parts that several converters share.
INTERLEAVED = Converter(
    (Treatment(r"\.attn_q\.", (interleave(HEADS),)), Treatment(r"\.attn_k\.", (interleave(KV_HEADS),)))
)
NORMS_RAISED = Converter((Treatment(r"norm\.weight$", (add(1),)),))
LAYER_NORMS = Converter(settings={EPSILON: Written(f"{EPSILON} norm_epsilon"), RMS_EPSILON: None})
GELU = Converter(built_in={ACTIVATION: "gelu"})
SQUARED_RELU = Converter(built_in={ACTIVATION: "relu2"})
OWN_CONTEXT = Converter(settings={"context_length": None})
FIXED_POSITIONS = Converter(settings={"context_length": Written("max_position_embeddings n_positions n_ctx")})
FUSED_GATE = Converter(origins=renames({"ffn_up": r"mlp\.gate_up_proj"}))
HALF_ROTARY = Converter(assumed={"partial_rotary_factor": 0.5})
_REGROUP = Step("rows", "regrouped", lambda shape, figures: regrouped(shape[-2], figures[HEADS], figures[KV_HEADS]))
_REGROUPED = Converter((Treatment(r"\.attn_qkv\.", (_REGROUP,)),)).plus(LAYER_NORMS, GELU)

RENAMED = Converter(assumed={"rope.freq_base": 10_000})
LLAMA = INTERLEAVED.plus(RENAMED, Converter(assumed={RMS_EPSILON: 1e-6}))
MIXTRAL = INTERLEAVED._replace(assumed={"rope.freq_base": 1_000_000})
ARCEE = INTERLEAVED.plus(SQUARED_RELU)
SMOLLM3 = INTERLEAVED._replace(
    built_in={"no_rope_layers": lambda figures: all_but_every(4, figures["block_count"])}
)
MISTRAL3 = INTERLEAVED._replace(
    settings={
        "attention.temperature_scale": Written("rope_scaling.llama_4_scaling_beta", default=0),
        "rope.scaling.yarn_log_multiplier": Written("rope_scaling.mscale_all_dim", default=0),
    },
    built_in={"rope_scaling.mscale": 1},
)
APERTUS = Converter(
    listed={f"xielu.{name}": rf"act_fn\.{name}" for name in ("alpha_n", "alpha_p", "beta", "eps")},
    built_in={ACTIVATION: "xielu"},
)
GRANITE = LLAMA._replace(
    settings={
        "attention.scale": Written(
            "attention_multiplier", default=lambda metadata: (metadata[WIDTH] // metadata[HEADS]) ** -0.5
        ),
        "embedding_scale": Written("embedding_multiplier", default=1),
        "residual_scale": Written("residual_multiplier", default=1),
        "logit_scale": Written("logits_scaling"),
        # For Granite, this key says whether there are rotary positions at all.
        "rope.scaling.finetuned": Written(
            lambda figures: figures["model_type"] != "granitemoehybrid" or figures.get("position_type") == "rope",
            default=True,
        ),
    }
)
OLMO = INTERLEAVED._replace(
    settings={
        EPSILON: Written(lambda figures: 1e-5),
        RMS_EPSILON: None,
        "attention.clamp_kqv": Written("clip_qkv", default=0),
    },
    assumed={"clip_qkv": 0},
)
OLMO2 = sliding(4)
# A reranker's head is made of the rows for two words, which only its tokenizer could find.
QWEN3 = RENAMED._replace(only_if=lambda figures: "classifier.output_labels" not in figures["metadata"])
QWEN2_VL = by_sections(16, 24, 24)
QWEN3_VL = by_sections(24, 20, 20).plus(
    Converter(
        settings={
            "n_deepstack_layers": Written(
                lambda figures: len(figures["vision_config.deepstack_visual_indexes"]), default=0
            )
        },
        only_if=QWEN3.only_if,
    )
)
GLM4 = Converter(
    (
        Treatment(
            r"\.attn_[qk]\.",
            (rotary_rows(lambda rows: [*range(0, rows, 2), *range(1, rows, 2)]),),
            only_if=lambda figures: "rope_scaling.mrope_section" in figures,
        ),
    ),
    renames({"ffn_norm": "post_attention_layernorm", "post_attention_norm": "post_self_attn_layernorm"}),
).plus(FUSED_GATE, HALF_ROTARY, by_sections())
COHERE = Converter(
    settings={"logit_scale": Written("logit_scale", default=1)},
    built_in={"use_qk_norm": lambda figures: figures["block_count"] >= 64},
).plus(LAYER_NORMS, OWN_CONTEXT)
COHERE2 = COHERE._replace(built_in={}).plus(sliding(4), Converter(dropped_if_zero="bias"))
NEMOTRON = NORMS_RAISED.plus(LAYER_NORMS, SQUARED_RELU, HALF_ROTARY)
STARCODER2 = LAYER_NORMS.plus(GELU)
PHI2 = STARCODER2.plus(HALF_ROTARY)._replace(only_if=lambda figures: figures.get("model_type") != "phi-msft")
PHI3 = FUSED_GATE._replace(
    made={
        "rope_factors_long.weight": lambda figures: figures.get("rope_scaling.long_factor"),
        "rope_factors_short.weight": lambda figures: figures.get("rope_scaling.short_factor"),
    },
    settings={
        WINDOW: Written(WINDOW, default=0, is_inert=True),
        "rope.scaling.attn_factor": Written(_phi3_attention_factor, default=1),
        "rope.scaling.original_context_length": Written(
            "original_max_position_embeddings rope_scaling.original_max_position_embeddings",
            default=lambda metadata: metadata["context_length"],
        ),
    },
    built_in=dict.fromkeys(("rope_scaling.long_factor", "rope_scaling.short_factor")),
)
STABLELM = Converter(
    origins=renames({f"attn_{each}_norm": rf"{each}_layernorm\.norms\.\d+" for each in "qk"}),
    settings={"use_parallel_residual": None},  # llama.cpp goes by whether a block has a second norm.
    assumed={"partial_rotary_factor": 0.25},
).plus(LAYER_NORMS)
STARCODER = STARCODER2.plus(
    FIXED_POSITIONS, Converter(built_in={"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False})
)
GPT2 = STARCODER._replace(
    treatments=(Treatment(r"\.(?:attn_qkv|attn_output|ffn_up|ffn_down)\.weight$", (TRANSPOSE,)),)
)
GPT_NEOX = Converter(
    settings={"use_parallel_residual": Written("use_parallel_residual")},
    assumed={"use_parallel_residual": True, "partial_rotary_factor": 0.25},
).plus(_REGROUPED)
BLOOM = Converter(built_in={"apply_residual_connection_post_layernorm": False}).plus(_REGROUPED, OWN_CONTEXT)
FALCON = Converter(
    origins=renames({"attn_norm": "ln_mlp", "attn_norm_2": "ln_attn"}, "weight", "bias"),
    built_in={"alibi": False, "parallel_attn": True},
).plus(_REGROUPED, OWN_CONTEXT)

# PLaMo repeats its key-value heads as a whole, where llama.cpp repeats each in its place.
PLAMO = Converter(
    (
        Treatment(
            r"\.attn_q\.",
            (
                Step(
                    "rows",
                    "permuted",
                    lambda shape, figures: tiled(shape[-2], figures["n_shared_head"], figures[HEADS]),
                ),
            ),
        ),
        Treatment(
            r"\.attn_output\.",
            (
                Step(
                    "columns",
                    "permuted",
                    lambda shape, figures: tiled(shape[-1], figures["n_shared_head"], figures[HEADS]),
                ),
            ),
        ),
    ),
    settings={KV_HEADS: Written(lambda figures: figures[HEADS] // figures["n_shared_head"])},
    assumed={"n_shared_head": 8},
).plus(OWN_CONTEXT)
PLAMO_NORMS = Converter(
    (Treatment(r"^output_norm\.|\.(?:attn|ffn)_norm\.weight$", (add(1),)),),
    (
        *renames({"attn_norm": "pre_mixer_norm", "ffn_norm": "pre_mlp_norm"}),
        Origin("post_attention_norm", r"post_mixer_norm\.weight", (add(1 / 5),)),
        Origin("post_ffw_norm", r"post_mlp_norm\.weight", (add(5**-1.5),)),
    ),
).plus(FUSED_GATE)
PLAMO3 = PLAMO_NORMS.plus(
    sliding(8),
    Converter(
        (Treatment(r"\.attn_[qk]_norm\.", (add(1),)),),
        settings={
            WINDOW: Written(f"window_size {WINDOW}", default=0),
            f"{WINDOW}_pattern": Written(
                lambda figures: all_but_every(figures["sliding_window_pattern"], figures["block_count"]),
                default=8,
                meaning=as_pattern,
            ),
            "rope.freq_base_swa": Written("rope_local_theta", default=10_000),
        },
    ),
)
