"""Making metadata safe to publish: no secrets, and no paths of the author's machine."""

import dataclasses
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from tensordoc import wording
from tensordoc.analysis.embedded_json import parse_embedded
from tensordoc.analysis.names import distinct
from tensordoc.model import Array, Checkpoint, Finding

MASK = "[redacted]"
Rewrite = Callable[[str, Any], Any]  # from a key and a string or number to what should be shown

# A bare "token" is as often a trigger word or a special token, so it needs a service's name or a secret's length.
_SECRET_KEY = (
    r"api[_ -]?key|pass(?:word|wd|phrase)|secret(?:[_-]?key)?|(?:access|private|wandb)[_-]?key|credentials?"
    r"|authorization|(?:hf|hub|huggingface|hugging_face|access|auth|api|bearer|refresh|github|gh|wandb|civitai)"
    r"[_-]?token"
)
_SECRET_TEXT = (
    r"\b(?:hf_[A-Za-z0-9]{20,}|sk-[A-Za-z0-9_-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{20,}|AKIA[A-Z0-9]{16}"
    r"|wandb_v1_\w{20,}|xox[abp]-[A-Za-z0-9-]{10,})"
    r"|(?P<lead>://[^/\s:@]{1,200}:)[^/\s@]+(?=@)"
    rf"""|(?P<assigned>(?i:{_SECRET_KEY}|[?&]token)\\?["']?(?:=|(?<=["'])\s*:\s*|: (?=\S*\d))\\?["']?(?:Bearer )?"""
    rf"""|(?i:--[\w-]{{0,30}}(?:{_SECRET_KEY})) |Bearer (?=\S{{16}}))(?!None\b|null\b|\[redacted)[^\s"'\\&,}})]+"""
)
# Most metadata has none of these, and is spared the patterns above.
_SECRET_HINTS = (
    "key",
    "pass",
    "secret",
    "token",
    "credential",
    "authoriz",
    "bearer",
    "hf_",
    "sk-",
    "gh",
    "akia",
    "xox",
    "wandb",
    "@",
)
_PLACEHOLDERS = {"", "none", "null", "true", "false", MASK}
_LEAST_TOKEN_LENGTH = 20
_ROOT = r"(?:~?/|[A-Za-z]:[/\\]|\\\\|file:///)"
_WHOLE_PATH = rf"{_ROOT}[^\n,;:]*[/\\][^\n,;:]*|[A-Za-z]:[/\\][^\n,;:]*"
# In running text a folder may have one space in it, as in C:\Users\Jo Smith\, but the last part has none.
_PATH_IN_TEXT = rf"(?<![\w:/.<>*)\]\\-]){_ROOT}(?:[\w.@+~-]+(?: [\w.@+~-]+)?[/\\]+)+(?=[\w.@+~-])"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def mask_secrets(checkpoint: Checkpoint) -> tuple[Checkpoint, list[Finding]]:
    masked, keys = _rewrite_metadata(checkpoint, _mask)
    message = (
        f"The metadata holds what looks like an access token, key or password, in {wording.some(keys)}. "
        "Reports mask it unless told not to, but the file itself still holds it: revoke it, and save the file "
        "again without it."
    )
    return masked, [Finding("secret", message)] if keys else []


def mask_value(key: str, value: Any) -> Any:
    return value if _is_exempt(key) else _rewrite(key, value, _mask)


def cut_paths(checkpoint: Checkpoint) -> Checkpoint:
    cut = _rewrite_metadata(checkpoint, _cut)[0]
    return dataclasses.replace(cut, adapter_config=_rewrite("", checkpoint.adapter_config, _cut))


def _is_exempt(key: str) -> bool:
    return key.startswith("tokenizer.") or "chat_template" in key


def _rewrite_metadata(checkpoint: Checkpoint, rewrite: Rewrite) -> tuple[Checkpoint, list[str]]:
    entries, changed = [], []
    for entry in checkpoint.metadata:
        if isinstance(entry.value, str | Array) and not _is_exempt(entry.key):
            value = _rewrite(entry.key, entry.value, rewrite)
            if value is not entry.value:
                entry = entry._replace(value=value)
                changed.append(entry.key)
        entries.append(entry)
    return dataclasses.replace(checkpoint, metadata=tuple(entries)), changed


def _rewrite(key: str, value: Any, rewrite: Rewrite, depth: int = 0) -> Any:
    """The very same object where nothing changed, so that untouched JSON keeps its spelling."""
    if isinstance(value, Array):
        preview = _rewrite(key, value.preview, rewrite, depth)
        return value if preview is value.preview else value._replace(preview=tuple(preview))
    if isinstance(value, list | tuple):
        items = [_rewrite(key, item, rewrite, depth) for item in value]
        return value if _all_same(items, value) else items
    if isinstance(value, dict):
        names = [rewrite("", name) for name in value]
        items = [_rewrite(name, item, rewrite, depth) for name, item in value.items()]
        if _all_same(names, value) and _all_same(items, value.values()):
            return value
        return dict(zip(distinct(names, "{} ({})"), items, strict=True))
    if isinstance(value, str) and depth < 3 and (document := parse_embedded(value)) is not None:
        rewritten = _rewrite(key, document, rewrite, depth + 1)
        return value if rewritten is document else json.dumps(rewritten, ensure_ascii=False)
    return rewrite(key, value)


def _all_same(new: list[Any], old: Any) -> bool:
    return all(first is second for first, second in zip(new, old, strict=True))


def _mask(key: str, value: Any) -> Any:
    if not isinstance(value, str) or value.startswith("data:"):
        return value
    if _names_a_secret(key.lower(), value) and value.strip().lower() not in _PLACEHOLDERS:
        return MASK
    lowered = value.lower()
    if len(value) < 10 or not any(map(lowered.__contains__, _SECRET_HINTS)):
        return value
    masked, count = _compiled(_SECRET_TEXT).subn(
        lambda match: (match["lead"] or match["assigned"] or "") + MASK, value
    )
    return masked if count else value


def _names_a_secret(key: str, value: str) -> bool:
    if not any(map(key.__contains__, _SECRET_HINTS)):
        return False
    if (
        key.endswith("token")
        and len(value) >= _LEAST_TOKEN_LENGTH
        and re.fullmatch(r"[\w.+/=-]*\d[\w.+/=-]*", value[:200])
    ):
        return True
    return bool(_compiled(rf"(?:{_SECRET_KEY})s?$").search(key))


def _cut(key: str, value: Any) -> Any:
    if not isinstance(value, str) or value.startswith("data:") or not ("/" in value or "\\" in value):
        return value
    if len(value) < 4096 and _compiled(_WHOLE_PATH).fullmatch(value) and not re.search(r"\s(?:/|-\w|--)", value):
        return re.split(r"[/\\]", value.rstrip("/\\"))[-1]
    cut, count = _compiled(_PATH_IN_TEXT).subn("", value)
    return cut if count else value
