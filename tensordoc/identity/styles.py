"""Which well-known architecture the blocks of an undeclared model are laid out like.

Other architectures use the same names, so this tells a style, and never the architecture itself.
"""

from tensordoc.identity.shapes import Shapes, Stack

_ATTENTION = "q_proj k_proj v_proj o_proj"
_GATED = "gate_proj up_proj down_proj"
_NORMS = "input_layernorm post_attention_layernorm"
_OUTER_NORMS = "pre_feedforward_layernorm post_feedforward_layernorm"
_LATENT = "kv_a_proj_with_mqa kv_a_layernorm kv_b_proj o_proj"
# The last word of every module in a block that has a weight.
_STYLES = (
    ("Llama", f"{_ATTENTION} {_GATED} {_NORMS}"),
    ("Qwen3", f"{_ATTENTION} {_GATED} {_NORMS} q_norm k_norm"),
    ("Qwen3 MoE", f"{_ATTENTION} {_GATED} {_NORMS} q_norm k_norm gate"),
    ("Gemma 2", f"{_ATTENTION} {_GATED} {_NORMS} {_OUTER_NORMS}"),
    ("Gemma 3", f"{_ATTENTION} {_GATED} {_NORMS} {_OUTER_NORMS} q_norm k_norm"),
    ("OLMo 2", f"{_ATTENTION} {_GATED} q_norm k_norm post_attention_layernorm post_feedforward_layernorm"),
    ("Mixtral", f"{_ATTENTION} {_NORMS} gate w1 w2 w3"),
    ("gpt-oss", f"{_ATTENTION} {_NORMS} router"),
    ("DeepSeek", f"{_LATENT} {_GATED} {_NORMS} gate q_proj"),
    ("DeepSeek", f"{_LATENT} {_GATED} {_NORMS} gate q_a_proj q_a_layernorm q_b_proj"),
    ("Phi-3", f"qkv_proj o_proj gate_up_proj down_proj {_NORMS}"),
    ("GPT-2", "ln_1 ln_2 c_attn c_proj c_fc"),
    ("GPT-NeoX", f"query_key_value dense dense_h_to_4h dense_4h_to_h {_NORMS}"),
    ("Mamba", "norm in_proj conv1d x_proj dt_proj out_proj"),
    ("BERT", "query key value dense LayerNorm"),
    ("ViT", "query key value dense layernorm_before layernorm_after"),
    ("CLIP", "q_proj k_proj v_proj out_proj layer_norm1 layer_norm2 fc1 fc2"),
    ("T5", "q k v o relative_attention_bias layer_norm wi wo"),
    ("T5", "q k v o relative_attention_bias layer_norm wi_0 wi_1 wo"),
    ("BART", "q_proj k_proj v_proj out_proj fc1 fc2 self_attn_layer_norm final_layer_norm encoder_attn_layer_norm"),
)
_WEIGHTS = ("weight", "qweight", "weight_packed")
_OF_DRAFT_BLOCKS = {"eh_proj", "enorm", "hnorm", "embed_tokens", "norm", "head"}


def style_of(stack: Stack, shapes: Shapes) -> str | None:
    words = {series.name.module.rpartition(".")[2] for series in stack.series if series.name.part in _WEIGHTS}
    if stack.drafts:
        words -= _OF_DRAFT_BLOCKS
    style = next((name for name, modules in _STYLES if words == set(modules.split())), None)
    hears = any(series.tensors[0].name.endswith("encoder.conv1.weight") for series in shapes.loose)
    return "Whisper" if style == "BART" and hears else style
