"""The SHA-256 of whole files."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensordoc.errors import TensordocError
from tensordoc.options import Meter
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.concurrent import concurrently, cores

_LOCAL_CHUNK, _REMOTE_CHUNK = 2**20, 2**25  # bytes
_MOST_THREADS = 4  # They share one disk.


class Hash(NamedTuple):
    sha256: str | None
    why_unknown: str = ""


def hashes_of(sources: Sequence[Source], meter: Meter | None) -> list[Hash]:
    """A file is read only if its store does not state its hash. One that fails does not stop the others."""
    unread = [source for source in sources if not (source.stated_sha256 or source.why_not_hashed)]
    total, is_remote = sum(source.size for source in unread), any(source.remote for source in unread)
    advance = meter(total, is_remote) if meter and total else lambda _: None

    def hash_of(source: Source) -> Hash:
        if source.stated_sha256:
            return Hash(source.stated_sha256)
        if source.why_not_hashed:
            return Hash(None, source.why_not_hashed)
        try:
            return Hash(_read_whole(source, advance))
        except TensordocError as error:
            return Hash(None, str(error))

    return list(concurrently(hash_of, sources, min(cores(), _MOST_THREADS)))


def _read_whole(source: Source, advance: Callable[[int], object]) -> str:
    digest, offset = hashlib.sha256(), 0
    buffer = memoryview(bytearray(min(source.size, _REMOTE_CHUNK if source.is_slow else _LOCAL_CHUNK)))
    while offset < source.size:
        length = source.read_into(offset, buffer[: source.size - offset])
        if not length:
            raise TensordocError("the file ended early. Read it again, once nothing is writing to it.")
        digest.update(buffer[:length])
        offset += length
        advance(length)
    return digest.hexdigest()
