"""A tokenizer.json in one spelling, whichever version of the tokenizers library wrote it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.embedded_json import as_object
from tensordoc.verdicts.difference.changes import MetadataChange

_TEXTS = [{"Sequence": {"id": letter, "type_id": number}} for number, letter in enumerate("AB")]
# Newer versions write these where older ones wrote nothing.
_DEFAULTS = {
    **dict.fromkeys(("ignore_merges", "byte_fallback", "fuse_unk"), False),
    **dict.fromkeys(("use_regex", "split"), True),
    "direction": "Right",
    "post_processor": {"type": "TemplateProcessing", "single": _TEXTS[:1], "pair": _TEXTS, "special_tokens": {}},
}
# The first files left out the model's type, which one of these keys gives away.
_TYPES = {"model.merges": "BPE", "model.unk_id": "Unigram", "model.max_input_chars_per_word": "WordPiece"}
_AFFIXES = ("continuing_subword_prefix", "end_of_word_suffix")  # An empty one is the same as none.
_MOST_NESTED = 16


class Tokenizer(NamedTuple):
    settings: dict[str, Any]  # its normaliser, its decoder and the like
    tables: dict[str, dict[Any, Any]]  # its vocabulary, merges and added tokens, each by id or rank


def tokenizer_of(document: Mapping[str, Any]) -> Tokenizer:
    settings = {key: value for key, value in document.items() if key != "version"}
    if isinstance(settings.get("model"), dict):
        settings |= {f"model.{key}": value for key, value in settings.pop("model").items()}
    if sign := next((key for key in _TYPES if key in settings), None):
        settings.setdefault("model.type", _TYPES[sign])
    tables = {}
    for key, read in (("model.vocab", _vocabulary), ("model.merges", _merges), ("added_tokens", _added_tokens)):
        if (table := read(settings.get(key) or [])) is not None:
            tables[key] = table
            settings.pop(key, None)
    return Tokenizer(_without_defaults(settings), tables)


def table_changes(before: Tokenizer, after: Tokenizer, show: Callable[[str, Any], Any]) -> list[MetadataChange]:
    changes = []
    for key in before.tables | after.tables:
        old, new = before.tables.get(key, {}), after.tables.get(key, {})
        if places := [place for place in old | new if old.get(place) != new.get(place)]:
            items = [show(key, table.get(places[0])) for table in (old, new)]
            if all(isinstance(item, dict) for item in items):
                items = [{k: v for k, v in own.items() if other.get(k) != v} for own, other in (items, items[::-1])]
            first = " to ".join("nothing" if item is None else wording.shorten(repr(item), 40) for item in items)
            remark = f"{wording.counted(len(places), 'item')} changed, the first at {places[0]}: {first}"
            sizes = [f"[{wording.counted(len(table), 'item')}]" for table in (old, new)]
            changes.append(MetadataChange(f"tokenizer.json:{key}", sizes[0], sizes[1], remark))
    return changes


def _vocabulary(stored: Any) -> dict[Any, Any] | None:
    """Each reader gives None for what it cannot index without loss, which is then compared as it is."""
    if isinstance(stored, list):  # Unigram's pieces, each with its score
        return dict(enumerate(stored))
    by_id = {number: text for text, number in as_object(stored).items() if type(number) is int}
    return dict(sorted(by_id.items())) if by_id and len(by_id) == len(stored) else None


def _merges(stored: Any) -> dict[Any, Any] | None:
    if not isinstance(stored, list):
        return None
    return dict(enumerate(merge.split(" ") if isinstance(merge, str) else merge for merge in stored))


def _added_tokens(stored: Any) -> dict[Any, Any] | None:
    """Keys the added tokens by id, as tokenizer_config.json does. Returns None if the list is malformed."""
    if not isinstance(stored, list):
        return None
    tokens = [dict(token) for token in stored if type(as_object(token).get("id")) is int]
    by_id = {str(token.pop("id")): token for token in tokens}
    return by_id if len(by_id) == len(stored) else None


def _without_defaults(value: Any, depth: int = 0) -> Any:
    if depth > _MOST_NESTED or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_without_defaults(item, depth + 1) for item in value]
    if value.get("type") == "Metaspace":
        scheme = "never" if value.get("add_prefix_space") is False else "always"
        value = {"prepend_scheme": scheme} | value | {"add_prefix_space": None, "str_rep": None}
    return {key: _without_defaults(item, depth + 1) for key, item in value.items() if not _is_default(key, item)}


def _is_default(key: str, value: Any) -> bool:
    name = key.removeprefix("model.")
    return value is None or value == _DEFAULTS.get(name) or (name in _AFFIXES and value == "")
