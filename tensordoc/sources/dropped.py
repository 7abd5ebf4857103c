"""Files that were dropped on a page. The browser keeps them, and sends the ranges that it is asked for."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from tensordoc.errors import MissingFileError
from tensordoc.sources.base import Folder, Range, Source

Ask = Callable[[int, Sequence[Range]], bytes]  # a file's position and ranges of it, to their bytes end to end
_RANGES_AT_ONCE = 4096


class _DroppedFile(Source):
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
    """Its names are only labels: none is ever opened on this machine."""

    def __init__(self, files: Sequence[tuple[str, int]], ask: Ask) -> None:
        self._files: dict[str, Source] = {}
        for position, (name, size) in enumerate(files):
            unique = f"file {position + 1}/{name}" if name in self._files else name
            self._files[unique] = _DroppedFile(position, size, ask)

    def open(self, name: str) -> Source:
        if name not in self._files:
            raise MissingFileError("it was not among the dropped files. Drop them all together.")
        return self._files[name]

    def walk(self) -> list[str]:
        return list(self._files)

    def path_of(self, name: str) -> str:
        return name
