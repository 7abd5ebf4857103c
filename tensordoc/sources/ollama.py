"""Ollama's store on this machine, where a manifest for each name lists blobs that are named by their hash."""

import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tensordoc import wording
from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.sources.base import Folder, Source
from tensordoc.sources.local import LocalFile

_USUAL_STORES = ("~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models")
_DEFAULT_PREFIXES = ("registry.ollama.ai/", "ollama.com/", "library/")
_COMPANIONS = ("projector", "adapter", "draft")
_SETTINGS = {"template": "template", "params": "parameters", "system": "system"}  # by kind of layer
_LONGEST_TEXT = 4 * 2**20


class ManifestLayer(NamedTuple):
    kind: str  # model, tensor, projector, template, params and so on
    blob: str  # its file's name
    name: str  # of the tensor or JSON file that it was made from, if any


class Manifest(NamedTuple):
    name: str  # smollm2:135m
    store: str
    path: str

    def layers(self) -> list[ManifestLayer]:
        text = LocalFile(self.path).read(0, _LONGEST_TEXT)
        try:
            layers = [
                ManifestLayer(
                    kind=layer["mediaType"].rpartition(".")[2],
                    blob=layer["digest"].replace(":", "-"),
                    name=str(layer.get("name", "")),
                )
                for layer in json.loads(text)["layers"] or ()
            ]
            if not all(re.fullmatch(r"sha256-\w+", layer.blob) for layer in layers):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise TensordocError("its manifest is damaged. Fetch it again with `ollama pull`.") from error
        return layers


class OllamaFolder(Folder):
    """The blobs of one model. Its weights go by the model's name, its configs by theirs, the rest by hash."""

    def __init__(self, manifest: Manifest) -> None:
        self.name, self._manifest_path = manifest.name, manifest.path
        self._blobs = os.path.join(manifest.store, "blobs")
        self._layers = manifest.layers()
        self._weights = [layer.blob for layer in self._layers if layer.kind in ("model", "tensor")]
        self.companions = [layer for layer in self._layers if layer.kind in _COMPANIONS]
        # A model that was imported from safetensors keeps its configs, which are put beside it here.
        parent = self.name[: self.name.rfind("/") + 1]
        self._configs = {
            parent + layer.name: layer.blob
            for layer in self._layers
            if layer.kind == "json" and ".index." not in layer.name  # An index names files that are no more.
        }
        if not self._weights:
            raise TensordocError("its manifest lists no weights: it may be a cloud model. Pull a local one.")

    def open(self, name: str) -> Source:
        try:
            file = LocalFile(self.path_of(name))
        except MissingFileError as error:
            raise MissingFileError("its blob is missing. Fetch it again with `ollama pull`.") from error
        if name == self.name:
            file.ollama = dict(self._settings())
            file.paths = [self._manifest_path, *(self.path_of(layer.blob) for layer in self._layers)]
        return file

    def _settings(self) -> Iterator[tuple[str, str]]:
        for layer in self._layers:
            if layer.kind in _SETTINGS:
                try:
                    text = self.open(layer.blob).read(0, _LONGEST_TEXT).decode(errors="replace")
                except TensordocError as error:
                    text = f"unknown: {error}"
                yield _SETTINGS[layer.kind], text

    def walk(self) -> list[str]:
        return [self.name, *self._weights[1:]]

    def beside(self, name: str) -> list[str]:
        return list(self._configs) if name == self.name else []

    def declared_shards(self, name: str) -> list[str]:
        return self.walk() if name == self.name else []

    def left_out(self) -> str:
        others = [f"its {layer.kind} ({layer.blob[:19]})" for layer in self.companions]
        return f"This leaves out {wording.some(others)}, in the store's blobs folder." if others else ""

    def path_of(self, name: str) -> str:
        return os.path.join(self._blobs, self._weights[0] if name == self.name else self._configs.get(name, name))

    def identity(self, name: str) -> str:
        return f"{self.name}/{name}"  # Two names may share their weights and differ in their templates.


def stores() -> list[str]:
    """Where Ollama may keep its models, whether or not these folders exist."""
    chosen = os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'")
    return [os.path.expanduser(store) for store in ([chosen] if chosen else _USUAL_STORES)]


def manifests(store: str) -> Iterator[Manifest]:
    top = os.path.join(store, "manifests")
    for folder, _, tags in os.walk(top, followlinks=False):
        model = _short(os.path.relpath(folder, top).replace(os.sep, "/"))
        for tag in sorted(tags):
            if folder != top and not tag.startswith("."):
                yield Manifest(name=f"{model}:{tag}", store=store, path=os.path.join(folder, tag))


def locate(typed: str) -> tuple[Folder, str]:
    """`typed` is what follows ollama://."""
    wanted = _short(typed.strip().strip("/").lower())
    if ":" not in wanted.rpartition("/")[2]:
        wanted += ":latest"
    known = [manifest for store in stores() for manifest in manifests(store)]
    for manifest in known:
        if manifest.name.lower() == wanted:
            return OllamaFolder(manifest), manifest.name
    if not known:
        raise MissingFileError(
            f"found no readable Ollama store with models in {wording.some(stores())}. "
            "Set OLLAMA_MODELS to its folder, or run `ollama pull`."
        )
    names = sorted({manifest.name for manifest in known})
    near = _near(wanted, names)
    hint = f"Did you mean {wording.some(near, 5)}?" if near else f"It has {wording.some(names, 5)}."
    raise MissingFileError(f"Ollama's store has no {wanted}. {hint}")


def _short(name: str) -> str:
    for prefix in _DEFAULT_PREFIXES:
        name = name.removeprefix(prefix)
    return name


def _near(wanted: str, names: list[str]) -> list[str]:
    """By the model alone, since every other :latest would look near."""
    import difflib

    model = wanted.rpartition(":")[0]
    models = {name: name.rpartition(":")[0].lower() for name in names}
    close = difflib.get_close_matches(model, set(models.values()))
    alike = [name for each in close for name in names if models[name] == each]
    return alike + [name for name in names if model in models[name] and name not in alike]
