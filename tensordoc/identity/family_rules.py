"""The layer names and widths that tell each family of diffusion models, and what trainers and configs call it."""

from typing import NamedTuple


class Width(NamedTuple):
    layer: str
    values: tuple[int, ...]
    axis: int = 1  # its input; or 0, its output


class Rule(NamedTuple):
    """Patterns are searched for in names whose dots have become underscores."""

    name: str  # of a family, or one in EITHER
    evidence: str
    has: tuple[str, ...]
    width: Width | None = None
    lacks: str = ""
    # Other models copy a family's blocks, so a whole model must also have this outside them.
    stem: str = ""
    alike: tuple[str, ...] = ()  # rarer families that the rule fits as well, if the metadata names one


_FLUX_1_OR_2, _ANIMA_OR_COSMOS, _LTX_2_OR_13B = "Flux.1 or Flux.2", "Anima or Cosmos", "LTX-2 or LTX-Video 13B"
# The families that a name stands for, where the tensors cannot tell them apart.
EITHER = {
    _FLUX_1_OR_2: ("Flux.1", "Flux.2"),
    _ANIMA_OR_COSMOS: ("Anima", "Cosmos"),
    _LTX_2_OR_13B: ("LTX-2", "LTX-Video 13B"),
}

_UNET = r"(?:input|output|down|up)_blocks_|mid(?:dle)?_block_"
_NOT_SD = (
    r"temporal|time_stack|motion_modules|transformer_in_|temp_attentions"  # video
    r"|depthwise|attn2_norm_k|encoder_hid_proj_weight"
)
_FLUX = r"double_blocks_|single_(?:transformer_)?blocks_"
_TWO_STREAMS = rf"{_FLUX}|attn_add_k_proj|token_refiner"
_NOT_FLUX_1 = (
    r"joint_transformer_blocks|(?:double|(?<!single_)transformer)_blocks_(?:19|[2-9]\d)_"
    r"|single_\w*blocks_(?:3[89]|[4-9]\d)|context_embedder_(?:linear|norm)|caption_projection|mlp_(?:gate|up)_proj"
)
# Flux.2 klein 4B is as wide as Flux.1, but has 5 and 20 blocks, shared modulation and fused single-stream layers.
_ONLY_FLUX_1 = (
    r"(?:double|(?<!single_)transformer)_blocks_(?:[5-9]|1\d)_|single_\w*blocks_[23]\d|single_blocks_\d+_linear"
    r"|single_transformer_blocks_\d+_(?:attn_to_[qkv]_|proj_)|_mod_lin|modulation_lin|_mlp_[02]_|ff_net|norm1_linear"
    r"|processor_(?:qkv|proj)_lora"
)
_FLUX_STEM = "time_text_embed|vector_in"
_LIKE_FLUX_1 = ("Chroma", "HunyuanVideo", "FramePack", "LongCat-Image", "Ovis-Image")
_HUNYUAN = r"token_refiner|double_blocks_\d+_img_(?:mlp_fc1|mod_linear)"
_NEXT_DIT = r"(?:layers|refiner)_\d+_(?:attention_(?:to_[qkv]|qkv)_(?!proj)|attn_to_[qkv]_)"
_COSMOS = r"blocks_\d+_(?:(?:self|cross)_attn_output_proj|mlp_layer[12]|adaln_modulation_self_attn|norm1_linear_1)"
_WAN = (
    r"(?<!transformer_)blocks_\d+_(?:(?:self|cross)_attn_[qkvo]_(?!proj|norm|linear)|attn[12]_)"
    r"|transformer_blocks_\d+_ffn_net"
)
# Layers whose input is the model's own width.
_QUERY = (
    r"(?:img|txt)_(?:attn_(?:qkv|q_|proj)|mlp_(?:0|fc1|net_0|proj)|mod_(?:lin|1))|proj_mlp|qkv_lora|proj_lora[12]"
    r"|single_blocks_\d+_(?:linear1|modulation)|attn\d?_(?:to_)?q_|attn_to_[kv]_|(?:self|cross)_attn_[kvo]_(?!img|proj)"
    r"|attention_(?:to_[qkv]_|qkv)|attn_(?:qkv_proj|wq|gate_)|mlp_layer1"
)
_CROSS_KEY = r"attn2_(?:processor_)?to_[kv]_"
_EMBEDDING = "^emb_params_$|^<"
_GATED = "blocks with a gated feed-forward"
_READS = "a UNet whose cross-attention reads width {width}"


def _wide(*values: int) -> Width:
    return Width(_QUERY, values)


