"""One drop on the viewer's page: the reader runs in a thread, and waits whenever it needs bytes."""

from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from tensordoc.errors import TensordocError
from tensordoc.reading.sources.base import Range
from tensordoc.reading.sources.dropped import Ask

PageStep = dict[str, Any]  # what the page is told next: ranges to send, or the result
_PATIENCE = 60  # seconds


class Drop:
    def __init__(self, drop_id: str, read: Callable[[Ask], PageStep]) -> None:
        self.id = drop_id
        self.awaited_bytes: int | None = None
        self._steps: SimpleQueue[PageStep] = SimpleQueue()
        self._answers: SimpleQueue[bytes | None] = SimpleQueue()
        self._is_abandoned = False
        Thread(target=self._read, args=(read,), daemon=True).start()

    def next_step(self) -> PageStep:
        return self._steps.get()

    def answer(self, data: bytes) -> None:
        self.awaited_bytes = None
        self._answers.put(data)

    def abandon(self) -> None:
        self._answers.put(None)

    def _ask(self, file: int, ranges: Sequence[Range]) -> bytes:
        data = None
        if not self._is_abandoned:
            self.awaited_bytes = sum(length for _, length in ranges)
            self._steps.put({"drop": self.id, "file": file, "ranges": ranges})
            try:
                data = self._answers.get(timeout=_PATIENCE)
            except Empty:
                self.awaited_bytes = None
        if data is None:
            self._is_abandoned = True
            raise TensordocError("the page stopped sending the file. Drop it again.")
        return data

    def _read(self, read: Callable[[Ask], PageStep]) -> None:
        result: PageStep = {
            "report": None,
            "errors": ["tensordoc failed on this file. Its terminal has the details."],
        }
        try:
            result = read(self._ask)
        finally:
            self._steps.put(result)
