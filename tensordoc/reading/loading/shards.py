"""Given one file, which others belong to the same model."""

import re
from collections.abc import Container
from typing import NamedTuple

from tensordoc import limits
from tensordoc.errors import DeniedError, MissingFileError, TensordocError
from tensordoc.model import Finding
from tensordoc.reading.formats.header import Header
from tensordoc.reading.formats.sidecars import ShardIndex
from tensordoc.reading.formats.table import FORMATS, INDEXED_FORMATS, any_of
from tensordoc.reading.loading.parsed_files import ParsedFiles, stop_if_server_failed
from tensordoc.reading.sources.base import SHARD_NUMBER, without_shard_number
from tensordoc.wording import natural_key

_INDEXED = any_of(INDEXED_FORMATS)
INDEX_NAME = re.compile(rf"({_INDEXED})\.index(?:\.\w+)?\.json$", re.IGNORECASE)


class ShardSet(NamedTuple):
    names: list[str]
    index_name: str | None = None
    listing: ShardIndex | None = None
    unnamed: int = 0  # shards that the file declares but whose names cannot be worked out
    warnings: tuple[Finding, ...] = ()
    unread: tuple[str, ...] = ()


def shard_number(name: str) -> re.Match[str] | None:
    """Only a padded number proves that a file is a shard: lora-1-of-3 may be the first of three epochs."""
    found = SHARD_NUMBER.search(name)
    return found if found and all(4 <= len(digits) <= 6 for digits in found.groups()) else None


def any_shard(name: str) -> str:
    """Returns what all the shards of one model have in common: m-*-of-00004.gguf."""
    return SHARD_NUMBER.sub(r"-*-of-\2", name) if shard_number(name) else name


def is_preferred_index(name: str) -> bool:
    found = INDEX_NAME.search(name.casefold())
    return found is not None and INDEXED_FORMATS[found[1]].is_preferred


def find_shards(files: ParsedFiles, name: str, content: Header | ShardIndex) -> ShardSet:
    if isinstance(content, ShardIndex):
        return _from_index(name, content)
    if len(declared := files.folder.declared_shards(name)) > 1:
        return ShardSet(declared)
    if count_key := FORMATS[content.format].shard_count_key:
        return _counted_in_metadata(name, content, count_key)

    warnings, unread = [], []
    for index_name in _indexes_beside(files, name, content):
        outcome = files.get(index_name)
        is_its_own = index_name.lower() == _own_index(name).lower()
        if isinstance(outcome, TensordocError):
            stop_if_server_failed(files.folder, index_name, outcome)
            if is_its_own and not isinstance(outcome, MissingFileError):
                unread.append(index_name)
                if not isinstance(outcome, DeniedError):  # The numbers in the names lead to the shards anyway.
                    warnings.append(Finding("index_unreadable", f"{index_name} was not used: {outcome}"))
        elif isinstance(outcome.content, ShardIndex):
            indexed = _from_index(index_name, outcome.content)
            if name in indexed.names:
                return indexed
            if is_its_own:
                message = f"{index_name} does not list {name}. It is probably left from an older save: replace it."
                warnings.append(Finding("index_mismatch", message))
    names = _numbered_siblings(name, files.folder.beside(name) or ()) or [name]
    return ShardSet(names, warnings=tuple(warnings), unread=tuple(unread))


def _from_index(name: str, index: ShardIndex) -> ShardSet:
    parent = name[: name.rfind("/") + 1]
    files = {tensor: parent + shard.removeprefix("./") for tensor, shard in index.files.items()}
    return ShardSet(sorted(set(files.values()), key=natural_key), name, index._replace(files=files))


def _counted_in_metadata(name: str, header: Header, count_key: str) -> ShardSet:
    count = next((entry.value for entry in header.metadata if entry.key == count_key), 1)
    if type(count) is not int or count <= 1:
        return ShardSet([name])
    limits.SHARDS.check(count)
    siblings = _numbered_siblings(name)
    return ShardSet(siblings) if len(siblings) == count else ShardSet([name], unnamed=count - 1)


def _numbered_siblings(name: str, listing: Container[str] = ()) -> list[str]:
    match = shard_number(name)
    if not match or int(match[1]) > int(match[2]):
        return []
    limits.SHARDS.check(int(match[2]))
    before, after = name[: match.start(1)], name[match.end(1) :]
    zeroth, *siblings = (f"{before}{number:0{len(match[1])}}{after}" for number in range(int(match[2]) + 1))
    return [zeroth, *siblings] if zeroth == name or zeroth in listing else siblings  # A few writers count from 0.


def _own_index(name: str) -> str:
    """The shard x.fp16-00001-of-00002.safetensors suggests the index x.safetensors.index.fp16.json."""
    whole = without_shard_number(name)
    if variant := re.search(rf"(\.(?:fp\d+|bf16|(?:non_)?ema))({_INDEXED})$", whole, re.IGNORECASE):
        return f"{whole[: variant.start()]}{variant[2]}.index{variant[1]}.json"
    return f"{whole}.index.json"


def _indexes_beside(files: ParsedFiles, name: str, header: Header) -> list[str]:
    listing = files.folder.beside(name)
    if listing is None:
        return [_own_index(name)] if shard_number(name) else []
    indexes = (
        other
        for other in listing
        if INDEX_NAME.search(other)
        and not other.rpartition("/")[2].startswith(".")
        and is_preferred_index(other) == FORMATS[header.format].is_preferred
    )
    return sorted(indexes, key=lambda other: (other != _own_index(name), other))
