"""The sentences of the summary: what it is and how big, how it is built, what it reads, and how it is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.adapters.adapter import Adapter
from tensordoc.identity.naming import declared_base, recipe
from tensordoc.metadata.calibration import calibration
from tensordoc.model import Array
from tensordoc.structure.groups import Structure
from tensordoc.structure.layers import area_of
from tensordoc.summary.blocks import how_it_is_built
from tensordoc.summary.nature import nature_of
from tensordoc.summary.subject import Subject

_COMPANIONS = {
    "vision": "vision tower",
    "audio": "audio tower",
    "text_encoder": "text encoder",
    "vae": "VAE",
    "audio_vae": "audio VAE",
    "vocoder": "vocoder",
}
_MOST_AREAS, _MOST_NAMES, _MOST_TAGS = 3, 8, 3
_ADAPTED_AREAS = {
    "attention": "attention",
    "cross_attention": "cross-attention",
    "parallel": "attention",
    "feed_forward": "feed-forward",
    "expert": "expert",
    "recurrent": "recurrent",
    "convolution": "convolution",
    "modulation": "modulation",
    "embedding": "embedding",
}


class Summary(NamedTuple):
    model: str  # what holds for every quant of it
    storage: str
    names_quantisation: bool


def summarise(subject: Subject) -> Summary:
    if not subject.totals.tensors:
        sentences = _empty(subject)
    elif subject.adapter:
        sentences = _adapter(subject, subject.adapter)
    elif subject.kind == "importance matrix":
        sentences = _importance_matrix(subject)
    else:
        sentences = _model(subject)
    return Summary(
        model=" ".join(f"{sentence}." for sentence in sentences if sentence),
        storage=f"{_storage(subject)}.",
        names_quantisation=_has_quantisation(subject) and not _is_mixed(subject),
    )


def _model(subject: Subject) -> Iterator[str]:
    nature = nature_of(subject)
    if subject.checkpoint.text("general.architecture") == "controlvector":
        yield f"This is a control vector{_size(subject)}, which steers a language model as it runs"
    elif subject.kind == "multimodal projector":
        senses = " and ".join(nature.senses) or "other inputs than text"
        yield f"This is a multimodal projector{_size(subject)}, which prepares {senses} for a language model"
    else:
        yield f"This is {'an adapter' if subject.kind == 'adapter' else nature.noun}{_size(subject)}"
    if not subject.totals.partial:
        yield how_it_is_built(subject)
    clauses = list(_surroundings(subject))
    if clauses:
        text = wording.clauses(clauses)
        yield text[0].upper() + text[1:]


def _size(subject: Subject) -> str:
    totals = subject.totals
    if not totals.parameters:
        return ""
    if totals.partial:
        return f" with {_parameters(totals.parameters)} in the shards that are here"
    size = f" with {_parameters(totals.parameters)}"
    if any(group.component.category == "ema" for group in subject.structure.groups):
        size += ", counting an EMA copy"
    if totals.active_parameters and totals.expert_bytes and totals.active_parameters < totals.parameters:
        size += f", {wording.short(totals.active_parameters)} of them active for each token"
    return size


def _parameters(count: int) -> str:
    return "1 parameter" if count == 1 else f"{wording.short(count)} parameters"


def _surroundings(subject: Subject) -> Iterator[str]:
    figures = subject.design.main.hyperparameters
    companions = _companions(subject.structure)
    if companions and subject.kind == "model":
        yield f"it includes {wording.some(companions, 4)}"
    if figures.tied_embeddings:
        yield "its input and output embeddings are tied"
    if figures.context and figures.vocabulary:
        yield f"its context is {wording.counted(figures.context, 'token')}"


def _companions(structure: Structure) -> list[str]:
    """The components beside the main one: a vision tower, 2 text encoders."""
    components = dict.fromkeys(group.component for group in structure.groups)
    if len(components) == 1:
        return []
    counts = Counter(component.category for component in components if component.category in _COMPANIONS)
    found = []
    for category, count in counts.items():
        noun = _COMPANIONS[category]
        found.append(wording.counted(count, noun) if count > 1 else wording.with_article(noun))
    return found


def _adapter(subject: Subject, adapter: Adapter) -> Iterator[str]:
    size = f", with {_parameters(subject.totals.parameters)}" if subject.totals.parameters else ""
    yield f"This is {wording.with_article(adapter.algorithm)} adapter{_purpose(subject)}{size}"
    if adapter.modules:
        modules = wording.counted(adapter.module_count, "module")
        yield f"It changes {modules}{_at_ranks(adapter.ranks)}{_targets(subject, adapter)}"
    if phrase := subject.checkpoint.text("modelspec.trigger_phrase").strip():
        yield f'Its trigger phrase is "{wording.shorten(phrase, 100)}"'
    elif tags := [f'"{wording.shorten(tag, 40)}"' for tag in subject.tags[:_MOST_TAGS]]:
        yield f"Its captions most often say {wording.some(tags)}, which may trigger it"


def _targets(subject: Subject, adapter: Adapter) -> str:
    """PEFT's users know them by name, and others by kind."""
    if subject.checkpoint.adapter_config:
        names = {each.module.name.rpartition(".")[2] for each in adapter.modules}
        if len(names) <= _MOST_NAMES and not any(map(str.isdigit, names)):
            listed = wording.some([wording.shorten(name, 40) for name in sorted(names)], _MOST_NAMES)
            return f", in the {listed} layers"
    areas = Counter(_ADAPTED_AREAS.get(area_of(each.module.meaning.layer)) for each in adapter.modules)
    named = [area for area, _ in areas.most_common() if area][:_MOST_AREAS]
    among = "" if len(named) == len(areas) else ", among others"
    return f", in {wording.some(named)} layers{among}" if named else ""


