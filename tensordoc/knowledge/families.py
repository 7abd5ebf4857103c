"""The families of diffusion models, a row each: the layers that tell one, and what trainers and configs call it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensordoc.knowledge import namings
from tensordoc.knowledge.design_rules import WiringRule
from tensordoc.knowledge.namings import LayerNaming, LoraForm


class Width(NamedTuple):
    layer: str
    values: tuple[int, ...]
    axis: int = 1  # its input; or 0, its output


class Rule(NamedTuple):
    """A rule recognises a family. Its patterns are searched for in names whose dots have become underscores."""

    evidence: str
    has: str  # patterns that must all be found, with spaces between them
    width: Width | None = None
    lacks: str = ""
    # Other models copy a family's blocks, so a whole model must also have this outside them.
    stem: str = ""
    # The other families whose adapters it fits as well, each with a pattern for names that rule it out, if any do.
    alike: Mapping[str, str] = {}


class FamilyRow(NamedTuple):
    name: str  # "A or B" where the row stands for two families
    rules: tuple[Rule, ...] = ()
    declared: str = ""  # a pattern for how an adapter's metadata, once squeezed, begins, if not with its name
    classes: str = ""  # a pattern for a config's _class_name, if that does not hold the name's first word
    variant_of: str = ""  # the family under whose name trainers declare it
    blocks_of: str = ""  # the family whose blocks it shares, so that only shapes can tell their adapters apart
    makes: str = "images"  # or "video"; empty where its models differ in that
    sizes: Mapping[int, str] = {}  # what its models are called, by their width
    wiring: WiringRule | None = None
    namings: tuple[LayerNaming, ...] = ()  # of its layers, other than diffusers'
    loras: tuple[LoraForm, ...] = ()  # that its pipeline in diffusers loads whole
    hints: str = ""  # words in its names, where they may lack "blocks". A hint of any row lets all be tried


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
    r"|time_embed_timestep"
)
# Flux.2 klein 4B is as wide as Flux.1, but has 5 and 20 blocks, shared modulation and fused single-stream layers.
_ONLY_FLUX_1 = (
    r"(?:double|(?<!single_)transformer)_blocks_(?:[5-9]|1\d)_|single_\w*blocks_[23]\d|single_blocks_\d+_linear"
    r"|single_transformer_blocks_\d+_(?:attn_to_[qkv]_|proj_)|_mod_lin|modulation_lin|_mlp_[02]_|ff_net|norm1_linear"
    r"|processor_(?:qkv|proj)_lora"
)
_FLUX_STEM = "time_text_embed|vector_in"
_FIRST_CLIP = r"(?:te1?|text_encoder|clip_l_transformer)_(?:text_model_)?encoder_layers"
_ORIGINAL_NAMES = "(?:double|single)_blocks_"
# No model that copies Flux.1 has CLIP as its first text encoder, or is trained with XLabs' code.
_NO_COPY = rf"{_FIRST_CLIP}|processor_(?:qkv|proj)_lora"
_LINEAR_TEXT_INPUT = "(?:context_embedder|txt_in)_(?:lora|hada|lokr)"
_NOT_HUNYUAN = rf"{_NO_COPY}|{_LINEAR_TEXT_INPUT}|(?:img|txt)_mlp_[02]_|(?:_mod|modulation)_lin_"
# In diffusers these classes take any depth. Under the original names there are only the released, shallower models.
_NO_SMALL_COPY = rf"{_NO_COPY}|{_FLUX_STEM}|double_blocks_1\d_|single_blocks_(?:2[7-9]|3\d)_"
_LIKE_HUNYUAN = {"FramePack": "", "Motif-Video": f"{_ORIGINAL_NAMES}|embed_text_embedder|guidance_embedder"}
_LIKE_FLUX_1 = {
    "Chroma": rf"{_NO_COPY}|{_FLUX_STEM}|_mod_lin|modulation_lin|norm(?:1|1_context|_out)?_linear",
    "LongCat-Image": _NO_SMALL_COPY,
    "Ovis-Image": f"{_NO_SMALL_COPY}|proj_mlp|(?:img|txt)_mlp_[02]_",
    "Bria": f"{_NO_COPY}|{_FLUX_STEM}|{_ORIGINAL_NAMES}",
    "Flux.2": f"{_NO_COPY}|{_FLUX_STEM}|{_ONLY_FLUX_1}",
    "HunyuanVideo": _NOT_HUNYUAN,
    "FramePack": _NOT_HUNYUAN,
    "Motif-Video": f"{_NOT_HUNYUAN}|{_LIKE_HUNYUAN['Motif-Video']}",
}
_LIKE_SDXL = {"Kolors": "(?:input|output)_blocks|middle_block|encoder_layers"}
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
_GATED = "blocks with a gated feed-forward"
_ONE_STREAM = "single-stream layers"
_FLUX_BLOCKS = "double- or single-stream blocks"
_JOINT = "joint attention"
_SD_CLASSES = "^(?:UNet2DCondition|UNetModel|(?:UNet)?ControlNet)"
_LTX_CLASSES = "^LTX|^Transformer3DModel"
_HUNYUAN_CLASSES = "HunyuanVideo|HYVideo"


def _family(name: str, *rules: Rule, **fields: Any) -> FamilyRow:
    row = FamilyRow(name, rules, **fields)
    is_declared_by_name = not (row.declared or row.variant_of or " or " in name)
    return row._replace(declared=squeezed(name)) if is_declared_by_name else row


def squeezed(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _wide(blocks: str, has: str, *widths: int, **fields: Any) -> Rule:
    """Builds the usual rule, which asks for these blocks in a model of one of these widths."""
    return Rule(blocks + " of width {width}", has, Width(_QUERY, widths), **fields)


def _like_flux_1(blocks: str, has: str, lacks: str = _NOT_FLUX_1) -> Rule:
    return _wide(blocks, has, 3072, lacks=lacks, stem=_FLUX_STEM, alike=_LIKE_FLUX_1)


def _like_wan(*widths: int, **fields: Any) -> Rule:
    blocks = "self- and cross-attention blocks"
    return _wide(blocks, _WAN, *widths, lacks=f"{_UNET}|patch_long", stem="patch_embedding", **fields)


def _unet(width: int, has: str = "", **fields: Any) -> Rule:
    evidence = "a UNet whose cross-attention reads width {width}"
    return Rule(evidence, f"{_UNET} {has}", Width(_CROSS_KEY, (width,)), lacks=_NOT_SD, **fields)


def _ip_adapter(width: int) -> Rule:
    return Rule(
        "an IP-Adapter for cross-attention of width {width}", "", Width(r"^ip_adapter_1_to_k_ip_", (width,))
    )


def _embedding(width: int) -> Rule:
    return Rule("embedding vectors of width {width}", "", Width("^emb_params_$|^<|^string_to_param_", (width,)))


# The first rule that fits wins, so a family stands before those whose rules would fit it too.
FAMILIES = (
    _family(
        "MiniMax-H3",
        _wide("blocks", r"token_refiner|blocks_\d+_attn_(?:qkv_proj|to_q)", 5376, stem="token_refiner"),
        makes="video",
    ),
    _family(
        "HunyuanImage 2.1",
        _wide("two-stream blocks", _TWO_STREAMS, 3584, stem="token_refiner"),
        declared="hunyuanimage",
    ),
    _family(
        "HunyuanVideo 1.5",
        _wide("54 two-stream blocks", f"{_TWO_STREAMS} blocks_53_", 2048, stem="token_refiner"),
        Rule("Hunyuan's layer names at width {width}", _HUNYUAN, Width(_QUERY, (2048,))),
        classes=_HUNYUAN_CLASSES,
        makes="video",
    ),
    _family(
        "FramePack",
        Rule("Hunyuan's blocks and an embedder for clean frames", "token_refiner clean_x_embedder"),
        declared="(?:hunyuanvideo)?framepack",
        classes="HunyuanVideo",
        variant_of="HunyuanVideo",
        blocks_of="HunyuanVideo",
        makes="video",
    ),
    _family(
        "HunyuanVideo",
        Rule(
            "its text goes through a token refiner",
            "(?:individual|context_embedder)_token_refiner",
            alike={"FramePack": ""},
        ),
        Rule("Flux-like blocks with Hunyuan's layer names", r"double_blocks_\d+_img_(?:mlp_fc1|mod_linear)"),
        _wide(
            "40 single-stream blocks",
            "single_(?:transformer_)?blocks_39_",
            3072,
            stem="token_refiner",
            alike=_LIKE_HUNYUAN,
        ),
        classes=_HUNYUAN_CLASSES,
        makes="video",
        namings=(namings.FLUX_DOUBLE, namings.FLUX_SINGLE, namings.HUNYUAN_REFINER),
        loras=namings.TRANSFORMER_LORAS,
    ),
    _family(
        "Chroma",
        Rule("Flux-like blocks and a distilled guidance layer", "distilled_guidance_layer"),
        declared="(?:flux1)?chroma",
        variant_of="Flux.1",
        blocks_of="Flux.1",
        namings=(namings.FLUX_DOUBLE, namings.FLUX_SINGLE),
        loras=namings.TRANSFORMER_LORAS,
    ),
    _family(
        "Flux.3",
        Rule("blocks for each mode before the single stream", "early_stream_modulations|mode_blocks_"),
        makes="",
    ),
    _family(
        "Flux.2",
        Rule("Flux-like blocks with shared modulation", "single_stream_modulation|to_qkv_mlp_proj"),
        Rule(f"single-stream {_GATED}", _FLUX, Width(r"single_blocks_\d+_linear2", (12288, 16384, 24576))),
        Rule(f"single-stream {_GATED}", _FLUX, Width(r"single_blocks_\d+_linear1", (27648, 36864, 55296), axis=0)),
        Rule(
            f"double-stream {_GATED}",
            _FLUX,
            Width("(?:img|txt)_mlp_0", (18432, 24576, 36864), axis=0),
            stem="stream_modulation",
        ),
        Rule(
            f"double-stream {_GATED}",
            "ff_context_linear_in",
            Width(_QUERY, (3072, 4096, 6144)),
            stem="stream_modulation",
        ),
        _wide(_FLUX_BLOCKS, _FLUX, 4096, 6144, stem="stream_modulation"),
        namings=(namings.FLUX_DOUBLE, namings.FLUX_SINGLE, namings.FLUX_2_FEED_FORWARD),
        loras=namings.TRANSFORMER_LORAS,
    ),
    _family(
        "Ovis-Image",
        Rule(
            f"Flux-like single-stream {_GATED}",
            _FLUX,
            Width("proj_mlp", (24576,), axis=0),
            stem="context_embedder_norm",
        ),
    ),
    _family(
        "Flux.1 or Flux.2",
        _like_flux_1("five double-stream blocks", "double_blocks_4_", lacks=f"{_NOT_FLUX_1}|{_ONLY_FLUX_1}"),
    ),
    _family(
        "Flux.1",
        _like_flux_1(_FLUX_BLOCKS, _FLUX),
        Rule(
            "19 double- and 38 single-stream blocks",
            "(?:double|transformer)_blocks_18_ single_(?:transformer_)?blocks_37_",
            lacks=_NOT_FLUX_1,
            stem=_FLUX_STEM,
            alike=_LIKE_FLUX_1,
        ),
        declared="flux(?:1|kontext|dev|schnell|transformer)",
        namings=(namings.FLUX_DOUBLE, namings.FLUX_SINGLE),
        loras=namings.FLUX_LORAS,
    ),
    _family(
        "HiDream-I1",
        Rule("double- and single-stream blocks under its names", r"(?:double|single)_stream_blocks_\d+_block_"),
        declared="hidream",
    ),
    _family(
        "AuraFlow",
        _wide("joint blocks", "joint_transformer_blocks", 3072, stem="register_tokens"),
        Rule("double layers with two sets of attention weights", r"double_layers_\d+_attn_w[12]q"),
        hints="double_layers",
    ),
    _family(
        "SD3.5 Large",
        Rule("joint blocks of width {width}", "joint_blocks_", Width("block_attn_qkv", (2432,))),
        Rule("38 joint blocks", "joint_blocks_37_"),
        _wide(_JOINT, "attn_add_k_proj", 2432, lacks=_FLUX, stem="time_text_embed"),
        variant_of="SD3",
        blocks_of="SD3",
        namings=(namings.SD3_JOINT,),
        loras=namings.TRANSFORMER_LORAS,
    ),
    _family(
        "SD3.5 Medium",
        Rule("joint blocks with a second self-attention", r"joint_blocks_\d+_x_block_attn2"),
        variant_of="SD3",
        blocks_of="SD3",
        namings=(namings.SD3_JOINT,),
        loras=namings.TRANSFORMER_LORAS,
    ),
    _family(
        "SD3",
        Rule("joint blocks with image and context halves", r"joint_blocks_\d+_(?:x|context)_block"),
        _wide(_JOINT, "attn_add_k_proj", 1536, lacks=_FLUX, stem="time_text_embed"),
        declared="sd3|stablediffusionv?3",
        namings=(namings.SD3_JOINT,),
        loras=namings.TRANSFORMER_LORAS,
    ),
    _family(
        "Qwen-Image 2.1",
        Rule(
            "one stream of width {width} with a gated feed-forward",
            r"blocks_\d+_img_mlp_gate_layer",
            Width(_QUERY, (4096,)),
        ),
        declared="qwenimage21",
        variant_of="Qwen-Image",
    ),
    _family(
        "Qwen-Image",
        Rule(
            "image and text streams of width {width}, no single-stream blocks",
            r"transformer_blocks_(?:\d+_(?:img|txt)_m(?:od|lp)|59_)",
            Width(_QUERY, (3072,)),
            lacks=_FLUX,
            stem="txt_norm",
        ),
        loras=namings.QWEN_IMAGE_LORAS,
    ),
    _family(
        "Krea 2",
        Rule("its text goes through fusion blocks", "(?:txt|text_)fusion_(?:layerwise|refiner)_blocks"),
        _wide("gated attention", r"blocks_\d+_attn_(?:to_)?gate_", 6144, stem="fusion"),
    ),
    _family(
        "Kandinsky 5",
        Rule(
            "visual transformer blocks under its names",
            r"visual_transformer_blocks_\d+_\w+_attention_to_query",
            lacks="audio",
            stem="pooled_text_embeddings",
            alike={"Kandinsky 6 SR": "cross_attention|text_|feed_forward_in_layer"},
        ),
        makes="",
    ),
    _family(
        "Z-Image",
        _wide(_ONE_STREAM, _NEXT_DIT, 3840, stem="pad_token|cap_embedder"),
        Rule("refiners and learned padding tokens", "noise_refiner cap_pad_token"),
        classes="ZImage",
        hints="_refiner attention_to_ attention_qkv attn_to_",
        namings=(namings.NEXT_DIT,),
        loras=namings.Z_IMAGE_LORAS,
    ),
    _family(
        "Lumina 2",
        _wide(_ONE_STREAM, _NEXT_DIT, 2304, stem="cap_embedder|time_caption_embed"),
        declared="lumina",
        namings=(namings.NEXT_DIT,),
    ),
    _family("OmniGen2", _wide(_ONE_STREAM, _NEXT_DIT, 2520, stem="ref_image")),
    _family("Ideogram 4", _wide(_ONE_STREAM, _NEXT_DIT, 4608, stem="llm_cond")),
    _family(
        "ERNIE-Image",
        Rule("single-stream layers under its names", r"layers_\d+_self_attention_to_q mlp_linear_fc2"),
        declared="ernie",
    ),
    _family(
        "Anima",
        Rule("Cosmos's blocks and an adapter for its language model", f"{_COSMOS} llm_adapter"),
        declared="anima(?!t)",  # not AnimateDiff
        classes="Anima|Cosmos",
        blocks_of="Cosmos",
        namings=(namings.COSMOS,),
    ),
    _family(
        "Anima or Cosmos",
        Rule("Cosmos's blocks at width {width}", _COSMOS, Width(_QUERY, (2048,)), stem="llm_adapter"),
        Rule(
            "cross-attention that reads width {width}",
            "transformer_blocks_27_attn2",
            Width(_CROSS_KEY, (1024,)),
            lacks=f"{_UNET}|blocks_28_|{_COSMOS}",
            stem="llm_adapter",
        ),
        classes="Anima|Cosmos",
        makes="",
    ),
    _family(
        "Cosmos",
        Rule(
            "its layer names at width {width}",
            _COSMOS,
            Width(_QUERY, (2048, 4096, 5120)),
            stem="patch_embed|x_embedder",
        ),
        makes="",
        namings=(namings.COSMOS,),
    ),
    _family(
        "LTX-2",
        Rule("audio-video cross-attention", "av_ca_|audio_to_video_attn|audio_attn1"),
        classes=_LTX_CLASSES,
        makes="video",
    ),
    _family(
        "LTX-Video",
        Rule("patchify_proj and adaln_single", "patchify_proj adaln_single"),
        _wide(
            "up to 28 transformer blocks",
            r"transformer_blocks_\d+_attn[12]",
            2048,
            lacks=rf"{_UNET}|transformer_blocks_(?:2[89]|[3-9]\d)",
            stem="caption_projection",
            alike={"unCLIP prior": r"attn2|caption_projection|blocks_2\d_"},
        ),
        declared="ltxv",
        makes="video",
        classes=_LTX_CLASSES,
        loras=namings.TRANSFORMER_LORAS,
    ),
    _family(
        "LTX-2 or LTX-Video 13B",
        _wide(
            "48 transformer blocks", "transformer_blocks_47_attn[12]", 4096, lacks=_UNET, stem="caption_projection"
        ),
        classes=_LTX_CLASSES,
        makes="video",
    ),
    _family(
        "PixArt",
        _wide(
            "28 transformer blocks",
            "transformer_blocks_27_attn2",
            1152,
            lacks=f"{_UNET}|temporal|blocks_28_",
            stem="adaln_single",
            alike={"Sana": "ff_net|adaln_single"},
        ),
    ),
    _family(
        "Sana",
        _wide(
            "transformer blocks",
            r"transformer_blocks_\d+_attn2",
            2240,
            lacks=f"{_UNET}|temp",
            stem="caption_projection",
            alike={"Sana-Video": ""},
        ),
        classes="Sana(?:Transformer2D|ControlNet)",
    ),
    _family(
        "Wan",
        _like_wan(1536, 3072),
        _like_wan(5120, alike={"Helios": "(?:self|cross)_attn_|add_k_proj"}),
        Rule("head.modulation beside cross-attention blocks", "head_modulation cross_attn"),
        makes="video",
        # Its other norms have no weights. The original calls this one norm3, and diffusers norm2.
        wiring=WiringRule(stated_norms=dict.fromkeys(("norm2", "norm3"), ("cross_attention", "before"))),
        sizes={1536: "1.3B", 3072: "5B", 5120: "14B"},
        namings=(namings.WAN_BLOCKS, namings.WAN_EMBEDDINGS, namings.WAN_ENDS),
        loras=namings.WAN_LORAS,
    ),
    _family(
        "SDXL",
        _unet(2048, alike=_LIKE_SDXL),
        _ip_adapter(2048),
        Rule(
            "a UNet with ten transformer blocks in a stage",
            f"{_UNET} transformer_blocks_9_",
            lacks=_CROSS_KEY,
            alike=_LIKE_SDXL,
        ),
        Rule("embeddings for CLIP-L and CLIP-G", "^clip_l_$ ^clip_g_$", lacks="^t5"),
        declared="sdxl|stablediffusionxl",
        classes=_SD_CLASSES,
        hints="mid_block middle_block clip_l emb_params < string_to_param to_k_ip",
        loras=namings.SDXL_LORAS,
    ),
    _family("SDXL Refiner", _unet(1280, "transformer_blocks_3"), classes=_SD_CLASSES, variant_of="SDXL"),
    _family(
        "SD1.x",
        _unet(768),
        _embedding(768),
        _ip_adapter(768),
        declared="sdv?1|stablediffusionv1",
        classes=_SD_CLASSES,
        loras=namings.SD_LORAS,
    ),
    _family(
        "SD2.x",
        _unet(1024),
        _embedding(1024),
        declared="sdv?2|stablediffusionv2",
        classes=_SD_CLASSES,
        loras=namings.SD_LORAS,
    ),
    # No rule tells these by their tensors.
    _family("LTX-Video 13B", variant_of="LTX-Video", blocks_of="LTX-Video", makes="video"),
    _family("HiDream-O1"),
    _family("LongCat-Image"),
    _family("Stable Cascade"),
    _family("Bria"),
    _family("Kolors"),
    _family("Helios", makes="video"),
    _family("Motif-Video", makes="video"),
    _family("Sana-Video", makes="video"),
    _family("Kandinsky 6 SR", makes=""),
    _family("unCLIP prior", declared="priortransformer"),
)
_BY_NAME = {row.name: row for row in FAMILIES}


def family_row(name: str) -> FamilyRow:
    """A name that is not in the table gets an empty row, since a GGUF adapter may declare any name."""
    return _BY_NAME.get(name, FamilyRow(name))
