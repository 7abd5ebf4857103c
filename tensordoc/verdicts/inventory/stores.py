"""Where to look for models."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from tensordoc.distinct import distinct
from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.reading.sources import ollama
from tensordoc.reading.sources.locate import is_ollama, is_remote, without_credentials

_HERE = "the current folder"


class SearchPlace(NamedTuple):
    path: str
    label: str  # holds no absolute path
    exists: bool = True


def places_for(folders: Sequence[str]) -> list[SearchPlace]:
    """No two of the places have the same label."""
    places = _typed(folders) if folders else list(_usual())
    labels = distinct(place.label for place in places)
    return [place._replace(label=label) for place, label in zip(places, labels, strict=True)]


def shortest_distinct(choices: list[list[str]]) -> list[str]:
    """A name gives way to the next longer one for as long as another has it too."""
    for _ in range(max(map(len, choices), default=0)):
        uses = Counter(names[0] for names in choices)
        choices = [names[1:] if uses[names[0]] > 1 and names[1:] else names for names in choices]
    return distinct(names[0] for names in choices)


def public_parts(path: str) -> list[str]:
    """Returns the parts of the path, from ~ if it lies at home.

    A folder above it with the user's name becomes "…".
    """
    absolute, home = PurePath(os.path.abspath(path)), PurePath(os.path.expanduser("~"))
    parts = ["~", *absolute.relative_to(home).parts] if absolute.is_relative_to(home) else list(absolute.parts[1:])
    return [*("…" if part == home.name else part for part in parts[:-1]), *parts[-1:]]


def _typed(folders: Sequence[str]) -> list[SearchPlace]:
    for folder in folders:
        _check(folder)
    by_path = {os.path.abspath(folder): folder for folder in folders}
    labels = shortest_distinct(list(map(_labels, by_path)))
    return list(map(SearchPlace, by_path.values(), labels))


def _check(folder: str) -> None:
    if is_remote(folder) or is_ollama(folder):
        shown = without_credentials(folder)
        raise TensordocError(f"{shown}: list reads folders on this machine. For a report, leave out `list`.")
    if not os.path.exists(folder):
        raise MissingFileError(f"{folder}: no such folder. Check the path, and that it is not a broken link.")


def _labels(absolute: str) -> list[str]:
    """Returns the labels that the folder could have, shortest first."""
    known = {os.getcwd(): _HERE, os.path.expanduser("~"): "the home folder"}
    parts = [known[absolute]] if absolute in known else public_parts(absolute) or ["the root folder"]
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]


def _usual() -> Iterator[SearchPlace]:
    yield SearchPlace(os.curdir, _HERE)
    stores = {
        "Ollama's store": ollama.stores(),
        "the Hugging Face cache": [_hub_cache()],
        "llama.cpp's cache": [_variable("LLAMA_CACHE") or os.path.join(_system_caches(), "llama.cpp")],
        "LM Studio's models": _lm_studio(),
    }
    for label, paths in stores.items():
        present = [path for path in dict.fromkeys(paths) if os.path.isdir(path)]
        yield from (SearchPlace(path, label, exists=bool(present)) for path in present or paths[:1])


def _variable(name: str) -> str:
    return os.path.expandvars(os.path.expanduser(os.environ.get(name, "")))


def _xdg_caches() -> str:
    return _variable("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


def _system_caches() -> str:
    by_platform = {"darwin": os.path.expanduser("~/Library/Caches"), "win32": _variable("LOCALAPPDATA")}
    return by_platform.get(sys.platform) or _xdg_caches()


def _hub_cache() -> str:
    home = _variable("HF_HOME") or os.path.join(_xdg_caches(), "huggingface")
    return _variable("HF_HUB_CACHE") or _variable("HUGGINGFACE_HUB_CACHE") or os.path.join(home, "hub")


def _lm_studio() -> list[str]:
    """A file in the user's home may say where its own home is, and its settings where its models are."""
    import json

    moved = _variable("LMSTUDIO_HOME") or _text_of(os.path.expanduser("~/.lmstudio-home-pointer")).strip()
    homes = [moved] if moved else [os.path.expanduser(home) for home in ("~/.lmstudio", "~/.cache/lm-studio")]
    folders = []
    for home in homes:
        try:
            chosen = os.fspath(json.loads(_text_of(os.path.join(home, "settings.json")))["downloadsFolder"])
        except (ValueError, KeyError, TypeError):
            chosen = ""
        folders.append(chosen or os.path.join(home, "models"))
    return folders


def _text_of(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, ValueError):
        return ""
