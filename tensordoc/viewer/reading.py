"""Reading the models among dropped files, and passing over the rest."""

import posixpath
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import NotAModelError, TensordocError
from tensordoc.formats import table
from tensordoc.loading.configs import CONFIG_FIELDS
from tensordoc.loading.discover import load_named
from tensordoc.loading.files import ParsedFiles
from tensordoc.loading.selection import is_companion, is_hidden, is_picked_model, select_models
from tensordoc.loading.shards import INDEX_NAME, shard_number
from tensordoc.sources.base import Folder, Source
from tensordoc.sources.dropped import DroppedFolder
from tensordoc.viewer.names import original, own_name
from tensordoc.viewer.rival_configs import pair_configs


class DropResult(NamedTuple):
    checkpoints: list[Checkpoint]
    errors: list[str]
    notice: str  # one quiet line
    folders: frozenset[str]
    wanted: frozenset[str]


def read(dropped: Mapping[str, Source]) -> DropResult:
    names = _names_for_the_loader(dropped)
    files = {names[name]: source for name, source in dropped.items()}
    models = _models_among(DroppedFolder(files))
    folder = DroppedFolder(files)  # A fresh one, to record what the loader alone asks for.
    outcomes = load_named(ParsedFiles(folder), models, seen=set()).values()
    checkpoints = [outcome for outcome in outcomes if isinstance(outcome, Checkpoint)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, TensordocError)]
    if checkpoints:
        failures = [error for error in failures if not isinstance(error, NotAModelError)]
    errors = [str(error) for error in failures]

    damaged = {name for checkpoint in checkpoints for name in _damaged_parts(checkpoint)}
    used = {file.name for checkpoint in checkpoints for file in checkpoint.files}
    used |= {name for name in folder.asked_for if is_companion(name)} | damaged
    used |= {error.path for error in failures}
    checkpoints, considered = pair_configs(checkpoints, dropped)
    unused = [name for name in dropped if names[name] not in used and name not in considered]

    notice = ""
    if not outcomes and any(own_name(name) in CONFIG_FIELDS for name in dropped):
        notice = f"Got {_listed(unused)}. Now drop the model's weights."
    elif not outcomes:
        errors = [f"There is no {table.titles()} model in what you dropped: {_listed(unused)}."]
    elif unused:
        notice = f"Passed over {_listed(unused)}."
    return DropResult(
        checkpoints=checkpoints,
        errors=errors,
        notice=notice,
        folders=frozenset(posixpath.dirname(checkpoint.files[0].name) for checkpoint in checkpoints),
        wanted=frozenset(folder.asked_for - files.keys() | damaged),
    )


def _names_for_the_loader(dropped: Mapping[str, Source]) -> dict[str, str]:
    """Files that are looked for by name lose their copy marks. Of several configs, the first stands for all."""
    copies = Counter(map(original, dropped))
    names, taken = {}, set(dropped)
    for name in dropped:
        plain = original(name)
        is_part = bool(shard_number(plain) or INDEX_NAME.search(plain)) or plain.endswith("data")
        is_looked_for = own_name(name) in CONFIG_FIELDS or (is_part and copies[plain] == 1)
        names[name] = plain if is_looked_for and plain not in taken else name
        taken.add(names[name])
    return names


def _models_among(folder: Folder) -> list[str]:
    """A dropped folder gives the models that it would on the command line."""
    names = folder.walk()
    models = [name for name in names if "/" not in name and is_picked_model(folder, name)]
    in_folders = sorted(name for name in names if "/" in name and not is_hidden(name))
    for _, listing in groupby(in_folders, lambda name: name.partition("/")[0]):
        models += select_models(folder, list(listing))[0]
    # With no model in sight, the loader says what each doubtful file is.
    return sorted(models or [name for name in names if not is_companion(name)], key=wording.natural_key)


def _damaged_parts(checkpoint: Checkpoint) -> list[str]:
    """Shards and data files that a second download may mend."""
    parts = list(checkpoint.unread)
    if len(checkpoint.files) > 1 and any(warning.code == "truncated" for warning in checkpoint.warnings):
        parts += [file.name for file in checkpoint.files]
    return parts


def _listed(names: list[str]) -> str:
    in_order = sorted(names, key=lambda name: (is_hidden(name), wording.natural_key(name)))
    return wording.some([posixpath.basename(name) for name in in_order], 4)
