"""Which files of one folder may be models, and which of them belong together. No header is parsed here."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tensordoc.errors import TensordocError
from tensordoc.formats import recognise, sidecars
from tensordoc.formats.table import DATA_EXTENSIONS, EXTENSIONS, any_of
from tensordoc.loading.configs import CONFIG_FIELDS, rival_extensions
from tensordoc.loading.discover import is_weights, may_be_other_weights
from tensordoc.loading.pieces import UNFINISHED_EXTENSIONS, as_piece
from tensordoc.loading.shards import INDEX_NAME, any_shard
from tensordoc.sources.base import Folder
from tensordoc.sources.local import LocalFolder
from tensordoc.sources.ollama import Manifest, OllamaFolder
from tensordoc.sources.stream import Stream

_RIVAL_EXTENSIONS = rival_extensions(is_preferred=True)
_NAMED_AS_A_MODEL = r"(?:ggml.*|.*model)\.(?:bin|msgpack|ot|pb)"
_UNFINISHED = rf"(.+)(?:{any_of(UNFINISHED_EXTENSIONS)}|-partial)"
_HASH = r"(?:sha256-)?[0-9a-f]{40,64}"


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
    finds, weights, passed_over = [], [], []
    for name in listing:
        if _is_unfinished(name):
            fault = "the download is unfinished. Resume it, or delete this file."
            finds.append(Find(folder=path, names=(name,), location=location, fault=fault))
        elif _may_be_a_model(folder, name):
            weights.append(name)
        elif name.lower().endswith(recognise.OTHER_WEIGHTS) and not name.endswith(DATA_EXTENSIONS):
            passed_over.append(name)

    indexes = [name for name in listing if INDEX_NAME.search(name)]
    sets = list(_indexed(folder, indexes, set(listing), has_weights=bool(weights)))
    taken = {name for names in sets for name in names}
    sets += _by_name(name for name in weights if name not in taken)
    # Whether a config is a model's own depends on whether it has any rival, so a few of them will do.
    rivals = [name for name in weights if name.lower().endswith(_RIVAL_EXTENSIONS)]
    neighbours = (*indexes, *set(CONFIG_FIELDS).intersection(listing), *rivals[:1], *rivals[-1:], *weights[:2])
    finds += [Find(folder=path, names=names, location=location, neighbours=neighbours) for names in sets]
    return finds, [name for name in passed_over if name not in taken]


def finds_of(manifest: Manifest) -> list[Find]:
    """An Ollama model, and then its projector or adapter."""
    find = Find(folder=os.path.dirname(manifest.path), names=(manifest.name,), location="", manifest=manifest)
    try:
        folder = OllamaFolder(manifest)
    except TensordocError as error:
        return [find._replace(fault=str(error))]
    companions = [find._replace(names=(layer.blob,)) for layer in folder.companions]
    return [find._replace(names=tuple(folder.walk())), *companions]


def _is_unfinished(name: str) -> bool:
    found = re.fullmatch(_UNFINISHED, name.lower())
    return bool(found and (found[1].endswith(EXTENSIONS) or re.fullmatch(_HASH, found[1])))


def _may_be_a_model(folder: Folder, name: str) -> bool:
    if name.lower().endswith(recognise.UNREAD_MODELS) or re.fullmatch(_NAMED_AS_A_MODEL, name.lower()):
        return True
    if (piece := as_piece(name)) and piece.whole.lower().endswith(EXTENSIONS):
        return True
    return is_weights(folder, name) or may_be_other_weights(folder, name)


def _indexed(folder: Folder, indexes: list[str], present: set[str], has_weights: bool) -> Iterator[tuple[str, ...]]:
    for name in indexes:
        try:
            shards = {
                file.removeprefix("./") for file in sidecars.parse_index(Stream(folder.open(name))).files.values()
            }
        except TensordocError:
            shards = set()
        # Beside other weights, an index that leads to nothing is left over, or is named in their warnings.
        if shards & present or not has_weights:
            yield (name, *sorted(shards & present))


def _by_name(names: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Numbered shards together, and the pieces of a file that was cut."""
    sets: dict[str, list[str]] = defaultdict(list)
    for name in names:
        piece = as_piece(name)
        sets[piece.before if piece else any_shard(name)].append(name)
    return map(tuple, sets.values())
