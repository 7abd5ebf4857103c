"""The hashes of the catalogue's files, and finding a row by one."""

import os
import re
from collections.abc import Sequence

from tensordoc.errors import TensordocError
from tensordoc.options import Meter
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.local import LocalFile
from tensordoc.verdicts.inventory.row_names import ListedModel
from tensordoc.verdicts.inventory.rows import Blob, ListedFile
from tensordoc.verdicts.inventory.scanning import Examined, blobs_of
from tensordoc.weights.hashes import Hash, hashes_of

# Shorter runs of these digits, such as bf16, are words, and would turn up in hashes by chance.
_START_OF_A_HASH = r"([0-9a-f]{6,64})\*?"


def hashes_among(patterns: Sequence[str]) -> tuple[str, ...]:
    """Returns the patterns that could be the start of a hash."""
    return tuple(found[1] for pattern in patterns if (found := re.fullmatch(_START_OF_A_HASH, pattern.lower())))


def with_hashes(entries: Sequence[ListedModel], meter: Meter | None) -> list[ListedModel]:
    """Gives each row and each of its parts their files. A file is read once, however many links lead to it."""
    files = {part.candidate: _files_of(part) for entry in entries for part in entry.parts}
    hashes: dict[Blob, Hash] = {}
    sources: dict[Blob, Source] = {}
    for _, path, blob in (file for each in files.values() for file in each):
        try:
            sources[blob] = LocalFile(path)
        except TensordocError as error:
            hashes[blob] = Hash(None, str(error))
    hashes.update(zip(sources, hashes_of(list(sources.values()), meter), strict=True))

    def hashed(part: Examined) -> Examined:
        listed = tuple(ListedFile(name, blob.bytes, *hashes[blob]) for name, _, blob in files[part.candidate])
        return part._replace(row=part.row._replace(files=listed))

    def joined(entry: ListedModel) -> ListedModel:
        parts = list(map(hashed, entry.parts))
        listed = tuple(file for part in parts for file in part.row.files)
        return ListedModel(entry.row._replace(files=listed), parts)

    return list(map(joined, entries))


def _files_of(part: Examined) -> list[tuple[str, str, Blob]]:
    """Returns each file's name from the model's folder, its path and its blob."""
    candidate = part.candidate
    if candidate.manifest and candidate.fault:
        return []
    folder = os.path.basename(candidate.folder) + "/" if candidate.pipeline else ""
    return [
        (os.path.basename(path) if candidate.manifest else folder + name, path, blob)
        for name, path in zip(candidate.names, candidate.paths(), strict=True)
        for blob in blobs_of([path])
    ]
