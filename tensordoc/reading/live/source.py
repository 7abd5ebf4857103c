"""Live tensors as one file that is never written, so that whatever reads a file's weights reads theirs."""

from bisect import bisect_right
from typing import Any

from tensordoc.errors import TensordocError
from tensordoc.reading.live.arrays import is_torch, read_bytes
from tensordoc.reading.sources.base import Source


class LiveSource(Source):
    def __init__(self) -> None:
        self.size = 0
        self._starts: list[int] = []
        self._arrays: list[Any] = []

    def append(self, array: Any, size: int) -> int:
        """Returns the offset at which the array begins."""
        self._starts.append(self.size)
        # A detached tensor shares the weights, and keeps its type even if the model is converted later.
        self._arrays.append(array.detach() if is_torch(array) else array)
        self.size += size
        return self._starts[-1]

    def release(self) -> None:
        """A notebook keeps every report that it has shown, and those must not keep a model's memory in use."""
        self._arrays.clear()

    def read(self, offset: int, length: int) -> bytes:
        if len(self._arrays) < len(self._starts):
            raise TensordocError("a report does not keep the weights of a model in memory. Give the model itself.")
        pieces, end = [], min(offset + length, self.size)
        while offset < end:
            position = bisect_right(self._starts, offset) - 1
            start = self._starts[position]
            next_start = self._starts[position + 1] if position + 1 < len(self._starts) else self.size
            stop = min(end, next_start)
            pieces.append(read_bytes(self._arrays[position], offset - start, stop - start))
            offset = stop
        return b"".join(pieces)
