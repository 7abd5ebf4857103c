"""One drop on the viewer's page: the reader runs in a thread, and waits whenever it needs bytes."""

from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError
from tensordoc.sources.base import Range
from tensordoc.sources.dropped import DroppedFile
from tensordoc.viewer.joining import PageFile, Shown, join
from tensordoc.viewer.reading import read

PageStep = dict[str, Any]  # what the page is told next: ranges to send, or the result
Publish = Callable[[Sequence[Checkpoint], Shown], str]  # describes models and returns the report's id
_PATIENCE = 60  # seconds


class Drop:
    def __init__(self, drop_id: str, files: Sequence[PageFile], shown: Shown, publish: Publish) -> None:
        self.id = drop_id
        self.awaited_bytes: int | None = None
        self._steps: SimpleQueue[PageStep] = SimpleQueue()
        self._answers: SimpleQueue[bytes | None] = SimpleQueue()
        self._is_abandoned = False
        Thread(target=self._read, args=(files, shown, publish), daemon=True).start()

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

    def _read(self, files: Sequence[PageFile], shown: Shown, publish: Publish) -> None:
        result: PageStep = {
            "report": None,
            "errors": ["tensordoc failed on this file. Its terminal has the details."],
        }
        try:
            joined = join(files, shown)
            sources = {
                name: DroppedFile(position, files[position].size, self._ask)
                for name, position in joined.positions.items()
            }
            reading = read({**joined.held, **sources})
            now_shown = Shown(folders=reading.folders, wanted=reading.wanted, held=joined.held)
            result = {
                "report": publish(reading.checkpoints, now_shown) if reading.checkpoints else None,
                "errors": reading.errors,
                "notice": reading.notice,
                "files": list(joined.positions.items()),
            }
        except TensordocError as error:
            result["errors"] = [str(error)]
        finally:
            self._steps.put(result)
