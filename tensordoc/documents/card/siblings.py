"""Which files are quants of one model, and where those disagree."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.identity.quantisation import file_label, read_file_name, recipe
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.sizes.totals import Share
from tensordoc.documents.card.entries import CardEntry
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import array_bytes
from tensordoc.reading.stored import Array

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


class _Build(NamedTuple):
    """What the quants of one model have in common."""

    format: str
    architecture: str
    parameters: int | None  # None where a shard is missing
    outline: tuple[str, ...]
    block_elements: int | None  # of the first block, unless its weights are packed


class _Quant(NamedTuple):
    label: str
    has_importance_matrix: bool
    types: tuple[Share, ...]


class _Profile(NamedTuple):
    """All that tells a file's model from another's. It is worked out once for each file."""

    names: frozenset[tuple[str, str]]  # where each comes from, and the name
    build: _Build
    quant: _Quant
    folder: str
    has_label_in_name: bool


class _Model:
    """Files with equal profiles count as one here, so a new file is not compared with each of them."""

    def __init__(self) -> None:
        self.entries: list[CardEntry] = []
        self.folders: set[str] = set()
        self._names: dict[str, str] = {}
        self._profiles: set[_Profile] = set()

    def takes(self, new: _Profile) -> bool:
        for source, name in new.names:
            if self._names.get(source, name) != name:
                return False
        for own in self._profiles:
            if _are_the_same_quant(own, new) or not _are_built_alike(own.build, new.build):
                return False
        return True

    def add(self, entry: CardEntry, profile: _Profile) -> None:
        self.entries.append(entry)
        self.folders.add(profile.folder)
        self._names.update(profile.names)
        self._profiles.add(profile)


def by_model(entries: Sequence[CardEntry]) -> list[list[CardEntry]]:
    models: list[_Model] = []
    for entry in entries:
        profile = _profile_of(entry)
        homes = [model for model in models if model.takes(profile)]
        if not homes:
            homes = [_Model()]
            models += homes
        nearby = [model for model in homes if profile.folder in model.folders]
        (nearby or homes)[0].add(entry, profile)
    return [model.entries for model in models]


def _profile_of(entry: CardEntry) -> _Profile:
    report, analysis = entry.report, entry.report.analysis
    blocks = [group for group in analysis.structure.groups if group.stack is not None]
    return _Profile(
        names=frozenset(_names(report.checkpoint).items()),
        build=_Build(
            format=report.checkpoint.format,
            architecture=analysis.settings.architecture,
            parameters=None if report.totals.partial else report.totals.parameters or 0,
            outline=tuple(report.outline),
            block_elements=blocks[0].elements if blocks and not analysis.packing.scheme else None,
        ),
        quant=_Quant(entry.label, entry.has_importance_matrix, tuple(report.types)),
        folder=entry.folder,
        has_label_in_name=bool(file_label(report.checkpoint)),
    )


def _names(checkpoint: Checkpoint) -> dict[str, str]:
    """Each name that the model goes by, without case, punctuation, remarks in brackets or a type at its end."""
    names = {key: checkpoint.text(key) for key in _IDENTITY}
    file_name = read_file_name(checkpoint)
    if file_name.label:
        names["file"] = re.sub(r"\(.*?\)", "", file_name.model)
    label = file_label(checkpoint) or recipe(checkpoint) or ""
    endings = rf"(?:gguf|b?fp?16|fp?32|{_letters(label)})+$"
    plain = {key: re.sub(endings, "", _letters(name)) for key, name in names.items()}
    return {key: name for key, name in plain.items() if name not in _NO_NAMES}


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _are_the_same_quant(first: _Profile, second: _Profile) -> bool:
    """Nobody publishes one quant of one model twice, so these hold different weights."""
    if first.has_label_in_name and first.folder == second.folder:
        return False  # Their names say that they are one model, in two versions of a recipe.
    return bool(first.quant.types) and first.quant == second.quant


def _are_built_alike(first: _Build, second: _Build) -> bool:
    """Quants may differ by a tied output matrix, so the blocks decide and not the number of parameters."""
    if (first.format, first.architecture) != (second.format, second.architecture):
        return False
    if first.parameters is None or second.parameters is None or first.parameters == second.parameters:
        return True
    return bool(first.outline) and (first.outline, first.block_elements) == (second.outline, second.block_elements)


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
