"""Recognising access tokens, keys and passwords, by the name that they stand under or by their shape."""

import re
from typing import Any

MASK = "[redacted]"

# A bare "token" is as often a trigger word or a special token, so it needs a service's name or a secret's length.
_NAME = (
    r"(?:api[_ -]?key|pass(?:word|wd|phrase)|secret(?:[_-]?key)?|(?:access|private|wandb)[_-]?key|credential"
    r"|authorization|(?:hf|hub|hugging_?face|access|auth|api|bearer|refresh|github|gh|wandb|civitai)[_-]?token)s?"
    r"(?:[_-](?:\d+|read|write|value|old|new))?"
)
_SHAPES = (
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{20,}|sk-(?=[\w-]{0,60}\d)[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}"
    r"|github_pat_\w{20,}|AKIA[A-Z0-9]{16}|wandb_v1_\w{20,}|xox[abp]-[A-Za-z0-9-]{10,})"
)
_NOT_A_PLACEHOLDER = r"(?!(?i:none|null|true|false)\b|\[redacted)"
_QUOTED = rf"""((?i:{_NAME})\\?["']? ?[=:] ?\\?["']){_NOT_A_PLACEHOLDER}[^"'\\\n]+"""
_BARE = (
    rf"((?i:{_NAME}) ?= ?|[?&]token=|(?im:^ {{0,16}}[\w-]{{0,40}}{_NAME}: (?=\S+$))|(?i:{_NAME}): (?=\S*\d))"
    rf"""{_NOT_A_PLACEHOLDER}(?!["'\\])\S+?(?=,? |[)"']|\s|$)"""
)
_ARGUMENT = rf"((?i:--[\w-]{{0,30}}{_NAME}) (?!-)|(?:--token[ =]|Bearer )(?=\S{{16}})){_NOT_A_PLACEHOLDER}[^\s\"']+"
_WORDS = ("key", "pass", "secret", "token", "credential", "authoriz", "bearer")
_PREFIXES = ("hf_", "sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_", "akia", "xox", "wandb_")
# A pattern, whose one group leads up to the secret and stays, and two sorts of text that every match holds.
# Most metadata lacks them, and is spared compiling and running the pattern.
_IN_TEXT = (
    (rf"(){_SHAPES}", _PREFIXES, ("",)),
    (r"(://[^/\s:@]{1,200}:)[^/\s@]+(?=@)", ("@",), ("://",)),
    (_QUOTED, _WORDS, ("=", ":")),
    (_BARE, _WORDS, ("=", ":")),
    (_ARGUMENT, _WORDS, ("--", "bearer ")),
)
_PLACEHOLDERS = {"", "none", "null", "true", "false", MASK}
_LEAST_TOKEN_LENGTH, _SHORTEST_WITH_A_SECRET = 20, 10
_LEAST_NUMERIC_SECRET = 100_000  # Smaller ones are more likely a count of the caption tag "password".


def _holds(text: str, pieces: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, pieces))


def names_a_secret(key: str) -> bool:
    return _holds(key.lower(), _WORDS) and bool(re.search(rf"{_NAME}$", key.lower()))


def mask(key: str, value: Any) -> Any:
    """The very same object if it holds no secret."""
    if type(value) is int:
        return MASK if value >= _LEAST_NUMERIC_SECRET and names_a_secret(key) else value
    if not isinstance(value, str) or value.startswith("data:") or value.strip().lower() in _PLACEHOLDERS:
        return value
    is_long_token = key.lower().endswith("token") and len(value) >= _LEAST_TOKEN_LENGTH
    if names_a_secret(key) or (is_long_token and re.fullmatch(r"[\w.+/=-]*\d[\w.+/=-]*", value[:200])):
        return MASK
    masked, lowered = value, value.lower()
    for pattern, words, marks in _IN_TEXT if len(value) >= _SHORTEST_WITH_A_SECRET else ():
        if _holds(lowered, marks) and _holds(lowered, words):
            masked = re.sub(pattern, rf"\1{MASK}", masked)
    return value if masked == value else masked
