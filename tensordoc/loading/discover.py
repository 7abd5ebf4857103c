"""Finding every model in what the user gave, each of them once."""

import os
import re
from collections.abc import Iterable, Iterator

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import MissingFileError, NotAModelError, ServerError, TensordocError, UnreadableError
from tensordoc.formats import recognise, table
from tensordoc.formats.table import EXTENSIONS, PREFERRED_EXTENSIONS, VAGUE_FORMATS
from tensordoc.loading.assemble import assemble
from tensordoc.loading.files import Files, Progress
from tensordoc.loading.pieces import as_piece
from tensordoc.loading.shards import INDEX_NAME, find_shards, is_preferred_index
from tensordoc.model import Finding
from tensordoc.sources.base import Folder
from tensordoc.sources.locate import locate, without_credentials

Outcome = Checkpoint | TensordocError

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]*$")
_TRAINER_STATE = r"(?:training_args|optimizer|scheduler|scaler|rng_state|random_states)(?:_\d+)?(?:\.\w+)+$"
_MOST_GUESSES = 16
_SEE_LIST = "`tensordoc list` finds every format at any depth."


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
                checkpoint = load_model(Files(folder, progress), name, shown, seen)
                yield _noted(checkpoint, "left_out", folder.left_out())
        except TensordocError as error:
            yield _named(shown, error)


def load_given(folder: Folder) -> Iterator[Outcome]:
    """Like `load`, for files that the user picked one by one. Configs among them go with the weights."""
    files, seen = Files(folder), set[str]()
    names = [name for name in folder.walk() if _extension(name) != ".json" or INDEX_NAME.search(name)]
    outcomes: dict[str, Outcome] = {}
    for name in sorted(names or folder.walk(), key=wording.natural_key):
        try:
            if folder.identity(name) not in seen:
                outcomes[name] = load_model(files, name, name, seen)
        except TensordocError as error:
            outcomes[name] = _named(name, error)
    # A file of external data may have been tried before the model that names it.
    used = {file.name for outcome in outcomes.values() if isinstance(outcome, Checkpoint) for file in outcome.files}
    return (outcome for name, outcome in outcomes.items() if isinstance(outcome, Checkpoint) or name not in used)


def _load_folder(files: Files, seen: set[str]) -> Iterator[Outcome]:
    folder = files.folder
    listing = sorted((name for name in folder.walk() if "/." not in f"/{name}"), key=wording.natural_key)
    indexes = [name for name in listing if INDEX_NAME.search(name) and is_preferred_index(name)]
    weights = [name for name in listing if is_weights(folder, name)]
    chosen = set(weights)
    others = [name for name in listing if name not in chosen and may_be_other_weights(folder, name)]
    if not weights and (others or not indexes):
        indexes = [name for name in listing if INDEX_NAME.search(name) and not is_preferred_index(name)]
        weights, others = others or _first_pieces(listing) or _remote_guesses(folder, listing), []
    unreadable = folder.unreadable_subfolders()
    left_out = f"{folder.left_out()} {_SEE_LIST}" if folder.left_out() else ""
    yield from (_named(folder.path_of(name), unreadable[name]) for name in sorted(unreadable))

    outcomes = _load_all(files, indexes, weights, seen)
    if not outcomes and not unreadable and not any(folder.identity(name) in seen for name in indexes + weights):
        unused = [name for name in listing if _extension(name) in recognise.OTHER_WEIGHTS]
        found = f", only {wording.some(unused)}" if unused else ""
        remedy = "Give one of those by name to learn what it is." if unused else "Give a model's file or folder."
        if left_out:
            raise TensordocError(f"found no model near the top of this folder. {left_out}")
        raise TensordocError(f"this folder holds no {table.titles()} model{found}. {remedy}")
    first = next((outcome for outcome in outcomes if isinstance(outcome, Checkpoint)), None)
    for outcome in outcomes:
        if first is not None and outcome is first:
            outcome = _noted(_noted(first, "other_formats", _other_formats(folder, others)), "left_out", left_out)
        yield outcome


