"""Reading the models among dropped files, and passing over the rest."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import NotAModelError, TensordocError
from tensordoc.formats import recognise, table
from tensordoc.formats.table import PREFERRED_EXTENSIONS
from tensordoc.loading.configs import CONFIG_FIELDS
from tensordoc.loading.discover import is_trainer_state, load_given
from tensordoc.loading.shards import INDEX_NAME, is_preferred_index, shard_number
from tensordoc.sources.base import Source
from tensordoc.sources.dropped import SortedFolder
from tensordoc.viewer.names import is_hidden, is_named_as_weights, original, own_name
from tensordoc.viewer.pairing import pair_configs

# Known by name, because looking inside a file costs a round trip to the browser.
_COMPANION = (
    r"(?i)\.(?:jsonl?|jinja|md|txt|pdf|ya?ml|toml|csv|log|info|py|ipynb|model|tiktoken|png|jpe?g|gif|webp|svg|mp4|wav)$"
    r"|(?:^|/)(?:licen[cs]e|notice|readme|copying)(?:-\w+)?$"
)


class DropResult(NamedTuple):
    checkpoints: list[Checkpoint]
    errors: list[str]
    notice: str  # one quiet line
    folders: frozenset[str]
    wanted: frozenset[str]


def is_companion(name: str) -> bool:
    """A config, a document or a picture: it may lie beside a model, and holds no weights."""
    return is_hidden(name) or re.search(_COMPANION, name) is not None


def read(dropped: Mapping[str, Source]) -> DropResult:
    names = _names_for_the_loader(dropped)
    files = {names[name]: source for name, source in dropped.items()}
    folder = SortedFolder(files, _models_among(files))
    outcomes = list(load_given(folder))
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


def _models_among(files: Mapping[str, Source]) -> list[str]:
    models = [name for name, source in files.items() if _may_be_model(name, source)]
    # As on the command line, a folder's other formats give way to the preferred ones.
    with_preferred = {name.partition("/")[0] for name in models if "/" in name and _is_preferred(name)}
    models = [name for name in models if _is_preferred(name) or name.partition("/")[0] not in with_preferred]
    proper = [name for name in models if not is_trainer_state(own_name(name))]
    # With no model in sight, the loader says what each doubtful file is.
    return proper or models or [name for name in files if not is_companion(name)]


def _may_be_model(name: str, source: Source) -> bool:
    if is_named_as_weights(name) or (INDEX_NAME.search(name) and not is_hidden(name)):
        return True
    return not is_companion(name) and recognise.holds_weights(source)


def _is_preferred(name: str) -> bool:
    if INDEX_NAME.search(name):
        return is_preferred_index(name)
    return any(extension in own_name(name).lower() for extension in PREFERRED_EXTENSIONS)


def _damaged_parts(checkpoint: Checkpoint) -> list[str]:
    """Shards and data files that a second download may mend."""
    parts = list(checkpoint.unread)
    if len(checkpoint.files) > 1 and any(warning.code == "truncated" for warning in checkpoint.warnings):
        parts += [file.name for file in checkpoint.files]
    return parts


def _listed(names: list[str]) -> str:
    in_order = sorted(names, key=lambda name: (is_hidden(name), wording.natural_key(name)))
    return wording.some([posixpath.basename(name) for name in in_order], 4)
