"""Files on this machine."""

import errno
import os
import re
import stat
from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.errors import MissingFileError, TensordocError, UnreadableError, needing_the_working_folder
from tensordoc.reading.sources.base import Folder, Range, Source, as_listed

PIPE_REFUSAL = (
    "a model cannot be read from a pipe or a device, because the reader must know its size and seek in it. "
    "Save it to a file, or give its URL."
)
# This reaches a pipeline inside a Hub cache snapshot, without crawling a whole home folder.
_WALK_DEPTH = 3
SKIPPED_FOLDERS = {
    "node_modules",
    "__pycache__",
    "site-packages",
    "lost+found",
    "System Volume Information",
    "$RECYCLE.BIN",
}
_HUB_CACHE = re.compile(r"models--([^/\\]+?)--([^/\\]+)(?:[/\\]snapshots|$)")


def explain(error: OSError | ValueError) -> TensordocError:
    # Windows calls a name with * or ? in it invalid.
    if getattr(error, "errno", None) in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL):
        return MissingFileError("no such file or folder. Check the path, and that it is not a broken link.")
    if isinstance(error, PermissionError):
        return UnreadableError("permission denied. Give your user read access to it.")
    return UnreadableError(
        f"it cannot be read: {getattr(error, 'strerror', None) or error}. Check the path and disk."
    )


def _version_of(status: os.stat_result) -> tuple[int, ...]:
    """A copy can keep the size and the time of modification, but no program can set the time of the last change."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class LocalFile(Source):
    """No handle is held between reads, so ten thousand shards need no more descriptors than one."""

    def __init__(self, path: str) -> None:
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            raise explain(error) from error
        if stat.S_ISDIR(status.st_mode):
            raise TensordocError("it is a folder where a file should be. Check the path.")
        if not stat.S_ISREG(status.st_mode):
            raise TensordocError(PIPE_REFUSAL)
        self.path = os.path.abspath(path)
        self.paths = [self.path]
        self.size = status.st_size
        self._version = _version_of(status)

    def check_unchanged(self) -> None:
        try:
            status = os.stat(self.path)
        except OSError:  # A read will say why it cannot be reached.
            return
        if _version_of(status) != self._version:
            raise TensordocError(
                f"{os.path.basename(self.path)} changed after its header was read. "
                "Read it again, once nothing is writing to it."
            )

    def read(self, offset: int, length: int) -> bytes:
        return self.read_many([(offset, length)])[0]

    def read_into(self, offset: int, buffer: memoryview) -> int:
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(offset)
                filled = 0
                while filled < len(buffer) and (length := file.readinto(buffer[filled:])):
                    filled += length
        except OSError as error:
            raise explain(error) from error
        self.check_unchanged()
        return filled

    def read_many(self, ranges: Sequence[Range]) -> list[bytes]:
        return self._read(ranges, reads_ahead=True)

    def read_scattered(self, ranges: Sequence[Range]) -> list[bytes]:
        return self._read(ranges, reads_ahead=False)

    def _read(self, ranges: Sequence[Range], reads_ahead: bool) -> list[bytes]:
        pieces = []
        try:
            with open(self.path, "rb", buffering=-1 if reads_ahead else 0) as file:
                if not reads_ahead and hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
                for offset, length in ranges:
                    start = file.seek(min(offset, self.size))
                    pieces.append(file.read(min(length, self.size - start)))
        except OSError as error:
            raise explain(error) from error
        self.check_unchanged()
        return pieces


class LocalFolder(Folder):
    """Symlinks are never resolved: in the Hub's cache a shard's siblings lie beside the link, not the blob."""

    def __init__(self, path: str, listing: list[str] | None = None) -> None:
        self.path = path
        self._listings = {} if listing is None else {"": listing}  # by subfolder
        self._unreadable: dict[str, TensordocError] = {}
        self._too_deep: set[str] = set()
        with needing_the_working_folder():
            absolute = os.path.abspath(path)
        if cached := _HUB_CACHE.search(absolute):
            self.repository = "/".join(cached.groups())

    def open(self, name: str) -> Source:
        return LocalFile(self.path_of(name))

    def path_of(self, name: str) -> str:
        return os.path.join(self.path, name) if name else self.path or "."

    def identity(self, name: str) -> str:
        parent, own_name = os.path.split(self.path_of(name))
        return os.path.join(os.path.realpath(parent), own_name)

    def open_above(self, model: str, subfolder: str, name: str) -> Source:
        above, own = os.path.split(os.path.dirname(os.path.abspath(self.path_of(model))))
        if own != subfolder:
            raise MissingFileError("no such file.")
        return LocalFile(os.path.join(above, as_listed(name, LocalFolder(above).beside("") or ()) or name))

    def leads_outside(self, name: str, model: str) -> bool:
        target, path = os.path.realpath(self.path_of(name)), self.path_of(model)
        # In the Hub's cache the model is a link too, and both lead into the folder of blobs.
        homes = [os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))]
        if cached := _HUB_CACHE.search(os.path.abspath(path)):  # Large files may be in the blobs that all share.
            cache, repository = cached.string[: cached.start()], f"models--{cached[1]}--{cached[2]}"
            homes += [os.path.realpath(f"{top}blobs") for top in (cache, f"{cache}{repository}/")]
        return not target.startswith(tuple(os.path.join(home, "") for home in homes))

    def beside(self, name: str) -> list[str] | None:
        parent = name[: name.rfind("/") + 1]
        if parent not in self._listings:
            try:
                self._listings[parent] = [parent + other for other in os.listdir(self.path_of(parent))]
            except OSError:
                return None
        return self._listings[parent]

    def walk(self) -> list[str]:
        try:
            return list(self._walk("", _WALK_DEPTH))
        except OSError as error:
            raise explain(error) from error

    def unreadable_subfolders(self) -> dict[str, TensordocError]:
        return self._unreadable

    def left_out(self) -> str:
        if not self._too_deep:
            return ""
        names = wording.some(sorted(self._too_deep, key=wording.natural_key))
        return f"Folders more than {_WALK_DEPTH} levels down were not searched: {names}."

    def _walk(self, parent: str, depth: int) -> Iterator[str]:
        with os.scandir(self.path_of(parent)) as listing:
            entries = {entry.name: entry for entry in listing if not entry.name.startswith(".")}
        if "snapshots" in entries or any(name.startswith("models--") for name in entries):
            entries.pop("blobs", None)  # The Hub's cache: the same files again, without their names.
        for name, entry in entries.items():
            try:
                if not entry.is_dir():
                    yield parent + name
                elif name in SKIPPED_FOLDERS:
                    continue
                elif depth:
                    yield from self._walk(f"{parent}{name}/", depth - 1)
                else:
                    self._too_deep.add(parent + name)
            except OSError as error:
                if isinstance(cause := explain(error), UnreadableError):
                    self._unreadable[parent + name] = cause
