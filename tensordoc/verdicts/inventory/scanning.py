"""From a candidate to its row. This runs in several processes, and keeps nothing of a header once it is read."""

import contextlib
import gc
import os
from collections.abc import Iterator
from typing import NamedTuple

from tensordoc.errors import NotAModelError, TensordocError
from tensordoc.options import Options
from tensordoc.reading.formats.table import PREFERRED_EXTENSIONS
from tensordoc.verdicts.inventory.candidates import Candidate
from tensordoc.verdicts.inventory.digests import first_digest
from tensordoc.verdicts.inventory.header_cache import HeaderCache
from tensordoc.verdicts.inventory.row_maker import RowMaker
from tensordoc.verdicts.inventory.rows import Blob, ModelRow


class Examined(NamedTuple):
    """A candidate, once it is read."""

    candidate: Candidate
    row: ModelRow
    digest: bytes = b""  # Copies share it. It is empty where nothing could be read.
    holds_no_model: bool = False  # such as a pickle of settings


class CandidateReader:
    def __init__(self, options: Options) -> None:
        self._cache = HeaderCache(RowMaker(options))

    def __call__(self, candidate: Candidate) -> list[Examined]:
        """One result, unless files that are named as shards of one model turn out not to be."""
        results = list(self._read(candidate))
        if not gc.isenabled():
            gc.collect(0)  # Reports and errors hold cycles, which would pile up over thousands of files.
        return results

    def _read(self, candidate: Candidate) -> Iterator[Examined]:
        waiting = list(candidate.names)
        while waiting:
            first = waiting.pop(0)
            try:
                row, checkpoint = self._cache.read(candidate.starting_with(first))
                digest = first_digest(checkpoint)
            except TensordocError as error:
                if waiting and not candidate.manifest:
                    continue  # A later shard may be sound, and its warning will then name this one.
                yield _unreadable(candidate, error)
                return
            used = [file.name for file in checkpoint.files]
            waiting = [name for name in waiting if name not in used and name not in checkpoint.unread]
            own = tuple(name for name in (*candidate.names, *used) if name not in waiting)
            model = candidate._replace(names=own).starting_with(first)
            yield Examined(model, _placed(row, model), digest)
            candidate = candidate._replace(names=tuple(waiting))


def _unreadable(candidate: Candidate, error: TensordocError) -> Examined:
    row = _placed(ModelRow(status="unreadable", message=str(error)), candidate)
    should_be_a_model = candidate.manifest or candidate.names[0].lower().endswith(PREFERRED_EXTENSIONS)
    return Examined(candidate, row, holds_no_model=isinstance(error, NotAModelError) and not should_be_a_model)


def _placed(row: ModelRow, candidate: Candidate) -> ModelRow:
    paths, manifest = candidate.paths(), candidate.manifest
    return row._replace(
        path=os.path.normpath(paths[0]) if os.pardir not in paths[0] else paths[0],
        location=f"ollama://{manifest.name}" if manifest else candidate.location + candidate.names[0],
        blobs=tuple(_blobs(paths)),
    )


def _blobs(paths: list[str]) -> Iterator[Blob]:
    for path in paths:
        with contextlib.suppress(OSError):  # Its row says why.
            if os.path.isfile(path) and not path.endswith(".json"):
                status = os.stat(path)
                inode = status.st_ino or os.path.realpath(path)  # Some network drives number no files.
                yield Blob(device=status.st_dev, inode=inode, bytes=status.st_size)
