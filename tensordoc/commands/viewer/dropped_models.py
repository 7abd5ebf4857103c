"""The models in a set of files, and what became of each file."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from tensordoc import wording
from tensordoc.commands.viewer.file_names import copy_mark, original, own_name
from tensordoc.errors import MissingFileError, NotAModelError, TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats import table
from tensordoc.reading.loading.configs import CONFIG_FIELDS
from tensordoc.reading.loading.discover import load_named
from tensordoc.reading.loading.file_kinds import FileKind, is_companion, is_hidden, is_named_as_weights, kind_of
from tensordoc.reading.loading.parsed_files import ParsedFiles
from tensordoc.reading.loading.shards import INDEX_NAME, shard_number
from tensordoc.reading.sources.base import Folder, Source
from tensordoc.reading.sources.dropped import DroppedFolder
from tensordoc.verdicts.checks.foreign_configs import contradiction
from tensordoc.weights.ranges import is_whole


class Verdict(NamedTuple):
    state: Literal["used", "unused", "damaged", "refused"]
    note: str = ""
    weights: bool = False  # It is a file of a model, or was meant to be.


Reading = tuple[list[Checkpoint], dict[str, Verdict]]
_WEIGHTS = (FileKind.PREFERRED, FileKind.OTHER_FORMAT, FileKind.PIECE, FileKind.UNFINISHED)
_DAMAGED = "it is damaged, as the report explains."
_TWICE = Verdict("refused", "not used, because two files came with this name. Drop the one that belongs.")


def read(dropped: Mapping[str, Source], later: Collection[str] = ()) -> Reading:
    """A file in `later` replaces any other of its name, which then gets no verdict."""
    names: dict[str, str] = {}  # by place
    namesakes: dict[str, Verdict] = {}
    for place, copies in _places(dropped).items():
        chosen = [name for name in copies if name in later] or copies
        if len(chosen) == 1:
            names[place] = chosen[0]
        else:
            namesakes |= dict.fromkeys(chosen, _TWICE)
    files = {place: dropped[name] for place, name in names.items()}
    models, verdicts = _load(files, picked={place for place, name in names.items() if "/" not in name})
    for file_name in CONFIG_FIELDS:
        models = _without_foreign(file_name, models, verdicts)
    by_name = {name: verdicts.get(place) or _unused(name, models) for place, name in names.items()}
    return models, namesakes | by_name


def _places(names: Collection[str]) -> dict[str, list[str]]:
    """Returns the paths that the loader will see, each with the files that claim it.

    The loader finds configs, shards and data by name, so they lose a browser's "(1)". A file that came without a
    folder is put in the one that holds the models.
    """
    wholes = [name for name in names if "/" in name or not shard_number(original(name))]
    folders = [posixpath.dirname(name).lstrip("/") for name in wholes if is_named_as_weights(name)]
    home = posixpath.commonpath(folders or [""])
    places = defaultdict(list)
    for name in names:
        plain = original(name)
        is_part = shard_number(plain) or INDEX_NAME.search(plain) or plain.endswith("data")
        place = plain if is_part or own_name(name) in CONFIG_FIELDS else name
        places[place if "/" in name else posixpath.join(home, place)].append(name)
    return places


def _load(files: Mapping[str, Source], picked: set[str]) -> Reading:
    folder = DroppedFolder(files)
    outcomes = load_named(ParsedFiles(folder), _possible_models(DroppedFolder(files), picked), seen=set())
    models = [outcome for outcome in outcomes.values() if isinstance(outcome, Checkpoint)]
    verdicts = {name: Verdict("used") for name in folder.asked_for if is_companion(name)}
    for name, outcome in outcomes.items():
        if isinstance(outcome, TensordocError):
            is_weights = kind_of(folder, name) in (*_WEIGHTS, FileKind.UNREAD_MODEL)
            # An index or a file of data is kept, since its model may come later.
            is_harmless = not is_weights or (models and isinstance(outcome, NotAModelError | MissingFileError))
            verdicts[name] = Verdict("unused" if is_harmless else "refused", outcome.cause, weights=not is_harmless)
    for model in models:
        verdicts |= {file.name: Verdict("used", weights=True) for file in model.files}
        damaged = set(model.unread)
        if any(warning.code == "truncated" for warning in model.warnings):
            damaged |= {model.files[tensor.file].name for tensor in model.tensors if not is_whole(model, tensor)}
        verdicts |= {name: Verdict("damaged", _DAMAGED, weights=not is_companion(name)) for name in damaged}
    return sorted(models, key=lambda model: wording.natural_key(model.files[0].name)), verdicts


def _possible_models(folder: Folder, picked: set[str]) -> list[str]:
    """Lists the files that may be models, with indexes first.

    A file `picked` outside any folder is tried whatever its name, so that it gets a cause.
    """
    names = sorted(name for name in folder.walk() if not is_hidden(name))
    kinds = {name: kind_of(folder, name) for name in names if not is_companion(name)}
    wanted = {name for name in picked if kinds.get(name) is not FileKind.TRAINER_STATE}
    likely = [name for name, kind in kinds.items() if kind in _WEIGHTS or name in wanted]
    return [name for name in names if INDEX_NAME.search(name)] + (likely or list(kinds))


def _without_foreign(file_name: str, models: list[Checkpoint], verdicts: dict[str, Verdict]) -> list[Checkpoint]:
    """The loader hands out configs by name alone. This takes back those that may not be their model's."""
    field = CONFIG_FIELDS[file_name]
    owners: dict[str, dict[str, str]] = defaultdict(dict)  # each config's models, with their objections
    for model in (model for model in models if getattr(model, field)):
        folder = posixpath.dirname(model.files[0].name)
        beside, above = (posixpath.join(each, file_name) for each in (folder, posixpath.dirname(folder)))
        owners[beside if beside in verdicts else above][model.files[0].name] = contradiction(model, field)

    refused = set()
    for place, faults in owners.items():
        fitting = [name for name, fault in faults.items() if not fault]
        # model.safetensors and model.onnx may share a config, but "model (1).safetensors" is another model.
        if len(set(map(copy_mark, fitting))) > 1:
            faults |= dict.fromkeys(fitting, "It cannot be told which of the models it describes.")
        if all(faults.values()):
            verdicts[place] = Verdict("refused", f"not applied to {min(faults)}. {faults[min(faults)]}")
        refused |= {name for name, fault in faults.items() if fault}
    absent: dict[str, Any] = {field: Checkpoint._field_defaults[field]}
    return [model._replace(**absent) if model.files[0].name in refused else model for model in models]


def _unused(name: str, models: list[Checkpoint]) -> Verdict:
    if own_name(name) not in CONFIG_FIELDS:
        return Verdict("unused", f"it is not a {table.titles()} model, and no model here draws on it.")
    if not models:
        return Verdict("unused", "it waits for its model's weights.")
    if not any(model.traits.uses_configs for model in models):
        return Verdict("unused", "a GGUF model takes no config.")
    return Verdict("unused", "it cannot be told which model it describes, if any.")
