"""What sort of model a checkpoint holds: a language model, a diffusion UNet, a vision transformer."""

import re
from typing import Literal, NamedTuple

from tensordoc import wording
from tensordoc.analysis.identity.family import Family
from tensordoc.analysis.identity.towers import Design
from tensordoc.analysis.metadata.model_classes import class_traits
from tensordoc.analysis.sizes.totals import Cell
from tensordoc.analysis.structure.groups import Series, Structure
from tensordoc.analysis.structure.layer_ids import area_of
from tensordoc.reading.checkpoint import Checkpoint

_MOSTLY, _PARTLY = 80, 25  # per cent of the weights
_COLOUR_CHANNELS = 3
_IP_ADAPTER = "ip_adapter."
_DENOISER_NAMES = (
    r"diffusion_model|(?<![a-z])unet|(?:down|up|input|output)_blocks[._].*attn[12]|single_(?:transformer_)?blocks"
)
Sense = Literal["images", "audio"]
Input = Literal["images", "audio", "text"]
TEXT_ENCODER = "a text encoder"
# The first noun whose traits are all there wins. A trait after a minus must be absent.
# A noun that ends in "for" may be followed by what the model reads.
_NOUNS = (
    ("denoises pipeline", "a diffusion pipeline"),
    ("denoises unet", "a diffusion UNet"),
    ("denoises attention -partly_convolutional", "a diffusion transformer"),
    ("denoises", "a diffusion model"),
    ("two_halves compresses -tokens -cross_attention", "an autoencoder"),
    ("two_halves cross_attention boxes", "an encoder-decoder object detector"),
    ("two_halves cross_attention only_text", "an encoder-decoder language model"),
    ("two_halves cross_attention", "an encoder-decoder model for"),
    ("makes_waves", "an audio generator"),
    ("senses tokens", "a multimodal model for"),
    ("convolutional", "a convolutional network for"),
    ("recurrent -attention", "a recurrent network for"),
    ("attention images -audio -partly_convolutional", "a vision transformer"),
    ("attention tokens encodes -partly_convolutional", TEXT_ENCODER),
    ("only_text style", "a language model"),
    ("attention -partly_convolutional", "a transformer for"),
)


class Classification(NamedTuple):
    traits: set[str]  # what code reasons on
    senses: list[Sense]
    noun: str | None  # a decoder-only language model; None where it is of no known sort
    names_inputs: bool  # whether the noun itself says what the model reads


class _Contents(NamedTuple):
    """This sums up the tensors that data flows through."""

    series: list[Series]
    layers: set[str]
    categories: set[str]
    terms: set[str]


def is_denoiser(checkpoint: Checkpoint, structure: Structure, family: Family | None) -> bool:
    """Tells whether the main component takes the noise out of a sample, or adapts a model that does."""
    series = [each for each in structure.series if each.group.component.is_in_flow]
    if any(each.tensors[0].path.startswith(_IP_ADAPTER) for each in series):
        return False
    own = [each for each in series if each.group.component.category != "text_encoder"]
    main = [each for each in own if each.group.component.category == "main"]
    layers = {each.name.layer for each in own}
    # A speech model that streams has a time embedding too, and it reads tokens of its own.
    has_time = "embedding.time" in layers and "embedding.token" not in layers
    is_of_a_family = family is not None and family.is_confirmed and any(each.group.stack for each in main)
    has_names = any(re.search(_DENOISER_NAMES, each.tensors[0].path) for each in main)
    return has_time or is_of_a_family or has_names or "denoises" in class_traits(checkpoint)


def classify(
    checkpoint: Checkpoint, structure: Structure, design: Design, cells: list[Cell], denoises: bool
) -> Classification:
    series = [each for each in structure.series if each.group.component.is_in_flow]
    contents = _Contents(
        series=series,
        layers={each.name.layer for each in series if each.name.layer},
        categories={each.group.component.category for each in series},
        terms={term for each in series for term in (*each.name.general_terms, *each.group.terms)},
    )
    senses = _senses(checkpoint, design, contents)
    traits = {*map(area_of, contents.layers), *senses, *_traits(design, contents, cells, denoises)}
    if senses:
        traits.add("senses")
    elif "tokens" in traits and traits.isdisjoint(("denoises", "convolution", "patches")):
        traits.add("only_text")
    if "unet" in class_traits(checkpoint):
        traits.add("unet")
    if "masked" in class_traits(checkpoint):
        traits.add("encodes")
    if _is_decoder_alone(design, traits):
        writes = {"writes"} if "tokens" in traits or design.architecture else set()
        return Classification(
            traits | writes, senses, _language_model(checkpoint, design, traits), names_inputs=True
        )

    nouns = (noun for wanted, noun in _NOUNS if all(holds(trait, traits) for trait in wanted.split()))
    noun = next(nouns, None)
    names_inputs = noun is not None and not noun.endswith(" for")
    return Classification(traits, senses, noun and noun.removesuffix(" for"), names_inputs)


