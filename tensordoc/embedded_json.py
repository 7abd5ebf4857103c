"""JSON that is stored inside a metadata string."""

import json
from functools import lru_cache
from typing import Any

from tensordoc import limits
from tensordoc.distinct import distinct


def _keeping_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key means its last value, as for any reader. The earlier ones stay in sight of redaction."""
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    names = distinct((name for name, _ in reversed(pairs)), "{} (duplicate {})")
    return {name: value for name, (_, value) in zip(reversed(names), pairs, strict=True)}


@lru_cache(maxsize=8)  # Several passes look into the same megabytes of tags. None of them changes the result.
def parse_embedded(text: str) -> dict[str, Any] | list[Any] | None:
    """Returns None unless the text is a JSON object or array of reasonable depth."""
    if not text[:64].lstrip().startswith(("{", "[")):
        return None
    try:
        document: dict[str, Any] | list[Any] = json.loads(text, object_pairs_hook=_keeping_repeats)
    except (ValueError, RecursionError):
        return None
    level: list[Any] = [document]
    for _ in range(limits.METADATA_JSON_DEPTH):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return document
    return None


def embedded_object(text: str) -> dict[str, Any]:
    return as_object(parse_embedded(text))


def as_object(value: Any) -> dict[str, Any]:
    """Files hold anything where an object belongs, and anything else counts as an empty one."""
    return value if isinstance(value, dict) else {}
