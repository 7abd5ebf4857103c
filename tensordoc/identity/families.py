"""Which family of diffusion models a checkpoint belongs to, or an adapter was trained on."""

import math
import re
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Finding, Tensor
from tensordoc.structure.groups import Structure


class Family(NamedTuple):
    name: str
    evidence: str
    is_confirmed: bool = True  # by the tensors


class _Rule(NamedTuple):
    """Patterns are searched for in names whose dots have become underscores."""

    name: str
    evidence: str
    has: tuple[str, ...]
    lacks: str = ""
    layer: str = ""  # a layer whose input width must be one of...
    widths: tuple[int, ...] = ()
    axis: int = 1  # or 0, for its output width


_UNET = r"(?:input|output|down|up)_blocks_|mid(?:dle)?_block_"
_NOT_SD = r"temporal|time_stack|motion_modules"
_FLUX = r"double_blocks_|single_(?:transformer_)?blocks_"
# Layers whose input is the model's own width.
_QUERY = (
    r"(?:img|txt)_(?:attn_(?:qkv|proj)|mlp_0|mod_lin)|single_blocks_\d+_(?:linear1|modulation)|proj_mlp"
    r"|attn\d?_(?:to_)?q_|attn_to_[kv]_|(?:self|cross)_attn_[kvo]_(?!img)"
)
_NOT_FLUX_1 = r"joint_transformer_blocks|double_blocks_(?:19|[2-9]\d)|single_\w*blocks_(?:3[89]|[4-9]\d)"
_CROSS_KEY = r"attn2_(?:processor_)?to_[kv]_"
# The first rule that fits wins.
_RULES = (
    _Rule("HunyuanVideo", "its text goes through a token refiner", ("token_refiner",)),
    _Rule(
        "HunyuanVideo",
        "Flux-like blocks with Hunyuan's layer names",
        (r"double_blocks_\d+_img_(?:mlp_fc1|mod_linear)",),
    ),
    _Rule("Chroma", "Flux-like blocks and a distilled guidance layer", ("distilled_guidance_layer",)),
    _Rule("Flux.2", "Flux-like blocks with shared modulation", ("single_stream_modulation|to_qkv_mlp_proj",)),
    _Rule(
        "Flux.2",
        "single-stream blocks with a gated feed-forward",
        (_FLUX,),
        "",
        r"single_blocks_\d+_linear2",
        (12288, 16384, 24576),
    ),
    _Rule(
        "Flux.2",
        "single-stream blocks with a gated feed-forward",
        (_FLUX,),
        "",
        r"single_blocks_\d+_linear1",
        (27648, 36864, 55296),
        0,
    ),
    _Rule("Flux.1", "double- or single-stream blocks of width {width}", (_FLUX,), _NOT_FLUX_1, _QUERY, (3072,)),
    _Rule(
        "Flux.1", "19 double- and 38 single-stream blocks", ("double_blocks_18_", "single_blocks_37_"), _NOT_FLUX_1
    ),
    _Rule("SD3.5 Large", "joint blocks of width {width}", ("joint_blocks_",), "", "block_attn_qkv", (2432,)),
    _Rule("SD3.5 Large", "38 joint blocks", ("joint_blocks_37_",)),
    _Rule("SD3.5 Medium", "joint blocks with a second self-attention", (r"joint_blocks_\d+_x_block_attn2",)),
    _Rule("SD3", "joint blocks with image and context halves", (r"joint_blocks_\d+_(?:x|context)_block",)),
    _Rule("SD3.5 Large", "joint attention of width {width}", ("attn_add_k_proj",), _FLUX, _QUERY, (2432,)),
    _Rule("SD3", "joint attention of width {width}", ("attn_add_k_proj",), _FLUX, _QUERY, (1536,)),
    _Rule(
        "Qwen-Image",
        "image and text streams of width {width}, no single-stream blocks",
        (r"transformer_blocks_(?:\d+_(?:img|txt)_m(?:od|lp)|59_)",),
        _FLUX,
        _QUERY + "|img_m(?:od_1|lp_net_0)",
        (3072,),
    ),
    _Rule("LTX-2", "audio-video cross-attention", ("av_ca_|audio_to_video_attn|audio_attn1",)),
    _Rule("LTX-Video", "patchify_proj and adaln_single", ("patchify_proj", "adaln_single")),
    _Rule(
        "LTX-Video",
        "up to 28 transformer blocks of width {width}",
        (r"transformer_blocks_\d+_attn[12]",),
        rf"{_UNET}|transformer_blocks_(?:2[89]|[3-9]\d)",
        _QUERY,
        (2048,),
    ),
    _Rule(
        "LTX-2 or LTX-Video 13B",
        "48 transformer blocks of width {width}",
        ("transformer_blocks_47_attn[12]",),
        _UNET,
        _QUERY,
        (4096,),
    ),
    _Rule(
        "Wan",
        "self- and cross-attention blocks of width {width}",
        (
            r"(?<!transformer_)blocks_\d+_(?:(?:self|cross)_attn_[qkvo]_(?!proj)|attn[12]_)|transformer_blocks_\d+_ffn_net",
        ),
        _UNET,
        _QUERY,
        (1536, 3072, 5120),
    ),
    _Rule("Wan", "head.modulation beside cross-attention blocks", ("head_modulation", "cross_attn")),
    _Rule("SD1.x", "a UNet whose cross-attention reads width {width}", (_UNET,), _NOT_SD, _CROSS_KEY, (768,)),
    _Rule("SD2.x", "a UNet whose cross-attention reads width {width}", (_UNET,), _NOT_SD, _CROSS_KEY, (1024,)),
    _Rule("SDXL", "a UNet whose cross-attention reads width {width}", (_UNET,), _NOT_SD, _CROSS_KEY, (2048,)),
    _Rule(
        "SDXL Refiner",
        "a UNet whose cross-attention reads width {width}",
        (_UNET, "transformer_blocks_3"),
        _NOT_SD,
        _CROSS_KEY,
        (1280,),
    ),
    _Rule("SDXL", "a UNet with ten transformer blocks in a stage", (_UNET, "transformer_blocks_9_"), _CROSS_KEY),
    _Rule("SDXL", "embeddings for CLIP-L and CLIP-G", ("^clip_l_$", "^clip_g_$"), "^t5"),
    _Rule("SD1.x", "embedding vectors of width {width}", (), "", "^emb_params_$|^<", (768,)),
    _Rule("SD2.x", "embedding vectors of width {width}", (), "", "^emb_params_$|^<", (1024,)),
)
_DIFFUSION_HINTS = ("blocks", "mid_block", "middle_block", "emb_params", "clip_l", "<")
# How ss_base_model_version or modelspec.architecture begins.
_DECLARED = {
    "sd_v1": "SD1.x",
    "stable-diffusion-v1": "SD1.x",
    "sd_v2": "SD2.x",
    "stable-diffusion-v2": "SD2.x",
    "sdxl": "SDXL",
    "stable-diffusion-xl": "SDXL",
    "sd3": "SD3",
    "stable-diffusion-3": "SD3",
    "stable-diffusion-v3": "SD3",
    "flux1": "Flux.1",
    "flux-1": "Flux.1",
    "flux.1": "Flux.1",
    "wan": "Wan",
    "hunyuan_video": "HunyuanVideo",
    "hunyuan-video": "HunyuanVideo",
    "qwen_image": "Qwen-Image",
    "chroma": "Chroma",
}
# The parts that show their module's output width, and its input width. LoKr's is a product of two factors'.
_PARTS_BY_AXIS = (("weight", "up", "diff"), ("weight", "down", "hada_w1_b", "diff", "a2", ""))
_LOKR_FACTORS = (("lokr_w1", "lokr_w1_b"), ("lokr_w2", "lokr_w2_b"))


