"""A model's settings under one set of names, whether they come from GGUF metadata or config.json."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.analysis.metadata.config_sections import (
    LANGUAGE_SECTIONS,
    Config,
    TowerSection,
    for_half,
    object_at,
    sections_of,
)
from tensordoc.knowledge.architectures import architecture_row
from tensordoc.knowledge.spellings import SETTINGS
from tensordoc.knowledge.value_types import as_count
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array

# What a language model's section may leave to the config around it.
_INHERITED = ("vocab_size", "context_length", "is_encoder_decoder")
# A list of these must have an item for each layer. Other lists may be by stage or by modality.
_BY_LAYER = ("attention.head_count_kv", "expert_used_count")


class _Written(NamedTuple):
    name: str
    value: Any
    is_certain: bool = True  # that the name means this setting


class Settings:
    """These describe one tower: the main one, unless a section is given. Keys are those of `spellings.SETTINGS`."""

    def __init__(self, checkpoint: Checkpoint, section: TowerSection | None = None) -> None:
        self._checkpoint = checkpoint
        self.from_config = checkpoint.traits.uses_configs
        self.section, *self._others = [section] if section else sections_of(checkpoint)
        self._is_main = section is None
        self._own = object_at(checkpoint.config, self.section.path)
        self.config: Config = {**checkpoint.config, **self._own} if self._is_main else self._own

        self.architecture = self.model_type = checkpoint.text("general.architecture")
        if self.from_config:
            is_language_model = len(self.section.path) == 1 and self.section.path[0] in LANGUAGE_SECTIONS
            self.architecture = _declared(self.config if is_language_model else checkpoint.config)
            self.model_type = _declared(self.config)  # of this tower, where the architecture is the whole model's

        self.row = architecture_row(self.model_type, self.from_config)
        self._values: dict[str, Any] = {}
        self._spellings: dict[str, str] = {}
        self.unusable: dict[str, Finding] = {}
        if checkpoint.config or not self.from_config:
            for key in SETTINGS:
                self._read(key)
        if self.get("context_length"):
            self._values["context_length"] = self._longest_input(self.get("context_length"))
        if self._is_main:
            self._add_sentence_config(checkpoint.sentence_config)
        self.from_shapes: dict[str, Any] = {}

    def _longest_input(self, positions: int) -> int:
        if self.from_config and self.row.counts_positions_from_padding:
            padding = as_count(self.config.get("pad_token_id"))
            unused = 2 if padding is None else padding + 1
            return positions - unused if unused < positions else positions
        return positions

    def _add_sentence_config(self, config: Config) -> None:
        """sentence-transformers cuts its input short, often well before the model's positions end."""
        self._values |= {"pooling": config.get("pooling"), "vector_size": as_count(config.get("vector_size"))}
        if longest := as_count(config.get("max_seq_length")):
            self._values["context_length"] = min(longest, self.get("context_length") or longest)

    def towers(self) -> list["Settings"]:
        """Returns the settings of the model's other towers."""
        return [Settings(self._checkpoint, section) for section in self._others]

    def of_layer(self, number: int) -> "Settings | None":
        """Returns what a config sets for one layer alone."""
        layers = object_at(self._own, ("per_layer_config",))
        key = next((key for key in layers if key.lstrip("0") == str(number).lstrip("0")), None)
        if key is None:
            return None
        return Settings(self._checkpoint, TowerSection((*self.section.path, "per_layer_config", key)))

    def completed(self, measured: Mapping[str, Any]) -> "Settings":
        """Returns these settings, with values from the tensors' shapes where the file declares none."""
        return self.corrected(self._undeclared(measured))

    def corrected(self, shown: Mapping[str, Any]) -> "Settings":
        """Returns these settings with the values that the shapes show. None rules out what the file declares."""
        if not shown:
            return self
        known = {key: value for key, value in shown.items() if value}
        new = copy(self)
        new.from_shapes = self.from_shapes | known
        new._values = {key: value for key, value in self._values.items() if key not in shown}
        new._values |= {key: SETTINGS[key].type.read(value) for key, value in known.items()}
        message = "The shapes contradict {} or a setting that goes with it, so it was not used."
        new.unusable = self.unusable | {
            key: Finding("setting_not_used", message.format(self.spelling(key)))
            for key in shown
            if key not in known and key in self._values
        }
        return new

    def spelling(self, key: str) -> str:
        """Returns the name under which the file gives a setting."""
        return wording.shorten(self._spellings.get(key, key).removeprefix("config.json's "), 100)

    def _undeclared(self, measured: Mapping[str, Any]) -> dict[str, Any]:
        added = {key: value for key, value in measured.items() if value and key not in self._values}
        # A config may count the experts of one modality alone.
        counts = self.numbers("expert_count")
        if len(counts) == 1 and (measured.get("expert_count") or 0) > counts[0]:
            added["expert_count"] = measured["expert_count"]
        return added

    def get(self, key: str) -> Any:
        """Returns None where the setting is absent or cannot be used."""
        return self._values.get(key)

    def numbers(self, key: str) -> list[int]:
        """Returns one number for all layers, or one for each layer."""
        value = self._values.get(key, [])
        return [item for item in (value if isinstance(value, list) else [value]) if type(item) is int]

    def number(self, key: str) -> int | None:
        """Where layers differ, this returns their commonest number other than 0."""
        numbers = self.numbers(key)
        if len(numbers) > 1 and any(numbers):
            return Counter(filter(None, numbers)).most_common(1)[0][0]
        return numbers[0] if numbers else None

    def declared(self, key: str) -> int | None:
        """Returns a number that the file itself gives, and that is the same for all its layers."""
        values = set(self.numbers(key))
        return values.pop() if len(values) == 1 and key not in self.from_shapes else None

    @property
    def declares_tie(self) -> bool | None:
        """Returns None where the config is silent, or where it and its language model's section disagree."""
        whole = self._checkpoint.config
        flags = (whole.get("tie_word_embeddings"), self.get("tied_embeddings"))
        declared = {flag for flag in flags if type(flag) is bool}
        # Before its version 5, transformers wrote this key only where it was false.
        if not declared and str(whole.get("transformers_version")).startswith(("2.", "3.", "4.")):
            return True
        return declared.pop() if len(declared) == 1 else None

    @property
    def has_own_code(self) -> bool:
        """Code that comes with a model may prune or resize single blocks, whatever its model_type."""
        return "auto_map" in self.config

    @property
    def source(self) -> str:
        return "config.json" if self.from_config else "the metadata"

    def _read(self, key: str) -> None:
        value_type = SETTINGS[key].type
        for written in self._in_config(key) if self.from_config else self._in_metadata(key):
            value, expected = value_type.read(written.value), value_type.description
            layers = self._values.get("block_count", 0)
            if key in _BY_LAYER and value and 1 < len(value) < layers:
                value, expected = None, f"a value for each of {wording.counted(layers, 'layer')}"
            if value is not None:
                self._values[key], self._spellings[key] = value, written.name
                return
            if written.is_certain and key not in self.unusable:
                shown = wording.shorten(json.dumps(written.value, default=lambda _: "..."), 40)
                name = wording.shorten(written.name, 100)
                message = f"{name} is {shown}, which is not {expected}, so it was not used."
                self.unusable[key] = Finding("setting_not_used", message)

    def _in_metadata(self, key: str) -> Iterator[_Written]:
        for spelling in (*for_half(key, self.section.half), key):
            name = ".".join((self.architecture, *self.section.path, spelling))
            value = self._checkpoint.values.get(name)
            if value is not None:
                yield _Written(name, list(value.preview) if isinstance(value, Array) else value)

    def _in_config(self, key: str) -> Iterator[_Written]:
        certain = SETTINGS[key].names.split()
        names = certain + SETTINGS[key].loose_names.split()
        if self.section.half:
            names = [spelling for name in names for spelling in for_half(name, self.section.half)] + names
        paths = [self.section.path]
        if self._is_main and self.section.path and key in _INHERITED:
            paths.append(())
        for path in paths:
            holder = object_at(self._checkpoint.config, path)
            for name in names:
                value = _value_at(holder, name)
                if value is not None:
                    yield _Written(
                        name=f"config.json's {'.'.join((*path, name))}", value=value, is_certain=name in certain
                    )


def _value_at(config: Config, name: str) -> Any:
    if "." not in name:
        return config.get(name)
    *path, last = name.split(".")
    return object_at(config, tuple(path)).get(last)


def _declared(config: Mapping[str, Any]) -> str:
    name = config.get("model_type") or config.get("_class_name") or config.get("architecture")
    return name if isinstance(name, str) else ""
