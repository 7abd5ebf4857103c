"""Reading one file as if nothing lay beside it."""

from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.discover import load_named
from tensordoc.reading.loading.parsed_files import ParsedFiles
from tensordoc.reading.sources.base import Folder, Source


class _FolderOfOne(Folder):
    def __init__(self, name: str, source: Source, remedy: str) -> None:
        self._name, self._source, self._remedy = name, source, remedy
        self.remedies = dict.fromkeys(Folder.remedies, remedy)

    def open(self, name: str) -> Source:
        if name != self._name:
            raise MissingFileError(self._remedy)
        return self._source

    def walk(self) -> list[str]:
        return [self._name]

    def path_of(self, name: str) -> str:
        return name


def load_alone(name: str, source: Source, remedy: str) -> Checkpoint:
    """The remedy is what the user is told if the model needs other files."""
    [outcome] = load_named(ParsedFiles(_FolderOfOne(name, source, remedy)), [name], set()).values()
    if isinstance(outcome, TensordocError):
        raise outcome
    return outcome