def _family_from_tensors(checkpoint: Checkpoint, structure: Structure) -> Family | None:
    if not any(hint in group.tensors[0].name for group in structure.groups for hint in _DIFFUSION_HINTS):
        return None
    all_series = [
        series for series in structure.series if series.group.component.category in ("main", "part", "controlnet")
    ]
    samples = {f"{series.tensors[0].name}_".replace(".", "_"): series for series in all_series}
    last_blocks = (stack[-1].tensors for stack in structure.stacks if stack[0].component.category == "main")
    text = "\n".join([*samples, *(tensor.name.replace(".", "_") for tensors in last_blocks for tensor in tensors)])

    def layer_width(layer: str, axis: int) -> int | None:
        found = re.compile(layer).search
        matches = [series for name, series in samples.items() if found(name) and "audio" not in name]
        for series in matches:
            shape = checkpoint.torch_shape(series.tensors[0])
            if series.name.part in _PARTS_BY_AXIS[axis] and len(shape) == 2:
                return shape[axis]
        siblings = {
            series.name.part: series.tensors[0]
            for series in matches
            if series.name.module == matches[0].name.module
        }
        return _lokr_width(siblings) if axis else None

    for rule in _RULES:
        if all(re.search(pattern, text, re.MULTILINE) for pattern in rule.has):
            width = layer_width(rule.layer, rule.axis) if rule.layer else None
            if (not rule.layer or width in rule.widths) and not (
                rule.lacks and re.search(rule.lacks, text, re.MULTILINE)
            ):
                return Family(rule.name, rule.evidence.format(width=width))
    return None


def _lokr_width(parts: dict[str, Tensor]) -> int | None:
    factors = [parts[part].shape for spellings in _LOKR_FACTORS for part in spellings if part in parts]
    return math.prod(shape[1] for shape in factors) if len(factors) == 2 and min(map(len, factors)) > 1 else None


def _family_from_metadata(checkpoint: Checkpoint) -> Family | None:
    for key in ("ss_base_model_version", "modelspec.architecture"):
        declared = checkpoint.text(key).lower()
        if name := next((name for start, name in _DECLARED.items() if declared.startswith(start)), None):
            return Family(name, f"declared in {key}; the tensors do not confirm it", False)
    if architecture := checkpoint.text("general.architecture"):
        return Family(architecture, "declared in general.architecture", False)
    return None


def settle_family(
    checkpoint: Checkpoint, structure: Structure, is_adapter: bool
) -> tuple[Family | None, list[Finding]]:
    """The tensors decide. An adapter's metadata is the fallback, and is noted where it disagrees."""
    found = _family_from_tensors(checkpoint, structure)
    declared = _family_from_metadata(checkpoint) if is_adapter else None
    if not (found and declared) or found.name.lower().startswith(declared.name.lower()[:3]):
        return found or declared, []
    if (found.name, declared.name) == ("Flux.1", "Chroma"):  # Their blocks are alike.
        return declared, []
    message = f"The metadata names the base {declared.name}, but the tensors are those of {found.name}."
    return found, [Finding("adapter_mismatch", message)]
