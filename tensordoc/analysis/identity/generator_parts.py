"""The parts of image and video generation: what each is called, what it needs and where ComfyUI looks for it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tensordoc.analysis.identity.layer_lookup import LayerLookup
from tensordoc.knowledge.value_types import as_count

_LATENT_INPUT = r"decoder\.(?:conv_in|conv1|layers\.0)(?:\.conv)?\.weight"
_FIRST_LAYER = (
    r"(?:model\.)?(?:diffusion_model\.)?(?:input_blocks\.0\.0|conv_in|img_in|x_embedder|patch_embedding)\.weight"
)
_TOKENS = r"(?:.*\.)?(?:token_embedding|shared|embed_tokens|token_embd)\.weight"
_PATCHES = r"(?:vision_model\.)?embeddings\.patch_embedding\.weight"
_WAN_VAE = r"decoder\.middle\.0\.residual\.0\.gamma|decoder\.mid_block\.resnets\.0\.norm1\.gamma"
_SD_VAE = r"decoder\.(?:mid\.attn_1\.q|mid_block\.attentions\.0\.(?:to_q|query))\.weight"
_ESRGAN = r"model\.1\.sub\.0\.RDB1\.|RRDB_trunk\.|body\.0\.rdb1\."
_SCALES = range(1, 17)


class Lineage(NamedTuple):
    """A lineage is a well-known model that a part is built like. Other weights may have the same shapes."""

    name: str
    layer: str  # a pattern for the start of a tensor's name
    shape: tuple[int, ...] = ()  # how that tensor's shape begins
    used_by: str = ""
    beside: str = ""  # a pattern for another tensor that it must have


class Part(NamedTuple):
    noun: str = ""  # in place of what its structure suggests
    needs: str = ""  # to run
    folder: str = ""  # in ComfyUI's models folder, as its folder_paths.py names them
    extension: str = ""  # of ComfyUI, if one is needed to load it
    may_be_gguf: bool = False  # ComfyUI-GGUF loads it
    measure: Callable[[LayerLookup], int | None] | None = None  # its {figure}
    lineages: tuple[Lineage, ...] = ()  # The first that fits wins.
    has_blocks: bool = True  # of its own, and not just layers to add to another model's
    is_denoiser: bool = False  # so it runs with a text encoder and a VAE


def input_channels(layers: LayerLookup) -> int | None:
    return layers.length(_FIRST_LAYER, axis=1)


def _latent_channels(layers: LayerLookup) -> int | None:
    declared = as_count(layers.checkpoint.config.get("latent_channels"))
    return declared or next(
        (shape[1] for shape in layers.shapes(_LATENT_INPUT) if len(shape) > 2 and shape[1] > 1), None
    )


def _encoder_width(layers: LayerLookup) -> int | None:
    """Returns the width that an IP-Adapter's first layer reads."""
    return layers.length(r"image_proj\.(?:perceiver_resampler\.)?proj_in\.weight", axis=1) or layers.length(
        r"(?:image_proj|ip_adapter_proj_model)\.proj(?:\.0)?\.weight", axis=1
    )


