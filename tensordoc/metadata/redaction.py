"""Making metadata safe to publish: no secrets, and no paths of the author's machine."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from tensordoc import limits, wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.distinct import distinct
from tensordoc.metadata.embedded_json import parse_embedded
from tensordoc.metadata.secrets import mask, names_a_secret
from tensordoc.model import Array, Finding

Rewrite = Callable[[str, Any], Any]  # from a key and a string or number to what should be shown

_TOKENIZER_DATA = ("tokenizer.ggml.", "tokenizer.huggingface.", "tokenizer.rwkv.")
_WHOLE_UNIX_PATH = r"~?/[^\s/,;:]+/[^\n,;:]*"
# The folders of a path in running text. Windows folders often have spaces; elsewhere only names of people do.
_FOLDERS = (
    r"""(?:(?<!\w)[A-Za-z]:[/\\]+|(?<![\w\\])\\\\(?=\w))(?:[^/\\\n:*?"<>|,;']{1,100}[/\\]+)*(?=\w)"""
    r"""|(?<![\w/.<>*)\]\\-])(?:~|file://)?/(?:[^\s/:,;"'<>]{1,100}(?: [A-Z]\w*){0,2}/)+(?=[\w.])"""
)


def mask_secrets(checkpoint: Checkpoint) -> tuple[Checkpoint, list[Finding]]:
    masked, places = _rewrite_checkpoint(checkpoint, mask)
    message = (
        f"The metadata holds what looks like an access token, key or password, in {wording.some(places)}. "
        "Reports mask it unless told not to, but the file itself still holds it: revoke it, and save the file "
        "again without it."
    )
    return masked, [Finding("secret", message)] if places else []


def mask_value(key: str, value: Any) -> Any:
    return value if _is_exempt(key) else _rewrite(key, value, mask)


def cut_paths(checkpoint: Checkpoint) -> Checkpoint:
    return _rewrite_checkpoint(checkpoint, _cut)[0]


def _is_exempt(key: str) -> bool:
    return (
        key.startswith(_TOKENIZER_DATA)
        or "chat_template" in key
        or (key.startswith("tokenizer") and key.endswith("_token"))
    )


def _rewrite_checkpoint(checkpoint: Checkpoint, rewrite: Rewrite) -> tuple[Checkpoint, list[str]]:
    """Also says where something changed."""
    entries, places = [], []
    keys = distinct((rewrite("", entry.key) for entry in checkpoint.metadata), "{} ({})")
    for entry, key in zip(checkpoint.metadata, keys, strict=True):
        value = entry.value if _is_exempt(entry.key) else _rewrite(entry.key, entry.value, rewrite)
        if value is not entry.value or key != entry.key:
            entry = entry._replace(key=key, value=value, type="STRING" if isinstance(value, str) else entry.type)
            places.append(key)
        entries.append(entry)
    configs = {name: _rewrite("", getattr(checkpoint, name), rewrite) for name in ("config", "adapter_config")}
    places += [f"{name}.json" for name, config in configs.items() if config is not getattr(checkpoint, name)]
    return checkpoint._replace(metadata=tuple(entries), **configs), places


def _rewrite(key: str, value: Any, rewrite: Rewrite, depth: int = 0) -> Any:
    """The very same object where nothing changed, so that untouched JSON keeps its spelling."""
    if depth > 2 * limits.METADATA_JSON_DEPTH:
        return None
    if isinstance(value, str):
        if (document := parse_embedded(value)) is None:
            return rewrite(key, value)
        rewritten = _rewrite(key, document, rewrite, depth + 1)
        return value if rewritten is document else json.dumps(rewritten, ensure_ascii=False)
    if isinstance(value, Array):
        preview = (
            _rewrite(key, value.preview, rewrite, depth + 1) if value.item_types[-1] == "STRING" else value.preview
        )
        return value if preview is value.preview else value._replace(preview=tuple(preview))
    if isinstance(value, list | tuple):
        items = [_rewrite(key, item, rewrite, depth + 1) for item in value]
        return value if _all_same(items, value) else items
    if isinstance(value, dict):
        inherited = key if names_a_secret(key) else None  # Everything under "secrets" is one.
        names = [rewrite("", name) for name in value]
        items = [_rewrite(inherited or name, item, rewrite, depth + 1) for name, item in value.items()]
        if _all_same(names, value) and _all_same(items, value.values()):
            return value
        return dict(zip(distinct(names, "{} ({})"), items, strict=True))
    return rewrite(key, value)


def _all_same(new: list[Any], old: Iterable[Any]) -> bool:
    return all(first is second for first, second in zip(new, old, strict=True))


def _cut(key: str, value: Any) -> Any:
    if not isinstance(value, str) or not ("/" in value or "\\" in value) or value.startswith("data:"):
        return value
    if len(value) < 4096 and re.fullmatch(_WHOLE_UNIX_PATH, value) and not re.search(r"\s(?:/|-\w|--)", value):
        return value.rstrip("/").rpartition("/")[2]
    cut, count = re.subn(_FOLDERS, "", value)
    return cut if count else value
