"""All that a reader may ask of a file and of the folder around it."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from tensordoc.errors import MissingFileError, TensordocError

Range = tuple[int, int]  # offset, length
Lack = Literal["some_shards", "all_shards", "data_files"]
HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
LEAVES_FOLDER = r"^[/\\]|^[A-Za-z]:|://|(?:^|[/\\])\.\.(?:[/\\]|$)|\0|^$"  # ../a, /a or C:a
SHARD_NUMBER = re.compile(r"-(\d+)-of-(\d+)(?=(?:\.\w+)*$)", re.IGNORECASE)  # model-00001-of-00004.safetensors


def without_shard_number(name: str) -> str:
    return SHARD_NUMBER.sub("", name)


def as_listed(path: str, listing: Collection[str]) -> str | None:
    """Returns the name as the folder spells it.

    Windows and macOS find it in any letter case, so users never notice.
    """
    if path in listing:
        return path
    return min((name for name in listing if name.lower() == path.lower()), default=None)


class Source(ABC):
    """A source gives a file's size and its bytes. Reads past the end come back short."""

    size: int
    remote = False  # every read is a request to another machine
    is_slow = False  # every read costs a round trip, to a server or a browser
    serves_ranges = True  # False where reaching a byte means downloading all that comes before it
    stated_sha256: str | None = None  # by a store that worked it out from the bytes that it serves
    why_not_hashed = ""  # It is set where the file is not to be read whole for its hash.
    ollama: Mapping[str, str] | None = None  # the template, parameters and system prompt that Ollama runs it with
    paths: Sequence[str] = ()  # on this machine: its own, and those of the files that its store keeps with it

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes: ...

    def check_unchanged(self) -> None:  # noqa: B027
        """Raises an error if the file is known to have been written since it was opened."""

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fills the buffer, or as much of it as the file can, and returns the number of bytes."""
        data = self.read(offset, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read_many(self, ranges: Sequence[Range]) -> list[bytes]:
        return [self.read(*wanted) for wanted in ranges]

    def read_scattered(self, ranges: Sequence[Range]) -> list[bytes]:
        """Use this for short ranges all over the file, where reading ahead would read most of it."""
        return self.read_many(ranges)


class InMemory(Source):
    """This source serves bytes that are already in memory."""

    def __init__(self, content: bytes) -> None:
        self.size, self._content = len(content), content

    def read(self, offset: int, length: int) -> bytes:
        return self._content[offset : offset + length]


class Folder(ABC):
    """A folder holds files side by side. Names are relative to it and use forward slashes."""

    remote = False
    repository: str | None = None
    # How the user supplies files that a model names and the folder lacks.
    remedies: Mapping[Lack, str] = {
        "some_shards": "Download the rest into the same folder.",
        "all_shards": "Download them beside it.",
        "data_files": "Download them into the model's folder.",
    }

    @abstractmethod
    def open(self, name: str) -> Source:
        """Raises MissingFileError if there is no such file."""

    @abstractmethod
    def walk(self) -> list[str]:
        """Lists the files in the folder and in its subfolders."""

    def unreadable_subfolders(self) -> dict[str, TensordocError]:
        """Returns the subfolders that `walk` could not look into, each with the reason."""
        return {}

    def left_out(self) -> str:
        """Returns a sentence on what `walk` does not reach, if there is any such thing."""
        return ""

    def declared_shards(self, name: str) -> list[str]:
        """Returns all the files of the model that this file belongs to, where a store lists them itself."""
        return []

    @abstractmethod
    def path_of(self, name: str) -> str:
        """Returns the path as the user would type it, for messages."""

    def beside(self, name: str) -> list[str] | None:
        """Returns the files in the same subfolder as this one, or None where they cannot be listed."""
        parent = name.rpartition("/")[0]
        return [other for other in self.walk() if other.rpartition("/")[0] == parent]

    def open_above(self, model: str, subfolder: str, name: str) -> Source:
        """Opens a file beside the model's folder.

        Raises MissingFileError unless that folder is called `subfolder`.
        """
        above, own = posixpath.split(posixpath.dirname(model))
        if own != subfolder:
            raise MissingFileError("no such file.")
        return self.open(posixpath.join(above, name))

    def leads_outside(self, name: str, model: str) -> bool:
        """Tells whether a file that this model names is a link to somewhere else."""
        return False

    def identity(self, name: str) -> str:
        """Any two ways of typing one file give the same identity."""
        return self.path_of(name)
