"""The sets of files that the search takes for models, before any header is parsed."""

import os
from typing import NamedTuple

from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.table import DATA_EXTENSIONS
from tensordoc.reading.loading.configs import SIDECAR_NAMES, rival_extensions
from tensordoc.reading.loading.discover import load_model
from tensordoc.reading.loading.file_kinds import FileKind, file_sets, kind_of
from tensordoc.reading.loading.parsed_files import ParsedFiles
from tensordoc.reading.loading.sentence_modules import MODULE_LIST, TRANSFORMER_CONFIG
from tensordoc.reading.sources.base import Folder
from tensordoc.reading.sources.local import LocalFolder
from tensordoc.reading.sources.ollama import OllamaFolder
from tensordoc.reading.sources.ollama_manifests import Manifest

_RIVAL_EXTENSIONS = rival_extensions(is_preferred=True)
_WEIGHTS = (FileKind.PREFERRED, FileKind.OTHER_FORMAT, FileKind.PIECE, FileKind.UNREAD_MODEL)
_PASSED_OVER = (FileKind.TRAINER_STATE, FileKind.DOUBTFUL)
_SIDECARS = {*SIDECAR_NAMES, MODULE_LIST, TRANSFORMER_CONFIG}
_UNFINISHED = "the download is unfinished. Resume it, or delete this file."


class Candidate(NamedTuple):
    """A candidate is a set of files that may be one model.

    It holds plain values, since it is sent to another process.
    """

    folder: str
    names: tuple[str, ...]  # the file to open, and then the other files of the same model
    location: str = ""  # of the folder, from the place that was searched, with a slash at its end
    neighbours: tuple[str, ...] = ()
    manifest: Manifest | None = None
    fault: str = ""  # why it cannot be read, where that is known already
    pipeline: str = ""  # the folder of the pipeline that it is a component of
    is_draft: bool = False  # a second, small model that Ollama keeps with the first to speed it up

    def open_folder(self) -> Folder:
        if self.manifest:
            return OllamaFolder(self.manifest)
        # Only the files that bear on this model are listed, or a folder's cost would grow with its square.
        return LocalFolder(self.folder, [*self.names, *self.neighbours])

    def paths(self) -> list[str]:
        if self.manifest and self.fault:
            return [self.manifest.path]
        return list(map(self.open_folder().path_of, self.names))

    def starting_with(self, name: str) -> "Candidate":
        return self._replace(names=tuple(dict.fromkeys((name, *self.names))))

    def load(self) -> Checkpoint:
        if self.fault:
            raise TensordocError(self.fault)
        return load_model(ParsedFiles(self.open_folder()), self.names[0], seen=set())


def candidates_in(path: str, location: str, listing: list[str]) -> tuple[list[Candidate], list[str]]:
    """Returns the candidates, and the files that have an extension of weights but are taken for something else."""
    folder = LocalFolder(path)
    kinds = {name: kind_of(folder, name) for name in listing}
    weights = [name for name in listing if kinds[name] in _WEIGHTS]
    indexes = [name for name in listing if kinds[name] is FileKind.INDEX]
    unfinished = [name for name in listing if kinds[name] is FileKind.UNFINISHED]
    candidates = [Candidate(path, (name,), location, fault=_UNFINISHED) for name in unfinished]
    # The loader only asks whether any other model might own the folder's config, so a few of them will do.
    rivals = [name for name in weights if name.lower().endswith(_RIVAL_EXTENSIONS)]
    neighbours = (
        *indexes,
        *(name for name in listing if name.lower() in _SIDECARS),
        *rivals[:1],
        *rivals[-1:],
        *weights[:2],
    )
    for names in file_sets(folder, indexes, weights, listing):
        candidates.append(Candidate(path, tuple(names), location, neighbours))
    taken = {name for candidate in candidates for name in candidate.names}
    passed_over = [name for name in listing if kinds[name] in _PASSED_OVER and name not in taken]
    return candidates, [name for name in passed_over if not name.endswith(DATA_EXTENSIONS)]


def candidates_of(manifest: Manifest, location: str) -> list[Candidate]:
    """Returns an Ollama model, and then its projector, adapter or draft model."""
    candidate = Candidate(os.path.dirname(manifest.path), (manifest.name,), location, manifest=manifest)
    try:
        folder = OllamaFolder(manifest)
    except TensordocError as error:
        return [candidate._replace(fault=str(error))]
    companions = [
        candidate._replace(names=(layer.blob,), is_draft=layer.kind == "draft") for layer in folder.companions
    ]
    return [candidate._replace(names=tuple(folder.walk())), *companions]
