"""The names in Ollama's store. Each leads to a manifest of blobs, or to a list with a manifest for each runner."""

import contextlib
import json
import os
import platform
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from tensordoc.distinct import distinct
from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.reading.sources.local import LocalFile

NAME_FOLDERS = ("manifests-v2", "manifests")  # Where both have a name, Ollama takes it from the first.
LONGEST_TEXT = 4 * 2**20
PULL_AGAIN = "Fetch it again with `ollama pull`."
_DEFAULT_PREFIXES = ("registry.ollama.ai/", "ollama.com/", "library/")
_LIST = "application/vnd.ollama.manifest.list.v2+json"
_RUNNERS = ("llamacpp", "ggml", "mlx")  # in Ollama's order of preference, except on Apple silicon
_RUNNERS_ON_APPLE_SILICON = ("mlx", "llamacpp", "ggml")


class ManifestLayer(NamedTuple):
    kind: str  # model, tensor, projector, template, params and so on
    blob: str  # its file's name
    name: str  # of the tensor or JSON file that it was made from, if any

    @property
    def is_weights(self) -> bool:
        return self.kind in ("model", "tensor")


class Manifest(NamedTuple):
    name: str  # smollm2:135m, or smollm2:135m+mlx for a build that is not the preferred one
    store: str
    path: str  # of the name's own file or link
    runner: str = ""  # Only a build from a list has this and what follows.
    position: int | None = None
    other_builds: tuple[str, ...] = ()  # their names

    def blob_path(self, blob: str) -> str:
        return os.path.join(self.store, "blobs", blob)

    def layers(self) -> list[ManifestLayer]:
        with _reading():
            document = _parsed(self.path)
            if self.position is not None:
                document = document["manifests"][self.position]
                if not document.get("layers"):  # A list usually holds only the digests of its manifests.
                    document = _parsed(self.blob_path(_blob_of(document)))
            return [
                ManifestLayer(layer["mediaType"].rpartition(".")[2], _blob_of(layer), str(layer.get("name", "")))
                for layer in document["layers"] or ()
            ]

    def builds(self) -> list["Manifest"]:
        """Returns this manifest or, if it is a list, its builds on this machine, the preferred one first."""
        try:
            with _reading():
                document = _parsed(self.path)
                listed = document["manifests"] if document.get("mediaType") == _LIST else []
                runners = distinct(map(_runner_of, listed), "{}-{}")
        except TensordocError:  # Its layers will say why.
            return [self]
        builds = [self._replace(runner=runner, position=position) for position, runner in enumerate(runners)]
        builds.sort(key=_preference)
        builds = list(filter(_is_pulled, builds)) or builds[:1] or [self]
        names = [self.name, *(f"{self.name}+{build.runner}" for build in builds[1:])]
        return [
            build._replace(name=name, other_builds=tuple(other for other in names if other != name))
            for build, name in zip(builds, names, strict=True)
        ]


def manifests(store: str) -> list[Manifest]:
    """Returns one manifest for each name, without reading any."""
    by_name: dict[str, Manifest] = {}
    for layout in NAME_FOLDERS:
        for manifest in _named_in(store, layout):
            earlier = by_name.get(manifest.name.lower())
            if not (earlier and os.path.exists(earlier.path)):  # An older Ollama may have pruned a link's blob.
                by_name[manifest.name.lower()] = manifest
    return list(by_name.values())


def short_name(name: str) -> str:
    for prefix in _DEFAULT_PREFIXES:
        name = name.removeprefix(prefix)
    return name


def _named_in(store: str, layout: str) -> Iterator[Manifest]:
    top = os.path.join(store, layout)
    for folder, _, tags in os.walk(top, followlinks=False):
        # The colon before a host's port is kept as %3A.
        model = short_name(unquote(os.path.relpath(folder, top).replace(os.sep, "/")))
        for tag in sorted(tags):
            if folder != top and not tag.startswith("."):
                yield Manifest(name=f"{model}:{tag}", store=store, path=os.path.join(folder, tag))


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except MissingFileError as error:
        raise MissingFileError(f"its manifest is missing. {PULL_AGAIN}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise TensordocError(f"its manifest is damaged. {PULL_AGAIN}") from error


def _parsed(path: str) -> Any:
    return json.loads(LocalFile(path).read(0, LONGEST_TEXT))


def _blob_of(entry: dict[str, str]) -> str:
    blob = entry["digest"].replace(":", "-")
    if not re.fullmatch(r"sha256-\w+", blob):
        raise ValueError(blob)
    return blob


def _runner_of(entry: dict[str, str]) -> str:
    """Spells the entry's runner in letters that can stand in a name."""
    return re.sub(r"\W+", "-", entry.get("runner") or "unknown").lower()


def _preference(build: Manifest) -> int:
    is_apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    order = _RUNNERS_ON_APPLE_SILICON if is_apple_silicon else _RUNNERS
    return order.index(build.runner) if build.runner in order else len(order)


def _is_pulled(build: Manifest) -> bool:
    """A list may name builds that were never fetched, and that is no damage."""
    try:
        return any(layer.is_weights and os.path.exists(build.blob_path(layer.blob)) for layer in build.layers())
    except TensordocError as error:
        return not isinstance(error, MissingFileError)
