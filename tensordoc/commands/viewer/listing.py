"""What a drop does to the files of one side of the page.

A file belongs to the side where it was dropped. Another model takes the place of all that the side held, and any
other file takes the place of an earlier one of its name.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc import limits
from tensordoc.commands.viewer.dropped_models import Verdict, read
from tensordoc.commands.viewer.file_names import own_name
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.file_kinds import file_sets
from tensordoc.reading.loading.shards import INDEX_NAME
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.dropped import DroppedFolder


class PageFile(NamedTuple):
    name: str
    size: int
    side: int = 0  # 0 for the model, and 1 for what it is compared with
    held: bool = False  # It came from the command line, so the page cannot read it.
    fault: str = ""  # why the browser cannot read it
    state: str = ""  # of its last verdict, which a new file has not had
    weights: bool = False  # by its last verdict


class Request(NamedTuple):
    files: Sequence[PageFile]
    budget: str = ""  # as typed


class Side(NamedTuple):
    models: Sequence[Checkpoint]
    staying: Mapping[str, Verdict]
    refused: Mapping[str, Verdict] = {}  # These do not stay.


def parse_request(text: str | bytes) -> Request | None:
    types = PageFile.__annotations__
    try:
        sent = json.loads(text)
        files = [PageFile(**{key: entry[key] for key in types if key in entry}) for entry in sent["list"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    is_typed = all(list(map(type, file)) == list(types.values()) for file in files)
    is_valid = is_typed and all(0 <= file.size < 2**63 and file.side in (0, 1) for file in files)
    return Request(files, str(sent.get("budget", ""))) if is_valid and len(files) <= limits.SHARDS.most else None


def join(listed: Sequence[PageFile], earlier: Mapping[str, Source], new: Mapping[str, Source]) -> Side:
    """`listed` holds what is known of the `earlier` files."""
    models, verdicts = read(new)
    if not models and (unreadable := {name: each for name, each in verdicts.items() if each.weights}):
        # The configs that came with them are no other model's, so the whole drop is refused.
        return _merge(earlier, {})._replace(refused=unreadable)
    if models and any(file.weights for file in listed):
        sound = [file.name for file in listed if file.state not in ("damaged", "refused")]
        on_screen = DroppedFolder({own_name(name): earlier[name] for name in sound})
        if not all(_adds_shards(model, on_screen) for model in models):
            earlier = {}
    return _merge(earlier, new) if earlier else _sorted_out(models, verdicts)


def _merge(earlier: Mapping[str, Source], new: Mapping[str, Source]) -> Side:
    side = _sorted_out(*read({**earlier, **new}, later=new))
    if side.refused.keys().isdisjoint(new):
        return side
    # A config that is refused replaces nothing.
    again = _merge(earlier, {name: source for name, source in new.items() if name not in side.refused})
    return again._replace(refused={**side.refused, **again.refused})


def _sorted_out(models: Sequence[Checkpoint], verdicts: Mapping[str, Verdict]) -> Side:
    """Refused weights stay in the list, because the configs beside them may be theirs."""
    refused = {name: each for name, each in verdicts.items() if each.state == "refused" and not each.weights}
    return Side(models, {name: each for name, each in verdicts.items() if name not in refused}, refused)


def _adds_shards(model: Checkpoint, on_screen: DroppedFolder) -> bool:
    """Returns whether the model's files are further shards of the model on screen."""
    known, own = on_screen.walk(), {own_name(file.name) for file in model.files}
    names = [*known, *own]
    sets = file_sets(on_screen, filter(INDEX_NAME.search, known), weights=names, listing=names)
    return own.isdisjoint(known) and any(own < set(shards) for shards in sets)
