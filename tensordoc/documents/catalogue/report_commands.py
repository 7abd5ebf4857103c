"""The command that gives a row's whole report. A page may be published, so it names no private folder."""

import os
import shlex
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from tensordoc.reading.sources import ollama
from tensordoc.verdicts.inventory.row_names import ListedModel
from tensordoc.verdicts.inventory.stores import SearchPlace, public_parts


class ReportCommand(NamedTuple):
    line: str
    folder: str  # the words for the folder to run it in, or "" where any will do


class ReportCommands:
    def __init__(self, places: Sequence[SearchPlace], are_stores: bool, redact: bool) -> None:
        self._places, self._are_stores, self._redact = places, are_stores, redact

    def of(self, entry: ListedModel) -> ReportCommand:
        manifest = entry.parts[0].candidate.manifest
        if not manifest:
            source, folder = self._spelled(entry.row.path)
            return ReportCommand(f"tensordoc {source} --open", folder)
        line = shlex.join(["tensordoc", f"ollama://{manifest.name}", "--open"])
        usual = next(filter(os.path.isdir, ollama.stores()), None)
        if usual and os.path.realpath(usual) == os.path.realpath(manifest.store):
            return ReportCommand(line, "")
        source, folder = self._spelled(manifest.store)
        return ReportCommand(f"OLLAMA_MODELS={source} {line}", folder)

    def _spelled(self, path: str) -> tuple[str, str]:
        """Returns the path as a word of the shell, and the folder that it starts from."""
        absolute = PurePath(os.path.abspath(path))
        if not self._redact:
            return shlex.quote(absolute.as_posix()), ""
        place = next((each for each in self._places if absolute.is_relative_to(os.path.abspath(each.path))), None)
        if place is None or os.path.isfile(place.path):  # A file was named in place of a folder.
            return _from_here(absolute.name), "the model's own"
        top, *below = public_parts(path)
        if self._are_stores and place.path != os.curdir and top == "~" and "…" not in below:
            return "~/" + shlex.quote("/".join(below)), ""
        typed = PurePath(os.path.normpath(path))
        if not (typed.is_absolute() or {os.pardir, os.path.basename(os.path.expanduser("~"))} & {*typed.parts}):
            return _from_here(typed.as_posix()), "the one where this list was made"
        return _from_here(absolute.relative_to(os.path.abspath(place.path)).as_posix()), place.label


def _from_here(path: str) -> str:
    """Without the dot, a name could be taken for an option, a command or an address."""
    return shlex.quote(path if path == os.curdir else f"./{path}")
