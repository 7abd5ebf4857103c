"""Spreading work over processes, since parsing JSON holds Python's lock."""

import os
import signal
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tensordoc.errors import TensordocError
from tensordoc.reading.sources.concurrent import cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # the stage, done, total

_MOST_WORKERS = 4  # Each has its own memory, and they share one disk.
_LARGEST_CHUNK = 8
_work: Callable[[Any], Any]  # of this process, if it is a worker


def usable_cores() -> int:
    return min(cores(), _MOST_WORKERS)


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int, progress: Progress | None, stage: str
) -> list[Result]:
    """Returns the results in the order of the items.

    Each process gets `work` once, so whatever that remembers lasts from item to item.
    """

    def gather(results: Iterable[Result]) -> list[Result]:
        done = []
        for result in results:
            done.append(result)
            if progress:
                progress(stage, len(done), len(items))
        return done

    if workers < 2 or len(items) < 2:
        return gather(map(work, items))
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    try:
        pool = ProcessPoolExecutor(workers, initializer=_start, initargs=(work,))
    except (OSError, NotImplementedError):  # Some sandboxes have no semaphores.
        return gather(map(work, items))
    try:
        return gather(pool.map(_run, items, chunksize=min(len(items) // 32 + 1, _LARGEST_CHUNK)))
    except BrokenProcessPool as error:
        raise TensordocError("a process was stopped, perhaps for want of memory. List fewer folders.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any]) -> None:
    import multiprocessing
    import threading

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    threading.Thread(target=end_with_parent, daemon=True).start()


def _run(item: Any) -> Any:
    return _work(item)
