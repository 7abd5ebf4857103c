"""All that a reader may ask of a file and of the folder around it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

Range = tuple[int, int]  # offset, length


class Source(ABC):
    """A file's size and its bytes. Reads past the end come back short."""

    size: int
    remote = False  # every read is a request to another machine
    serves_ranges = True  # False where reaching a byte means downloading all that comes before it

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes: ...

    def read_header(self, offset: int, length: int) -> bytes:
        """Read, in the knowledge that the bytes just after these will probably be wanted next."""
        return self.read(offset, length)

    def read_many(self, ranges: Sequence[Range]) -> list[bytes]:
        return [self.read(*wanted) for wanted in ranges]


class SlowSource(Source):
    """A source where each fetch costs a round trip, so the header is fetched in doubling steps and kept."""

    FIRST_FETCH = 128 * 1024
    head = b""

    @abstractmethod
    def fetch(self, offset: int, length: int) -> bytes:
        """Exactly these bytes, which lie inside the file."""

    def read(self, offset: int, length: int) -> bytes:
        end = min(offset + length, self.size)
        if end <= max(offset, len(self.head)):
            return self.head[offset:end]
        return self.fetch(offset, end - offset)

    def read_header(self, offset: int, length: int) -> bytes:
        have = len(self.head)
        if min(offset + length, self.size) > have:
            end = min(max(offset + length, 2 * have, self.FIRST_FETCH), self.size)
            self.head += self.fetch(have, end - have)
        return self.head[offset : offset + length]


class Folder(ABC):
    """Files side by side. Names are relative to it and use forward slashes."""

    remote = False
    repository: str | None = None

    @abstractmethod
    def open(self, name: str) -> Source:
        """Raises MissingFileError if there is no such file."""

    @abstractmethod
    def walk(self) -> list[str]:
        """The files in it and in its subfolders."""

    @abstractmethod
    def path_of(self, name: str) -> str:
        """How the user would type this file, for messages."""

    def beside(self, name: str) -> list[str] | None:
        """The files in the same subfolder as this one, or None where they cannot be listed."""
        parent = name.rpartition("/")[0]
        return [other for other in self.walk() if other.rpartition("/")[0] == parent]

    def identity(self, name: str) -> str:
        """The same for any two ways of typing one file."""
        return self.path_of(name)
