"""Sharing out the reading of weights between threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, TypeVar

from tensordoc.reading.sources.concurrent import concurrently, cores

Subject = TypeVar("Subject")
Result = TypeVar("Result")
Chunk = tuple[int, int]  # its first element, and how many it has

# A local chunk fits the processor's cache. A remote one costs a request.
_CHUNK, _REMOTE_CHUNK = 2**18, 2**21  # elements
_CHUNKS_IN_SPAN = 32
_MOST_WORKERS, _REMOTE_WORKERS = 16, 4  # Each holds a chunk, so these bound the memory.


def workers(is_remote: bool) -> int:
    return _REMOTE_WORKERS if is_remote else min(cores(), _MOST_WORKERS)


class Size(NamedTuple):
    elements: int
    row: int = 1  # A chunk holds whole rows of this length.
    is_gathered: bool = False  # It is read in another order than it is stored in.


def chunks(elements: int, is_remote: bool, row: int = 1) -> list[Chunk]:
    step = max((_REMOTE_CHUNK if is_remote else _CHUNK) // max(row, 1), 1) * max(row, 1)
    return [(start, min(step, elements - start)) for start in range(0, elements, step)]


def by_spans(
    work: Callable[[Subject, list[Chunk]], list[Result]], sizes: Iterable[tuple[Subject, Size]], is_remote: bool
) -> Iterator[tuple[Subject, list[Result]]]:
    """Yields each subject that has elements, with a result for each of its chunks.

    A thread works on a span of chunks at a time, because handing over one chunk takes as long as reading it. What
    must be gathered from a server is one span, so that it is downloaded once.
    """

    def spans() -> Iterator[tuple[Subject, list[Chunk]]]:
        for subject, size in sizes:
            all_chunks = chunks(size.elements, is_remote, size.row)
            step = (max(len(all_chunks), 1) if size.is_gathered else 1) if is_remote else _CHUNKS_IN_SPAN
            for first in range(0, len(all_chunks), step):
                yield subject, all_chunks[first : first + step]

    done = concurrently(lambda span: (span[0], work(*span)), spans(), workers(is_remote))
    for subject, parts in groupby(done, lambda part: part[0]):
        yield subject, [result for _, results in parts for result in results]
