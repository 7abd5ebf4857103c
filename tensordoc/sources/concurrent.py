"""Running slow reads side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from threading import Event, Thread
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Job(Generic[Item, Result]):
    """One item, which a worker runs and the caller waits for."""

    _result: Result

    def __init__(self, item: Item) -> None:
        self._item = item
        self._error: Exception | None = None
        self._done = Event()

    def run(self, work: Callable[[Item], Result]) -> None:
        try:
            self._result = work(self._item)
        except Exception as error:
            self._error = error
        self._done.set()

    def wait(self) -> Result:
        self._done.wait()
        if self._error is not None:
            raise self._error
        return self._result


def concurrently(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Results in order. Unlike an executor's, these threads are daemons, so Ctrl-C waits for no stalled server."""
    jobs: SimpleQueue[_Job[Item, Result] | None] = SimpleQueue()
    pending: deque[_Job[Item, Result]] = deque()

    def serve() -> None:
        while job := jobs.get():
            job.run(work)

    for _ in range(workers):
        Thread(target=serve, daemon=True).start()
    try:
        for item in items:
            pending.append(_Job(item))
            jobs.put(pending[-1])
            if len(pending) >= 4 * workers:
                yield pending.popleft().wait()
        while pending:
            yield pending.popleft().wait()
    finally:
        for _ in range(workers):
            jobs.put(None)
