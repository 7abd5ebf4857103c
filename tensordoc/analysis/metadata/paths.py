"""Recognising absolute paths, and cutting each to its last part."""

import re
from typing import Any

from tensordoc.analysis.metadata.secrets import AFTER_AN_ESCAPE, is_data_uri

_LONGEST_PATH = 4096
_URL_OR_REPOSITORY = r"(?:https?://)?\w[\w./-]*"
_WHOLE_UNIX_PATH = r"~?/[^\s/,;:]+/[^\n,;:]*"
# An apostrophe or a comma inside a name, as against one that closes a quotation or parts a list.
_APOSTROPHE = r"'(?=\w)|(?<=\w)'(?=[/\\]| \w)"
_COMMA = r"[,;](?= ?\w)"
_HOMES = r"(?:home|Users|root)"
_BEFORE_A_NAME = r"""(?=[^\s/\\"',;:<>)\]}]|'\w)"""

# Windows folders often have spaces.
_WINDOWS_ROOT = (
    rf"(?:\\{{2,4}}\?\\{{1,2}})?(?:(?<!\w)|{AFTER_AN_ESCAPE})[A-Za-z]:[/\\]+"
    rf"|(?<![\w\\])(?:\\{{2,4}}(?:\?\\+UNC\\+)?(?=\w)|\\(?=Users\\))"
)
_WINDOWS_FOLDER = rf"""(?:[^/\\\n:*?"<>|,;']|{_APOSTROPHE}|{_COMMA}){{1,255}}(?<! )[/\\]+"""

# A URL with no host is a path, as sqlite:////srv/runs.db is. So is a home folder on a host that is no web server.
_URL_ROOT = (
    r"(?:[A-Za-z][\w+]{0,32}:/{2,3}(?:~\w{0,32})?|file://\w{1,32}"
    rf"|(?!https?:)[a-z][\w+]{{0,32}}://[^\s/]{{1,100}}(?=/{_HOMES}/))"
)
# Elsewhere a space usually ends the path, unless what follows looks like more of it.
_UNIX_ROOT = (
    rf"(?:(?<![\w/.<>*)\]\\-])|{AFTER_AN_ESCAPE}|(?<=\s-[A-Za-z]))(?:~\w{{0,32}}|{_URL_ROOT})?/"
    rf"|(?<![\w/.])(?:/|/{{3,4}}|(?<!:)//)(?={_HOMES}/)"
)
_WORD = rf"""(?:[^\s/:,;"'<>]|{_APOSTROPHE}){{1,255}}"""
_MORE_WORDS = rf"(?: (?![.~-]\S){_WORD}){{1,4}}"
_UNIX_FOLDER = "|".join(
    (
        rf"{_WORD}(?: (?=[A-Z\d(\[]){_WORD}){{0,3}}/+",  # My Models/, models (old)/
        rf"(?:(?<=/home/)|(?<=/Users/)){_WORD},?{_MORE_WORDS}/+",  # a person's name
        rf"{_WORD},?{_MORE_WORDS}/(?={_WORD}/)",  # another folder follows
    )
)
# Each folder is taken only if a name follows it, so nothing is ever given back and the search stays linear.
_FOLDERS = (
    rf"(?:(?:{_WINDOWS_ROOT}){_BEFORE_A_NAME}(?:{_WINDOWS_FOLDER}{_BEFORE_A_NAME})*"
    rf"|(?:{_UNIX_ROOT})(?:(?:{_UNIX_FOLDER}){_BEFORE_A_NAME})+)"
)
_FOLDERS_OF_A_PERSON = rf"(?=(?:[A-Za-z]:)?[/\\]{{1,4}}{_HOMES}[/\\]){_FOLDERS}"


def cut(key: str, value: Any) -> Any:
    """/home/jo/base.ckpt becomes base.ckpt. Returns `value` itself if it holds no path."""
    if not _may_hold_a_path(value):
        return value
    is_one_path = len(value) < _LONGEST_PATH and re.fullmatch(_WHOLE_UNIX_PATH, value)
    if is_one_path and not re.search(r"\s(?:/|-\w|--)", value):
        value = value.rstrip("/").rpartition("/")[2]
    return _without(_FOLDERS, value)


def cut_certain(key: str, value: Any) -> Any:
    """Cuts only paths in a home folder, which suits text that is full of slashes of other kinds."""
    if not _may_hold_a_path(value) or not any(home in value for home in ("home", "Users", "root")):
        return value
    return _without(_FOLDERS_OF_A_PERSON, value)


def _may_hold_a_path(value: Any) -> bool:
    return isinstance(value, str) and ("/" in value or "\\" in value) and not is_data_uri(value)


def _without(folders: str, text: str) -> str:
    if re.fullmatch(_URL_OR_REPOSITORY, text):  # Most files have no other slash, and need not compile the pattern.
        return text
    shorter, count = re.subn(folders, "", text)
    return shorter if count else text
