"""The options that a card was made with, kept in a comment at the top of its section.

A card may come from a stranger, so only the options in this table are ever taken from one.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensordoc import wording
from tensordoc.documents.card.downloads import Repositories
from tensordoc.errors import TensordocError
from tensordoc.options import Options
from tensordoc.reading.sources.base import LEAVES_FOLDER
from tensordoc.reading.sources.local import LocalFile
from tensordoc.reading.sources.locate import without_credentials
from tensordoc.render.signature import is_our_diagram

_TYPES = {
    "repo": str,
    "link-base": str,
    "columns": str,
    "diagram": str,
    "prompt-format": bool,
    "stats": bool,
    "context": int,
    "cache-type": str,
}
_FILES = {"columns": (".csv", ".tsv"), "diagram": (".svg",)}
_IN_WORDS = {str: "text in quotes", bool: "true or false", int: "a whole number"}
_START_BYTES = 1024
_COMMENT = re.compile(r"\s*<!--\s*tensordoc:options\b(.*?)(?:-->|\Z)", re.DOTALL | re.IGNORECASE)


def comment_for(arguments: Mapping[str, Any], readme: str) -> tuple[str, list[str]]:
    """Returns the comment, or "" if every option has its default, and a sentence on each option that it cannot
    hold.
    """
    kept, left_out = {}, []
    for option in _TYPES:
        value = arguments[_name(option)]
        if not value or value == Options._field_defaults.get(_name(option)):
            continue
        if option not in _FILES:
            kept[option] = without_credentials(value) if option == "repo" else value
        elif relative := _inside(value, option, readme):
            kept[option] = relative
        else:
            left_out.append(f"{readme} cannot remember --{option} {value}: it is not {_allowed(option)}.")
    text = json.dumps(kept).replace("<", r"\u003c").replace(">", r"\u003e")  # Nothing may end the comment early.
    return f"<!-- tensordoc:options {text} -->\n\n" if kept else "", left_out


def recall(section: str, arguments: Mapping[str, Any], readme: str) -> dict[str, Any]:
    """Returns the card's options under the names that `arguments` has for them.

    A file that was typed takes the place of the card's.
    """
    try:
        options = _parse(section)
        for option in _FILES.keys() & options.keys():
            options[option] = arguments[option] or _file(options[option], option, readme)
        Options(context=options.get("context"), cache_type=options.get("cache-type", "f16")).check()
        Repositories(options.get("repo"), [])
    except TensordocError as error:
        raise TensordocError(
            f"in its tensordoc:options comment, {error} Correct the comment, or delete it."
        ) from error
    return {_name(option): value for option, value in options.items()}


def comment_in(section: str) -> str:
    found = _COMMENT.match(section)
    return f"{found[0].strip()}\n\n" if found else ""


def _parse(section: str) -> dict[str, Any]:
    found = _COMMENT.match(section)
    try:
        options = json.loads(found[1]) if found else {}
    except (ValueError, RecursionError):
        options = None
    if not isinstance(options, dict):
        raise TensordocError('the options are not JSON, such as {"repo": "owner/name"}.')
    for option, value in options.items():
        if option not in _TYPES:
            raise TensordocError(f'"{wording.shorten(option, 40)}" is not an option that a card may set.')
        if type(value) is not _TYPES[option] or (isinstance(value, str) and re.search("[\ud800-\udfff]", value)):
            raise TensordocError(f'"{option}" must be {_IN_WORDS[_TYPES[option]]}.')
    return options


def _file(relative: str, option: str, readme: str) -> str:
    path, shown = os.path.join(os.path.dirname(readme), relative), wording.shorten(relative, 100)
    if re.search(LEAVES_FOLDER, relative) or not _inside(path, option, readme):
        raise TensordocError(f"{shown} is not {_allowed(option)}.")
    if option == "columns" and not os.path.isfile(path):
        raise TensordocError(f"{shown} is not there.")
    if option == "diagram" and os.path.isfile(path) and not _is_our_picture(path):
        raise TensordocError(f"{shown} is a picture that tensordoc did not draw, and would be replaced.")
    return path


def _inside(path: str, option: str, readme: str) -> str:
    """Returns the file's path from the card, or "" if a card may not name that file."""
    target = open_way_to(path, os.path.dirname(readme))
    if target is None or target.suffix.lower() not in _FILES[option]:
        return ""
    typed, home = Path(os.path.abspath(path)), os.path.dirname(os.path.abspath(readme))
    way = typed.relative_to(home) if typed.is_relative_to(home) else target
    return "" if _is_hidden(way) else way.as_posix()


def open_way_to(path: str, folder: str) -> Path | None:
    """Follows links, and returns the path from the folder.

    Returns None if it leads outside, or to something hidden.
    """
    top, target = os.path.realpath(folder), Path(os.path.realpath(path))
    if not target.is_relative_to(top) or _is_hidden(target.relative_to(top)):
        return None
    return target.relative_to(top)


def _is_hidden(way: Path) -> bool:
    """Hidden files and folders hold what a checkout keeps private, as .git and .env do."""
    return any(step.startswith(".") for step in way.parts)


def _is_our_picture(path: str) -> bool:
    return is_our_diagram(LocalFile(path).read(0, _START_BYTES).decode("utf-8-sig", "replace"))


def _allowed(option: str) -> str:
    return f"a {' or '.join(_FILES[option])} file inside the card's folder, with no hidden folder on the way"


def _name(option: str) -> str:
    return option.replace("-", "_")
