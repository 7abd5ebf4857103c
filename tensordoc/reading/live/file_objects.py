"""A model in a file object that the caller has opened."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from threading import Lock
from typing import Any

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.live.arrays import is_instance
from tensordoc.reading.loading.alone import load_alone
from tensordoc.reading.sources.base import Source

_BY_PATH = "A file object has no folder: give the model's path."
_MISUSES = (errno.EBADF, errno.ESPIPE)  # It is open for writing, or is a pipe.


class OpenFile(Source):
    """Offsets count from the start of the file, and its position is restored after each read."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._lock = Lock()  # Workers share its one position.
        with _explaining_failure():
            if not isinstance(file.read(0), bytes):
                raise TensordocError('the file object gives text. Open it in binary mode, "rb".')
            position = file.tell()
            file.seek(0, os.SEEK_END)  # A decompressor reads everything to get there, and so finds any damage.
            self.size = file.tell()
            file.seek(position)

    def read(self, offset: int, length: int) -> bytes:
        pieces, left = [], min(length, self.size - offset)
        with self._lock, _explaining_failure():
            position = self._file.tell()
            self._file.seek(min(offset, self.size))
            while left > 0 and (piece := self._file.read(left)):  # An unbuffered file may give less.
                pieces.append(piece)
                left -= len(piece)
            self._file.seek(position)
        return b"".join(pieces)


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    """The object is the caller's, and every decompressor has exceptions of its own with no common base."""
    try:
        yield
    except (TensordocError, MemoryError):
        raise
    except Exception as error:
        cause = wording.shorten(" ".join(str(error).split()).rstrip("."), 200) or type(error).__name__
        is_misused = isinstance(error, ValueError | AttributeError) or getattr(error, "errno", None) in _MISUSES
        remedy = (
            "It must be open for reading, and able to seek."
            if is_misused
            else "Its data may be cut short or damaged: download it again."
        )
        raise TensordocError(f"the file object cannot be read ({cause}). {remedy}") from error


def is_file_object(value: object) -> bool:
    return callable(getattr(value, "read", None)) and not is_instance(value, "torch.nn", "Module")


def path_of(file: Any) -> str | None:
    """Returns the path of a plain file that is open only for reading. The path leads to its shards and configs."""
    if type(file) not in (io.BufferedReader, io.FileIO):
        return None
    try:
        path = os.fsdecode(file.name)
        is_same = os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(file.fileno()))
    except (OSError, ValueError, TypeError, AttributeError):
        return None
    return path if is_same and not file.writable() else None


def read_file(file: Any) -> Checkpoint:
    path = getattr(file, "name", None)
    name = (os.path.basename(path) if isinstance(path, str) else "") or "model"
    return load_alone(name, OpenFile(file), _BY_PATH)
