"""Other names for the same layers. Every dialect is translated to one spelling, which is mostly diffusers'.

Names are flat, with underscores for dots, since kohya's cannot be turned back.
"""

import re
from collections.abc import Container
from typing import NamedTuple

# The image and text halves of a block, once they are called img and txt.
_TWO_STREAMS = {
    r"_(?:norm_)?([qk])(?:uery|ey)?_norm$": r"_norm_\1",
    r"_mlp_(?:0|fc1)$": "_net_0_proj",
    r"_mlp_(?:2|fc2)$": "_net_2",
    r"_img_attn_(qkv|[qkv])(?:_proj)?$": r"_attn_to_\1",
    r"_txt_attn_(qkv|[qkv])(?:_proj)?$": r"_attn_add_\1_proj",
    r"_img_attn_proj$": "_attn_to_out_0",
    r"_txt_attn_proj$": "_attn_to_add_out",
    r"_img_attn_norm_": "_attn_norm_",
    r"_txt_attn_norm_": "_attn_norm_added_",
    r"_img_net_": "_ff_net_",
    r"_txt_net_": "_ff_context_net_",
    r"_img_(?:mod_lin(?:ear)?|adaLN_modulation_1)$": "_norm1_linear",
    r"_txt_(?:mod_lin(?:ear)?|adaLN_modulation_1)$": "_norm1_context_linear",
}
_FIRST_AND_SECOND = {r"_(?:in_layer|mlp_0|0)$": "_linear_1", r"_(?:out_layer|mlp_2|2)$": "_linear_2"}

