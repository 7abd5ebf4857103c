"""What sort of model a checkpoint holds: a language model, a diffusion UNet, a vision transformer."""

from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.identity.family import Family
from tensordoc.analysis.identity.towers import Design
from tensordoc.analysis.sizes.totals import Cell
from tensordoc.analysis.structure.groups import Series, Structure
from tensordoc.analysis.structure.layer_ids import area_of
from tensordoc.reading.checkpoint import Checkpoint

_MOSTLY, _PARTLY = 80, 25  # per cent of the weights
_COLOUR_CHANNELS = 3
# The first noun whose traits are all there. A trait after a minus must be absent.
# One that ends in "for" may be followed by what the model reads.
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
    ("attention tokens encodes -partly_convolutional", "a text encoder"),
    ("only_text style", "a language model"),
    ("attention -partly_convolutional", "a transformer for"),
    ("", "a model for"),
)


class Classification(NamedTuple):
    traits: set[str]  # what code reasons on
    senses: list[str]  # images, audio
    noun: str  # a decoder-only language model
    inputs: list[str]  # to name after a noun that does not say what it reads


class _Contents(NamedTuple):
    """What the tensors that data flows through have, all told."""

    series: list[Series]
    layers: set[str]
    categories: set[str]
    terms: set[str]


def classify(
    checkpoint: Checkpoint, structure: Structure, design: Design, cells: list[Cell], family: Family | None
) -> Classification:
    series = [each for each in structure.series if each.group.component.is_in_flow]
    contents = _Contents(
        series=series,
        layers={each.name.layer for each in series if each.name.layer},
        categories={each.group.component.category for each in series},
        terms={term for each in series for term in (*each.name.general_terms, *each.group.terms)},
    )
    senses = _senses(checkpoint, design, contents)
    traits = {*map(area_of, contents.layers), *senses, *_traits(design, contents, cells, family)}
    if senses:
        traits.add("senses")
    elif "tokens" in traits and traits.isdisjoint(("denoises", "convolution", "patches")):
        traits.add("only_text")
    if "ForMaskedLM" in str(checkpoint.config.get("architectures")):
        traits.add("encodes")
    if _is_decoder_alone(design, traits):
        writes = {"writes"} if "tokens" in traits or design.architecture else set()
        return Classification(traits | writes, senses, _language_model(checkpoint, design, traits), inputs=[])

    noun = next(noun for wanted, noun in _NOUNS if all(holds(trait, traits) for trait in wanted.split()))
    inputs = [*senses, "text"] if "only_text" in traits or (senses and "tokens" in traits) else senses
    return Classification(traits, senses, noun.removesuffix(" for"), inputs if noun.endswith(" for") else [])


def holds(trait: str, traits: set[str]) -> bool:
    return trait[1:] not in traits if trait.startswith("-") else trait in traits


def _traits(design: Design, contents: _Contents, cells: list[Cell], family: Family | None) -> list[str]:
    series, layers, categories, terms = contents
    has_no_cache = design.architecture is not None and not design.architecture.cache.has_cache
    has_tokens, has_text_encoder = "embedding.token" in layers, "text_encoder" in categories
    has_time = "embedding.time" in layers and (not has_tokens or has_text_encoder)
    is_ip_adapter = any(each.tensors[0].path.startswith("ip_adapter.") for each in series)
    in_kernels = sum(cell.amount.weights for cell in cells if cell.area == "convolution")
    convolutional = wording.percent_of(in_kernels, sum(cell.amount.weights for cell in cells))
    found = {
        "tokens": has_tokens,
        "patches": "embedding.patch" in layers,
        "denoises": (has_time or (family is not None and "main" in categories)) and not is_ip_adapter,
        "prompted": "cross_attention" in terms or terms & {"text", "caption", "context"},
        "controlnet": has_time and ({"zero", "convolution"} <= terms or "controlnet" in terms | categories),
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


def _senses(checkpoint: Checkpoint, design: Design, contents: _Contents) -> list[str]:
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
    return [sense for sense, has_it in (("images", sees), ("audio", hears)) if has_it]


def _is_decoder_alone(design: Design, traits: set[str]) -> bool:
    """Any GGUF model is taken to generate text until its layers or its architecture say otherwise."""
    has_encoder = {"two_halves", "cross_attention"} <= traits and "senses" not in traits
    is_encoder = "no_cache" in traits and "recurrent" not in traits
    return design.generates_text and "denoises" not in traits and not has_encoder and not is_encoder


def _language_model(checkpoint: Checkpoint, design: Design, traits: set[str]) -> str:
    qualities = ["multimodal"] if "senses" in traits else []
    if "recurrent" in traits and (not design.towers or any(block.recurrent for block in design.main.blocks)):
        qualities.append("hybrid" if "attention" in traits else "recurrent")
    if "expert" in traits:
        qualities.append("mixture-of-experts")
    is_causal = design.architecture or "CausalLM" in str(checkpoint.config.get("architectures"))
    if is_causal and not qualities:
        qualities.append("decoder-only")
    return " ".join(("a", *qualities, "language model"))
