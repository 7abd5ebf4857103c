"""What a drop does to the page's list of files.

Another model replaces the one on screen, and the files that came with it. A config that came without any weights
stays, since it may be the next model's. If an earlier model has used it, it waits for the user to confirm.
"""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tensordoc import limits
from tensordoc.commands.viewer.dropped_models import Verdict, read
from tensordoc.commands.viewer.file_names import own_name, unique_names
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.configs import CONFIG_FIELDS, SIDECAR_NAMES
from tensordoc.reading.loading.file_kinds import file_sets, is_companion
from tensordoc.reading.loading.shards import INDEX_NAME
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.dropped import DroppedFolder

_WAITING = Verdict("waiting", "It was used for an earlier model, and would fit this one too.")


class PageFile(NamedTuple):
    name: str
    size: int
    is_held: bool = False  # it came from the command line, so the page cannot read it
    is_earlier: bool = False  # it was in the list before this drop
    is_loose: bool = False  # it came without a model
    state: str = ""  # of its last verdict


class Listing(NamedTuple):
    """A listing holds the files that stay. Each has a label, which is its name unless two share that."""

    positions: dict[str, int]  # in the page's list, by label
    verdicts: dict[str, Verdict]  # by label
    models: list[Checkpoint]

    def with_state(self, *states: str) -> set[int]:
        return {at for label, at in self.positions.items() if self.verdicts[label].state in states}


def parse_listing(text: str | bytes) -> list[PageFile]:
    """Returns an empty list unless the text is a JSON list of names and sizes."""
    try:
        files = [
            PageFile(
                name=entry["name"],
                size=entry["size"],
                is_held=entry.get("held") is True,
                is_earlier=entry.get("earlier") is True,
                is_loose=entry.get("loose") is True,
                state=str(entry.get("state", "")),
            )
            for entry in json.loads(text)
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    is_valid = all(
        isinstance(file.name, str) and type(file.size) is int and 0 <= file.size < 2**63 for file in files
    )
    return files if is_valid and len(files) <= limits.SHARDS.most else []


def join(files: Sequence[PageFile], sources: Sequence[Source], keep: bool) -> Listing:
    """With `keep`, the models that are in the list stay beside any new ones."""
    new = {at for at, file in enumerate(files) if not file.is_earlier}
    new_names = {own_name(files[at].name) for at in new}
    earlier = {at for at, file in enumerate(files) if file.is_earlier and not _gives_way(file, new_names)}
    waiting = {at for at in earlier if files[at].state == "waiting"}
    if all(map(is_companion, new_names)):
        in_use = {at for at in earlier if files[at].state == "used"}
        return _read(files, sources, earlier | new, waiting, preferred=in_use)
    if keep:
        return _read(files, sources, earlier | new, waiting)
    if all(is_companion(files[at].name) for at in earlier):
        return _read(files, sources, earlier | new, waiting, preferred=new)

    loose = {at for at in earlier if files[at].is_loose}
    spare = {at for at in loose if files[at].state in ("unused", "refused")}
    arriving = _read(files, sources, spare | new, preferred=new)
    on_screen = DroppedFolder({own_name(files[at].name): sources[at] for at in earlier - spare})
    if all(_adds_shards(model, on_screen) for model in arriving.models):
        return _read(files, sources, earlier | new, waiting)

    spare_configs = {at for at in spare if own_name(files[at].name) in CONFIG_FIELDS}
    staying = new | arriving.with_state("used") | spare_configs
    # What an earlier model used is offered only if the new model could take it.
    if waiting := {at for at in loose - spare if own_name(files[at].name) in SIDECAR_NAMES}:
        waiting &= _read(files, sources, staying | waiting, preferred=staying).with_state("used")
    if staying | waiting == spare | new:
        return arriving
    return _read(files, sources, staying | waiting, waiting, preferred=new)


def _gives_way(file: PageFile, new_names: Collection[str]) -> bool:
    """A second download replaces a file that was of no use."""
    return file.state in ("damaged", "refused", "waiting") and own_name(file.name) in new_names


def _read(
    files: Sequence[PageFile],
    sources: Sequence[Source],
    staying: Collection[int],
    waiting: Collection[int] = (),
    preferred: Collection[int] = (),
) -> Listing:
    """Files in `waiting` are listed without being read.

    When two files share a name, the one in `preferred` is used.
    """
    by_size = sorted(staying, key=lambda at: (files[at].size, at))  # Labels then hardly depend on the order.
    positions = unique_names({at: files[at].name for at in by_size})
    models, verdicts = read(
        {label: sources[at] for label, at in positions.items() if at not in waiting},
        preferred={label for label, at in positions.items() if at in preferred},
    )
    return Listing(positions, {label: verdicts.get(label, _WAITING) for label in positions}, models)


def _adds_shards(model: Checkpoint, on_screen: DroppedFolder) -> bool:
    """Returns whether the model's files are further shards of the model on screen."""
    known, own = on_screen.walk(), {own_name(file.name) for file in model.files}
    names = [*known, *own]
    sets = file_sets(on_screen, filter(INDEX_NAME.search, known), weights=names, listing=names)
    return own.isdisjoint(known) and any(own < set(shards) for shards in sets)