# By how a name begins: patterns and their replacements, applied in order. The first table that applies is used.
_TABLES = {
    # Flux, Chroma and HunyuanVideo, and XLabs' names for Flux.
    r"double_blocks_": {
        r"^double_": "transformer_",
        r"_processor_(qkv|proj)_lora1$": r"_img_attn_\1",
        r"_processor_(qkv|proj)_lora2$": r"_txt_attn_\1",
        **_TWO_STREAMS,
    },
    r"single_(?:transformer_)?blocks_": {
        r"^single_blocks": "single_transformer_blocks",
        r"_linear1$": "_attn_to_qkv_mlp_proj",
        r"_processor_qkv_lora$": "_attn_to_qkv",
        r"_(?:linear2|attn_to_out|processor_proj_lora)$": "_proj_out",
        r"_modulation_lin(?:ear)?$": "_norm_linear",
        r"(?<=\d)_(?:norm_)?([qk])(?:uery|ey)?_norm$": r"_attn_norm_\1",
    },
    # Stable Diffusion 3
    r"joint_blocks_": {
        r"^joint_": "transformer_",
        r"_x_block_attn2_qkv$": "_attn2_to_qkv",
        r"_x_block_attn2_proj$": "_attn2_to_out_0",
        r"_x_block_": "_img_",
        r"_context_block_": "_txt_",
        r"_ln_([qk])$": r"_norm_\1",
        **_TWO_STREAMS,
    },
    # Flux.2 in diffusers
    r"transformer_blocks_\d+_ff_(?:context_)?linear": {"linear_in$": "net_0_proj", "linear_out$": "net_2"},
    # Cosmos and Anima
    r"blocks_\d+_(?:(?:self|cross)_attn_(?:[qkv]|output)_proj|mlp_layer|adaln_modulation)": {
        r"^blocks": "transformer_blocks",
        r"_adaln_modulation_self_attn_": "_norm1_linear_",
        r"_adaln_modulation_cross_attn_": "_norm2_linear_",
        r"_adaln_modulation_mlp_": "_norm3_linear_",
        r"_self_attn_": "_attn1_",
        r"_cross_attn_": "_attn2_",
        r"_([qkv])_proj$": r"_to_\1",
        r"_output_proj$": "_to_out_0",
        r"_mlp_layer1$": "_ff_net_0_proj",
        r"_mlp_layer2$": "_ff_net_2",
    },
    # Wan
    r"(?:vace_)?blocks_\d+_(?:self_attn_|cross_attn_|ffn_\d|norm3$|before_proj|after_proj)": {
        r"_self_attn_": "_attn1_",
        r"_cross_attn_": "_attn2_",
        r"_norm_k_img$": "_norm_added_k",
        r"_([kv])_img$": r"_add_\1_proj",
        r"(?<=attn\d)_([qkv])$": r"_to_\1",
        r"_o$": "_to_out_0",
        r"_ffn_0$": "_ffn_net_0_proj",
        r"_ffn_2$": "_ffn_net_2",
        r"_norm3$": "_norm2",
        r"_before_proj$": "_proj_in",
        r"_after_proj$": "_proj_out",
    },
    r"(?:time|text)_embedding_\d$": {
        r"^(time|text)_embedding": r"condition_embedder_\1_embedder",
        **_FIRST_AND_SECOND,
    },
    r"time_projection_1$|img_emb_proj_|head_head$": {
        r"^time_projection_1": "condition_embedder_time_proj",
        r"^img_emb_proj_1": "condition_embedder_image_embedder_ff_net_0_proj",
        r"^img_emb_proj_3": "condition_embedder_image_embedder_ff_net_2",
        r"^img_emb_proj_0": "condition_embedder_image_embedder_norm1",
        r"^img_emb_proj_4": "condition_embedder_image_embedder_norm2",
        r"^head_head": "proj_out",
    },
    # Lumina 2 and Z-Image
    r"(?:layers|\w+_refiner)_\d+_(?:attention_(?:qkv|out|to_\w+)|feed_forward_w\d|adaLN_modulation_1)$": {
        r"_attention_qkv$": "_attn_to_qkv",
        r"_attention_out$": "_attn_to_out_0",
        r"_attention_": "_attn_",
        r"_w(\d)$": r"_linear_\1",
        r"_adaLN_modulation_1$": "_norm1_linear",
    },
    # HunyuanVideo's text refiner
    r"txt_in_\w": {
        r"^txt_in_individual_token_refiner_blocks": "context_embedder_token_refiner_refiner_blocks",
        r"^txt_in_t_embedder_mlp_0": "context_embedder_time_text_embed_timestep_embedder_linear_1",
        r"^txt_in_t_embedder_mlp_2": "context_embedder_time_text_embed_timestep_embedder_linear_2",
        r"^txt_in_c_embedder": "context_embedder_time_text_embed_text_embedder",
        r"^txt_in_input_embedder": "context_embedder_proj_in",
        r"_self_attn_qkv$": "_attn_to_qkv",
        r"_self_attn_proj$": "_attn_to_out_0",
        r"_mlp_fc1$": "_ff_net_0_proj",
        r"_mlp_fc2$": "_ff_net_2",
        r"_adaLN_modulation_1$": "_norm_out_linear",
    },
    # What lies outside the blocks of Flux, SD3, HunyuanVideo and LTX-Video.
    r"(?:time|vector|guidance)_in_|[ty]_embedder_mlp_": {
        r"^(?:time_in|t_embedder)": "time_text_embed_timestep_embedder",
        r"^(?:vector_in|y_embedder)": "time_text_embed_text_embedder",
        r"^guidance_in": "time_text_embed_guidance_embedder",
        **_FIRST_AND_SECOND,
    },
    r"(?:img|txt)_in|final_layer_|pos_embed_|time_guidance_|\w+_stream_mod|(?:audio_)?(?:patchify|adaln)": {
        r"^img_in": "x_embedder",
        r"^txt_in": "context_embedder",
        r"^pos_embed_proj": "x_embedder_proj",
        r"^pos_embed_pos_embed": "pos_embed",
        r"^final_layer_linear": "proj_out",
        r"^final_layer_adaLN_modulation_1": "norm_out_linear",
        r"^time_guidance_embed": "time_text_embed",
        r"_lin$": "_linear",
        r"patchify_proj": "proj_in",
        r"adaln_single": "time_embed",
    },
    # The VAE of Stable Diffusion and Flux, and diffusers' first names for its attention.
    r"(?:en|de)coder_(?:down_\d|up_\d|mid_|norm_out$)": {
        r"_(down|up)_(\d+)_": r"_\1_blocks_\2_",
        r"(?<=\d)_block_": "_resnets_",
        r"_(down|up)sample_conv$": r"_\1samplers_0_conv",
        r"_nin_shortcut$": "_conv_shortcut",
        r"_mid_block_1_": "_mid_block_resnets_0_",
        r"_mid_block_2_": "_mid_block_resnets_1_",
        r"_mid_attn_1_norm$": "_mid_attn_1_group_norm",
        r"_mid_attn_1_": "_mid_block_attentions_0_",
        r"(?<=attentions_0)_([qkv])(?:uery|ey|alue)?$": r"_to_\1",
        r"(?<=attentions_0)_proj_(?:out|attn)$": "_to_out_0",
        r"coder_norm_out$": "coder_conv_norm_out",
    },
    # OpenCLIP, as SD2 and SDXL files hold it.
    r"resblocks_": {
        r"^resblocks": "encoder_layers",
        r"_attn_in_proj$": "_self_attn_qkv_proj",
        r"_attn_out_proj$": "_self_attn_out_proj",
        r"_c_fc$": "_fc1",
        r"_c_proj$": "_fc2",
        r"_ln_(\d)$": r"_layer_norm\1",
    },
    r"token_embedding$|ln_final$": {"^token": "embeddings_token", "^ln_final": "final_layer_norm"},
}

