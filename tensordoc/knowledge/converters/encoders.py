"""The converters of encoders, and of encoder-decoders."""

from tensordoc.knowledge.converters.attention import FIXED_POSITIONS, GELU, LAYER_NORMS, OWN_CONTEXT
from tensordoc.knowledge.converters.converter import (
    ACTIVATION,
    EPSILON,
    Converter,
    Treatment,
    Written,
    renames,
)
from tensordoc.knowledge.steps import Figures, Step


def _unused_heads(figures: Figures) -> str:
    """The pooler is dropped as well, but a BERT that classifies gives other scores without it."""
    needs_pooler = "BertForSequenceClassification" in str(figures.get("architectures"))
    return rf"(?:^|\.)(?:cls|lm_head|vocab_\w+{'' if needs_pooler else '|pooler'})\."


def _first_position(figures: Figures) -> int:
    return int(figures["pad_token_id"]) + 1


_FROM_FIRST_POSITION = Step(
    "rows", "cut short", lambda shape, figures: range(shape[-2])[_first_position(figures) :]
)
BERT = Converter(
    origins=renames(
        {
            "cls": r"pre_classifier|classifier\.dense",
            "cls.output": r"classifier(?:\.out_proj)?",
            "attn_output_norm": "sa_layer_norm",
        },
        "weight",
        "bias",
    ),
    dropped=_unused_heads,
    settings=dict.fromkeys(("attention.causal", "classifier.output_labels")),
    built_in={"position_embedding_type": "absolute", "is_decoder": False},
    assumed={EPSILON: 1e-12},
).plus(LAYER_NORMS, GELU, FIXED_POSITIONS)
ROBERTA = BERT.plus(
    Converter(
        (Treatment(r"^position_embd\.", (_FROM_FIRST_POSITION,)),),
        settings={
            "context_length": Written(lambda figures: figures["max_position_embeddings"] - _first_position(figures))
        },
        assumed={"pad_token_id": 1},
    )
)
T5 = Converter(
    origins=renames({"token_embd": "shared"}),
    dropped=lambda figures: r"coder\.embed_tokens\.",
    settings={
        "block_count": Written("num_layers block_count"),
        "decoder_block_count": Written(
            "num_decoder_layers num_layers", default=lambda metadata: metadata["block_count"]
        ),
        "decoder_start_token_id": Written("decoder_start_token_id"),
        "attention.relative_buckets_count": Written("relative_attention_num_buckets"),
    },
    built_in={
        ACTIVATION: lambda figures: "gelu" if "gated" in figures["feed_forward_proj"] else "relu",
        "relative_attention_max_distance": 128,
    },
).plus(OWN_CONTEXT)
