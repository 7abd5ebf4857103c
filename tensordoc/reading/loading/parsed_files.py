"""Parsing each file of a folder once, and several at a time where they are far away."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from tensordoc.errors import DeniedError, MissingFileError, ServerError, TensordocError, UnreadableError
from tensordoc.reading.formats import recognise
from tensordoc.reading.formats.header import Header
from tensordoc.reading.formats.sidecars import ShardIndex
from tensordoc.reading.loading import distcp, pieces
from tensordoc.reading.sources.base import Folder, Source
from tensordoc.reading.sources.stream import Stream

Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # done, total
_CONCURRENT_FILES = 8


class Parsed(NamedTuple):
    source: Source
    content: Header | ShardIndex


class Failures(dict[str, TensordocError]):
    """This records why some of a model's files could not be read, by name."""

    def absent(self) -> list[str]:
        return [name for name, error in self.items() if isinstance(error, MissingFileError)]

    def broken(self) -> list[str]:
        return [name for name, error in self.items() if not isinstance(error, MissingFileError)]


class ParsedFiles:
    def __init__(self, folder: Folder, progress: Progress | None = None) -> None:
        self.folder = folder
        self._progress: Progress = progress if progress and folder.remote else lambda done, total: None
        self._outcomes: dict[str, Parsed | TensordocError] = {}

    def get(self, name: str) -> Parsed | TensordocError:
        self.prefetch([name])
        return self._outcomes[name]

    def prefetch(self, names: Iterable[str]) -> None:
        wanted = [name for name in names if name not in self._outcomes]
        total = len(self._outcomes) + len(wanted)
        outcomes = for_each_file(self.folder, self._parse, wanted)
        for name in wanted:
            self._progress(len(self._outcomes), total)
            self._outcomes[name] = next(outcomes)
        if wanted:
            self._progress(total, total)

    def _parse(self, name: str) -> Parsed | TensordocError:
        try:
            source = self.folder.open(name)
        except TensordocError as error:
            return error
        if distcp.is_part(self.folder, name):
            return TensordocError(f"this is part of {distcp.EXPLANATION}")
        try:
            content = recognise.parse(Stream(source))
        except (ServerError, UnreadableError) as error:
            return error
        except TensordocError as error:
            return pieces.explain(self.folder, name, error, source)
        return Parsed(source, pieces.advise(self.folder, name, content) if isinstance(content, Header) else content)


def for_each_file(folder: Folder, work: Callable[[str], Result], names: list[str]) -> Iterator[Result]:
    """The results come in the order of the names. Remote files are worked on several at a time."""
    if not folder.remote:
        return map(work, names)
    from tensordoc.reading.sources.concurrent import concurrently

    return concurrently(work, names, _CONCURRENT_FILES)


def stop_if_server_failed(folder: Folder, name: str, error: TensordocError) -> None:
    """A report without this file would blame the model for a fault of the server.

    A denial is ignored where the folder cannot be listed, because a signed link opens one file and no other.
    """
    is_denied_guess = isinstance(error, DeniedError) and folder.beside(name) is None
    if isinstance(error, ServerError) and not is_denied_guess:
        raise ServerError(f"{name}: {error}") from error
