"""Other names for the same layers, and the forms of LoRA that diffusers reads. A family's row lists its own.

Every naming is translated to one spelling, which is mostly diffusers'. Its names are flat, with underscores for
dots, since kohya's cannot be turned back.
"""

from collections.abc import Mapping
from typing import NamedTuple


class LayerNaming(NamedTuple):
    start: str  # a pattern for how the names begin that it applies to
    replacements: Mapping[str, str]  # by pattern, applied in order


class LoraForm(NamedTuple):
    """A pipeline converts only some trainers' names. On the others it raises an error, or loads nothing."""

    modules: str  # a pattern for the whole name of every module
    parts: set[str]  # the tensors that every module has
    per_block: int = 0  # where its converter needs this many modules in every block, from the first on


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

# This covers XLabs' names for Flux too.
FLUX_DOUBLE = LayerNaming(
    r"double_blocks_",
    {
        r"^double_": "transformer_",
        r"_processor_(qkv|proj)_lora1$": r"_img_attn_\1",
        r"_processor_(qkv|proj)_lora2$": r"_txt_attn_\1",
        **_TWO_STREAMS,
    },
)
FLUX_SINGLE = LayerNaming(
    r"single_(?:transformer_)?blocks_",
    {
        r"^single_blocks": "single_transformer_blocks",
        r"_linear1$": "_attn_to_qkv_mlp_proj",
        r"_processor_qkv_lora$": "_attn_to_qkv",
        r"_(?:linear2|attn_to_out|processor_proj_lora)$": "_proj_out",
        r"_modulation_lin(?:ear)?$": "_norm_linear",
        r"(?<=\d)_(?:norm_)?([qk])(?:uery|ey)?_norm$": r"_attn_norm_\1",
    },
)
SD3_JOINT = LayerNaming(
    r"joint_blocks_",
    {
        r"^joint_": "transformer_",
        r"_x_block_attn2_qkv$": "_attn2_to_qkv",
        r"_x_block_attn2_proj$": "_attn2_to_out_0",
        r"_x_block_": "_img_",
        r"_context_block_": "_txt_",
        r"_ln_([qk])$": r"_norm_\1",
        **_TWO_STREAMS,
    },
)
FLUX_2_FEED_FORWARD = LayerNaming(
    r"transformer_blocks_\d+_ff_(?:context_)?linear", {"linear_in$": "net_0_proj", "linear_out$": "net_2"}
)
COSMOS = LayerNaming(
    r"blocks_\d+_(?:(?:self|cross)_attn_(?:[qkv]|output)_proj|mlp_layer|adaln_modulation)",
    {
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
)
WAN_BLOCKS = LayerNaming(
    r"(?:vace_)?blocks_\d+_(?:self_attn_|cross_attn_|ffn_\d|norm3$|before_proj|after_proj)",
    {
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
)
WAN_EMBEDDINGS = LayerNaming(
    r"(?:time|text)_embedding_\d$",
    {
        r"^(time|text)_embedding": r"condition_embedder_\1_embedder",
        **_FIRST_AND_SECOND,
    },
)
WAN_ENDS = LayerNaming(
    r"time_projection_1$|img_emb_proj_|head_head$",
    {
        r"^time_projection_1": "condition_embedder_time_proj",
        r"^img_emb_proj_1": "condition_embedder_image_embedder_ff_net_0_proj",
        r"^img_emb_proj_3": "condition_embedder_image_embedder_ff_net_2",
        r"^img_emb_proj_0": "condition_embedder_image_embedder_norm1",
        r"^img_emb_proj_4": "condition_embedder_image_embedder_norm2",
        r"^head_head": "proj_out",
    },
)
# Lumina 2 and Z-Image share these blocks.
NEXT_DIT = LayerNaming(
    r"(?:layers|\w+_refiner)_\d+_(?:attention_(?:qkv|out|to_\w+)|feed_forward_w\d|adaLN_modulation_1)$",
    {
        r"_attention_qkv$": "_attn_to_qkv",
        r"_attention_out$": "_attn_to_out_0",
        r"_attention_": "_attn_",
        r"_w(\d)$": r"_linear_\1",
        r"_adaLN_modulation_1$": "_norm1_linear",
    },
)
HUNYUAN_REFINER = LayerNaming(
    r"txt_in_\w",
    {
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
)
# Many families have these layers outside their blocks.
_CONDITIONING = LayerNaming(
    r"(?:time|vector|guidance)_in_|[ty]_embedder_mlp_",
    {
        r"^(?:time_in|t_embedder)": "time_text_embed_timestep_embedder",
        r"^(?:vector_in|y_embedder)": "time_text_embed_text_embedder",
        r"^guidance_in": "time_text_embed_guidance_embedder",
        **_FIRST_AND_SECOND,
    },
)
_ENDS = LayerNaming(
    r"(?:img|txt)_in|final_layer_|pos_embed_|time_guidance_|\w+_stream_mod|(?:audio_)?(?:patchify|adaln)",
    {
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
)
# This is the VAE of Stable Diffusion and Flux, with diffusers' first names for its attention.
_VAE = LayerNaming(
    r"(?:en|de)coder_(?:down_\d|up_\d|mid_|norm_out$)",
    {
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
)
# SD2 and SDXL files hold OpenCLIP under these names.
_OPEN_CLIP_BLOCKS = LayerNaming(
    r"resblocks_",
    {
        r"^resblocks": "encoder_layers",
        r"_attn_in_proj$": "_self_attn_qkv_proj",
        r"_attn_out_proj$": "_self_attn_out_proj",
        r"_c_fc$": "_fc1",
        r"_c_proj$": "_fc2",
        r"_ln_(\d)$": r"_layer_norm\1",
    },
)
_OPEN_CLIP_ENDS = LayerNaming(
    r"token_embedding$|ln_final$", {"^token": "embeddings_token", "^ln_final": "final_layer_norm"}
)
# These belong to no one family, and are tried after the families' own.
SHARED = (_CONDITIONING, _ENDS, _VAE, _OPEN_CLIP_BLOCKS, _OPEN_CLIP_ENDS)
_PEFT_PARTS = {"lora_A.weight", "lora_B.weight"}
_KOHYA_PARTS = {"lora_down.weight", "lora_up.weight", "alpha"}
_OLD_PARTS = {"lora.down.weight", "lora.up.weight"}
_UNET = r"unet\.(?:down_blocks|mid_block|up_blocks)\..+"
_KOHYA_CLIP = r"text_model_encoder_layers_\d+_(?:self_attn_(?:[qkv]|out)_proj|mlp_fc[12])"
_TRANSFORMER_BLOCK = (
    r"transformer\.(?:single_)?transformer_blocks\.\d+\."
    r"(?:attn\d?\.(?:to|add)_.+|(?:ff|ff_context|img_mlp|txt_mlp)\.(?:net|linear_).+"
    r"|proj_(?:mlp|out)|norm\w*\.linear|(?:img|txt)_mod\.1)"
)
_QWEN_LAYER = r"(?:attn.(?:to_[qkv]|to_out.0|add_[qkv]_proj|to_add_out)|(?:img|txt)_(?:mlp.net.(?:0.proj|2)|mod.1))"
_WAN_LAYER = r"(?:(?:self|cross)_attn.[qkvo]|ffn.[02])"
_Z_IMAGE_LAYER = r"layers\.\d+\.(?:attention\.to_(?:[qkv]|out\.0)|feed_forward\.w[123]|adaLN_modulation\.0)"
_UNET_LORAS = (LoraForm(rf"{_UNET}|text_encoder(?:_2)?\..+", _PEFT_PARTS), LoraForm(_UNET, _OLD_PARTS))
_KOHYA_UNET = r"lora_unet_(?:down_blocks|mid_block|up_blocks)_\w+"
TRANSFORMER_LORAS = (LoraForm(_TRANSFORMER_BLOCK, _PEFT_PARTS),)
SD_LORAS = (*_UNET_LORAS, LoraForm(rf"{_KOHYA_UNET}|lora_te_{_KOHYA_CLIP}", _KOHYA_PARTS))
SDXL_LORAS = (
    *_UNET_LORAS,
    LoraForm(rf"{_KOHYA_UNET}|lora_te[12]_{_KOHYA_CLIP}", _KOHYA_PARTS),
    LoraForm(rf"lora_unet_(?:input_blocks|middle_block|output_blocks)_\w+|lora_te[12]_{_KOHYA_CLIP}", _KOHYA_PARTS),
)
FLUX_LORAS = (
    *TRANSFORMER_LORAS,
    LoraForm(
        r"lora_unet_double_blocks_\d+_(?:img|txt)_(?:attn_qkv|attn_proj|mlp_[02]|mod_lin)"
        rf"|lora_unet_single_blocks_\d+_(?:linear[12]|modulation_lin)|lora_te1_{_KOHYA_CLIP}",
        _KOHYA_PARTS,
    ),
)
QWEN_IMAGE_LORAS = (
    *TRANSFORMER_LORAS,
    LoraForm(rf"lora_unet_transformer_blocks_\d+_{_QWEN_LAYER}", _KOHYA_PARTS),
    LoraForm(rf"diffusion_model\.transformer_blocks\.\d+\.{_QWEN_LAYER}", _PEFT_PARTS),
)
WAN_LORAS = (
    LoraForm(r"transformer\.blocks\.\d+\.(?:attn[12]\.to_|ffn\.net).+", _PEFT_PARTS),
    LoraForm(rf"lora_unet_blocks_\d+_{_WAN_LAYER}", _KOHYA_PARTS, per_block=10),
    LoraForm(rf"diffusion_model\.blocks\.\d+\.{_WAN_LAYER}", _PEFT_PARTS),
)
Z_IMAGE_LORAS = (
    LoraForm(rf"transformer\.{_Z_IMAGE_LAYER}", _PEFT_PARTS),
    LoraForm(rf"diffusion_model\.{_Z_IMAGE_LAYER}", _PEFT_PARTS),
)
