"""The sentences of the summary: what it does, what it is, how it is built and used, and how it is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION, Adapter
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.classification import TEXT_ENCODER
from tensordoc.analysis.structure.english import uncapitalised
from tensordoc.analysis.structure.layer_ids import area_of
from tensordoc.documents.summary.construction import how_it_is_built
from tensordoc.documents.summary.use import how_it_is_used, prediction, what_it_does
from tensordoc.knowledge.common_tags import is_common_tag

_COMPANIONS = {
    "vision": "vision tower",
    "audio": "audio tower",
    "text_encoder": "text encoder",
    "vae": "VAE",
    "audio_vae": "audio VAE",
    "vocoder": "vocoder",
}
_BESIDE_THE_MODEL = {"ema": "its EMA copy", "optimizer": "the state of its training"}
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
    said: frozenset[str]  # the keys of the facts that it gives, which need no row beside it


def summarise(analysis: Analysis, tags: Sequence[str] | None, attached: Analysis | None = None) -> Summary:
    """`tags` are the commonest in an adapter's training captions, and None leaves out its trigger words.

    `attached` is an adapter that a model carries.
    """
    said = {"kind", "bits_per_weight", "quantisation", "structure"}
    if not analysis.totals.partial:
        said.add("size")
    if not analysis.totals.tensors:
        sentences = _empty(analysis)
    elif analysis.adapter and not (analysis.purpose and analysis.purpose.part.noun):
        sentences = _adapter(analysis, analysis.adapter, tags)
        said |= {"algorithm", "trigger_phrase"}
        if not analysis.stated.trigger_phrase:
            said.add("tags")
        if len(analysis.adapter.mix) == 1:
            said.add("modules")
        if len(analysis.adapter.ranks) <= 2:
            said.add("rank")
    elif analysis.kind == "importance matrix":
        sentences = _importance_matrix(analysis)
        said |= {"dataset", "chunks"}
    else:
        has_blocks = not analysis.totals.partial and (analysis.purpose is None or analysis.purpose.part.has_blocks)
        built = how_it_is_built(analysis) if has_blocks else ""
        sentences = _model(analysis, built)
        if not built:
            said.remove("structure")
    return Summary(
        model=" ".join(f"{sentence}." for sentence in (*sentences, _carried(attached)) if sentence),
        storage=f"{_storage(analysis)}.",
        said=frozenset(said),
    )


def _model(analysis: Analysis, built: str) -> Iterator[str]:
    purpose = analysis.purpose
    if purpose:
        yield what_it_does(analysis, purpose)
    what = _what_it_is(analysis)
    if use := list(how_it_is_used(analysis)):  # It takes the place of one sentence, to keep to four.
        yield f"{what}, and {uncapitalised(built)}" if built else what
        yield f"It {wording.clauses(use)}"
    else:
        yield from (what, built)


def _what_it_is(analysis: Analysis) -> str:
    subject, figures = "It" if analysis.purpose else "This", analysis.design.main.hyperparameters
    if analysis.kind == "multimodal projector":
        senses = " and ".join(analysis.senses) or "other inputs than text"
        return f"This is a multimodal projector{_size(analysis)}, which prepares {senses} for a language model"
    noun, size = _noun(analysis), _size(analysis)
    is_one_part = analysis.purpose and analysis.purpose.part.noun
    companions = _companions(analysis)
    if companions and not is_one_part:
        size += f"{', including' if size else ' with'} {wording.some(companions, 4)}"
    if figures.context and figures.vocabulary:
        link = ", and" if "," in size else " and" if size else " with"
        size += f"{link} a context of {wording.counted(figures.context, 'token')}"
    if analysis.purpose and noun is None and size:
        return f"It has{size.removeprefix(' with')}"
    lineage = analysis.purpose and analysis.purpose.lineage
    if lineage:
        size += f", built like {lineage.name}" + (f" (used by {lineage.used_by})" if lineage.used_by else "")
    return f"{subject} is {noun or 'a model'}{size}"


def _noun(analysis: Analysis) -> str | None:
    purpose, family, classification = analysis.purpose, analysis.family, analysis.classification
    if purpose and purpose.part.noun:
        return purpose.part.noun + (f" for {family.title}" if family else "")
    if analysis.kind == "adapter":
        return "an adapter"
    if family:
        return f"{classification.noun or 'a model'} of the {family.name} family"
    if analysis.stated.is_from_timm:
        name = f"timm's {wording.shorten(analysis.settings.architecture, 60)}"
        return f"{name}, {classification.noun}" if classification.noun else name
    if analysis.inputs and not (purpose or classification.names_inputs):
        return f"{classification.noun or 'a model'} for {wording.some(analysis.inputs)}"
    return classification.noun


def _size(analysis: Analysis) -> str:
    totals = analysis.totals
    if not totals.parameters:
        return ""
    if totals.partial:
        return f" with {_parameters(totals.parameters)} in the shards that are here"
    size = f" with {_parameters(totals.parameters)}"
    if totals.active_parameters and totals.expert_bytes and totals.active_parameters < totals.parameters:
        size += f" ({wording.short(totals.active_parameters)} active for each token)"
    return size


def _parameters(count: int) -> str:
    return "1 parameter" if count == 1 else f"{wording.short(count)} parameters"


def _companions(analysis: Analysis) -> list[str]:
    """Names the components beside the main one, such as "a vision tower" and "2 text encoders"."""
    components = dict.fromkeys(group.component for group in analysis.structure.groups)
    if len(components) == 1:
        return []
    counts = Counter(component.category for component in components if component.category in _COMPANIONS)
    if analysis.classification.noun == TEXT_ENCODER and counts["text_encoder"] == 1:  # That is the model itself.
        del counts["text_encoder"]
    found = []
    for category, count in counts.items():
        noun = _COMPANIONS[category]
        found.append(wording.counted(count, noun) if count > 1 else wording.with_article(noun))
    return found


def _adapter(analysis: Analysis, adapter: Adapter, tags: Sequence[str] | None) -> Iterator[str]:
    size = f", with {_parameters(analysis.totals.parameters)}" if analysis.totals.parameters else ""
    is_embedding = adapter.algorithm == TEXTUAL_INVERSION
    noun = "a textual inversion" if is_embedding else f"{wording.with_article(adapter.algorithm)} adapter"
    yield f"This is {noun}{_made_for(analysis)}{size}{prediction(analysis, ', trained with')}"
    clauses = list(how_it_is_used(analysis))
    if adapter.modules:
        clauses.insert(0, _changes(analysis, adapter))
    elif is_embedding and analysis.purpose:
        clauses.insert(0, analysis.purpose.does)
    if clauses:
        yield f"It {wording.clauses(clauses)}"
    if tags is None:
        return
    if phrase := analysis.stated.trigger_phrase:
        yield f'Its trigger phrase is "{wording.shorten(phrase, 100)}"'
    elif triggers := [tag for tag in tags if not is_common_tag(tag)][:_MOST_TAGS]:
        opening = "Its" if triggers == list(tags[: len(triggers)]) else "Apart from common tags, its"
        quoted = [f'"{wording.shorten(tag, 40)}"' for tag in triggers]
        yield f"{opening} captions most often say {wording.some(quoted)}, which may trigger it"


def _carried(attached: Analysis | None) -> str:
    if not (attached and attached.adapter):
        return ""
    adapter = attached.adapter
    sentence = f"It carries {wording.with_article(adapter.algorithm)} adapter{_size(attached)}"
    return f"{sentence}, which {_changes(attached, adapter)}" if adapter.modules else sentence


def _changes(analysis: Analysis, adapter: Adapter) -> str:
    modules = wording.counted(adapter.module_count, "module")
    return f"changes {modules}{_at_ranks(adapter.ranks)}{_targets(analysis, adapter)}"


def _targets(analysis: Analysis, adapter: Adapter) -> str:
    """PEFT's users know an adapter's targets by name, and other users know them by kind."""
    if analysis.stated.is_from_peft:
        names = {each.module.name.rpartition(".")[2] for each in adapter.modules}
        if len(names) <= _MOST_NAMES and not any(map(str.isdigit, names)):
            listed = wording.some([wording.shorten(name, 40) for name in sorted(names)], _MOST_NAMES)
            return f", in the {listed} layers"
    areas = Counter(_ADAPTED_AREAS.get(area_of(each.module.meaning.layer)) for each in adapter.modules)
    named = sorted(filter(None, areas), key=lambda area: (-areas[area], area))[:_MOST_AREAS]
    among = "" if len(named) == len(areas) else ", among others"
    return f", in {wording.some(named)} layers{among}" if named else ""


def _made_for(analysis: Analysis) -> str:
    family, base = analysis.family, analysis.stated.base
    if base:
        return f" declared to be for {wording.shorten(base, 100)}"
    if family:
        return f" for {family.title}" if family.is_confirmed else f" declared to be for {family.name}"
    return ""


def _at_ranks(ranks: Sequence[int]) -> str:
    if len(ranks) > 1:
        return f" at ranks from {ranks[0]:,} to {ranks[-1]:,}"
    return f" at rank {ranks[0]:,}" if ranks else ""


def _importance_matrix(analysis: Analysis) -> Iterator[str]:
    matrices = len(analysis.structure.modules)
    yield (
        f"This is an importance matrix, which tells a quantiser what matters most in "
        f"{wording.counted(matrices, 'matrix', 'matrices')} of a model"
    )
    datasets, chunks, size = analysis.stated.calibration
    amount = wording.counted(chunks, "chunk") + (f" of {size:,} tokens" if size else "") if chunks else ""
    if datasets or amount:
        yield f"It was measured on {' from '.join(filter(None, (amount, datasets)))}"


def _empty(analysis: Analysis) -> Iterator[str]:
    if analysis.stated.tokens:
        yield f"This is a vocabulary of {wording.counted(analysis.stated.tokens, 'token')}, with no weights"
    else:
        yield f"This {'file' if analysis.checkpoint.traits.is_file else 'model'} holds no tensors"


def _storage(analysis: Analysis) -> str:
    totals, stored_as = analysis.totals, analysis.checkpoint.traits.title
    shards = len(analysis.checkpoint.files) - len(analysis.checkpoint.files_in_subfolders)
    is_sharded = shards > 1 and not analysis.checkpoint.traits.has_data_files
    sentence = f"It is stored as {stored_as}" + (f" in {shards:,} shards" if is_sharded else "")
    if not analysis.checkpoint.traits.is_file:
        sentence = "It is held as tensors" if totals.tensors else "It takes no memory"
    if not totals.tensors:
        return sentence
    if _has_quantisation(analysis):
        sentence += (
            ", in several types"
            if analysis.quantisation.is_mixed
            else f"{',' if is_sharded else ''} in {analysis.quantisation.label}"
        )
    sentence += f", and takes {wording.size(analysis.model_bytes)}"
    if totals.bits_per_weight and not analysis.quantisation.is_plain:
        sentence += f" at {wording.number(round(totals.bits_per_weight, 2))} bits per weight"
    if analysis.model_bytes < totals.bytes:
        categories = {cell.category for cell in analysis.cells}
        spare = [noun for category, noun in _BESIDE_THE_MODEL.items() if category in categories]
        sentence += f", or {wording.size(totals.bytes)} with {' and '.join(spare)}"
    return sentence


def _has_quantisation(analysis: Analysis) -> bool:
    return bool(analysis.totals.tensors and analysis.quantisation.name) and analysis.kind != "importance matrix"
