"""One buffered, seekable stream over any source. Headers are read through it."""

import io

from tensordoc.reading.sources.base import Source

FIRST_FETCH = 128 * 1024  # bytes


class Stream(io.BufferedIOBase):
    """A stream reads ahead from wherever it is put, and never fetches what lies far before that place.

    Where a fetch costs a round trip, reading on doubles the fetch, and everything fetched is kept.
    """

    name = ""  # io.TextIOWrapper expects one.

    def __init__(self, source: Source) -> None:
        self.source, self.size = source, source.size
        self._position = 0
        self._runs: dict[int, bytes] = {}  # stretches of the file, by where each starts

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        if origin + offset < 0:
            raise OSError("cannot seek to before the start of a file")
        self._position = origin + offset
        return self._position

    def read(self, length: int | None = -1) -> bytes:
        data = self.read_at(self._position, self.size if length is None or length < 0 else length)
        self._position += len(data)
        return data

    def read_at(self, offset: int, length: int) -> bytes:
        """The position does not move. A read past the end of the file comes back short."""
        end = min(offset + length, self.size)
        if end <= offset:
            return b""
        start = self._fill(offset, end)
        return self._runs[start][offset - start : end - start]

    def _fill(self, offset: int, end: int) -> int:
        """Have these bytes in one run, and return where that run starts."""
        start = max((start for start in self._runs if start <= offset), default=offset)
        run = self._runs.get(start, b"")
        if end <= start + len(run):
            return start
        if not self.source.is_slow:
            self._runs.clear()
        is_reading_on = start in self._runs and offset <= start + 2 * len(run)
        if not is_reading_on:
            start, run = offset, b""
        length = max(end - start, 2 * len(run), FIRST_FETCH)
        self._runs[start] = run + self.source.read(start + len(run), length - len(run))
        return start