def _purpose(subject: Subject) -> str:
    family, base = subject.family, declared_base(subject.checkpoint)
    if base:
        return f" declared to be for {wording.shorten(base, 100)}"
    if family:
        return f" for {family.name}" if family.is_confirmed else f" declared to be for {family.name}"
    return ""


def _at_ranks(ranks: Sequence[int]) -> str:
    if len(ranks) > 1:
        return f" at ranks from {ranks[0]:,} to {ranks[-1]:,}"
    return f" at rank {ranks[0]:,}" if ranks else ""


def _importance_matrix(subject: Subject) -> Iterator[str]:
    matrices = len(subject.structure.modules)
    yield (
        f"This is an importance matrix, which tells a quantiser what matters most in "
        f"{wording.counted(matrices, 'matrix', 'matrices')} of a model"
    )
    datasets, chunks, size = calibration(subject.checkpoint.values)
    amount = wording.counted(chunks, "chunk") + (f" of {size:,} tokens" if size else "") if chunks else ""
    if datasets or amount:
        yield f"It was measured on {' from '.join(filter(None, (amount, datasets)))}"


def _empty(subject: Subject) -> Iterator[str]:
    tokens = subject.checkpoint.values.get("tokenizer.ggml.tokens")
    if isinstance(tokens, Array) and tokens.length:
        yield f"This is a vocabulary of {wording.counted(tokens.length, 'token')}, with no weights"
    else:
        yield "This file holds no tensors"


def _storage(subject: Subject) -> str:
    totals, stored_as = subject.totals, subject.checkpoint.traits.title
    shards = len(subject.checkpoint.files)
    is_sharded = shards > 1 and not subject.checkpoint.traits.has_data_files
    sentence = f"It is stored as {stored_as}" + (f" in {shards:,} shards" if is_sharded else "")
    if not totals.tensors:
        return sentence
    if _has_quantisation(subject):
        sentence += (
            ", in several types" if _is_mixed(subject) else f"{',' if is_sharded else ''} in {subject.quantisation}"
        )
    sentence += f", and takes {wording.size(subject.model_bytes)}"
    if totals.bits_per_weight:
        sentence += f" at {wording.number(round(totals.bits_per_weight, 2))} bits per weight"
    if subject.model_bytes < totals.bytes:
        sentence += f", or {wording.size(totals.bytes)} with the state of its training"
    return sentence


def _has_quantisation(subject: Subject) -> bool:
    return bool(subject.totals.tensors and subject.quantisation) and subject.kind != "importance matrix"


def _is_mixed(subject: Subject) -> bool:
    """Whether no recipe, scheme or single type stands for the whole."""
    if recipe(subject.checkpoint) or subject.packing.scheme:
        return False
    types = {batch[0].type for series in subject.structure.series for batch in series.batches}
    return subject.quantisation not in types
