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
# Each has one group: what leads up to the secret, and stays.
_IN_TEXT = (
    rf"(){_SHAPES}",
    r"(://[^/\s:@]{1,200}:)[^/\s@]+(?=@)",
    rf"""((?i:{_NAME})\\?["']? ?[=:] ?\\?["']){_NOT_A_PLACEHOLDER}[^"'\\\n]+""",
    rf"""((?i:{_NAME}) ?= ?|[?&]token=|(?im:^ {{0,16}}[\w-]{{0,40}}{_NAME}: (?=\S+$))|(?i:{_NAME}): (?=\S*\d))"""
    rf"""{_NOT_A_PLACEHOLDER}(?!["'\\])\S+?(?=,? |[)"']|\s|$)""",
    rf"((?i:--[\w-]{{0,30}}{_NAME}) (?!-)|(?:--token[ =]|Bearer )(?=\S{{16}})){_NOT_A_PLACEHOLDER}[^\s\"']+",
)
# Most metadata has none of these, and is spared the patterns above.
_HINTS = (
    "key pass secret token credential authoriz bearer hf_ sk- ghp_ gho_ ghu_ ghs_ ghr_ github_ akia xox wandb @"
)
_HINT_WORDS = _HINTS.split()
_PLACEHOLDERS = {"", "none", "null", "true", "false", MASK}
_LEAST_TOKEN_LENGTH = 20
_LEAST_NUMERIC_SECRET = 100_000  # Smaller ones are more likely a count of the caption tag "password".


def _has_hint(text: str) -> bool:
    return any(map(text.lower().__contains__, _HINT_WORDS))


def names_a_secret(key: str) -> bool:
    return _has_hint(key) and bool(re.search(rf"{_NAME}$", key.lower()))


def mask(key: str, value: Any) -> Any:
    """The very same object if it holds no secret."""
    if type(value) is int:
        return MASK if value >= _LEAST_NUMERIC_SECRET and names_a_secret(key) else value
    if not isinstance(value, str) or value.startswith("data:") or value.strip().lower() in _PLACEHOLDERS:
        return value
    is_long_token = key.lower().endswith("token") and len(value) >= _LEAST_TOKEN_LENGTH
    if names_a_secret(key) or (is_long_token and re.fullmatch(r"[\w.+/=-]*\d[\w.+/=-]*", value[:200])):
        return MASK
    masked = value
    for pattern in _IN_TEXT if len(value) >= 10 and _has_hint(value) else ():
        masked = re.sub(pattern, rf"\1{MASK}", masked)
    return value if masked == value else masked
