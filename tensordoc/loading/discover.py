"""Finding every model in what the user gave, each of them once."""

import os
import re
from collections.abc import Iterable, Iterator

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import MissingFileError, ServerError, TensordocError, UnreadableError
from tensordoc.formats import recognise
from tensordoc.formats.table import EXTENSIONS
from tensordoc.loading.assemble import assemble
from tensordoc.loading.files import Files, Progress
from tensordoc.loading.shards import INDEX_NAME, find_shards
from tensordoc.sources.base import Folder
from tensordoc.sources.locate import locate, without_credentials

Outcome = Checkpoint | TensordocError

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]*$")


def load(sources: Iterable[str], progress: Progress | None = None) -> Iterator[Outcome]:
    """A Checkpoint for each model, and an error that names the file for each one that cannot be read."""
    seen: set[str] = set()
    for typed in sources:
        shown = without_credentials(typed)
        try:
            folder, name = locate(typed)
            if name is None:
                outcomes = list(_load_folder(Files(folder, progress), seen))
                if len(outcomes) == 1 and isinstance(outcomes[0], Checkpoint):
                    outcomes[0] = outcomes[0]._replace(path=shown)
                yield from outcomes
            elif folder.identity(name) not in seen:
                yield _load_model(Files(folder, progress), name, shown, seen)
        except TensordocError as error:
            yield _named(shown, error)


def load_given(folder: Folder) -> Iterator[Outcome]:
    """Like `load`, for files that the user picked one by one. Configs among them go with the weights."""
    files, seen = Files(folder), set[str]()
    names = [name for name in folder.walk() if _extension(name) != ".json" or INDEX_NAME.search(name)]
    for name in sorted(names or folder.walk(), key=wording.natural_key):
        try:
            if folder.identity(name) not in seen:
                yield _load_model(files, name, name, seen)
        except TensordocError as error:
            yield _named(name, error)


def _load_folder(files: Files, seen: set[str]) -> Iterator[Outcome]:
    folder = files.folder
    listing = sorted((name for name in folder.walk() if "/." not in f"/{name}"), key=wording.natural_key)
    indexes = [name for name in listing if INDEX_NAME.search(name)]
    weights = [name for name in listing if _is_weights(folder, name)]
    unreadable = folder.unreadable_subfolders()
    yield from (_named(folder.path_of(name), unreadable[name]) for name in sorted(unreadable))
    if not indexes and not weights:
        if unreadable:
            return
        others = [name for name in listing if _extension(name) in recognise.OTHER_WEIGHTS]
        found = f", only {wording.some(others)}, which tensordoc does not read" if others else ""
        raise TensordocError(
            f"this folder holds no GGUF or safetensors model{found}. Give a model's file or folder."
        )

    files.prefetch(indexes + weights)
    refusals = [outcome for name in indexes + weights if isinstance(outcome := files.get(name), ServerError)]
    if len(refusals) == len(indexes + weights):  # A gated repository refuses every file, and once is enough.
        raise refusals[0]
    outcomes: dict[str, Outcome] = {}
    for name in indexes + weights:
        if folder.identity(name) in seen:
            continue
        try:
            outcomes[name] = _load_model(files, name, folder.path_of(name), seen)
        except TensordocError as error:
            has_successor = any(os.path.dirname(other) == os.path.dirname(name) for other in weights)
            is_leftover_index = has_successor and name in indexes and isinstance(error, MissingFileError)
            if not is_leftover_index:
                outcomes[name] = _named(folder.path_of(name), error)
    yield from (outcomes[name] for name in sorted(outcomes, key=wording.natural_key))


def _load_model(files: Files, name: str, path: str, seen: set[str]) -> Checkpoint:
    outcome = files.get(name)
    if isinstance(outcome, TensordocError):
        raise outcome
    shards = find_shards(files, name, outcome.content)
    seen.update(map(files.folder.identity, [*shards.names, shards.index_name or name]))
    return assemble(files, shards, path)


def _is_weights(folder: Folder, name: str) -> bool:
    extension = _extension(name)
    if extension in EXTENSIONS:
        return True
    if folder.remote or (extension and extension not in recognise.OTHER_WEIGHTS):
        return False
    try:
        return recognise.holds_weights(folder.open(name))  # Ollama's blobs have no extension.
    except UnreadableError:
        return True  # It may be a model, so its error is reported.
    except TensordocError:
        return False


def _extension(name: str) -> str:
    match = _EXTENSION.search(os.path.basename(name))
    return match[0].lower() if match else ""


def _named(path: str, error: TensordocError) -> TensordocError:
    return type(error)(f"{path}: {error}")
