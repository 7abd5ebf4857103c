"""Which files of one folder may be models, and which of them belong together. No header is parsed here."""

import os
from typing import NamedTuple

from tensordoc.errors import TensordocError
from tensordoc.formats.table import DATA_EXTENSIONS
from tensordoc.loading.configs import CONFIG_FIELDS, rival_extensions
from tensordoc.loading.selection import FileKind, file_sets, kind_of
from tensordoc.sources.base import Folder
from tensordoc.sources.local import LocalFolder
from tensordoc.sources.ollama import Manifest, OllamaFolder

_RIVAL_EXTENSIONS = rival_extensions(is_preferred=True)
_WEIGHTS = (FileKind.PREFERRED, FileKind.OTHER_FORMAT, FileKind.PIECE, FileKind.UNREAD_MODEL)
_PASSED_OVER = (FileKind.TRAINER_STATE, FileKind.DOUBTFUL)
_UNFINISHED = "the download is unfinished. Resume it, or delete this file."


class Find(NamedTuple):
    """What may be one model. It holds plain values, since it is sent to another process."""

    folder: str
    names: tuple[str, ...]  # the file to open, and then the other files of the same model
    location: str  # of the folder, from the place that was searched, with a slash at its end
    neighbours: tuple[str, ...] = ()
    manifest: Manifest | None = None
    fault: str = ""  # why it cannot be read, where that is known already
    pipeline: str = ""  # the folder of the pipeline that it is a component of

    def open_folder(self) -> Folder:
        if self.manifest:
            return OllamaFolder(self.manifest)
        return _NarrowFolder(self.folder, [*self.names, *self.neighbours])


class _NarrowFolder(LocalFolder):
    """Shows a model only the files that bear on it, so that a folder's cost does not grow with its square."""

    def __init__(self, path: str, listing: list[str]) -> None:
        super().__init__(path)
        self._listings[""] = listing


def finds_in(path: str, location: str, listing: list[str]) -> tuple[list[Find], list[str]]:
    """Also names the files that have an extension of weights and are taken for something else."""
    folder = LocalFolder(path)
    kinds = {name: kind_of(folder, name) for name in listing}
    weights = [name for name in listing if kinds[name] in _WEIGHTS]
    indexes = [name for name in listing if kinds[name] is FileKind.INDEX]
    unfinished = [name for name in listing if kinds[name] is FileKind.UNFINISHED]
    finds = [Find(path, (name,), location, fault=_UNFINISHED) for name in unfinished]
    # Whether a config is a model's own depends on whether it has any rival, so a few of them will do.
    rivals = [name for name in weights if name.lower().endswith(_RIVAL_EXTENSIONS)]
    neighbours = (*indexes, *set(CONFIG_FIELDS).intersection(listing), *rivals[:1], *rivals[-1:], *weights[:2])
    finds += [
        Find(path, tuple(names), location, neighbours) for names in file_sets(folder, indexes, weights, listing)
    ]
    taken = {name for find in finds for name in find.names}
    passed_over = [name for name in listing if kinds[name] in _PASSED_OVER and name not in taken]
    return finds, [name for name in passed_over if not name.endswith(DATA_EXTENSIONS)]


def finds_of(manifest: Manifest) -> list[Find]:
    """An Ollama model, and then its projector or adapter."""
    find = Find(folder=os.path.dirname(manifest.path), names=(manifest.name,), location="", manifest=manifest)
    try:
        folder = OllamaFolder(manifest)
    except TensordocError as error:
        return [find._replace(fault=str(error))]
    companions = [find._replace(names=(layer.blob,)) for layer in folder.companions]
    return [find._replace(names=tuple(folder.walk())), *companions]
