"""From a candidate to its row. This runs in several processes, and keeps nothing of a header once it is read."""

import contextlib
import gc
import os
from collections.abc import Iterator
from typing import NamedTuple

from tensordoc.errors import NotAModelError, TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats import recognise
from tensordoc.reading.formats.skim import Skim
from tensordoc.reading.formats.table import PREFERRED_EXTENSIONS
from tensordoc.reading.loading.shards import shard_number
from tensordoc.reading.sources.base import Source
from tensordoc.reading.stored import File
from tensordoc.verdicts.inventory.candidates import Candidate
from tensordoc.verdicts.inventory.digests import first_digest, first_few
from tensordoc.verdicts.inventory.row_maker import IDENTIFYING_KEYS, RowMaker
from tensordoc.verdicts.inventory.rows import Blob, ModelRow


class HeaderCache:
    def __init__(self, row_maker: RowMaker) -> None:
        self._row_maker = row_maker
        self._known: dict[int, tuple[ModelRow, Checkpoint]] = {}

    def read(self, candidate: Candidate) -> tuple[ModelRow, Checkpoint]:
        """A checkpoint that comes from the cache has only the tensors that `first_digest` samples."""
        source = candidate.open_folder().open(candidate.names[0]) if _stands_alone(candidate) else None
        traits = source and recognise.format_of(source)
        if not (source and traits and traits.skim and (skim := traits.skim(source))):
            checkpoint = candidate.load()
            return self._row_maker.row_of(checkpoint), checkpoint

        values = {entry.key: entry.value for entry in skim.metadata}
        key = hash((skim.table, source.size - skim.data_offset, *map(values.get, IDENTIFYING_KEYS)))
        if key in self._known:
            row, earlier = self._known[key]
            checkpoint = _moved_to(earlier, candidate.names[0], source, skim)
            return self._row_maker.with_own_metadata(row, checkpoint), checkpoint
        checkpoint = candidate.load()
        row = self._row_maker.row_of(checkpoint)
        if row.kind == "adapter" and row.status == "ok" and skim.metadata == checkpoint.metadata:
            self._known[key] = row, checkpoint._replace(metadata=(), tensors=first_few(checkpoint))
        return row, checkpoint


class Examined(NamedTuple):
    """This is a candidate that has been read, with its row."""

    candidate: Candidate
    row: ModelRow
    digest: bytes = b""  # Copies share it. It is empty where nothing could be read.
    holds_no_model: bool = False  # such as a pickle of settings


class CandidateReader:
    def __init__(self, row_maker: RowMaker) -> None:
        self._cache = HeaderCache(row_maker)

    def __call__(self, candidate: Candidate) -> list[Examined]:
        """Returns one result, unless files that are named as shards of one model turn out not to be."""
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
        blobs=tuple(blobs_of(paths)),
    )


def blobs_of(paths: list[str]) -> Iterator[Blob]:
    for path in paths:
        with contextlib.suppress(OSError):  # Its row says why.
            if os.path.isfile(path) and not path.endswith(".json"):
                status = os.stat(path)
                inode = status.st_ino or os.path.realpath(path)  # Some network drives number no files.
                yield Blob(device=status.st_dev, inode=inode, bytes=status.st_size)


def _stands_alone(candidate: Candidate) -> bool:
    """A candidate stands alone if it is one file, and no other file bears on what it is."""
    has_configs = any(other.endswith((".json", ".jinja")) for other in candidate.neighbours)
    has_shards = len(candidate.names) > 1 or shard_number(candidate.names[0])
    return not (candidate.manifest or candidate.fault or has_configs or has_shards)


def _moved_to(earlier: Checkpoint, name: str, source: Source, skim: Skim) -> Checkpoint:
    """Returns a checkpoint with the same tensors, but in another file and with that file's metadata."""
    file = File(name=name, bytes=source.size, data_offset=skim.data_offset, source=source)
    shift = file.data_offset - earlier.files[0].data_offset
    tensors = tuple(tensor._replace(data_offset=tensor.data_offset + shift) for tensor in earlier.tensors)
    return earlier._replace(files=(file,), metadata=skim.metadata, tensors=tensors)
