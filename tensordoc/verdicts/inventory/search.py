"""Walking folders to any depth, each of them once."""

import os
import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.reading.formats import sidecars
from tensordoc.reading.sources.local import SKIPPED_FOLDERS, LocalFolder, explain
from tensordoc.reading.sources.ollama_manifests import NAME_FOLDERS, manifests
from tensordoc.reading.sources.stream import Stream
from tensordoc.verdicts.inventory.candidates import Candidate, candidates_in, candidates_of
from tensordoc.verdicts.inventory.stores import SearchPlace

_BOOKKEEPING = {"__pycache__", ".no_exist", ".locks"}  # These hold no weights, so they go unmentioned.
_UNSEARCHED = {".git", *SKIPPED_FOLDERS}
_BLOBS = r"[/\\]blobs(?:[/\\][0-9a-f]{2})?$"  # The Hub's cache spreads shared blobs over folders such as blobs/c6.
_PIPELINE_INDEX = "model_index.json"


class _Visit(NamedTuple):
    """A visit is a folder that is still to be searched."""

    path: str
    location: str  # from the place that was searched, with a slash at its end
    pipeline: str = ""  # the folder of the pipeline that it is a component of


class Search:
    def __init__(self, places: Sequence[SearchPlace]) -> None:
        self.candidates: list[Candidate] = []
        self.passed_over: list[str] = []  # files that hold no model
        self.unsearched: list[str] = []  # folders of programs and of the system
        self._visited: set[str] = set()
        self._blobs: list[Candidate] = []
        waiting: deque[_Visit] = deque()
        links: deque[_Visit] = deque()
        for place in places:
            if os.path.isdir(place.path):
                waiting.append(_Visit(path=place.path, location=f"{place.label}/" if len(places) > 1 else ""))
            elif place.exists:
                self.candidates += _candidates_with(place.path, place.label[: place.label.rfind("/") + 1])
        # Links come last, so that a folder is met under its own name if it is met at all.
        while waiting or links:
            visit = waiting.popleft() if waiting else links.popleft()
            for subfolder in self._visit(*visit):
                queue = links if os.path.islink(subfolder.path) else waiting
                queue.append(subfolder)
        self._add_unnamed_blobs()

    def _visit(self, path: str, location: str, pipeline: str) -> list[_Visit]:
        """Returns the subfolders that are still to be searched."""
        real = os.path.realpath(path)
        if real in self._visited and not pipeline:  # Pipelines may share a component.
            return []
        self._visited.add(real)
        try:
            with os.scandir(path) as listing:
                is_folder = {entry.name: _is_folder(entry) for entry in listing if not entry.name.startswith("._")}
        except OSError as error:
            self.candidates.append(Candidate(path, ("",), location, fault=str(explain(error))))
            return []
        names = sorted(is_folder, key=wording.natural_key)
        found, passed_over = candidates_in(path, location, [name for name in names if not is_folder[name]])
        self.passed_over += [location + name for name in passed_over]
        kept_in = self._blobs if re.search(_BLOBS, real) else self.candidates
        kept_in += [candidate._replace(pipeline=pipeline) for candidate in found]

        folders = [name for name in names if is_folder[name] and name not in _BOOKKEEPING]
        self.unsearched += [location + name for name in folders if name in _UNSEARCHED]
        if "blobs" in folders:
            for manifest in manifests(path):
                for build in manifest.builds():
                    self.candidates += candidates_of(build, location)
            folders = [name for name in folders if name not in NAME_FOLDERS]  # A tag may end in .gguf.
        components = _components(path, folders) if _PIPELINE_INDEX in is_folder and not pipeline else []
        return [
            _Visit(os.path.join(path, name), f"{location}{name}/", pipeline=path if name in components else "")
            for name in folders
            if name not in _UNSEARCHED
        ]

    def _add_unnamed_blobs(self) -> None:
        """Blobs that no manifest or snapshot leads to still take space, so they are listed too."""
        if self._blobs:
            named = {os.path.realpath(path) for candidate in self.candidates for path in candidate.paths()}
            blobs = {os.path.realpath(blob.paths()[0]): blob for blob in self._blobs}
            self.candidates += [blob for path, blob in blobs.items() if path not in named]


def _candidates_with(file: str, location: str) -> list[Candidate]:
    """Finds the models that a file belongs to, when it was given in place of a folder."""
    folder, name = os.path.split(file)
    beside, _ = candidates_in(folder, location, sorted(LocalFolder(folder).beside(name) or ()))
    return [candidate for candidate in beside if name in candidate.names] or [Candidate(folder, (name,), location)]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads to itself
        return False


def _components(path: str, folders: list[str]) -> list[str]:
    try:
        declared = sidecars.read_json(Stream(LocalFolder(path).open(_PIPELINE_INDEX)))
        return [name for name in folders if name in declared] or folders
    except TensordocError:
        return folders
