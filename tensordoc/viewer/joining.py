"""Whether newly dropped files add to the model on screen, or take its place."""

import json
import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.loading.configs import CONFIG_FIELDS
from tensordoc.loading.selection import is_companion, is_named_as_weights
from tensordoc.sources.base import InMemory, Source
from tensordoc.viewer.names import own_name
from tensordoc.viewer.reading import read


class PageFile(NamedTuple):
    """A file that the page holds."""

    name: str
    size: int
    modified: object = None  # only ever compared
    is_earlier: bool = False  # it came with an earlier drop


class Shown(NamedTuple):
    """What a later drop must know of the report on screen."""

    folders: frozenset[str] = frozenset()  # that its models are in
    wanted: frozenset[str] = frozenset()  # files that its models name, and that are missing or damaged
    held: Mapping[str, Source] = {}  # files from the command line, which the page does not have


class FilesToRead(NamedTuple):
    positions: dict[str, int]  # of the page's files that are to be read, by name
    held: Mapping[str, Source]


def shown_at_start(checkpoints: Sequence[Checkpoint]) -> Shown:
    if len(checkpoints) > 1:
        return Shown()
    checkpoint = checkpoints[0]
    held = {file.name: file.source for file in checkpoint.files if file.source.size}
    folder = posixpath.dirname(checkpoint.files[0].name)
    for name, field in CONFIG_FIELDS.items():
        if config := getattr(checkpoint, field):
            text = config if isinstance(config, str) else json.dumps(config)
            held[posixpath.join(folder, name)] = InMemory(text.encode())
    lacks_files = checkpoint.partial or any(not file.bytes for file in checkpoint.files)
    return Shown(folders=frozenset([folder]), wanted=read(held).wanted if lacks_files else frozenset(), held=held)


def join(files: Sequence[PageFile], shown: Shown) -> FilesToRead:
    earlier = {file.name: position for position, file in enumerate(files) if file.is_earlier}
    new = _new_positions(files)
    if not shown.folders:
        # Configs wait for their weights, unless they came with weights that could not be read.
        waiting = earlier if all(map(is_companion, earlier)) else {}
        return FilesToRead(positions=waiting | new, held={})

    wanted = {own_name(name): name for name in shown.wanted}
    known = [_identity(file) for file in files if file.is_earlier]
    models = [name for name in new if is_named_as_weights(name) or not is_companion(name)]
    unknown = [name for name in models if _identity(files[new[name]]) not in known]
    supplies_wanted = any(own_name(name) in wanted for name in unknown)
    has_other_weights = any(is_named_as_weights(name) and own_name(name) not in wanted for name in unknown)
    if models and (has_other_weights or not supplies_wanted):
        return FilesToRead(positions=new, held={})

    folder = min(shown.folders) if len(shown.folders) == 1 else None
    for name, position in new.items():
        if own_name(name) in wanted:
            earlier[wanted[own_name(name)]] = position
        elif folder is not None and name.count("/") <= 1:
            earlier[posixpath.join(folder, posixpath.basename(name))] = position
        else:
            earlier[name] = position
    return FilesToRead(positions=earlier, held=shown.held)


def _identity(file: PageFile) -> tuple[str, int, object]:
    return posixpath.basename(file.name), file.size, file.modified


def _new_positions(files: Sequence[PageFile]) -> dict[str, int]:
    """Files that were picked from search results can share a name."""
    positions: dict[str, int] = {}
    for position, file in enumerate(files):
        if not file.is_earlier:
            stem, extension = posixpath.splitext(file.name)
            positions[f"{stem} (file {position + 1}){extension}" if file.name in positions else file.name] = (
                position
            )
    return positions
