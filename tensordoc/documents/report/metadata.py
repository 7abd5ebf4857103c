"""Metadata made readable: a short form for the table, and long values set out whole below it."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.embedded_json import parse_embedded
from tensordoc.model import MetadataEntry
from tensordoc.reading.stored import Array
from tensordoc.wording import scalar_text

_CELL = 60  # characters
_PREVIEW_STRINGS, _PREVIEW_NUMBERS, _PER_LAYER = 5, 7, 256
_LONGEST_TEXT = 64_000
_LONGEST_JSON = 16_000
_ALL_LONG_VALUES = 160_000  # past this, only chat templates are set out
_LEAST_ROOM = 500
_PRUNED_WIDTHS = (50, 20, 8, 3, 1)  # items kept in each object and array, tried in turn
_DATA_URI = r"data:([\w.+-]+/[\w.+-]+)((?:;[\w=-]+)*),"


class Snippet(NamedTuple):
    text: str
    literal: bool = False  # a string from the file, to be shown as code


class LongValue(NamedTuple):
    text: str
    language: str  # jinja, json or text
    tree: Any = None  # the parsed JSON
    omission: str = ""  # what was left out, if anything


class MetadataRow(NamedTuple):
    position: int
    type: str
    length: int
    key: str
    pieces: list[Snippet]
    details: LongValue | None

    @property
    def markdown_bytes(self) -> int:
        """This is an upper bound, which includes the padding of the row."""
        return 250 + (len(self.details.text.encode("utf-8", "replace")) + 200 if self.details else 0)


def metadata_rows(entries: Sequence[MetadataEntry]) -> list[MetadataRow]:
    rows = []
    room = _ALL_LONG_VALUES
    for position, entry in enumerate(entries, 1):
        key, type_name, value, details = entry.key, entry.type, entry.value, None
        if isinstance(value, Array):
            depth = value.item_types.count("ARRAY") + 1
            type_name = "[" * depth + value.item_types[-1].removeprefix("ARRAY") + "]" * depth
            pieces = _array(value, whole=not key.startswith("tokenizer."))
        elif isinstance(value, str):
            pieces, details = _string(key, value, room)
            room -= len(details.text) if details else 0
        else:
            pieces = [Snippet(scalar_text(value, type_name))]
        length = value.length if isinstance(value, Array) else 1
        rows.append(
            MetadataRow(position=position, type=type_name, length=length, key=key, pieces=pieces, details=details)
        )
    return rows


def _array(array: Array, whole: bool) -> list[Snippet]:
    item_type = array.item_types[0]
    most = _PREVIEW_STRINGS if item_type in ("STRING", "ARRAY") else _PREVIEW_NUMBERS
    if whole and len(array.preview) == array.length <= _PER_LAYER and item_type != "ARRAY":
        most = array.length
    pieces = [Snippet("[")]
    for position, item in enumerate(array.preview[:most]):
        pieces.append(Snippet(", " if position else " "))
        if isinstance(item, Array):
            pieces += _array(item, whole=False) if len(array.item_types) <= 3 else [Snippet("[ ... ]")]
        elif isinstance(item, str):
            pieces.append(Snippet(wording.shorten(item, _CELL), literal=True))
        else:
            pieces.append(Snippet(scalar_text(item, item_type)))
    return [*pieces, Snippet(", ... ]" if array.length > most else " ]")]


def _string(key: str, text: str, room: int) -> tuple[list[Snippet], LongValue | None]:
    if len(text) > _CELL and text.startswith("data:") and (uri := re.match(_DATA_URI, text)):
        size = (len(text) - uri.end()) * 3 // 4 if "base64" in uri[2] else len(text) - uri.end()
        return [Snippet(f"embedded {uri[1]}, about {wording.size(size)}")], None
    is_template = "chat_template" in key
    if room < _LEAST_ROOM and len(text) > _CELL and not is_template:
        return [Snippet(text[: _CELL // 2], literal=True), Snippet(f" ... ({len(text):,} characters)")], None
    document = None if is_template else parse_embedded(text)
    if document and (isinstance(document, dict) or len(text) > _CELL):
        noun = "key" if isinstance(document, dict) else "item"
        return [Snippet(f"JSON with {wording.counted(len(document), noun)}, below")], _json(document, text, room)
    if len(text) <= _CELL and "\n" not in text:
        return [Snippet(text, literal=True)], None
    most = len(text) if is_template else min(room, _LONGEST_TEXT)
    omission = f"The first {most:,} of {len(text):,} characters." if len(text) > most else ""
    opening = text.lstrip().partition("\n")[0][: _CELL // 2]
    pieces = [Snippet(opening, literal=True), Snippet(f" ... ({wording.counted(len(text), 'character')}, below)")]
    return pieces, LongValue(text[:most], "jinja" if is_template else "text", omission=omission)


def _json(document: Any, text: str, room: int) -> LongValue:
    most = min(room, _LONGEST_JSON)
    return LongValue(_pretty(document), "json", document) if len(text) <= most else json_details(document, most)


def json_details(document: Any, most: int, most_items: int = _PRUNED_WIDTHS[0]) -> LongValue:
    """Keeps as many items of each list and object as fit in `most` characters."""
    for width in (most_items, *_PRUNED_WIDTHS):
        pruned = _prune(document, width, count(1), most)
        if len(json.dumps(pruned, ensure_ascii=False)) <= most:
            break
    whole = json.dumps(document, ensure_ascii=False)
    is_whole = json.dumps(pruned, ensure_ascii=False) == whole
    omission = "" if is_whole else f"Shortened from {len(whole):,} characters."
    return LongValue(_pretty(pruned), "json", pruned, omission)


def _prune(node: Any, width: int, visited: Iterator[int], most_nodes: int) -> Any:
    kept = width if next(visited) < most_nodes else 0
    if not isinstance(node, dict | list):
        return wording.shorten(node, 40 * width) if isinstance(node, str) else node
    more = f"{len(node) - kept:,} more" if len(node) > kept else ""
    if isinstance(node, list):
        return [_prune(item, width, visited, most_nodes) for item in node[:kept]] + (
            [f"... {more}"] if more else []
        )
    items = {
        wording.shorten(key, 200): _prune(item, width, visited, most_nodes)
        for key, item in islice(node.items(), kept)
    }
    return items | ({"...": more} if more else {})


def _pretty(node: Any, indent: str = "") -> str:
    """Returns indented JSON in which anything short stays on one line."""
    flat = json.dumps(node, ensure_ascii=False)
    if len(flat) <= 72 or not isinstance(node, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(node, list):
        return "[\n" + ",\n".join(inner + _pretty(item, inner) for item in node) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key, ensure_ascii=False)}: {_pretty(item, inner)}" for key, item in node.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
