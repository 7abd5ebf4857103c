"""The metadata of two models, and the files beside their weights, compared by what they mean."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc.analysis.metadata import config_meanings
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.embedded_json import embedded_object
from tensordoc.errors import TensordocError
from tensordoc.model import MetadataEntry
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.difference.changes import MetadataChange, entry_changes
from tensordoc.verdicts.difference.tokenizer_json import Tokenizer, table_changes, tokenizer_of
from tensordoc.verdicts.difference.tokenizers import templates_of
from tensordoc.verdicts.examination import Examination

_TOKENIZER, _ADAPTER, _GENERATION = "tokenizer.json", "adapter_config.json", "generation_config.json"
_TEMPLATES = "the chat template"
_EMBEDDED_ADAPTER = "lora_adapter_metadata"  # diffusers keeps an adapter's config in the header.
_Files = dict[str, Mapping[str, Any]]  # the settings in each, by its name


class MetadataDifference(NamedTuple):
    changes: list[MetadataChange]  # with the bookkeeping last
    one_sided: dict[str, list[str]]  # the files that only A or only B has, which are not compared


def compare_metadata(models: Sequence[Examination]) -> MetadataDifference:
    """Compares what the files hold, and shows it as it may be published."""
    raw, is_redacted = [each.original for each in models], models[0].options.redact

    def show(key: str, value: Any) -> Any:
        return redact_value(key, value) if is_redacted else value

    tokenizers, unreadable = _read_tokenizers(raw)
    added = [each.tables.get("added_tokens", {}) for each in tokenizers] or [{}, {}]
    files = _files_of_both(raw, added)
    shown = _files_of_both([each.checkpoint for each in models], added)
    for side, model in enumerate(raw):
        # These are not part of a Checkpoint, so nothing has redacted them yet.
        late: _Files = {_TOKENIZER: tokenizers[side].settings} if tokenizers else {}
        if (ollama := model.files[0].source.ollama) is not None:
            late["ollama"] = {key: embedded_object(text) or text for key, text in ollama.items()}
        files[side] |= late
        shown[side] |= show("", late)
    shared = [name for name in files[0] if name in files[1]]

    def entries(model: Checkpoint, own: _Files) -> dict[str, MetadataEntry]:
        header = model.metadata if raw[0].traits is raw[1].traits else ()  # A conversion keeps none of it.
        found = {entry.key: entry for entry in header if not entry.key.startswith("split.")}
        if _ADAPTER in shared and not model.adapter_config:
            found.pop(_EMBEDDED_ADAPTER, None)
        for name in shared:
            prefix = "" if name == _TEMPLATES else f"{name}:"
            found |= {prefix + key: _entry(prefix + key, value) for key, value in own.get(name, {}).items()}
        return found

    shown_entries = [entries(each.checkpoint, own) for each, own in zip(models, shown, strict=True)]
    changes = entry_changes(list(map(entries, raw, files)), shown_entries, is_redacted)
    if tokenizers:
        changes += table_changes(tokenizers[0], tokenizers[1], lambda _, item: show("special_tokens", item))
    unshown = list(dict.fromkeys(name for own in unreadable for name in own))
    for name in unshown:
        before, after = ("unreadable" if name in own else "not compared" for own in unreadable)
        changes.append(MetadataChange(name, before, after, "not shown to be equal"))
    changes = [change._replace(is_bookkeeping=config_meanings.is_bookkeeping(change.key)) for change in changes]

    held = [[*own, *([_TOKENIZER] if model.read_tokenizer else [])] for model, own in zip(raw, files, strict=True)]
    one_sided = {
        letter: [name for name in dict.fromkeys(own) if name not in (*other, *unshown) and mine.get(name, True)]
        for letter, own, other, mine in zip("AB", held, held[::-1], files, strict=True)
    }
    return MetadataDifference(sorted(changes, key=lambda change: change.is_bookkeeping), one_sided)


def _read_tokenizers(models: Sequence[Checkpoint]) -> tuple[list[Tokenizer], list[list[str]]]:
    """Returns both tokenizers or neither, and the names of each model's sidecars that cannot be read."""
    unreadable = list(map(_unreadable, models))
    readers = [model.read_tokenizer for model in models if model.read_tokenizer]
    tokenizers = []
    for side, read in enumerate(readers if len(readers) == 2 else ()):
        try:
            tokenizers.append(tokenizer_of(read()))
        except TensordocError:
            unreadable[side].append(_TOKENIZER)
    return tokenizers if len(tokenizers) == 2 else [], unreadable


def _unreadable(model: Checkpoint) -> list[str]:
    messages = [warning.message for warning in model.warnings if warning.code == "config_unreadable"]
    return [posixpath.basename(path) for path in model.unread if any(each.startswith(path) for each in messages)]


def _files_of_both(models: Sequence[Checkpoint], added_tokens: Sequence[Mapping[str, Any]]) -> list[_Files]:
    files = list(map(_files_of, models, added_tokens))
    if any(_GENERATION in own for own in files):
        for model, own in zip(models, files, strict=True):
            if _GENERATION not in own and _generates_by_its_config(model):
                own[_GENERATION] = config_meanings.of_generation(config_meanings.generation_in(model.config))
    return files


def _generates_by_its_config(model: Checkpoint) -> bool:
    """Returns whether the model is known to lack a generation_config.json.

    A plain web server is never asked for one.
    """
    is_listed = not model.files[0].source.remote or model.repository
    return bool(model.config and model.traits.is_file and is_listed) and _GENERATION not in _unreadable(model)


def _files_of(model: Checkpoint, added_tokens: Mapping[str, Any]) -> _Files:
    adapter_config = model.adapter_config or _embedded_adapter_config(model)
    stored = (
        ("config.json", model.config, config_meanings.of_model),
        (_ADAPTER, adapter_config, config_meanings.of_adapter),
        (_GENERATION, model.generation_config, config_meanings.of_generation),
        (
            "tokenizer_config.json",
            model.tokenizer_config,
            lambda own: config_meanings.of_tokenizer(own, added_tokens),
        ),
        ("modules.json", model.sentence_config, dict),
    )
    files: _Files = {name: meaning(config) for name, config, meaning in stored if config}
    # GGUF has its templates in its header. Only a model with a tokenizer is known to lack one.
    if model.traits.uses_configs and (model.chat_templates or model.tokenizer_config or model.read_tokenizer):
        files[_TEMPLATES] = templates_of(model)
    return files


def _embedded_adapter_config(model: Checkpoint) -> dict[str, Any]:
    """A pipeline begins each key with a component's name, which says nothing more if there is only one."""
    config = embedded_object(model.text(_EMBEDDED_ADAPTER))
    if len({key.partition(".")[0] for key in config}) > 1:
        return config
    return {re.sub(r"^[^.]*\.", "", key): value for key, value in config.items()}


def _entry(key: str, value: Any) -> MetadataEntry:
    if isinstance(value, str):
        return MetadataEntry(key, "JSON", value)
    plain = json.loads(json.dumps(value), parse_float=_number)
    return MetadataEntry(key, "JSON", json.dumps(plain, sort_keys=True))


def _number(text: str) -> float:
    """10000.0 means what 10000 does."""
    number = float(text)
    return int(number) if number.is_integer() else number