# The first rule that fits wins.
RULES = (
    Rule(
        "MiniMax-H3",
        "blocks of width {width}",
        has=(r"token_refiner|blocks_\d+_attn_(?:qkv_proj|to_q)",),
        width=_wide(5376),
        stem="token_refiner",
    ),
    Rule(
        "HunyuanImage 2.1",
        "two-stream blocks of width {width}",
        has=(_TWO_STREAMS,),
        width=_wide(3584),
        stem="token_refiner",
    ),
    Rule(
        "HunyuanVideo 1.5",
        "54 two-stream blocks of width {width}",
        has=(_TWO_STREAMS, "blocks_53_"),
        width=_wide(2048),
        stem="token_refiner",
    ),
    Rule("HunyuanVideo 1.5", "Hunyuan's layer names at width {width}", has=(_HUNYUAN,), width=_wide(2048)),
    Rule(
        "FramePack", "Hunyuan's blocks and an embedder for clean frames", has=("token_refiner", "clean_x_embedder")
    ),
    Rule(
        "HunyuanVideo",
        "its text goes through a token refiner",
        has=(r"(?:individual|context_embedder)_token_refiner",),
        alike=("FramePack",),
    ),
    Rule(
        "HunyuanVideo",
        "Flux-like blocks with Hunyuan's layer names",
        has=(r"double_blocks_\d+_img_(?:mlp_fc1|mod_linear)",),
    ),
    Rule(
        "HunyuanVideo",
        "40 single-stream blocks of width {width}",
        has=(r"single_(?:transformer_)?blocks_39_",),
        width=_wide(3072),
        stem="token_refiner",
        alike=("FramePack",),
    ),
    Rule("Chroma", "Flux-like blocks and a distilled guidance layer", has=("distilled_guidance_layer",)),
    Rule(
        "Flux.3", "blocks for each mode before the single stream", has=(r"early_stream_modulations|mode_blocks_",)
    ),
    Rule("Flux.2", "Flux-like blocks with shared modulation", has=("single_stream_modulation|to_qkv_mlp_proj",)),
    Rule(
        "Flux.2",
        f"single-stream {_GATED}",
        has=(_FLUX,),
        width=Width(r"single_blocks_\d+_linear2", (12288, 16384, 24576)),
    ),
    Rule(
        "Flux.2",
        f"single-stream {_GATED}",
        has=(_FLUX,),
        width=Width(r"single_blocks_\d+_linear1", (27648, 36864, 55296), axis=0),
    ),
    Rule(
        "Flux.2",
        f"double-stream {_GATED}",
        has=(_FLUX,),
        width=Width(r"(?:img|txt)_mlp_0", (18432, 24576, 36864), axis=0),
        stem="stream_modulation",
    ),
    Rule(
        "Flux.2",
        f"double-stream {_GATED}",
        has=("ff_context_linear_in",),
        width=_wide(3072, 4096, 6144),
        stem="stream_modulation",
    ),
    Rule(
        "Flux.2",
        "double- or single-stream blocks of width {width}",
        has=(_FLUX,),
        width=_wide(4096, 6144),
        stem="stream_modulation",
    ),
    Rule(
        "Ovis-Image",
        f"Flux-like single-stream {_GATED}",
        has=(_FLUX,),
        width=Width("proj_mlp", (24576,), axis=0),
        stem="context_embedder_norm",
    ),
    Rule(
        "Flux.1",
        "double- or single-stream blocks of width {width}",
        has=(_FLUX, _ONLY_FLUX_1),
        width=_wide(3072),
        lacks=_NOT_FLUX_1,
        stem=_FLUX_STEM,
        alike=_LIKE_FLUX_1,
    ),
    Rule(
        _FLUX_1_OR_2,
        "five double-stream blocks of width {width}",
        has=("double_blocks_4_",),
        width=_wide(3072),
        lacks=_NOT_FLUX_1,
        stem=_FLUX_STEM,
        alike=_LIKE_FLUX_1,
    ),
    Rule(
        "Flux.1",
        "double- or single-stream blocks of width {width}",
        has=(_FLUX,),
        width=_wide(3072),
        lacks=_NOT_FLUX_1,
        stem=_FLUX_STEM,
        alike=(*_LIKE_FLUX_1, "Flux.2"),
    ),
    Rule(
        "Flux.1",
        "19 double- and 38 single-stream blocks",
        has=("(?:double|transformer)_blocks_18_", r"single_(?:transformer_)?blocks_37_"),
        lacks=_NOT_FLUX_1,
        stem=_FLUX_STEM,
        alike=_LIKE_FLUX_1,
    ),
    Rule(
        "HiDream-I1",
        "double- and single-stream blocks under its names",
        has=(r"(?:double|single)_stream_blocks_\d+_block_",),
    ),
    Rule(
        "AuraFlow",
        "joint blocks of width {width}",
        has=("joint_transformer_blocks",),
        width=_wide(3072),
        stem="register_tokens",
    ),
    Rule("AuraFlow", "double layers with two sets of attention weights", has=(r"double_layers_\d+_attn_w[12]q",)),
    Rule(
        "SD3.5 Large",
        "joint blocks of width {width}",
        has=("joint_blocks_",),
        width=Width("block_attn_qkv", (2432,)),
    ),
    Rule("SD3.5 Large", "38 joint blocks", has=("joint_blocks_37_",)),
    Rule("SD3.5 Medium", "joint blocks with a second self-attention", has=(r"joint_blocks_\d+_x_block_attn2",)),
    Rule("SD3", "joint blocks with image and context halves", has=(r"joint_blocks_\d+_(?:x|context)_block",)),
    Rule(
        "SD3.5 Large",
        "joint attention of width {width}",
        has=("attn_add_k_proj",),
        width=_wide(2432),
        lacks=_FLUX,
        stem="time_text_embed",
    ),
    Rule(
        "SD3",
        "joint attention of width {width}",
        has=("attn_add_k_proj",),
        width=_wide(1536),
        lacks=_FLUX,
        stem="time_text_embed",
    ),
    Rule(
        "Qwen-Image 2.1",
        "one stream of width {width} with a gated feed-forward",
        has=(r"blocks_\d+_img_mlp_gate_layer",),
        width=_wide(4096),
    ),
    Rule(
        "Qwen-Image",
        "image and text streams of width {width}, no single-stream blocks",
        has=(r"transformer_blocks_(?:\d+_(?:img|txt)_m(?:od|lp)|59_)",),
        width=_wide(3072),
        lacks=_FLUX,
        stem="txt_norm",
    ),
    Rule(
        "Krea 2", "its text goes through fusion blocks", has=("(?:txt|text_)fusion_(?:layerwise|refiner)_blocks",)
    ),
    Rule(
        "Krea 2",
        "gated attention of width {width}",
        has=(r"blocks_\d+_attn_(?:to_)?gate_",),
        width=_wide(6144),
        stem="fusion",
    ),
    Rule(
        "Kandinsky 5",
        "visual transformer blocks under its names",
        has=(r"visual_transformer_blocks_\d+_\w+_attention_to_query",),
        lacks="audio",
        stem="pooled_text_embeddings",
    ),
    Rule(
        "Z-Image",
        "single-stream layers of width {width}",
        has=(_NEXT_DIT,),
        width=_wide(3840),
        stem="pad_token|cap_embedder",
    ),
    Rule("Z-Image", "refiners and learned padding tokens", has=("noise_refiner", "cap_pad_token")),
    Rule(
        "Lumina 2",
        "single-stream layers of width {width}",
        has=(_NEXT_DIT,),
        width=_wide(2304),
        stem="cap_embedder|time_caption_embed",
    ),
    Rule(
        "OmniGen2", "single-stream layers of width {width}", has=(_NEXT_DIT,), width=_wide(2520), stem="ref_image"
    ),
    Rule(
        "Ideogram 4", "single-stream layers of width {width}", has=(_NEXT_DIT,), width=_wide(4608), stem="llm_cond"
    ),
    Rule(
        "ERNIE-Image",
        "single-stream layers under its names",
        has=(r"layers_\d+_self_attention_to_q", "mlp_linear_fc2"),
    ),
    Rule("Anima", "Cosmos's blocks and an adapter for its language model", has=(_COSMOS, "llm_adapter")),
    Rule(
        _ANIMA_OR_COSMOS, "Cosmos's blocks at width {width}", has=(_COSMOS,), width=_wide(2048), stem="llm_adapter"
    ),
    Rule(
        "Cosmos",
        "its layer names at width {width}",
        has=(_COSMOS,),
        width=_wide(2048, 4096, 5120),
        stem="patch_embed|x_embedder",
        alike=("Anima",),
    ),
    Rule("LTX-2", "audio-video cross-attention", has=("av_ca_|audio_to_video_attn|audio_attn1",)),
    Rule("LTX-Video", "patchify_proj and adaln_single", has=("patchify_proj", "adaln_single")),
    Rule(
        _ANIMA_OR_COSMOS,
        "cross-attention that reads width {width}",
        has=("transformer_blocks_27_attn2",),
        width=Width(_CROSS_KEY, (1024,)),
        lacks=rf"{_UNET}|blocks_28_",
        stem="llm_adapter",
    ),
    Rule(
        "LTX-Video",
        "up to 28 transformer blocks of width {width}",
        has=(r"transformer_blocks_\d+_attn[12]",),
        width=_wide(2048),
        lacks=rf"{_UNET}|transformer_blocks_(?:2[89]|[3-9]\d)",
        stem="caption_projection",
    ),
    Rule(
        _LTX_2_OR_13B,
        "48 transformer blocks of width {width}",
        has=("transformer_blocks_47_attn[12]",),
        width=_wide(4096),
        lacks=_UNET,
        stem="caption_projection",
    ),
    Rule(
        "PixArt",
        "28 transformer blocks of width {width}",
        has=("transformer_blocks_27_attn2",),
        width=_wide(1152),
        lacks=rf"{_UNET}|temporal|blocks_28_",
        stem="adaln_single",
        alike=("Sana",),
    ),
    Rule(
        "Sana",
        "transformer blocks of width {width}",
        has=(r"transformer_blocks_\d+_attn2",),
        width=_wide(2240),
        lacks=rf"{_UNET}|temp",
        stem="caption_projection",
    ),
    Rule(
        "Wan",
        "self- and cross-attention blocks of width {width}",
        has=(_WAN,),
        width=_wide(1536, 3072, 5120),
        lacks=rf"{_UNET}|patch_long",
        stem="patch_embedding",
    ),
    Rule("Wan", "head.modulation beside cross-attention blocks", has=("head_modulation", "cross_attn")),
    Rule("SD1.x", _READS, has=(_UNET,), width=Width(_CROSS_KEY, (768,)), lacks=_NOT_SD),
    Rule("SD2.x", _READS, has=(_UNET,), width=Width(_CROSS_KEY, (1024,)), lacks=_NOT_SD),
    Rule("SDXL", _READS, has=(_UNET,), width=Width(_CROSS_KEY, (2048,)), lacks=_NOT_SD),
    Rule(
        "SDXL Refiner", _READS, has=(_UNET, "transformer_blocks_3"), width=Width(_CROSS_KEY, (1280,)), lacks=_NOT_SD
    ),
    Rule(
        "SDXL",
        "a UNet with ten transformer blocks in a stage",
        has=(_UNET, "transformer_blocks_9_"),
        lacks=_CROSS_KEY,
    ),
    Rule("SDXL", "embeddings for CLIP-L and CLIP-G", has=("^clip_l_$", "^clip_g_$"), lacks="^t5"),
    Rule("SD1.x", "embedding vectors of width {width}", has=(), width=Width(_EMBEDDING, (768,))),
    Rule("SD2.x", "embedding vectors of width {width}", has=(), width=Width(_EMBEDDING, (1024,))),
)
# No rule is tried unless some name holds one of these, which spares language models the cost.
HINTS = (
    *("blocks", "mid_block", "middle_block", "double_layers", "_refiner", "emb_params", "clip_l", "<"),
    *("attention_to_", "attention_qkv", "attn_to_"),
)