def inputs_of(traits: set[str], senses: list[Sense]) -> list[Input]:
    reads_text = "only_text" in traits or (bool(senses) and "tokens" in traits)
    return [*senses, "text"] if reads_text else [*senses]


def holds(trait: str, traits: set[str]) -> bool:
    return trait[1:] not in traits if trait.startswith("-") else trait in traits


def _traits(design: Design, contents: _Contents, cells: list[Cell], denoises: bool) -> list[str]:
    series, layers, categories, terms = contents
    has_no_cache = design.architecture is not None and not design.architecture.cache.has_cache
    has_tokens, has_text_encoder = "embedding.token" in layers, "text_encoder" in categories
    in_kernels = sum(cell.amount.weights for cell in cells if cell.area == "convolution")
    convolutional = wording.percent_of(in_kernels, sum(cell.amount.weights for cell in cells))
    found = {
        "tokens": has_tokens,
        "patches": "embedding.patch" in layers,
        "denoises": denoises,
        "prompted": "cross_attention" in terms or terms & {"text", "caption", "context"},
        "controlnet": denoises and ({"zero", "convolution"} <= terms or "controlnet" in terms | categories),
        "pipeline": "vae" in categories,
        "unet": any(each.group.component.category == "main" and "middle" in each.group.terms for each in series),
        "two_halves": {"encoder", "decoder"} <= terms,
        "compresses": "convolution" in terms and terms & {"downsampler", "latent", "quantizer"},
        "makes_waves": "upsampler" in terms and any(map(_ends_in_a_wave, series)),
        "boxes": {"bounding", "box"} <= terms,
        "convolutional": convolutional >= _MOSTLY,
        "partly_convolutional": convolutional >= _PARTLY,
        "recurrent": any(block.recurrent for block in design.main.blocks),
        "attention": any(block.attention and block.kv_heads for block in design.main.blocks),
        "no_cache": has_no_cache,
        "style": design.style,
        "encodes": "embedding.token_type" in layers
        or has_text_encoder
        or (has_no_cache and ("output" not in layers or "embedding.position" in layers)),
    }
    return [trait for trait, is_there in found.items() if is_there]


def _ends_in_a_wave(series: Series) -> bool:
    """The last layer of a vocoder, such as HiFi-GAN, is a convolution along time."""
    is_last = series.name.terms[-2:] == ("last", "convolution") and series.name.part.startswith("weight")
    return is_last and len(series.tensors[0].shape) == 3 and series.group.component.category in ("main", "part")


def _senses(checkpoint: Checkpoint, design: Design, contents: _Contents) -> list[Sense]:
    figures = [tower.hyperparameters for tower in (design.main, *design.towers)]
    kernels = [
        checkpoint.torch_shape(each.tensors[0])
        for each in contents.series
        if each.name.layer in ("embedding.patch", "convolution")
    ]
    reads_waves = "extractor" in contents.terms and any(len(shape) == 3 and shape[1] == 1 for shape in kernels)
    reads_colours = any(len(shape) >= 4 and shape[1] == _COLOUR_CHANNELS for shape in kernels)
    hears = "audio" in contents.categories or reads_waves or any(f.mel_bins or f.sampling_rate for f in figures)
    sees = "vision" in contents.categories or (reads_colours and not hears) or any(f.image_size for f in figures)
    senses: dict[Sense, bool] = {"images": sees, "audio": hears}
    return [sense for sense, has_it in senses.items() if has_it]


def _is_decoder_alone(design: Design, traits: set[str]) -> bool:
    """Any GGUF model is taken to generate text until its layers or its architecture say otherwise."""
    has_encoder = {"two_halves", "cross_attention"} <= traits and "senses" not in traits
    is_encoder = "no_cache" in traits and "recurrent" not in traits
    return design.is_decoder and "denoises" not in traits and not has_encoder and not is_encoder


def _language_model(checkpoint: Checkpoint, design: Design, traits: set[str]) -> str:
    qualities = ["multimodal"] if "senses" in traits else []
    if "recurrent" in traits and (not design.towers or any(block.recurrent for block in design.main.blocks)):
        qualities.append("hybrid" if "attention" in traits else "recurrent")
    if "expert" in traits:
        qualities.append("mixture-of-experts")
    is_causal = design.architecture or "causal" in class_traits(checkpoint)
    if is_causal and not qualities:
        qualities.append("decoder-only")
    return " ".join(("a", *qualities, "language model"))
