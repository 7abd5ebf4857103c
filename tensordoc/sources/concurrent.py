"""Running slow reads side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def concurrently(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Results in order. Unlike an executor's, these threads are daemons, so Ctrl-C waits for no stalled server."""
    jobs: SimpleQueue[tuple[Item, SimpleQueue[tuple[Result] | Exception]] | None] = SimpleQueue()
    pending: deque[SimpleQueue[tuple[Result] | Exception]] = deque()

    def serve() -> None:
        while job := jobs.get():
            try:
                job[1].put((work(job[0]),))  # Wrapped, since a result may itself be an exception.
            except Exception as error:
                job[1].put(error)

    def oldest() -> Result:
        outcome = pending.popleft().get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome[0]

    for _ in range(workers):
        Thread(target=serve, daemon=True).start()
    try:
        for item in items:
            pending.append(SimpleQueue())
            jobs.put((item, pending[-1]))
            if len(pending) >= 4 * workers:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for _ in range(workers):
            jobs.put(None)
