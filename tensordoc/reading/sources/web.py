"""Files on any web server, read in ranges."""

import binascii
import re
from collections.abc import Sequence
from urllib.parse import quote, unquote, urlsplit

from urllib3.exceptions import ProtocolError

from tensordoc.errors import DeniedError, MissingFileError, ServerError
from tensordoc.reading.sources.base import Folder, Range, Source
from tensordoc.reading.sources.concurrent import concurrently
from tensordoc.reading.sources.connections import Pace
from tensordoc.reading.sources.http import Answer, Credentials, request
from tensordoc.reading.sources.stream import FIRST_FETCH

_CONTENT_RANGE = re.compile(r"bytes (?:([0-9]{1,19})-[0-9]+|\*)/([0-9]{1,19})")
_MOST_DIGITS = 19  # of a size
_CONCURRENT_READS = 8
_MOST_SHORT_READS = 2000
# Where a server ignores ranges, the bytes before the wanted ones must be downloaded and dropped.
_MOST_SKIPPED_BYTES = 64 * 2**20


class RemoteFile(Source):
    remote = is_slow = True

    def __init__(self, url: str, credentials: Credentials | None = None) -> None:
        self._url = self._direct_url = url
        self._credentials = credentials
        self.size = -1
        self.commit: str | None = None
        self._opening = self._get(0, FIRST_FETCH)  # The answer tells the size too.
        if not self.serves_ranges and not self.is_fetched:
            self.why_not_hashed = "the server ignores Range requests. Download the file."

    @property
    def is_fetched(self) -> bool:
        """A small file comes whole with the first answer."""
        return len(self._opening) >= self.size

    def read(self, offset: int, length: int) -> bytes:
        length = max(min(length, self.size - offset), 0)
        data = bytearray(self._opening[offset : offset + length])
        pace, piece = Pace(), b""
        for _ in range(_MOST_SHORT_READS):  # A server may send less than was asked for.
            if len(data) == length:
                return bytes(data)
            if not pace.keeps_up(len(piece)):
                raise ServerError(
                    "the server timed out: it sends a few bytes at a time. Download the file instead."
                )
            piece = self._get(offset + len(data), length - len(data))
            if not piece:
                break
            data += piece
        raise ServerError("the server keeps sending fewer bytes than asked for. Download the file instead.")

    def readdress(self, url: str) -> None:
        """Use another address for the same bytes from now on."""
        if self._direct_url == self._url:
            self._direct_url = url
        self._url = url

    def read_many(self, ranges: Sequence[Range]) -> list[bytes]:
        return list(concurrently(lambda wanted: self.read(*wanted), ranges, _CONCURRENT_READS))

    def _get(self, offset: int, length: int) -> bytes:
        headers = {"Range": f"bytes={offset}-{offset + length - 1}"}
        try:
            return request(
                self._direct_url, self._credentials, headers, lambda answer: self._read(answer, offset, length)
            )
        except (DeniedError, MissingFileError):
            if self._direct_url == self._url:
                raise
        self._direct_url = self._url  # The signed address has expired, and the first one will give another.
        return request(self._url, self._credentials, headers, lambda answer: self._read(answer, offset, length))

    def _read(self, answer: Answer, offset: int, length: int) -> bytes:
        response = answer.response
        self._direct_url = answer.url
        self.commit = self.commit or answer.commit
        if response.status == 416 and offset == 0:
            self.size = 0
            return b""
        declared = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        whole_length = response.headers.get("Content-Length", "")
        if len(whole_length) > _MOST_DIGITS:
            raise ServerError("the server declares a size that no file can have. Download the file instead.")
        if response.status == 200 and offset <= _MOST_SKIPPED_BYTES:
            start, size = 0, int(whole_length) if whole_length.isdecimal() else None
        elif response.status == 200:
            raise ServerError(
                "the server ignores Range requests, so only the header can be read. Download the file."
            )
        elif declared and int(declared[1] or -1) == offset:
            start, size = offset, int(declared[2])
        else:
            raise ServerError("the server answered with a range that was not asked for. Download the file instead.")

        self.serves_ranges = response.status != 200
        if len(response.read(offset - start)) < offset - start:
            raise ProtocolError("the answer ended early")
        data = response.read(length)
        if size is None:
            if len(data) == length:
                raise ServerError("the server ignores Range requests and gives no size. Download the file instead.")
            size = offset + len(data)
        if self.size not in (-1, size):
            raise ServerError("the file changed on the server while it was being read. Try again.")
        self.size = size
        if not data and offset < size:
            raise ProtocolError("the answer ended early")
        return data


class WebFolder(Folder):
    """This folder holds the neighbours of a URL. They cannot be listed, only asked for by name."""

    remote = True

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        parent, _, last = parts.path.rpartition("/")
        self.name = unquote(last) or "index"
        self._parent = f"{parts.scheme}://{host}{parent}/"
        self._own_url = self._parent + last + (f"?{parts.query}" if parts.query else "")
        basic = binascii.b2a_base64(unquote(login).encode(), newline=False).decode()
        self._credentials = Credentials(self._parent, f"Basic {basic}", is_hub=False) if login else None

    def open(self, name: str) -> Source:
        # A signature is for one file only.
        return RemoteFile(self._own_url if name == self.name else self._parent + quote(name), self._credentials)

    def open_above(self, model: str, subfolder: str, name: str) -> Source:
        if not urlsplit(self._parent).path.endswith(f"/{subfolder}/"):
            raise MissingFileError("no such file.")
        return RemoteFile(self._parent.removesuffix(f"{subfolder}/") + quote(name), self._credentials)

    def walk(self) -> list[str]:
        raise MissingFileError("a web folder cannot be listed. Give the URL of a file.")

    def beside(self, name: str) -> None:
        return None

    def path_of(self, name: str) -> str:
        return self._parent + quote(name)


def locate(url: str) -> tuple[Folder, str]:
    folder = WebFolder(url)
    return folder, folder.name
