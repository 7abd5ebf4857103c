"""The converters of mixtures of experts. Experts that are saved one by one are stacked without a rule."""

from tensordoc.knowledge.converters.attention import QWEN
from tensordoc.knowledge.converters.converter import HEAD_SIZE, HEADS, KV_HEADS, Converter, Origin, Written
from tensordoc.knowledge.steps import Figures, Shape, Step, from_each_group, half

GATE_AND_UP = (
    Origin("ffn_gate_exps.weight", r"mlp\.experts\.gate_up_proj(?:\.weight)?", (half(0),)),
    Origin("ffn_up_exps.weight", r"mlp\.experts\.gate_up_proj(?:\.weight)?", (half(1),)),
    Origin("ffn_down_exps.weight", r"mlp\.experts\.down_proj(?:\.weight)?"),
)
QWEN_MOE = QWEN._replace(origins=GATE_AND_UP)


def _keys_of_each_head(shape: Shape, figures: Figures) -> list[int]:
    return from_each_group(shape[-2], figures[HEADS], 0, figures["qk_nope_head_dim"])


def _values_of_each_head(shape: Shape, figures: Figures) -> list[int]:
    return from_each_group(shape[-2], figures[HEADS], figures["qk_nope_head_dim"], shape[-2])


_LATENT_UP = r"self_attn\.kv_b_proj\.weight"
_TURN_EACH_HEAD = Step("transpose", "transposed", lambda shape, figures: figures["qk_nope_head_dim"])
DEEPSEEK2 = Converter(
    origins=(
        *GATE_AND_UP,
        Origin("attn_k_b.weight", _LATENT_UP, (Step("rows", "split", _keys_of_each_head), _TURN_EACH_HEAD)),
        Origin("attn_v_b.weight", _LATENT_UP, (Step("rows", "split", _values_of_each_head),)),
    ),
    settings={
        KV_HEADS: Written(lambda figures: 1),
        HEAD_SIZE: Written(lambda figures: figures["kv_lora_rank"] + figures["qk_rope_head_dim"]),
        "attention.value_length": Written("kv_lora_rank", is_inert=True),
        "attention.key_length_mla": Written(
            lambda figures: figures["qk_nope_head_dim"] + figures["qk_rope_head_dim"]
        ),
        "attention.value_length_mla": Written("v_head_dim"),
        "attention.q_lora_rank": Written("q_lora_rank", default=0),
        "attention.kv_lora_rank": Written("kv_lora_rank"),
        "rope.dimension_count": Written("qk_rope_head_dim"),
        "rope.scaling.yarn_log_multiplier": Written(
            lambda figures: 0.1 * figures.get("rope_scaling.mscale_all_dim", 0), default=0
        ),
        "leading_dense_block_count": Written("first_k_dense_replace", default=0),
        "expert_shared_count": Written("n_shared_experts"),
        "expert_weights_scale": Written("routed_scaling_factor", default=1),
        "expert_weights_norm": Written("norm_topk_prob", default=False),
    },
    assumed={"q_lora_rank": 0},
)
