"""From a find to its row. This runs in several processes, and keeps nothing of a header once it is read."""

import contextlib
import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensordoc.catalogue.analysis import Analyst
from tensordoc.catalogue.digests import first_digest
from tensordoc.catalogue.finds import Find
from tensordoc.catalogue.rows import Blob, ModelRow
from tensordoc.catalogue.search import paths_of
from tensordoc.catalogue.twins import Twins, glance_at
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import NotAModelError, TensordocError
from tensordoc.formats.table import PREFERRED_EXTENSIONS
from tensordoc.loading.discover import load_model
from tensordoc.loading.files import Files
from tensordoc.options import Options


class FindResult(NamedTuple):
    find: Find
    row: ModelRow
    digest: bytes = b""  # Copies share it. It is empty where nothing could be read.
    is_bystander: bool = False  # sound, and no model


class FindReader:
    def __init__(self, options: Options) -> None:
        self._analyst = Analyst(options)
        self._twins = Twins()

    def __call__(self, find: Find) -> list[FindResult]:
        """One reading, unless files that are named as shards of one model turn out not to be."""
        readings = list(self._read(find))
        if not gc.isenabled():
            gc.collect(0)  # Reports and errors hold cycles, which would pile up over thousands of files.
        return readings

    def _read(self, find: Find) -> Iterator[FindResult]:
        waiting = list(find.names)
        while waiting:
            try:
                row, checkpoint = self._describe(_with_first(find, waiting[0]))
                digest = first_digest(checkpoint)
            except TensordocError as error:
                # A later shard may be sound, and its warning will then name this one.
                if len(waiting) > 1 and not find.manifest:
                    waiting.pop(0)
                    continue
                is_vague = not find.manifest and not find.names[0].lower().endswith(PREFERRED_EXTENSIONS)
                row = ModelRow(name="", path="", location="", status="unreadable", message=str(error))
                yield FindResult(
                    find, _placed(row, find), is_bystander=is_vague and isinstance(error, NotAModelError)
                )
                return
            used = [file.name for file in checkpoint.files]
            others = [name for name in waiting[1:] if name not in used and name not in checkpoint.unread]
            own = [name for name in dict.fromkeys([*find.names, *used]) if name not in others]
            readable_first = _with_first(find._replace(names=tuple(own)), waiting[0])
            yield FindResult(readable_first, _placed(row, readable_first), digest)
            find, waiting = find._replace(names=tuple(others)), others

    def _describe(self, find: Find) -> tuple[ModelRow, Checkpoint]:
        glance = glance_at(find)
        if glance and (twin := self._twins.recall(glance)):
            return self._analyst.with_own_words(twin.row, twin.checkpoint), twin.checkpoint
        checkpoint = load(find)
        row = self._analyst.row_of(checkpoint)
        if glance:
            self._twins.remember(glance, row, checkpoint)
        return row, checkpoint


def _with_first(find: Find, name: str) -> Find:
    return find._replace(names=tuple(dict.fromkeys((name, *find.names))))


def load(find: Find) -> Checkpoint:
    if find.fault:
        raise TensordocError(find.fault)
    return load_model(Files(find.open_folder()), find.names[0], find.names[0], set())


def _placed(row: ModelRow, find: Find) -> ModelRow:
    paths = paths_of(find)
    weights = [path for path in paths if not path.endswith(".json")]
    return row._replace(
        path=os.path.normpath(paths[0]) if os.pardir not in paths[0] else paths[0],
        location=f"ollama://{find.manifest.name}" if find.manifest else find.location + find.names[0],
        blobs=tuple(_blobs(weights)),
    )


def _blobs(paths: Sequence[str]) -> Iterable[Blob]:
    for path in paths:
        with contextlib.suppress(OSError):  # Its row says why.
            if os.path.isfile(path):
                status = os.stat(path)
                # Some network drives number no files.
                inode = status.st_ino or _path_as_number(path)
                yield Blob(device=status.st_dev, inode=inode, bytes=status.st_size)


def _path_as_number(path: str) -> int:
    return int.from_bytes(os.fsencode(os.path.realpath(path)), "big")
