"""Finding every model in what the user gave, each of them once."""

import os
from collections.abc import Iterable, Iterator

from tensordoc import wording
from tensordoc.errors import MissingFileError, NotAModelError, ServerError, TensordocError
from tensordoc.reading.checkpoint import Checkpoint, noted
from tensordoc.reading.formats import recognise, table
from tensordoc.reading.loading import distcp
from tensordoc.reading.loading.assemble import assemble
from tensordoc.reading.loading.file_kinds import extension_of, is_hidden, select_models
from tensordoc.reading.loading.parsed_files import ParsedFiles, Progress
from tensordoc.reading.loading.pipelines import Pipelines
from tensordoc.reading.loading.sentence_modules import with_sentence_modules
from tensordoc.reading.loading.shards import INDEX_NAME, find_shards
from tensordoc.reading.sources.base import Folder
from tensordoc.reading.sources.locate import locate, without_credentials

Outcome = Checkpoint | TensordocError

_SEE_LIST = "`tensordoc list` finds every format at any depth."


def load(sources: Iterable[str], progress: Progress | None = None) -> Iterator[Outcome]:
    """Returns a Checkpoint for each model, and an error that names the file for each one that cannot be read."""
    seen: set[str] = set()
    for typed in sources:
        shown = without_credentials(typed)
        try:
            folder, name = locate(typed)
            files = ParsedFiles(folder, progress)
            if name is None:
                outcomes = list(_load_folder(files, seen))
                if len(outcomes) == 1 and isinstance(outcomes[0], Checkpoint):
                    outcomes[0] = outcomes[0]._replace(path=shown)
                yield from outcomes
            elif folder.identity(name) not in seen:
                yield noted(load_model(files, name, seen)._replace(path=shown), "left_out", folder.left_out())
        except TensordocError as error:
            yield _named(shown, error)


def load_named(files: ParsedFiles, names: Iterable[str], seen: set[str]) -> dict[str, Outcome]:
    """Each outcome is keyed by the file that led to its model. That model's other shards are passed over."""
    outcomes: dict[str, Outcome] = {}
    for name in names:
        try:
            if files.folder.identity(name) not in seen:
                outcomes[name] = load_model(files, name, seen)
        except TensordocError as error:
            outcomes[name] = _named(files.folder.path_of(name), error)
    # A file of external data, or a sentence-transformers module, may have been tried apart from its model.
    models = {name: each for name, each in outcomes.items() if isinstance(each, Checkpoint)}
    used = {file.name for model in models.values() for file in model.files}
    modules = {file.name for model in models.values() for file in model.files_in_subfolders}
    return {name: each for name, each in outcomes.items() if name not in (modules if name in models else used)}


def _load_folder(files: ParsedFiles, seen: set[str]) -> Iterator[Outcome]:
    folder = files.folder
    listing = sorted((name for name in folder.walk() if not is_hidden(name)), key=wording.natural_key)
    models, others = select_models(folder, listing)
    pipelines = Pipelines(folder, listing)
    models += pipelines.passed_over(models)
    others = [name for name in others if name not in models]
    unreadable = folder.unreadable_subfolders()
    left_out = f"{folder.left_out()} {_SEE_LIST}" if folder.left_out() else ""
    yield from (_named(folder.path_of(name), unreadable[name]) for name in sorted(unreadable))

    files.prefetch(models)
    refusals = [outcome for outcome in map(files.get, models) if isinstance(outcome, ServerError)]
    if refusals and len(refusals) == len(models):
        raise refusals[0]  # A gated repository refuses every file, and once is enough.
    loaded = load_named(files, models, seen)
    outcomes = [loaded[name] for name in listing if name in loaded and not _is_harmless(name, loaded[name], models)]
    if not outcomes and not unreadable and seen.isdisjoint(map(folder.identity, models)):
        raise TensordocError(_why_no_model(listing, left_out))
    checkpoints = [outcome for outcome in outcomes if isinstance(outcome, Checkpoint)]
    first = next(iter(checkpoints), None)
    for outcome in outcomes:
        if first is not None and outcome is first:
            outcome = noted(noted(first, "other_formats", _other_formats(folder, others)), "left_out", left_out)
        yield pipelines.placed(outcome, checkpoints) if isinstance(outcome, Checkpoint) else outcome


def _is_harmless(name: str, outcome: Outcome, models: list[str]) -> bool:
    """An index from an older save, or a pickle of settings, may fail though the folder's models are sound."""
    if isinstance(outcome, MissingFileError) and INDEX_NAME.search(name):
        weights = (other for other in models if not INDEX_NAME.search(other))
        return os.path.dirname(name) in map(os.path.dirname, weights)
    return isinstance(outcome, NotAModelError) and extension_of(name) not in table.PREFERRED_EXTENSIONS


def _why_no_model(listing: list[str], left_out: str) -> str:
    if part := next(filter(distcp.is_slice, listing), None):
        return f"{os.path.dirname(part) or 'this folder'} is {distcp.EXPLANATION}"
    if left_out:
        return f"found no model near the top of this folder. {left_out}"
    cause = f"this folder holds no {table.titles()} model"
    if unused := [name for name in listing if extension_of(name) in recognise.OTHER_WEIGHTS]:
        return f"{cause}, only {wording.some(unused)}. Give one of those by name to learn what it is."
    return f"{cause}. Give a model's file or folder."


def _other_formats(folder: Folder, names: list[str]) -> str:
    if not names:
        return ""
    message = f"The folder also holds {wording.some(names, 5)}. To read another format, name its file."
    return message if folder.remote else f"{message} {_SEE_LIST}"


def load_model(files: ParsedFiles, name: str, seen: set[str]) -> Checkpoint:
    outcome = files.get(name)
    if isinstance(outcome, TensordocError):
        raise outcome
    shards = find_shards(files, name, outcome.content)
    seen.update(map(files.folder.identity, [*shards.names, shards.index_name or name]))
    return with_sentence_modules(files, assemble(files, shards, files.folder.path_of(name)))


def _named(path: str, error: TensordocError) -> TensordocError:
    named = type(error)(str(error), path=path)
    named.__cause__ = error
    return named
