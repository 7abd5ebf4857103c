"""Parsing each file of a folder once, and several at a time where they are far away."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tensordoc.errors import DeniedError, ServerError, TensordocError, UnreadableError
from tensordoc.formats import recognise
from tensordoc.formats.header import Header
from tensordoc.formats.sidecars import ShardIndex
from tensordoc.loading import pieces
from tensordoc.sources.base import Folder, Source
from tensordoc.sources.stream import Stream

Progress = Callable[[int, int], None]  # done, total
_CONCURRENT_FILES = 8


class Parsed(NamedTuple):
    source: Source
    content: Header | ShardIndex


class Files:
    def __init__(self, folder: Folder, progress: Progress | None = None) -> None:
        self.folder = folder
        self._progress = progress if folder.remote else None
        self._outcomes: dict[str, Parsed | TensordocError] = {}

    def get(self, name: str) -> Parsed | TensordocError:
        self.prefetch([name])
        return self._outcomes[name]

    def prefetch(self, names: Iterable[str]) -> None:
        wanted = [name for name in names if name not in self._outcomes]
        if not (self.folder.remote and wanted):
            self._outcomes.update((name, self._parse(name)) for name in wanted)
            return
        from tensordoc.sources.concurrent import concurrently

        total = len(self._outcomes) + len(wanted)
        self._report(total)
        for name, outcome in zip(wanted, concurrently(self._parse, wanted, _CONCURRENT_FILES), strict=True):
            self._outcomes[name] = outcome
            self._report(total)

    def _report(self, total: int) -> None:
        if self._progress:
            self._progress(len(self._outcomes), total)

    def _parse(self, name: str) -> Parsed | TensordocError:
        try:
            source = self.folder.open(name)
        except TensordocError as error:
            return error
        try:
            content = recognise.parse(Stream(source))
        except (ServerError, UnreadableError) as error:
            return error
        except TensordocError as error:
            return pieces.explain(self.folder, name, error, source)
        return Parsed(source, pieces.advise(self.folder, name, content) if isinstance(content, Header) else content)


def stop_if_server_failed(folder: Folder, name: str, error: TensordocError) -> None:
    """A report without this file would blame the model for a fault of the server.

    Where names must be guessed, a denial is let pass: a signed link opens one file and no other.
    """
    is_denied_guess = isinstance(error, DeniedError) and folder.beside(name) is None
    if isinstance(error, ServerError) and not is_denied_guess:
        raise ServerError(f"{name}: {error}") from error
