"""Ollama's store on this machine, where a manifest for each name lists blobs that are named by their hash."""

import os
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.reading.sources.base import Folder, Source
from tensordoc.reading.sources.local import LocalFile
from tensordoc.reading.sources.ollama_manifests import LONGEST_TEXT, PULL_AGAIN, Manifest, manifests, short_name

_USUAL_STORES = ("~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models")
_COMPANIONS = ("projector", "adapter", "draft")
_SETTINGS = {"template": "template", "params": "parameters", "system": "system"}  # by kind of layer


class OllamaFolder(Folder):
    """This holds one model's blobs. Its weights go by the model's name, its configs by theirs, the rest by hash."""

    def __init__(self, manifest: Manifest) -> None:
        self.name, self._manifest = manifest.name, manifest
        self._layers = manifest.layers()
        self._weights = [layer.blob for layer in self._layers if layer.is_weights]
        self.companions = [layer for layer in self._layers if layer.kind in _COMPANIONS]
        self.setting_layers = [layer for layer in self._layers if layer.kind in (*_SETTINGS, "messages", "json")]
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
            raise MissingFileError(f"its blob is missing. {PULL_AGAIN}") from error
        if name == self.name:
            file.ollama = dict(self._settings())
            file.paths = [self._manifest.path, *(self.path_of(layer.blob) for layer in self._layers)]
        return file

    def _settings(self) -> Iterator[tuple[str, str]]:
        for layer in self._layers:
            if layer.kind in _SETTINGS:
                try:
                    text = self.open(layer.blob).read(0, LONGEST_TEXT).decode(errors="replace")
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
        sentences = [f"This leaves out {wording.some(others)}, in the store's blobs folder."] if others else []
        if builds := [f"ollama://{name}" for name in self._manifest.other_builds]:
            sentences.append(
                f"This is the {self._manifest.runner} build. The store also has {wording.some(builds)}."
            )
        return " ".join(sentences)

    def path_of(self, name: str) -> str:
        return self._manifest.blob_path(self._weights[0] if name == self.name else self._configs.get(name, name))

    def identity(self, name: str) -> str:
        return f"{self.name}/{name}"  # Two names may share their weights and differ in their templates.


def stores() -> list[str]:
    """Lists the folders where Ollama may keep its models, whether or not they exist."""
    chosen = os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'")
    return [os.path.expanduser(store) for store in ([chosen] if chosen else _USUAL_STORES)]


def locate(typed: str) -> tuple[Folder, str]:
    """`typed` is what follows ollama://."""
    wanted, _, runner = short_name(typed.strip().strip("/").lower()).partition("+")
    if ":" not in wanted.rpartition("/")[2]:
        wanted += ":latest"
    known = [manifest for store in stores() for manifest in manifests(store)]
    for manifest in known:
        if manifest.name.lower() == wanted:
            build = _build_for(runner, manifest)
            return OllamaFolder(build), build.name
    if not known:
        raise MissingFileError(
            f"found no readable Ollama store with models in {wording.some(stores())}. "
            "Set OLLAMA_MODELS to its folder, or run `ollama pull`."
        )
    names = sorted({manifest.name for manifest in known})
    near = _near(wanted, names)
    hint = f"Did you mean {wording.some(near, 5)}?" if near else f"It has {wording.some(names, 5)}."
    raise MissingFileError(f"Ollama's store has no {wanted}. {hint}")


def _build_for(runner: str, manifest: Manifest) -> Manifest:
    builds = manifest.builds()
    for build in builds:
        if runner in ("", build.runner):
            return build
    names = wording.some([build.name for build in builds])
    raise MissingFileError(f"Ollama's store lists no {runner} build of it that is on this machine. It has {names}.")


def _near(wanted: str, names: list[str]) -> list[str]:
    """Names are compared without their tags, since every other :latest would look near."""
    import difflib

    model = wanted.rpartition(":")[0]
    models = {name: name.rpartition(":")[0].lower() for name in names}
    close = difflib.get_close_matches(model, set(models.values()))
    alike = [name for each in close for name in names if models[name] == each]
    return alike + [name for name in names if model in models[name] and name not in alike]