def _other_formats(folder: Folder, names: list[str]) -> str:
    if not names:
        return ""
    message = f"The folder also holds {wording.some(names, 5)}. To read another format, name its file."
    return message if folder.remote else f"{message} {_SEE_LIST}"


def _noted(checkpoint: Checkpoint, code: str, message: str) -> Checkpoint:
    return checkpoint._replace(notes=(*checkpoint.notes, Finding(code, message))) if message else checkpoint


def _load_all(files: Files, indexes: list[str], weights: list[str], seen: set[str]) -> list[Outcome]:
    folder = files.folder
    files.prefetch(indexes + weights)
    refusals = [outcome for name in indexes + weights if isinstance(outcome := files.get(name), ServerError)]
    if refusals and len(refusals) == len(indexes + weights):
        raise refusals[0]  # A gated repository refuses every file, and once is enough.
    outcomes: dict[str, Outcome] = {}
    for name in indexes + weights:
        if folder.identity(name) in seen:
            continue
        try:
            outcomes[name] = load_model(files, name, folder.path_of(name), seen)
        except TensordocError as error:
            has_successor = any(os.path.dirname(other) == os.path.dirname(name) for other in weights)
            is_leftover_index = has_successor and name in indexes and isinstance(error, MissingFileError)
            is_bystander = isinstance(error, NotAModelError) and _extension(name) not in PREFERRED_EXTENSIONS
            if not (is_leftover_index or is_bystander):
                outcomes[name] = _named(folder.path_of(name), error)
    return [outcomes[name] for name in sorted(outcomes, key=wording.natural_key)]


def load_model(files: Files, name: str, path: str, seen: set[str]) -> Checkpoint:
    outcome = files.get(name)
    if isinstance(outcome, TensordocError):
        raise outcome
    shards = find_shards(files, name, outcome.content)
    seen.update(map(files.folder.identity, [*shards.names, shards.index_name or name]))
    return assemble(files, shards, path)


def is_weights(folder: Folder, name: str) -> bool:
    extension = _extension(name)
    if extension in PREFERRED_EXTENSIONS:
        return True
    if folder.remote or (extension and extension not in recognise.OTHER_WEIGHTS):
        return False
    try:
        return recognise.holds_weights(folder.open(name))  # Ollama's blobs have no extension.
    except UnreadableError:
        return True  # It may be a model, so its error is reported.
    except TensordocError:
        return False


def is_trainer_state(own_name: str) -> bool:
    """What trainers save beside a model."""
    return re.match(_TRAINER_STATE, own_name.lower()) is not None


def may_be_other_weights(folder: Folder, name: str) -> bool:
    own_name = name.rpartition("/")[2].lower()
    if not own_name.endswith(EXTENSIONS) or is_trainer_state(own_name):
        return False
    # Where anything may have the extension, the name or the first bytes must say more.
    vague = VAGUE_FORMATS.get(_extension(own_name))
    if vague is None or (vague.telling_name and re.search(vague.telling_name, own_name)):
        return True
    try:
        return not folder.remote and recognise.format_of(folder.open(name)) is not None
    except TensordocError:
        return False


def _first_pieces(listing: list[str]) -> list[str]:
    pieces = {name: piece for name in listing if (piece := as_piece(name))}
    return [name for name, piece in pieces.items() if piece.is_first and piece.whole.lower().endswith(EXTENSIONS)]


def _remote_guesses(folder: Folder, listing: list[str]) -> list[str]:
    """Each costs a request, so these are tried only where nothing else is."""
    vague = [name for name in listing if _extension(name) in VAGUE_FORMATS]
    return vague[:_MOST_GUESSES] if folder.remote else []


def _extension(name: str) -> str:
    match = _EXTENSION.search(os.path.basename(name))
    return match[0].lower() if match else ""


def _named(path: str, error: TensordocError) -> TensordocError:
    named = type(error)(str(error), path=path)
    named.__cause__ = error
    return named
