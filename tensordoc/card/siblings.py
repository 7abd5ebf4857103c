"""Which files are quants of one model, and where those disagree."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.card.entries import CardEntry
from tensordoc.card.labels import read_file_name
from tensordoc.checkpoint import Checkpoint
from tensordoc.formats.gguf_values import array_bytes
from tensordoc.identity import naming
from tensordoc.metadata.redaction import redact_value
from tensordoc.model import Array, Finding
from tensordoc.report.report import Report

# Metadata that says which model a file holds. Fine-tunes of one base differ in little else.
_IDENTITY = (
    *("general.name", "general.basename", "general.finetune", "general.version", "modelspec.title"),
    *("general.base_model.0.repo_url", "general.source.repo_url", "general.source.huggingface.repository"),
)
_NO_NAMES = ("", "model", "ggmlmodel", "unsloth", "hf", "none")  # what converters write by default
# Metadata on which quants of one model must agree, by how the key ends.
_MATTERS = (
    *("chat_template", "tokenizer.ggml.pre", "tokenizer.ggml.model", "tokenizer.ggml.tokens", "_token_id"),
    *("add_bos_token", "add_eos_token", ".context_length", ".rope.freq_base", ".rope.scaling.type"),
    *(".rope.scaling.factor", ".attention.sliding_window", ".expert_used_count"),
    *(":max_position_embeddings", ":rope_theta", ":rope_scaling", ":rope_parameters"),
    *(":sliding_window", ":vocab_size"),
)


def by_model(entries: Sequence[CardEntry]) -> list[list[CardEntry]]:
    models: list[list[CardEntry]] = []
    for entry in entries:
        homes = [model for model in models if all(_are_one_model(member, entry) for member in model)]
        nearby = [model for model in homes if any(member.folder == entry.folder for member in model)]
        if homes:
            (nearby or homes)[0].append(entry)
        else:
            models.append([entry])
    return models


def _are_one_model(first: CardEntry, second: CardEntry) -> bool:
    ours, theirs = _names(first.report.checkpoint), _names(second.report.checkpoint)
    if any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys()):
        return False
    return _are_built_alike(first.report, second.report) and not _are_the_same_quant(first, second)


def _names(checkpoint: Checkpoint) -> dict[str, str]:
    """Each name that the model goes by, without case, punctuation, remarks in brackets or a type at its end."""
    names = {key: checkpoint.text(key) for key in _IDENTITY}
    file_name = read_file_name(checkpoint)
    if file_name.label:
        names["file"] = re.sub(r"\(.*?\)", "", file_name.model)
    label = naming.file_label(checkpoint) or naming.recipe(checkpoint) or ""
    endings = rf"(?:gguf|b?fp?16|fp?32|{_letters(label)})+$"
    plain = {key: re.sub(endings, "", _letters(name)) for key, name in names.items()}
    return {key: name for key, name in plain.items() if name not in _NO_NAMES}


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _are_the_same_quant(first: CardEntry, second: CardEntry) -> bool:
    """Nobody publishes one quant of one model twice, so these hold different weights."""
    if first.label != second.label or first.has_importance_matrix != second.has_importance_matrix:
        return False
    if naming.file_label(first.report.checkpoint) and first.folder == second.folder:
        return False  # Their names say that they are one model, in two versions of a recipe.
    return bool(first.report.types) and first.report.types == second.report.types


def _are_built_alike(first: Report, second: Report) -> bool:
    """Quants may differ by a tied output matrix, so the blocks decide and not the number of parameters."""

    def blocks(report: Report) -> object:
        stacked = [group for group in report.analysis.structure.groups if group.stack is not None]
        return report.outline, stacked[0].elements if stacked and not report.analysis.packing.scheme else None

    if (
        first.checkpoint.traits != second.checkpoint.traits
        or first.analysis.settings.architecture != second.analysis.settings.architecture
    ):
        return False
    if first.totals.partial or second.totals.partial or first.totals.parameters == second.totals.parameters:
        return True
    return bool(first.outline) and blocks(first) == blocks(second)


def odd_ones_out(entries: Sequence[CardEntry]) -> Iterator[Finding]:
    def settings(checkpoint: Checkpoint) -> dict[str, object]:
        # An array is compared by its bytes, since a vocabulary may differ anywhere.
        return {
            entry.key: hash(array_bytes(entry.value)) if isinstance(entry.value, Array) else repr(entry.value)
            for entry in (*checkpoint.metadata, *checkpoint.config_entries)
            if entry.key.endswith(_MATTERS)
        }

    by_file = {entry.name: settings(entry.report.original) for entry in entries} if len(entries) > 1 else {}
    for key in dict.fromkeys(key for own in by_file.values() for key in own):
        values = {name: own.get(key) for name, own in by_file.items()}
        lacking = [name for name, value in values.items() if value is None]
        present = {name: value for name, value in values.items() if value is not None}
        usual, count = Counter(present.values()).most_common(1)[0]
        odd = [name for name, value in present.items() if value != usual or count * 2 <= len(present)]
        shown = redact_value("", key)
        what = f"the chat template ({shown})" if "chat_template" in key else shown
        if lacking:
            yield Finding(
                "siblings_differ", f"Unlike in the other files, {what} is missing from {wording.some(lacking)}."
            )
        if odd:
            yield Finding("siblings_differ", f"The files disagree on {what}: see {wording.some(odd)}.")