# Stable Diffusion's UNet, apart from the numbering of its blocks.
_UNET_STEM = {
    "input_blocks_0_0": "conv_in",
    "out_0": "conv_norm_out",
    "out_2": "conv_out",
    "time_embed_0": "time_embedding_linear_1",
    "time_embed_2": "time_embedding_linear_2",
    "label_emb_0_0": "add_embedding_linear_1",
    "label_emb_0_2": "add_embedding_linear_2",
}
_RESIDUAL_LAYERS = {
    "in_layers_0": "norm1",
    "in_layers_2": "conv1",
    "emb_layers_1": "time_emb_proj",
    "out_layers_0": "norm2",
    "out_layers_3": "conv2",
    "skip_connection": "conv_shortcut",
}
_MIDDLE = {"0": "resnets_0", "1": "attentions_0", "2": "resnets_1"}

# How a fused layer's name ends, and how those of its pieces do, in the order of its rows.
_FUSED = {
    "attn_to_qkv_mlp_proj": ("attn_to_q", "attn_to_k", "attn_to_v", "proj_mlp"),
    "to_qkv": ("to_q", "to_k", "to_v"),
    "add_qkv_proj": ("add_q_proj", "add_k_proj", "add_v_proj"),
    "qkv_proj": ("q_proj", "k_proj", "v_proj"),
    "W_pack": ("q_proj", "k_proj", "v_proj"),
    "gate_up_proj": ("gate_proj", "up_proj"),
    "img_mlp_gate_up": ("img_mlp_gate_layer", "img_mlp_proj"),
    # Layer ids, for names that are matched by their meaning.
    ".query_key_value": (".query", ".key", ".value"),
    ".key_value": (".key", ".value"),
    ".gate_up": (".gate", ".up"),
}
# Modulation layers that hold a shift and then a scale, and their names in diffusers, which puts the scale first.
SWAPPED_BY_DIFFUSERS = {
    "final_layer.adaLN_modulation.1": "norm_out.linear",
    "context_block.adaLN_modulation.1": "norm1_context.linear",
}
# The output layer that goes with a query. It has as many inputs as the query has outputs.
AFTER_QUERY = {"to_q": "to_out_0", "q_proj": "o_proj", ".query": ".output"}


class Depths(NamedTuple):
    """What is needed to turn one numbering of blocks into another."""

    residual_blocks: int  # in each descending stage of a UNet
    vae_stages: int


def depths_of(names: Container[str]) -> Depths:
    """Those of the model with these names, or the usual ones."""

    def count(*patterns: str, start: int = 0) -> int:
        found = 0
        while any(pattern.format(start + found) in names for pattern in patterns):
            found += 1
        return found

    blocks = count("down_blocks_0_resnets_{}_conv1") or count("input_blocks_{}_0_in_layers_2", start=1)
    stages = count("decoder_up_blocks_{}_resnets_0_conv1", "decoder_up_{}_block_0_conv1")
    return Depths(residual_blocks=blocks or 2, vae_stages=stages or 4)


def translate(name: str, depths: Depths) -> str:
    if name in _UNET_STEM:
        return _UNET_STEM[name]
    if name.startswith(("input_blocks_", "middle_block_", "output_blocks_")):
        return _unet_block(name, depths.residual_blocks + 1)
    if stage := re.fullmatch(r"decoder_up_(\d{1,4})_(.+)", name):  # The original VAE runs its last stage first.
        name = f"decoder_up_{depths.vae_stages - 1 - int(stage[1])}_{stage[2]}"
    for start, rules in _TABLES.items():
        if re.match(start, name):
            for pattern, replacement in rules.items():
                name = re.sub(pattern, replacement, name)
            break
    return name


def _unet_block(name: str, steps_in_stage: int) -> str:
    """The original numbers its steps straight through, and diffusers groups them into stages."""
    if middle := re.fullmatch(r"middle_block_([012])_(.+)", name):
        return f"mid_block_{_MIDDLE[middle[1]]}_{_RESIDUAL_LAYERS.get(middle[2], middle[2])}"
    found = re.fullmatch(r"(input|output)_blocks_(\d{1,4})_(\d)_(.+)", name)
    if not found:
        return name
    half, number, position, layer = found.groups()
    direction, first = ("down", 1) if half == "input" else ("up", 0)
    stage, step = divmod(int(number) - first, steps_in_stage)
    if layer in ("op", "conv"):
        return f"{direction}_blocks_{stage}_{direction}samplers_0_conv"
    kind = "resnets" if position == "0" else "attentions"
    return f"{direction}_blocks_{stage}_{kind}_{step}_{_RESIDUAL_LAYERS.get(layer, layer)}"


def pieces_of(name: str) -> tuple[str, ...]:
    """The separate layers that a fused one holds. Any other is its own one piece."""
    for fused, pieces in _FUSED.items():
        if name.endswith(fused):
            return tuple(name.removesuffix(fused) + piece for piece in pieces)
    return (name,)