def _scale(layers: LayerLookup) -> int | None:
    """An upscaler multiplies the pixels by 4 before some convolutions, or shuffles channels out into pixels."""
    if declared := as_count(layers.checkpoint.config.get("upscale")):
        return declared

    def kernels(pattern: str) -> list[tuple[int, ...]]:
        return [shape for shape in layers.shapes(rf"(?:{pattern})\.weight") if len(shape) == 4 and all(shape)]

    numbered = kernels(
        r"model\.\d+"
    )  # The first ESRGAN's: one at the start, one for each doubling, two at the end.
    first = kernels(r"conv_first|conv_1\.sk") or numbered or kernels(r"body\.\d+")
    last = kernels("conv_last") or numbered or kernels(r"upsampler?\.0") or kernels(r"body\.\d+")
    if not (first and last):
        return None
    doublings = max(len(numbered) - 3, len(kernels(r"conv_up\d|upconv\d")))
    shuffles = kernels(r"upsample\.\d+") if kernels("conv_last") else []
    pixels = 4**doublings * math.prod(shape[0] // shape[1] for shape in shuffles) * last[-1][0] // first[0][1]
    return next((scale for scale in _SCALES if scale**2 == pixels), None)


_BASE = "a base model"
# The keys are from the last column of purposes.txt.
PARTS = {
    "": Part(),
    "control_vector": Part("a control vector"),
    "draft": Part(needs="the model that it was trained for"),
    "denoiser": Part(folder="diffusion_models", may_be_gguf=True, is_denoiser=True),
    "lora": Part(folder="loras"),
    "textual_inversion": Part(folder="embeddings"),
    "controlnet": Part("a ControlNet", _BASE, "controlnet"),
    "t2i_adapter": Part("a T2I-Adapter", _BASE, "controlnet"),
    "motion_module": Part("an AnimateDiff motion module", _BASE),
    "redux": Part("a Redux adapter", f"{_BASE} and a SigLIP image encoder", "style_models"),
    "ip_adapter": Part(
        "an IP-Adapter",
        needs=f"{_BASE} and an image encoder[ of width {{figure}}]",
        folder="ipadapter",
        extension="an IP-Adapter extension",
        measure=_encoder_width,
        has_blocks=False,
    ),
    "upscaler": Part(
        "an upscaler",
        folder="upscale_models",
        measure=_scale,
        lineages=(
            Lineage("ESRGAN", _ESRGAN),
            Lineage("Real-ESRGAN Compact", r"body\.0\.weight"),
            Lineage("SPAN", r"block_1\.c1_r\."),
            Lineage("HAT", r"layers\.0\.residual_group\.overlap_attn\."),
            Lineage("SwinIR", r"layers\.0\.residual_group\.blocks\.0\.attn\.relative_position_bias_table"),
        ),
    ),
    "vae": Part(
        "a VAE",
        folder="vae",
        measure=_latent_channels,
        lineages=(
            Lineage("the VAE of Wan 2.2 5B", _LATENT_INPUT, (1024, 48), beside=_WAN_VAE),
            Lineage("the VAE of Wan 2.1 and Qwen-Image", _LATENT_INPUT, (384, 16), beside=_WAN_VAE),
            Lineage("the VAE of SD1.x, SD2.x and SDXL", _LATENT_INPUT, (512, 4, 3, 3), beside=_SD_VAE),
            Lineage("the VAE of Flux.1 and SD3", r"decoder\.conv_in\.weight", (512, 16, 3, 3), beside=_SD_VAE),
            Lineage("the VAE of Flux.2", _LATENT_INPUT, (512, 32, 3, 3), beside=r"bn\.running_mean"),
            Lineage("the VAE of HunyuanVideo", _LATENT_INPUT, (512, 16, 3, 3, 3), beside=_SD_VAE),
            Lineage("the VAE of LTX", r"per_channel_statistics\."),
        ),
    ),
    "text_encoder": Part(
        "a text encoder",
        folder="text_encoders",
        may_be_gguf=True,
        lineages=(
            Lineage("UMT5-XXL", _TOKENS, (256384, 4096), "Wan"),
            Lineage("T5-XXL", _TOKENS, (32128, 4096), "Flux.1 and SD3"),
            Lineage("CLIP-L", _TOKENS, (49408, 768), "SD1.x, SDXL, SD3 and Flux.1"),
            Lineage("CLIP-H", _TOKENS, (49408, 1024), "SD2.x"),
            Lineage("CLIP-G", _TOKENS, (49408, 1280), "SDXL and SD3"),
        ),
    ),
    "image_encoder": Part(
        "an image encoder",
        folder="clip_vision",
        lineages=(
            Lineage("CLIP ViT-L", _PATCHES, (1024, 3, 14), beside=".*pre_layrnorm"),
            Lineage("CLIP ViT-H", _PATCHES, (1280, 3, 14), beside=".*pre_layrnorm"),
            Lineage("CLIP ViT-bigG", _PATCHES, (1664, 3, 14), beside=".*pre_layrnorm"),
            Lineage("SigLIP So400m", _PATCHES, (1152, 3)),
        ),
    ),
}


def lineage_of(part: Part, layers: LayerLookup) -> Lineage | None:
    for row in part.lineages:
        has_layer = any(shape[: len(row.shape)] == row.shape for shape in layers.shapes(row.layer))
        if has_layer and layers.shapes(row.beside or row.layer):
            return row
    return None


def traits_of(layers: LayerLookup, class_names: list[str], traits: set[str]) -> set[str]:
    """Returns the traits that can be told only by looking at shapes."""
    if not traits.isdisjoint(("tokens", "denoises")):
        return set()
    latent_inputs = [shape for shape in layers.shapes(_LATENT_INPUT) if len(shape) >= 4]
    is_declared = any(name.startswith(("Autoencoder", "AsymmetricAutoencoder", "VQModel")) for name in class_names)
    # Real-ESRGAN's compact network is only a list of convolutions, which ends in several pixels' colours.
    is_one_list = all(name.startswith("body.") and name.count(".") == 2 for name in layers.examples)
    found = {
        "autoencoder": is_declared or (latent_inputs and "two_halves" in traits),
        "video_kernels": any(len(shape) == 5 for shape in layers.shapes(r"decoder\.(?:conv|time_conv)")),
        "plain_convolutions": is_one_list and (_scale(layers) or 0) > 1,
    }
    return {trait for trait, is_there in found.items() if is_there}
