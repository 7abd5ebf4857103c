"""What diffusers' pipelines make, and what their components are for, by the names in model_index.json."""

import re
from typing import Literal

Role = Literal[
    "text encoder", "image encoder", "guide", "denoiser", "decoder", "encoder", "checker", "motion", "unknown"
]

# The parts cannot tell this: Qwen-Image has a video model's VAE, and AnimateDiff and Marigold have SD's denoiser.
# Each pattern is for the first words of a class's name, and the first that fits wins.
_PRODUCTS = {
    r"(?:Kandinsky(?:V22)?|StableCascade|Wuerstchen|Flux)Prior": "embeddings for another pipeline",
    r"Marigold(?:Depth|Pipeline)": "depth maps",
    r"MarigoldNormals": "maps of surface normals",
    r"StableDiffusionLDM3D": "images with depth maps",
    r"AudioLDM|MusicLDM|StableAudio|LongCatAudio|AceStep|DanceDiffusion|AudioDiffusion": "audio",
    (
        r"\w*(?:ToVideo|2Video|T2V|I2V|ToWorld|VideoPipeline)|CogVideoX|HunyuanVideo|StableVideo|AnimateDiff|PIA"
        r"|Wan|LTX|Mochi|Allegro|Latte|EasyAnimate|SkyReels|ConsisID|Helios|LucyEdit|SanaWM"
    ): "video",
    (
        r"\w*(?:T2I|Image(?:Pipeline|Edit))|(?:Qwen|Z|Hunyuan)Image|(?:Stable|Alt)Diffusion|StableCascade"
        r"|(?:Stable)?UnCLIP|LatentConsistency|Flux|Chroma|Kolors|PixArt|Sana|Lumina|AuraFlow|CogView|HunyuanDiT"
        r"|Kandinsky(?![4-9])|Wuerstchen|Bria|OmniGen|Amused|PaintByExample|IF"
        r"|(?:DDPM|DDIM|PNDM|DiT|LDM|ScoreSdeVe|ConsistencyModel)Pipeline"
    ): "images",
}
_RUNTIME = "^(?:Flax|Onnx|ORT|OV)"
_ROLES: dict[str, Role] = {
    r"text_encoder(?:_\d)?|bert": "text encoder",
    r"image_encoder": "image encoder",
    r"controlnet|adapter": "guide",
    r"unet|transformer(?:_2)?": "denoiser",
    r"vae|vae_decoder|vqvae|movq": "decoder",
    r"vae_encoder": "encoder",
    r"safety_checker": "checker",
    r"motion_adapter": "motion",
}
_WEIGHTLESS = r"tokenizer|scheduler|processor|feature_extractor|guider|watermarker|^mel$"


def product_of(class_name: str) -> str:
    """Returns "" for a class that is not known."""
    name = re.sub(_RUNTIME, "", class_name)
    return next((product for start, product in _PRODUCTS.items() if re.match(f"(?:{start})(?![a-z])", name)), "")


def ignores_prompts(class_name: str) -> bool:
    """Marigold keeps its base's text encoder, and gives it only an empty prompt."""
    return class_name.startswith("Marigold")


def animates_an_image(class_name: str) -> bool:
    """Most other pipelines use an image encoder only once an IP-Adapter is loaded."""
    return bool(re.search("ImageToVideo|I2V|StableVideo", class_name))


def role_of(component: str) -> Role:
    return next((role for names, role in _ROLES.items() if re.fullmatch(names, component)), "unknown")


def has_weights(component: str) -> bool:
    return not re.search(_WEIGHTLESS, component)
