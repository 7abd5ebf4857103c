"""Which well-known architecture the blocks of an undeclared model are laid out like.

Other architectures use the same names, so this tells a style, and never the architecture itself.
"""

from typing import NamedTuple


class Style(NamedTuple):
    name: str
    modules: str  # the last word of every module in a block that has a weight
    beside: str = ""  # how the name of some tensor outside the blocks must end
    reuses_blocks: bool = False  # the same few run many times, so their number is not the model's depth


_ATTENTION = "q_proj k_proj v_proj o_proj"
_GATED = "gate_proj up_proj down_proj"
_NORMS = "input_layernorm post_attention_layernorm"
_OUTER_NORMS = "pre_feedforward_layernorm post_feedforward_layernorm"
_LATENT = "kv_a_proj_with_mqa kv_a_layernorm kv_b_proj o_proj"
_BART = "q_proj k_proj v_proj out_proj fc1 fc2 self_attn_layer_norm final_layer_norm encoder_attn_layer_norm"


# The first row that fits wins.
STYLES = (
    Style("Llama", f"{_ATTENTION} {_GATED} {_NORMS}"),
    Style("Qwen3", f"{_ATTENTION} {_GATED} {_NORMS} q_norm k_norm"),
    Style("Qwen3 MoE", f"{_ATTENTION} {_GATED} {_NORMS} q_norm k_norm gate"),
    Style("Gemma 2", f"{_ATTENTION} {_GATED} {_NORMS} {_OUTER_NORMS}"),
    Style("Gemma 3", f"{_ATTENTION} {_GATED} {_NORMS} {_OUTER_NORMS} q_norm k_norm"),
    Style("OLMo 2", f"{_ATTENTION} {_GATED} q_norm k_norm post_attention_layernorm post_feedforward_layernorm"),
    Style("Mixtral", f"{_ATTENTION} {_NORMS} gate w1 w2 w3"),
    Style("gpt-oss", f"{_ATTENTION} {_NORMS} router"),
    Style("DeepSeek", f"{_LATENT} {_GATED} {_NORMS} gate q_proj"),
    Style("DeepSeek", f"{_LATENT} {_GATED} {_NORMS} gate q_a_proj q_a_layernorm q_b_proj"),
    Style("Phi-3", f"qkv_proj o_proj gate_up_proj down_proj {_NORMS}"),
    Style("GPT-2", "ln_1 ln_2 c_attn c_proj c_fc"),
    Style("GPT-NeoX", f"query_key_value dense dense_h_to_4h dense_4h_to_h {_NORMS}"),
    Style("Mamba", "norm in_proj conv1d x_proj dt_proj out_proj"),
    Style("BERT", "query key value dense LayerNorm"),
    Style("ALBERT", "query key value dense LayerNorm ffn ffn_output full_layer_layer_norm", reuses_blocks=True),
    Style("ViT", "query key value dense layernorm_before layernorm_after"),
    Style("CLIP", "q_proj k_proj v_proj out_proj layer_norm1 layer_norm2 fc1 fc2"),
    Style("T5", "q k v o relative_attention_bias layer_norm wi wo"),
    Style("T5", "q k v o relative_attention_bias layer_norm wi_0 wi_1 wo"),
    Style("Whisper", _BART, beside="encoder.conv1.weight"),
    Style("BART", _BART),
)
