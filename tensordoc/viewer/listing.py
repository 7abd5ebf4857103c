"""The page's list of files. A drop adds to it, and another model takes the place of the one on screen."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensordoc import limits
from tensordoc.checkpoint import Checkpoint
from tensordoc.loading.selection import file_sets, is_companion
from tensordoc.loading.shards import INDEX_NAME
from tensordoc.sources.base import Source
from tensordoc.sources.dropped import DroppedFolder
from tensordoc.viewer.names import own_name, unique_names
from tensordoc.viewer.reading import Reading, read


class PageFile(NamedTuple):
    name: str
    size: int
    is_held: bool = False  # it came from the command line, so the page cannot read it
    is_earlier: bool = False  # it was in the list before this drop
    is_faulty: bool = False
    is_spare: bool = False  # no report has used it, so its model may be yet to come


def parse_listing(text: str | bytes) -> list[PageFile]:
    """Empty unless it is a list of names and sizes."""
    try:
        files = [
            PageFile(
                name=entry["name"],
                size=entry["size"],
                is_held=entry.get("held") is True,
                is_earlier=entry.get("earlier") is True,
                is_faulty=entry.get("state") in ("damaged", "refused"),
                is_spare=entry.get("spare") is True,
            )
            for entry in json.loads(text)
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    is_valid = all(
        isinstance(file.name, str) and type(file.size) is int and 0 <= file.size < 2**63 for file in files
    )
    return files if is_valid and len(files) <= limits.SHARDS.most else []


def join(files: Sequence[PageFile], sources: Sequence[Source], keep: bool) -> tuple[dict[str, int], Reading]:
    """The positions of the files that stay, by name, and their reading. With `keep`, every model stays."""

    def read_only(positions: Iterable[int]) -> tuple[dict[str, int], Reading]:
        named = unique_names({at: files[at].name for at in sorted(positions, key=lambda at: files[at].size)})
        return named, read({name: sources[at] for name, at in named.items()})

    new = [at for at, file in enumerate(files) if not file.is_earlier]
    new_names = {own_name(files[at].name) for at in new}
    # A second download takes the place of a faulty file.
    mended = {at for at, file in enumerate(files) if file.is_faulty and own_name(file.name) in new_names}
    earlier = [at for at, file in enumerate(files) if file.is_earlier and at not in mended]
    if keep or all(map(is_companion, new_names)) or all(is_companion(files[at].name) for at in earlier):
        return read_only(earlier + new)

    spare = [at for at in earlier if files[at].is_spare and "/" not in files[at].name]
    named, (models, verdicts) = read_only(spare + new)
    on_screen = DroppedFolder({own_name(files[at].name): sources[at] for at in earlier if at not in spare})
    if all(_adds_shards(model, on_screen) for model in models):
        return read_only(earlier + new)
    # Of the spare files, those stay that came ahead of this model.
    staying = [at for name, at in named.items() if at in new or verdicts[name].state == "used"]
    return (named, (models, verdicts)) if len(staying) == len(named) else read_only(staying)


def _adds_shards(model: Checkpoint, on_screen: DroppedFolder) -> bool:
    known, own = on_screen.walk(), {own_name(file.name) for file in model.files}
    names = [*known, *own]
    sets = file_sets(on_screen, filter(INDEX_NAME.search, known), weights=names, listing=names)
    return own.isdisjoint(known) and any(own < set(shards) for shards in sets)
