"""Repositories on the Hugging Face Hub. huggingface_hub supplies the endpoint, the token and the listing."""

import json
import logging
import os
import re
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from tensordoc.errors import MissingFileError, TensordocError, missing_extra
from tensordoc.sources.base import Folder, Source
from tensordoc.sources.http import Credentials, origin_of, refusal, request
from tensordoc.sources.local import LocalFolder
from tensordoc.sources.web import RemoteFile

_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_REPOSITORY = r"(?:(?P<kind>model|dataset|space)s/)?(?P<repository>[\w.-]+/[\w.-]+)"
_REVISION = r"(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+)"
_HF_ADDRESS = rf"{_REPOSITORY}(?:@{_REVISION})?(?:/(?P<path>.*))?"
_PAGE_ADDRESS = rf"/{_REPOSITORY}(?:/(?:tree|blob|resolve|raw)/{_REVISION}(?:/(?P<path>.*))?)?"
_COMMIT = re.compile(r"[0-9a-f]{40}")
_LISTING_PATIENCE = 90  # seconds; the library waits out rate limits, and sets no time-out of its own
_MOST_FILES = 200_000


class Address(NamedTuple):
    kind: str
    repository: str
    revision: str
    path: str


def parse_address(typed: str) -> Address | None:
    """None for a URL that is not the Hub's."""
    if typed.lower().startswith("hf://"):
        match = re.fullmatch(_HF_ADDRESS, typed[5:].rstrip("/"))
        if not match:
            raise TensordocError("this is not a Hub address. Write it as hf://owner/repo[@revision][/path].")
        path = match["path"] or ""
    else:
        url, endpoint = urlsplit(typed), os.environ.get("HF_ENDPOINT")
        is_hub = url.hostname in _HOSTS or (endpoint and origin_of(typed) == origin_of(endpoint))
        match = re.fullmatch(_PAGE_ADDRESS, url.path.rstrip("/")) if is_hub else None
        if not match:
            return None
        path = unquote(match["path"] or "")
    return Address(match["kind"] or "model", match["repository"], unquote(match["revision"] or "main"), path)


def locate(address: Address) -> tuple[Folder, str | None]:
    try:
        from huggingface_hub import constants
    except ImportError as error:
        raise missing_extra("reading from the Hub", "hub") from error
    if constants.HF_HUB_OFFLINE:
        return _in_cache(address)
    folder = HubFolder(address)
    if address.path in folder.names:
        return folder, address.path
    if not folder.walk() and address.path:
        raise MissingFileError("no such file or folder in the repository: it was not found. Check the path.")
    return folder, None


def _in_cache(address: Address) -> tuple[Folder, str | None]:
    from huggingface_hub import constants

    root = os.path.join(constants.HF_HUB_CACHE, f"{address.kind}s--{address.repository.replace('/', '--')}")
    commit = address.revision
    if os.path.isfile(reference := os.path.join(root, "refs", address.revision)):
        with open(reference, encoding="ascii", errors="replace") as file:
            commit = file.read().strip()
    path = os.path.join(root, "snapshots", commit, address.path)
    if not os.path.exists(path):
        raise TensordocError("offline mode is on, and this is not in the Hub's cache. Unset HF_HUB_OFFLINE.")
    return (
        (LocalFolder(path), None)
        if os.path.isdir(path)
        else (LocalFolder(os.path.dirname(path)), os.path.basename(path))
    )


class HubFolder(Folder):
    """A repository at one commit, so that a push cannot mix two versions in one report."""

    remote = True

    def __init__(self, address: Address) -> None:
        from huggingface_hub import constants, get_token

        self.repository = address.repository
        self._address, self._endpoint = address, constants.ENDPOINT
        token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
        self._credentials = Credentials(self._endpoint, f"Bearer {token}" if token else None)
        self._pinning = Lock()
        self._revision = address.revision if _COMMIT.fullmatch(address.revision) else self._look_up_commit()
        self._is_pinned = bool(_COMMIT.fullmatch(self._revision))
        self.names = self._list()

    def open(self, name: str) -> Source:
        if name not in self.names:
            raise MissingFileError("no such file in the repository. Check the path.")
        with self._pinning:
            if not self._is_pinned:  # A mirror without the revision API names the commit with the first file.
                first = self._open(name)
                self._is_pinned = True
                self._revision = (
                    first.commit if first.commit and _COMMIT.fullmatch(first.commit) else self._revision
                )
                first.readdress(self._url(name))
                return first
        return self._open(name)

    def walk(self) -> list[str]:
        return sorted(name for name in self.names if name.startswith(f"{self._address.path}/".lstrip("/")))

    def beside(self, name: str) -> list[str]:
        return [other for other in self.names if other.rpartition("/")[0] == name.rpartition("/")[0]]

    def path_of(self, name: str) -> str:
        revision = "" if self._address.revision == "main" else f"@{quote(self._address.revision, safe='')}"
        return f"hf://{self._prefix}{self.repository}{revision}/{name}"

    @property
    def _prefix(self) -> str:
        return "" if self._address.kind == "model" else f"{self._address.kind}s/"

    def _url(self, name: str) -> str:
        revision = quote(self._revision, safe="")
        return f"{self._endpoint}/{self._prefix}{self.repository}/resolve/{revision}/{quote(name)}"

    def _open(self, name: str) -> RemoteFile:
        return RemoteFile(self._url(name), self._credentials)

    def _look_up_commit(self) -> str:
        kind, repository, revision, _ = self._address
        url = f"{self._endpoint}/api/{kind}s/{repository}/revision/{quote(revision, safe='')}"
        try:
            description = request(url, self._credentials, {}, lambda answer: answer.response.read(2**26))
            commit = json.loads(description)["sha"]
        except (MissingFileError, ValueError, LookupError, TypeError):
            return revision
        return commit if isinstance(commit, str) and _COMMIT.fullmatch(commit) else revision

    def _list(self) -> set[str]:
        entries: SimpleQueue[str | Exception | None] = SimpleQueue()
        Thread(target=self._feed_listing, args=(entries,), daemon=True).start()
        names: set[str] = set()
        try:
            while isinstance(entry := entries.get(timeout=_LISTING_PATIENCE), str) and len(names) < _MOST_FILES:
                names.add(entry)
        except Empty as error:
            raise TensordocError("the Hub timed out while listing the repository. Try again later.") from error
        if entry is None:
            return names
        if response := getattr(entry, "response", None):
            raise refusal(response.status_code, dict(response.headers), is_hub=True)
        raise TensordocError(
            "the repository cannot be listed. Check its name and your connection, or name a subfolder."
        )

    def _feed_listing(self, entries: SimpleQueue[str | Exception | None]) -> None:
        from huggingface_hub import HfApi, RepoFile

        kind, repository, _, path = self._address
        library_log = logging.getLogger("huggingface_hub")
        level = library_log.level
        library_log.setLevel(logging.ERROR)  # It would narrate each retry.
        try:
            parent = path.rpartition("/")[0] or None
            for entry in HfApi().list_repo_tree(
                repository, parent, recursive=True, revision=self._revision, repo_type=kind
            ):
                if isinstance(entry, RepoFile):
                    entries.put(entry.path)
            entries.put(None)
        except Exception as error:  # The library raises its HTTP client's errors as well as its own.
            entries.put(error)
        finally:
            library_log.setLevel(level)