# How ss_base_model_version or modelspec.architecture begins, in lower case and without punctuation.
# The longest beginning that fits wins.
DECLARED = {
    "SD1.x": "sdv1 sd1 stablediffusionv1",
    "SD2.x": "sdv2 sd2 stablediffusionv2",
    "SDXL": "sdxl stablediffusionxl",
    "SD3": "sd3 stablediffusion3 stablediffusionv3",
    "Flux.1": "flux1 fluxkontext",
    "Flux.2": "flux2",
    "Flux.3": "flux3",
    "Chroma": "chroma flux1chroma",
    "Wan": "wan",
    "HunyuanVideo": "hunyuanvideo",
    "HunyuanVideo 1.5": "hunyuanvideo15",
    "HunyuanImage 2.1": "hunyuanimage",
    "FramePack": "framepack",
    "Qwen-Image": "qwenimage",
    "Qwen-Image 2.1": "qwenimage21",
    "Z-Image": "zimage",
    "Lumina 2": "lumina",
    "Anima": "anima",
    "Cosmos": "cosmos",
    "LTX-2": "ltx2",
    "LTX-Video": "ltxv",
    "HiDream-I1": "hidream",
    "HiDream-O1": "hidreamo1",
    "Kandinsky 5": "kandinsky5",
    "Ideogram 4": "ideogram4",
    "Krea 2": "krea2",
    "MiniMax-H3": "minimaxh3",
    "ERNIE-Image": "ernie",
    "OmniGen2": "omnigen2",
    "LongCat-Image": "longcatimage",
    "Ovis-Image": "ovisimage",
    "AuraFlow": "auraflow",
    "PixArt": "pixart",
    "Sana": "sana",
    "Stable Cascade": "stablecascade",
}
_SD_CLASSES = "^(?:UNet2DCondition|UNetModel|(?:UNet)?ControlNet)"
# What a config's _class_name holds, by how the family's name begins. For the rest it is the name's first word.
CLASSES = {
    "SD1": _SD_CLASSES,
    "SD2": _SD_CLASSES,
    "SDXL": _SD_CLASSES,
    "Z-Image": "ZImage",
    "LTX": "^LTX|^Transformer3DModel",
    "HunyuanVideo": "HunyuanVideo|HYVideo",
    "Anima": "Anima|Cosmos",
    "FramePack": "HunyuanVideo",
    "Sana": "Sana(?:Transformer2D|ControlNet)",
}
