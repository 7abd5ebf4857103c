"""One drop on the viewer's page: the reader runs in a thread, and waits whenever it needs bytes."""

from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError
from tensordoc.loading.discover import load_given
from tensordoc.sources.base import Range
from tensordoc.sources.dropped import DroppedFolder

Step = dict[str, Any]  # what the page is told next: ranges to send, or the result
Publish = Callable[[Sequence[Checkpoint]], str]  # renders models and returns the report's id
_PATIENCE = 60  # seconds


class Drop:
    def __init__(self, drop_id: str, files: Sequence[tuple[str, int]], publish: Publish) -> None:
        self.id = drop_id
        self.awaited_bytes: int | None = None
        self._steps: SimpleQueue[Step] = SimpleQueue()
        self._answers: SimpleQueue[bytes | None] = SimpleQueue()
        self._is_abandoned = False
        Thread(target=self._read, args=(DroppedFolder(files, self._ask), publish), daemon=True).start()

    def next_step(self) -> Step:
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

    def _read(self, folder: DroppedFolder, publish: Publish) -> None:
        result: Step = {"report": None, "errors": ["tensordoc failed on this file. Its terminal has the details."]}
        try:
            outcomes = list(load_given(folder))
            checkpoints = [outcome for outcome in outcomes if isinstance(outcome, Checkpoint)]
            errors = [str(outcome) for outcome in outcomes if isinstance(outcome, TensordocError)]
            result = {"report": publish(checkpoints) if checkpoints else None, "errors": errors}
        except TensordocError as error:
            result["errors"] = [str(error)]
        finally:
            self._steps.put(result)
