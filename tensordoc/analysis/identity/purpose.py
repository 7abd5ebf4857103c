"""What a model is for: the first row of purposes.txt whose evidence the file has."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tensordoc.analysis.identity import generator_parts
from tensordoc.analysis.identity.classification import holds
from tensordoc.analysis.identity.family import Family
from tensordoc.analysis.identity.hyperparameters import Hyperparameters
from tensordoc.analysis.identity.layer_lookup import LayerLookup
from tensordoc.analysis.metadata.classes import Classes, declared_classes
from tensordoc.analysis.metadata.model_classes import all_model_classes, declared_model_classes
from tensordoc.analysis.metadata.statements import is_from_timm
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.families import family_row
from tensordoc.knowledge.heads import HEADS_BY_PURPOSE, Head
from tensordoc.knowledge.text_tables import table_lines
from tensordoc.reading.checkpoint import Checkpoint

_CLASSIFIERS = (
    r"(?:classifier|classification_head|cls\.output|score|fc|head|last_linear)(?:\.(?:\d+|out_proj|fc))?\.weight$"
)
_NAME_KEYS = ("general.name", "general.finetune")
_HEADLESS_CLASSES = ("Model", "Encoder", "Backbone", "VisionTransformer")


class PurposeRow(NamedTuple):
    evidence: list[list[str]]
    kind: str
    task: str
    does: str
    part: str = ""


class Purpose(NamedTuple):
    kind: str  # reranker
    task: str | None  # text-ranking
    does: str  # as in purposes.txt, with its blanks
    classes: Classes
    part: generator_parts.Part
    figure: int | None  # such as an upscaler's scale
    lineage: generator_parts.Lineage | None
    head: Head | None


@cache
def purpose_rows() -> list[PurposeRow]:
    rows: list[PurposeRow] = []
    for line in table_lines("purposes.txt"):
        if line.startswith(" "):
            rows[-1].evidence.append(line.split())
        elif line.strip() and not line.startswith("#"):
            rows.append(PurposeRow([], *map(str.strip, line.split("|"))))
    return rows


def purpose_of(
    layers: LayerLookup, traits: set[str], figures: Hyperparameters, family: Family | None
) -> Purpose | None:
    """Returns None where neither the config's class, the metadata nor the tensors tell."""
    checkpoint = layers.checkpoint
    class_names = all_model_classes(checkpoint)
    classes = declared_classes(checkpoint)
    if not classes.total and (head := layers.shapes(_CLASSIFIERS)) and len(head[-1]) > 1:
        classes = classes._replace(total=head[-1][0])
    traits = (
        traits
        | _declared_traits(checkpoint, class_names, classes, traits)
        | generator_parts.traits_of(layers, class_names, traits)
    )
    if figures.pooling:
        traits.add("ranks" if figures.pooling == "rank" else "pooled")
    if family:
        traits |= {"family", f"makes_{family_row(family.name).makes}"}
    texts = {
        "class": _marked(class_names),
        "tensor": (tensors := _marked(layers.examples)),
        "head": "" if any("For" in name for name in class_names) else tensors,
        "name": _marked(list(_names(checkpoint))).lower(),
        "family": _marked([family.name] if family else []),
        "inputs": _marked([str(generator_parts.input_channels(layers))] if "denoises" in traits else []),
    }
    for row in purpose_rows():
        if any(all(_shows(sign, traits, texts) for sign in signs) for signs in row.evidence):
            part = generator_parts.PARTS[row.part]
            return Purpose(
                kind=row.kind,
                task=row.task or None,
                does=row.does,
                classes=classes if "{classes}" in row.does else Classes(),
                part=part,
                figure=part.measure(layers) if part.measure else figures.vector_size,
                lineage=generator_parts.lineage_of(part, layers),
                head=HEADS_BY_PURPOSE.get(row.kind),
            )
    return None


def _marked(names: list[str]) -> str:
    """The marks let a plain search find a name's start or end. Hundreds of patterns would be slow to compile."""
    return "\n".join(f"^{name}$" for name in names)


def _shows(sign: str, traits: set[str], texts: dict[str, str]) -> bool:
    source, colon, wanted = sign.removeprefix("-").partition(":")
    if not colon:
        return holds(sign, traits)
    return any(text in texts[source] for text in wanted.split(",")) != sign.startswith("-")


def _names(checkpoint: Checkpoint) -> Iterator[str]:
    for name in (*map(checkpoint.text, _NAME_KEYS), checkpoint.repository or ""):
        yield name.replace(" ", "-")
    # This may be the model that it was tuned from. Only a reranker is taken to have stayed what it was.
    origin = str(checkpoint.config.get("_name_or_path")).lower()
    if "rerank" in origin or "cross-encoder" in origin:
        yield "reranker"


def _declared_traits(
    checkpoint: Checkpoint, class_names: list[str], classes: Classes, traits: set[str]
) -> set[str]:
    config = checkpoint.config
    has_class = bool(declared_model_classes(checkpoint))
    is_classifier = any("ForSequenceClassification" in name for name in class_names) and "tokens" in traits
    has_one_score = is_classifier and classes.total == 1
    is_cross_encoder = "sbert_ce_default_activation_function" in config or "sentence_transformers" in config
    has_tokenizer = checkpoint.tokenizer_config or "tokenizer.ggml.tokens" in checkpoint.values
    is_bare_class = any(name.endswith(_HEADLESS_CLASSES) for name in class_names)
    found = {
        "classed": has_class,
        "headless": has_class and is_bare_class and "output" not in traits,
        "timm": is_from_timm(checkpoint),
        "has_classes": classes.total,
        "several_classes": (classes.total or 0) > 1,
        "one_score": has_one_score,
        "ranks": has_one_score and is_cross_encoder,
        "sentence_transformer": checkpoint.sentence_config,
        "summarises": list(as_object(config.get("task_specific_params"))) == ["summarization"],
        "template": checkpoint.chat_templates,
        "without_template": has_tokenizer and not (checkpoint.chat_templates or checkpoint.unread),
    }
    return {trait for trait, is_there in found.items() if is_there}
