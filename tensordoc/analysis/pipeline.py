"""The parts of a diffusers pipeline, and the connections that its index and their configs bear out."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.naming import file_stem
from tensordoc.analysis.identity.titles import GENERIC_FILE
from tensordoc.knowledge import pipelines
from tensordoc.knowledge.families import family_row
from tensordoc.knowledge.pipelines import Role
from tensordoc.knowledge.value_types import as_count
from tensordoc.reading.checkpoint import PipelineIndex

_TEXT_INPUTS = ("encoder_hid_dim", "cross_attention_dim")  # A UNet projects the first to the second.
_TEXT_OUTPUTS = ("hidden_size", "d_model", "projection_dim", "project_dim")


class Part(NamedTuple):
    name: str  # of its subfolder
    role: Role
    class_name: str
    model: Analysis | None  # None if its weights are not there, or cannot be read


class Assembly(NamedTuple):
    parts: list[Part]
    joined: set[Role]  # the roles whose place in the flow is known
    doubts: list[str]  # why others are not joined
    product: str  # "images", say, or "" if its class is not known
    likely_product: str  # what its denoiser's family makes
    takes_prompt: bool

    def having(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role == role]


def assemble_pipeline(index: PipelineIndex, models: Sequence[Analysis]) -> Assembly:
    parts = []
    for name, class_name in index.components.items():
        variants = [model for model in models if model.file_name.split("/")[index.depth : -1] == [name]]
        if variants or pipelines.has_weights(name):
            parts.append(Part(name, pipelines.role_of(name), class_name, min(variants, key=_rarity, default=None)))
    denoiser = next((part.model for part in parts if part.role == "denoiser" and part.model), None)
    joined, doubts = _connections(index, parts, denoiser)
    family = denoiser.family if denoiser else None
    has_text_encoder = any(part.name.endswith("text_encoder") or part.role == "text encoder" for part in parts)
    return Assembly(
        parts=parts,
        joined=joined,
        doubts=doubts,
        product=pipelines.product_of(index.class_name),
        likely_product=family_row(family.name).makes if family and family.is_confirmed else "",
        takes_prompt=has_text_encoder and not pipelines.ignores_prompts(index.class_name),
    )


def _rarity(model: Analysis) -> tuple[bool, bool, bool]:
    """Unless it is asked for a variant, diffusers loads the file that has none in its name."""
    stem = file_stem(model.checkpoint).rpartition("/")[2]
    return not re.fullmatch(GENERIC_FILE, stem), "." in stem, not stem.endswith(".fp16")


def _connections(
    index: PipelineIndex, parts: Sequence[Part], denoiser: Analysis | None
) -> tuple[set[Role], list[str]]:
    if not denoiser or not denoiser.denoises:
        return set(), ["No part is known to be its denoiser."]
    joined: set[Role] = {"denoiser", "guide", "decoder", "checker", "text encoder"}
    encoders = [part for part in parts if part.role == "text encoder"]
    if not encoders or pipelines.animates_an_image(index.class_name):
        joined.add("image encoder")
    doubts = []
    if unknown := [part.name for part in parts if part.role == "unknown"]:
        # It may be a prior or a projection, which stands between the encoders and the denoiser.
        joined -= {"text encoder", "image encoder", "checker"}
        doubts.append(f"The place of {wording.some(unknown)} is not known.")
    elif doubt := _text_mismatch(denoiser, encoders):
        joined.remove("text encoder")
        doubts.append(doubt)
    decoders = [part.model for part in parts if part.role == "decoder" and part.model]
    if doubt := next(filter(None, (_latent_mismatch(denoiser, decoder) for decoder in decoders)), ""):
        joined -= {"decoder", "checker"}
        doubts.append(doubt)
    return joined, doubts


def _text_mismatch(denoiser: Analysis, encoders: Sequence[Part]) -> str:
    """Only a UNet is checked. Transformers pad, stack and pool their encoders' vectors in too many ways."""
    config = denoiser.checkpoint.config
    if not encoders or not str(config.get("_class_name")).startswith("UNet"):
        return ""
    declared = next(filter(None, map(config.get, _TEXT_INPUTS)), None)
    if declared is None:
        return "The denoiser's config has no input for text."
    configs = [part.model.checkpoint.config if part.model else {} for part in encoders]
    widths = [list(filter(None, (as_count(each.get(key)) for key in _TEXT_OUTPUTS))) for each in configs]
    if not (wanted := as_count(declared)) or not all(widths):
        return ""
    given = sum(own[0] for own in widths)  # SDXL concatenates its two encoders' vectors.
    if wanted == given or (len(widths) == 1 and wanted in widths[0]):
        return ""
    return f"The denoiser reads text vectors of width {wanted:,}, but is given {given:,}."


def _latent_mismatch(denoiser: Analysis, decoder: Analysis) -> str:
    """A denoiser may give a multiple of the latent's channels, as a patch of it or with its variance."""
    config = denoiser.checkpoint.config
    given = as_count(config["out_channels"] or config.get("in_channels")) if "out_channels" in config else None
    wanted = as_count(decoder.checkpoint.config.get("latent_channels") or decoder.checkpoint.config.get("z_dim"))
    if given and wanted and given % wanted:
        return f"The VAE reads latents of {wanted:,} channels, but the denoiser gives {given:,}."
    return ""
