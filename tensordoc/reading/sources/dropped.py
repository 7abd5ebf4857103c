"""Files that were dropped on a page. The browser keeps them, and sends the ranges that it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from tensordoc.errors import MissingFileError
from tensordoc.reading.sources.base import Folder, Lack, Range, Source

Ask = Callable[[int, Sequence[Range]], bytes]  # a file's position and ranges of it, to their bytes end to end
_RANGES_AT_ONCE = 4096


class DroppedFile(Source):
    is_slow = True

    def __init__(self, position: int, size: int, ask: Ask) -> None:
        self.size, self._position, self._ask = size, position, ask

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self.size - offset)
        return self._ask(self._position, [(offset, length)]) if length > 0 else b""

    def read_many(self, ranges: Sequence[Range]) -> list[bytes]:
        pieces = []
        for first in range(0, len(ranges), _RANGES_AT_ONCE):
            batch = ranges[first : first + _RANGES_AT_ONCE]
            data, ends = self._ask(self._position, batch), accumulate(length for _, length in batch)
            pieces += [data[end - length : end] for end, (_, length) in zip(ends, batch, strict=True)]
        return pieces


class DroppedFolder(Folder):
    """The names of dropped files are only labels: none is ever opened on this machine."""

    # The files may well be downloaded already.
    remedies: Mapping[Lack, str] = {
        "some_shards": "Drop the rest on the page to add them.",
        "all_shards": "Drop them on the page to add them.",
        "data_files": "Drop them on the page to add them.",
    }

    def __init__(self, files: Mapping[str, Source]) -> None:
        self._files = files
        self.asked_for: set[str] = set()

    def open(self, name: str) -> Source:
        self.asked_for.add(name)
        if name not in self._files:
            raise MissingFileError("it was not among the dropped files. Drop it too.")
        return self._files[name]

    def walk(self) -> list[str]:
        return list(self._files)

    def path_of(self, name: str) -> str:
        return name
