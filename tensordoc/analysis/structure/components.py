"""The parts that a checkpoint may bundle, told by how a name begins."""

import re
from functools import cache
from typing import NamedTuple

from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.vocabulary import Terms, Vocabulary, words_in

COMPANIONS = ("text_encoder", "vae", "audio_vae", "vocoder")  # of a denoiser, in a pipeline
_OUTSIDE_THE_FLOW = ("ema", "optimizer", "schedule", "constants")


class Component(NamedTuple):
    id: str
    terms: Terms
    category: str

    @property
    def title(self) -> str:
        return english(self.terms)

    @property
    def is_in_flow(self) -> bool:
        """Tells whether data passes through the component when the model runs."""
        return self.category not in _OUTSIDE_THE_FLOW

    @property
    def is_training_state(self) -> bool:
        return self.category == "optimizer"


MAIN = Component(id="base", terms=("main", "model"), category="main")
# How the readers' aliases begin for what is no layer's, and its category.
_OF_NO_LAYER = {"optimizer_state": "optimizer", "training_state": "optimizer", "graph_constants": "constants"}
# These prefixes say only that this is the model itself.
_HOLDERS = (
    r"(?:(?:base_model|model|diffusion_model|language_model|unet|transformer)\."
    r"|(?:lora|oft|lycoris)_(?:unet_|transformer_(?!blocks))|lycoris_)*"
)
# Each row has a category, its terms, and a pattern that is matched after any holder.
# A captured number or name tells one text encoder from another.
_COMPONENTS = (
    ("ema", "ema copy", r"model_ema\.|ema\.|ema_model\."),
    ("vae", "vae", r"first_stage_model\.|vae\.|lora_vae_"),
    ("audio_vae", "audio vae", r"audio_vae\."),
    ("vocoder", "vocoder", r"vocoder\."),
    ("text_encoder", "text encoder", r"(?:lora|oft)_te(\d?)_|te(\d?)[._]|text_encoder(?:_(\d))?\."),
    ("text_encoder", "text encoder", r"conditioner\.embedders\.(\d)\.|text_encoders\.([^.]+)\.|cond_stage_model\."),
    # Bare, this is CLIP's text encoder; inside a holder it is a multimodal model's language model.
    (
        "text_encoder",
        "text encoder",
        r"^text_model\.|^(?=text_projection|token_embedding\b|positional_embedding|ln_final)|(?<=^transformer\.)(?=resblocks)",
    ),
    (
        "vision",
        "vision tower",
        r"(?:vision_tower|vision_model|vision_encoder|visual|vpm|v)\.(?!weight|bias)|^(?=visual_projection)",
    ),
    ("audio", "audio tower", r"(?:audio_tower|audio_encoder|audio_model|a)\.(?=.+\.)"),
    ("projector", "projector", r"(?:multi_modal_projector|mm_projector|mlp1|connector|embed_vision|mm)\."),
    ("controlnet", "controlnet", r"control_model\."),
    (
        "schedule",
        "noise schedule",
        r"model_sampling\.|(?=betas$|\w*alphas_cumprod|posterior_(?:variance|log_|mean_)|edm_vpred\.|v_pred$|ztsnr$)",
    ),
)
_SIGNS = {
    "projector": "projector aligner merger resampler connector qformer perceiver",
    "vision": "vision visual image img vit sam",
    "audio": "audio sound",
}
# llama.cpp's own names for a language model, which can be in no other component.
_PLAINLY_MAIN = ("blk.", "token_embd.", "output.", "output_norm.", "rope_freqs.")


@cache
def _patterns() -> list[tuple[str, Terms, re.Pattern[str]]]:
    return [(category, tuple(terms.split()), re.compile(pattern)) for category, terms, pattern in _COMPONENTS]


def component_of(name: str) -> tuple[Component, int]:
    """Returns a name's component, and how many of its characters said so."""
    if name.startswith(_PLAINLY_MAIN):
        return MAIN, 0
    opening, dot, _ = name.partition(".")
    if dot and opening in _OF_NO_LAYER:
        component = Component(id=opening, terms=tuple(opening.split("_")), category=_OF_NO_LAYER[opening])
        return component, len(opening) + 1
    holders = re.match(_HOLDERS, name)
    start = holders.end() if holders else 0
    for category, terms, pattern in _patterns():
        if match := pattern.match(name, start):
            which = "".join(filter(None, match.groups()))
            if not which:
                return Component(id=category, terms=terms, category=category), match.end()
            if "embedders" in match[0]:
                which = str(int(which) + 1)  # Everyone else counts encoders from 1.
            terms += Vocabulary(set()).read(which)
            return Component(id=f"{category}_{which}", terms=terms, category=category), match.end()
    return MAIN, start


def has_tower_letter(name: str) -> bool:
    """llama.cpp's v. and a. begin a tower's names, but mean nothing in a model that has no such blocks."""
    return name.startswith(("v.", "a."))


def category_of_part(name: str) -> str:
    """Finds the category of a component that only this model's own stacks reveal."""
    words = words_in([name])
    return next((category for category, signs in _SIGNS.items() if words.intersection(signs.split())), "part")
