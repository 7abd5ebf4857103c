"""Which of the configs beside a model's weights describe it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tensordoc.errors import DeniedError, MissingFileError, TensordocError
from tensordoc.model import Finding
from tensordoc.reading.formats import sidecars
from tensordoc.reading.formats.table import FORMATS, Format
from tensordoc.reading.loading.parsed_files import stop_if_server_failed
from tensordoc.reading.sources.base import Folder, Source, as_listed
from tensordoc.reading.sources.stream import Stream


class _Sidecar(NamedTuple):
    name: str
    field: str  # of Checkpoint
    # Where models share a folder, it describes only those whose names match.
    owners: str = r"^(?!adapter).*(?:model|consolidated|weights\.|-of-|\.index\.)"
    usual_owner: str = "model"  # without its extension
    is_guessed: bool = True  # worth a request where the folder cannot be listed
    read: Callable[[Stream], object] = sidecars.read_json
    is_config: bool = True  # False where only a few facts are kept of it, and nobody is told that it went unused


_CONFIG = _Sidecar("config.json", "config")
_SIDECARS = (
    _CONFIG,
    _Sidecar("adapter_config.json", "adapter_config", owners="adapter", usual_owner="adapter_model"),
    _Sidecar("tokenizer_config.json", "tokenizer_config", is_guessed=False),
    _Sidecar("generation_config.json", "generation_config", is_guessed=False),
    _Sidecar("chat_template.jinja", "chat_template", is_guessed=False, read=sidecars.read_text),
    _Sidecar(
        "trainer_state.json",
        "progress",
        owners="model",
        is_guessed=False,
        read=sidecars.read_progress,
        is_config=False,
    ),
)
# Since its version 5, transformers lists added tokens only here.
_TOKENIZER = _Sidecar("tokenizer.json", "added_tokens_decoder", read=sidecars.read_added_tokens, is_config=False)
CONFIG_FIELDS = {sidecar.name: sidecar.field for sidecar in _SIDECARS if sidecar.is_config}
SIDECAR_NAMES = [sidecar.name for sidecar in (*_SIDECARS, _TOKENIZER)]


class Configs:
    """This holds one model's configs, and what became of those that were not used."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.by_field: dict[str, Any] = {}
        self.warnings: list[Finding] = []
        self.notes: list[Finding] = []
        self.unread: list[str] = []

    def read_for(self, weights: str, shards: Sequence[str], traits: Format) -> None:
        """`weights` is the model's index or its first file."""
        listing = self._folder.beside(weights)
        own_name = weights.rpartition("/")[2]
        home = weights.removesuffix(own_name)
        own_files = set(shards)
        extensions = rival_extensions(traits.is_preferred)
        has_rivals = any(name not in own_files and _may_own_configs(name, extensions) for name in listing or ())
        for sidecar in _SIDECARS:
            usual = home + sidecar.name
            path = usual if listing is None and sidecar.is_guessed else as_listed(usual, listing or ())
            if path is None:
                continue
            if not has_rivals or re.search(sidecar.owners, own_name.lower()):
                self._read(path, sidecar, is_listed=listing is not None)
            elif sidecar.is_config:
                self.notes.append(_not_used(sidecar, traits))
        tokenizer, settings = (
            as_listed(home + _TOKENIZER.name, listing or ()),
            self.by_field.get("tokenizer_config"),
        )
        if tokenizer and settings and _TOKENIZER.field not in settings and not self._folder.remote:
            self._read(tokenizer, _TOKENIZER, is_listed=True)
        # An encoder_model.onnx is only a part of what that config describes.
        is_whole = own_name.lower().startswith("model")
        if traits.usual_subfolder and is_whole and _CONFIG.field not in self.by_field and not self.unread:
            self._read_above(weights, traits.usual_subfolder)
        if tokenizer and (settings or _CONFIG.field in self.by_field or not has_rivals):
            self.by_field["read_tokenizer"] = _reader_of(self._folder, tokenizer)

    def _read_above(self, weights: str, subfolder: str) -> None:
        try:
            source = self._folder.open_above(weights, subfolder, _CONFIG.name)
            self.by_field[_CONFIG.field] = _CONFIG.read(Stream(source))
        except (MissingFileError, DeniedError):  # A store of objects denies what it does not have.
            return
        except TensordocError as error:
            stop_if_server_failed(self._folder, _CONFIG.name, error)
            self.warnings.append(Finding("config_unreadable", f"../{_CONFIG.name} was not used: {error}"))

    def _read(self, path: str, sidecar: _Sidecar, is_listed: bool) -> None:
        try:
            self.by_field[sidecar.field] = sidecar.read(Stream(self._folder.open(path)))
        except TensordocError as error:
            stop_if_server_failed(self._folder, path, error)
            if isinstance(error, MissingFileError) and not is_listed:
                return
            self.unread.append(path)
            if isinstance(error, DeniedError):
                message = f"The server denies access to {path}, or does not have it. It was not used."
                self.notes.append(Finding("config_not_used", message))
            else:
                self.warnings.append(Finding("config_unreadable", f"{path} was not used: {error}"))


def _reader_of(folder: Folder, path: str) -> Callable[[], Any]:
    """A local file is opened at once, so that it is an error if it has changed by the time that it is read."""
    opened = None
    with suppress(TensordocError):  # The reader raises it again, if it is ever called.
        opened = None if folder.remote else folder.open(path)
    return partial(_read_json, folder, path, opened)


def _read_json(folder: Folder, path: str, opened: Source | None) -> Any:
    return sidecars.read_json(Stream(opened or folder.open(path)))


def rival_extensions(is_preferred: bool) -> tuple[str, ...]:
    """Returns the extensions of files that might own a model's config. A .bin is no rival to a safetensors file."""
    rivals = [row for row in FORMATS.values() if row.uses_configs and (row.is_preferred or not is_preferred)]
    return tuple(extension for row in rivals for extension in row.extensions)


def _may_own_configs(name: str, extensions: tuple[str, ...]) -> bool:
    return name.lower().endswith(extensions) and not name.rpartition("/")[2].startswith(".")


def _not_used(sidecar: _Sidecar, traits: Format) -> Finding:
    message = (
        f"{sidecar.name} is there but was not used, because the folder holds other weights too. If it describes "
        f"this file, put the two in a folder of their own, or name this one "
        f"{sidecar.usual_owner}{traits.extensions[0]}."
    )
    return Finding("config_not_used", message)
