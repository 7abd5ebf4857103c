"""The tensors that an architecture's loaders ask for, beyond those that follow from its other tensors."""

from typing import NamedTuple


class Need(NamedTuple):
    """This is one tensor that each block must have."""

    gguf: str  # "" where llama.cpp can do without it
    transformers: str
    met_by: tuple[str, ...] = ()  # the layer ids or areas that do its job, under any name


class Needs(NamedTuple):
    in_blocks: tuple[Need, ...] = ()
    with_experts: tuple[Need, ...] = ()  # in each block that has some
    has_final_norm: bool = True  # under a name that says so
    states_network_width: bool = True  # Otherwise its code works the width out from the declared figure.
    experts_have_network_width: bool = False  # unless they have a setting of their own
    derives_heads: bool = False  # A config that leaves out the head size or the key-value heads means the usual.


def _norm(gguf: str, transformers: str) -> Need:
    return Need(f"{gguf}.weight", f"{transformers}.weight")


_FUSED = "attention.query_key_value"
QUERY = Need("attn_q.weight", "self_attn.q_proj.weight", ("attention.query", _FUSED))
KEY = Need("attn_k.weight", "self_attn.k_proj.weight", ("attention.key", "attention.key_value", _FUSED))
VALUE = Need("attn_v.weight", "self_attn.v_proj.weight", ("attention.value", "attention.key_value", _FUSED))
OUTPUT = Need("attn_output.weight", "self_attn.o_proj.weight", ("attention.output",))
UP = Need("ffn_up.weight", "mlp.up_proj.weight", ("feed_forward.up", "feed_forward.gate_up", "expert"))
DOWN = Need("ffn_down.weight", "mlp.down_proj.weight", ("feed_forward.down", "expert"))
ROUTER = Need("ffn_gate_inp.weight", "mlp.gate.weight", ("router",))
EXPERT_UP = Need("ffn_up_exps.weight", "mlp.experts.N.up_proj.weight", ("expert.up", "expert.gate_up"))
EXPERT_DOWN = Need("ffn_down_exps.weight", "mlp.experts.N.down_proj.weight", ("expert.down",))
_GATE = Need("ffn_gate.weight", "mlp.gate_proj.weight", ("feed_forward.gate", "feed_forward.gate_up", "expert"))
_EXPERT_GATE = Need("ffn_gate_exps.weight", "mlp.experts.N.gate_proj.weight", ("expert.gate", "expert.gate_up"))
_FIRST_NORM = _norm("attn_norm", "input_layernorm")
_SECOND_NORM = _norm("ffn_norm", "post_attention_layernorm")
_HEAD_NORMS = (_norm("attn_q_norm", "self_attn.q_norm"), _norm("attn_k_norm", "self_attn.k_norm"))
_NORMS_AFTER = (
    _norm("post_attention_norm", "post_attention_layernorm"),
    _norm("post_ffw_norm", "post_feedforward_layernorm"),
)
_BIASES = tuple(Need("", f"self_attn.{letter}_proj.bias", (_FUSED,)) for letter in "qkv")
_MATRICES = (QUERY, OUTPUT, UP, DOWN)

UNGATED = Needs((*_MATRICES, _FIRST_NORM, _SECOND_NORM))
LIKE_LLAMA = Needs((*UNGATED.in_blocks, _GATE), with_experts=(_EXPERT_GATE,))
LIKE_MIXTRAL = LIKE_LLAMA._replace(with_experts=(_EXPERT_GATE._replace(gguf=""),), experts_have_network_width=True)
LLAMA = LIKE_MIXTRAL._replace(derives_heads=True)
LIKE_QWEN2 = Needs((*LIKE_LLAMA.in_blocks, *_BIASES))
LIKE_QWEN3 = LIKE_LLAMA._replace(in_blocks=(*LIKE_LLAMA.in_blocks, *_HEAD_NORMS))
LIKE_GEMMA2 = Needs((*_MATRICES, _GATE, _FIRST_NORM, _norm("ffn_norm", "pre_feedforward_layernorm"), *_NORMS_AFTER))
LIKE_GEMMA3 = Needs((*LIKE_GEMMA2.in_blocks, *_HEAD_NORMS))
LIKE_OLMO2 = Needs((*_MATRICES, _GATE, *_HEAD_NORMS, *_NORMS_AFTER))
ONE_NORM = Needs((*_MATRICES, _GATE, _FIRST_NORM))
WITHOUT_NORMS = Needs((*_MATRICES, _GATE), has_final_norm=False)
FIRST_NORM = Needs((_FIRST_NORM,))
BOTH_NORMS = Needs((_FIRST_NORM, _SECOND_NORM))
OWN_WIDTH = Needs(states_network_width=False)
LFM2 = OWN_WIDTH._replace(has_final_norm=False)  # llama.cpp calls its final norm token_embd_norm.

# These quantisation methods load packed weights only. The others can also quantise plain ones as they load them.
PACKED_METHODS = (
    *("bitsandbytes", "gptq", "awq", "aqlm", "auto-round", "eetq", "exl2", "exl3"),
    *("fp8", "fbgemm_fp8", "mxfp4", "compressed-tensors", "modelopt"),
)
