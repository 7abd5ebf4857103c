"""The parts that a checkpoint may bundle, told by how a name begins."""

import re
from typing import NamedTuple

from tensordoc.structure.vocabulary import Vocabulary


class Component(NamedTuple):
    id: str
    title: str
    kind: str


MAIN = Component("base", "Main Model", "main")
# Prefixes that say only that this is the model itself.
_WRAPPER = re.compile(
    r"(?:(?:base_model|_orig_mod|module|model|diffusion_model|language_model|unet|transformer)\."
    r"|(?:lora|oft|lycoris)_(?:unet_|transformer_(?!blocks))|lycoris_)*"
)
# Matched after any wrapper. A captured number or name tells one text encoder from another.
_COMPONENTS = (
    ("ema", "EMA Copy", r"model_ema\.|ema\.|ema_model\."),
    ("vae", "VAE", r"first_stage_model\.|vae\.|lora_vae_"),
    ("audio_vae", "Audio VAE", r"audio_vae\."),
    ("vocoder", "Vocoder", r"vocoder\."),
    ("text_encoder", "Text Encoder", r"(?:lora|oft)_te(\d?)_|te(\d?)[._]|text_encoder(?:_(\d))?\."),
    ("text_encoder", "Text Encoder", r"conditioner\.embedders\.(\d)\.|text_encoders\.([^.]+)\.|cond_stage_model\."),
    # Bare, this is CLIP's text encoder; inside a wrapper it is a multimodal model's language model.
    (
        "text_encoder",
        "Text Encoder",
        r"^text_model\.|^(?=text_projection|token_embedding|positional_embedding|ln_final)|(?<=^transformer\.)(?=resblocks)",
    ),
    (
        "vision",
        "Vision Tower",
        r"(?:vision_tower|vision_model|vision_encoder|visual|vpm|v)\.(?!weight|bias)|^(?=visual_projection)",
    ),
    ("audio", "Audio Tower", r"(?:audio_tower|audio_encoder|audio_model|a)\.(?=.+\.)"),
    ("projector", "Projector", r"(?:multi_modal_projector|mm_projector|mlp1|connector|embed_vision|mm)\."),
    ("controlnet", "ControlNet", r"control_model\."),
    (
        "schedule",
        "Noise Schedule",
        r"model_sampling\.|(?=betas$|\w*alphas_cumprod|posterior_|edm_vpred\.|v_pred$|ztsnr$)",
    ),
)
_PATTERNS = [(kind, title, re.compile(pattern)) for kind, title, pattern in _COMPONENTS]
_KIND_ORDER = ("main", "part", *dict.fromkeys(kind for kind, _, _ in _COMPONENTS[1:]), "ema")


def component_of(name: str) -> tuple[Component, int]:
    """A name's component, and how many of its characters said so."""
    wrapper = _WRAPPER.match(name)
    start = wrapper.end() if wrapper else 0
    for kind, title, pattern in _PATTERNS:
        if match := pattern.match(name, start):
            which = "".join(filter(None, match.groups()))
            if not which:
                return Component(kind, title, kind), match.end()
            if "embedders" in match[0]:
                which = str(int(which) + 1)  # Everyone else counts encoders from 1.
            return Component(f"{kind}_{which}", f"{title} {Vocabulary(set()).translate(which)}", kind), match.end()
    return MAIN, start


def rank(component: Component) -> int:
    return _KIND_ORDER.index(component.kind)
