"""What kind of model a checkpoint holds, as a noun."""

from collections.abc import Iterator
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis import Analysis
from tensordoc.structure.components import OUTSIDE_THE_FLOW
from tensordoc.structure.groups import Series
from tensordoc.structure.layers import area_of

_MOSTLY, _PARTLY = 80, 25  # per cent of the weights
_COLOUR_CHANNELS = 3
# The first noun whose traits are all there. A trait after a minus must be absent.
_NOUNS = (
    ("controlnet", "a ControlNet"),
    ("denoises pipeline", "a diffusion pipeline"),
    ("denoises unet", "a diffusion UNet"),
    ("denoises attention -partly_convolutional", "a diffusion transformer"),
    ("denoises", "a diffusion model"),
    ("two_halves compresses -tokens -cross_attention", "an autoencoder"),
    ("two_halves cross_attention boxes", "an encoder-decoder object detector"),
    ("two_halves cross_attention only_text", "an encoder-decoder language model"),
    ("two_halves cross_attention", "an encoder-decoder model{for_inputs}"),
    ("makes_waves tokens", "a text-to-audio model"),
    ("makes_waves", "an audio generator"),
    ("senses tokens", "a multimodal model{for_inputs}"),
    ("convolutional", "a convolutional network{for_inputs}"),
    ("recurrent -attention", "a recurrent network{for_inputs}"),
    ("attention images -audio -partly_convolutional", "a vision transformer"),
    ("attention tokens encodes -partly_convolutional", "a text encoder"),
    ("only_text style", "a language model"),
    ("attention -partly_convolutional", "a transformer{for_inputs}"),
    ("", "a model{for_inputs}"),
)


class Nature(NamedTuple):
    noun: str  # a decoder-only language model
    senses: list[str]  # images, audio


def nature_of(analysis: Analysis) -> Nature:
    series = [each for each in analysis.structure.series if each.group.component.category not in OUTSIDE_THE_FLOW]
    layers = {each.name.layer for each in series if each.name.layer}
    categories = {each.group.component.category for each in series}
    terms = {term for each in series for term in (*each.name.general_terms, *each.group.terms)}
    senses = list(_senses(analysis, series, categories, terms))
    traits = {*map(area_of, layers), *senses, *_traits(analysis, layers, categories, terms)}
    if senses:
        traits.add("senses")
    elif "tokens" in traits and traits.isdisjoint(("denoises", "convolution")) and "embedding.patch" not in layers:
        traits.add("only_text")
    if _is_decoder_alone(analysis, traits):
        return Nature(_language_model(analysis, traits), senses)

    noun = next(noun for wanted, noun in _NOUNS if all(_holds(trait, traits) for trait in wanted.split()))
    inputs = [*senses, "text"] if "only_text" in traits or (senses and "tokens" in traits) else senses
    noun = noun.format(for_inputs=f" for {wording.some(inputs)}" if inputs else "")
    return Nature(f"{noun} of the {analysis.family.name} family" if analysis.family else noun, senses)


def _holds(trait: str, traits: set[str]) -> bool:
    return trait[1:] not in traits if trait.startswith("-") else trait in traits


def _traits(analysis: Analysis, layers: set[str], categories: set[str], terms: set[str]) -> list[str]:
    architecture = analysis.design.architecture
    has_no_cache = architecture is not None and not architecture.cache.has_cache
    has_tokens = "embedding.token" in layers
    has_time = "embedding.time" in layers and (not has_tokens or "text_encoder" in categories)
    denoiser = [group for group in analysis.structure.groups if group.component.category == "main"]
    convolutional = _convolutional_percent(analysis)
    found = {
        "tokens": has_tokens,
        "denoises": has_time or (analysis.family is not None and "main" in categories),
        "controlnet": has_time and ({"zero", "convolution"} <= terms or "controlnet" in terms | categories),
        "pipeline": "vae" in categories,
        "unet": any("middle" in group.terms for group in denoiser),
        "two_halves": {"encoder", "decoder"} <= terms,
        "compresses": "convolution" in terms and terms & {"downsampler", "latent", "quantizer"},
        "makes_waves": "upsampler" in terms and any(map(_ends_in_a_wave, analysis.structure.series)),
        "boxes": {"bounding", "box"} <= terms,
        "convolutional": convolutional >= _MOSTLY,
        "partly_convolutional": convolutional >= _PARTLY,
        "no_cache": has_no_cache,
        "style": analysis.design.style,
        "encodes": "embedding.token_type" in layers
        or "text_encoder" in categories
        or (has_no_cache and "output" not in layers),
    }
    return [trait for trait, is_there in found.items() if is_there]


def _ends_in_a_wave(series: Series) -> bool:
    """The last layer of a vocoder, such as HiFi-GAN, is a convolution along time."""
    is_last = series.name.terms[-2:] == ("last", "convolution") and series.name.part.startswith("weight")
    return is_last and len(series.tensors[0].shape) == 3 and series.group.component.category in ("main", "part")


def _convolutional_percent(analysis: Analysis) -> float:
    series = analysis.structure.series
    kernels = [tensor for each in series if each.name.area == "convolution" for tensor in each.tensors]
    if analysis.totals.parameters is None:
        return wording.percent_of(sum(tensor.elements for tensor in kernels), analysis.totals.elements)
    return wording.percent_of(analysis.packing.parameters_in(kernels), analysis.totals.parameters)


def _senses(analysis: Analysis, series: list[Series], categories: set[str], terms: set[str]) -> Iterator[str]:
    figures = [tower.hyperparameters for tower in (analysis.design.main, *analysis.design.towers)]
    hears = "audio" in categories or any(each.mel_bins or each.sampling_rate for each in figures)
    kernels = [
        analysis.checkpoint.torch_shape(each.tensors[0])
        for each in series
        if each.name.layer in ("embedding.patch", "convolution")
    ]
    reads_waves = "extractor" in terms and any(len(shape) == 3 and shape[1] == 1 for shape in kernels)
    hears = hears or reads_waves
    reads_colours = not hears and any(len(shape) >= 4 and shape[1] == _COLOUR_CHANNELS for shape in kernels)
    if "vision" in categories or reads_colours or any(each.image_size for each in figures):
        yield "images"
    if hears:
        yield "audio"


def _is_decoder_alone(analysis: Analysis, traits: set[str]) -> bool:
    """Any GGUF model is taken to generate text until its layers or its architecture say otherwise."""
    has_encoder = {"two_halves", "cross_attention"} <= traits and "senses" not in traits
    is_encoder = "no_cache" in traits and "recurrent" not in traits
    return analysis.design.generates_text and "denoises" not in traits and not has_encoder and not is_encoder


def _language_model(analysis: Analysis, traits: set[str]) -> str:
    qualities = ["multimodal"] if "senses" in traits else []
    if "recurrent" in traits:
        qualities.append("hybrid" if "attention" in traits else "recurrent")
    if "expert" in traits:
        qualities.append("mixture-of-experts")
    is_causal = analysis.design.architecture or "CausalLM" in str(analysis.checkpoint.config.get("architectures"))
    if is_causal and not qualities:
        qualities.append("decoder-only")
    return " ".join(("a", *qualities, "language model"))
