"""Repositories on the Hugging Face Hub. huggingface_hub supplies the endpoint, token, file URLs and cache.

Its own requests are not used: their time-outs, retries and errors differ from one version to the next.
"""

import hashlib
import json
import os
import re
from threading import Lock
from typing import Any
from urllib.parse import quote, urljoin

from tensordoc.errors import MissingFileError, ServerError, TensordocError, missing_extra
from tensordoc.reading.sources.base import Folder, Source
from tensordoc.reading.sources.http import Answer, Credentials, request
from tensordoc.reading.sources.hub_address import HubAddress, file_of_quant
from tensordoc.reading.sources.local import LocalFolder
from tensordoc.reading.sources.web import RemoteFile

_COMMIT = re.compile(r"[0-9a-f]{40}")
_SHA256 = r"[0-9a-f]{64}"
_NEXT_PAGE = r'<([^<>]*)>;\s*rel="?next\b'
_MOST_PAGES = 200  # of 1,000 files each
_LARGEST_PAGE = 2**26  # bytes


def locate(address: HubAddress) -> tuple[Folder, str | None]:
    try:
        from huggingface_hub import constants, hf_hub_url
    except ImportError as error:
        raise missing_extra("reading from the Hub", "hub") from error
    try:
        hf_hub_url(address.repository, address.path)  # It checks the name.
    except ValueError as error:
        raise TensordocError("no repository on the Hub can have this name. Check it.") from error
    folder, name = _in_cache(address) if constants.HF_HUB_OFFLINE else _on_hub(address)
    if name is None and address.quant:
        name = file_of_quant(address.quant, folder.walk())
    return folder, name


def _on_hub(address: HubAddress) -> tuple[Folder, str | None]:
    folder = HubFolder(address)
    if address.path in folder.names:
        return folder, address.path
    if not folder.walk() and address.path:
        raise MissingFileError("no such file or folder in the repository: it was not found. Check the path.")
    return folder, None


def _in_cache(address: HubAddress) -> tuple[Folder, str | None]:
    from huggingface_hub import snapshot_download

    not_cached = TensordocError("offline mode is on, and this is not in the Hub's cache. Unset HF_HUB_OFFLINE.")
    try:
        snapshot = snapshot_download(
            address.repository,
            repo_type=address.kind,
            revision=address.revision,
            local_files_only=True,
            ignore_patterns="*",  # Few people download every file of a repository.
        )
    except (OSError, ValueError) as error:
        raise not_cached from error
    path = os.path.join(snapshot, address.path)
    if not os.path.exists(path):
        raise not_cached
    if os.path.isdir(path):
        return LocalFolder(path), None
    return LocalFolder(os.path.dirname(path)), os.path.basename(path)


def _token() -> str | None:
    from huggingface_hub import get_token

    try:
        return get_token()
    except Exception as error:  # Its classes differ between versions, and its messages may quote a token.
        if os.environ.get("HF_OIDC_RESOURCE"):
            cause = "HF_OIDC_RESOURCE is set, but gave no token. Outside CI, unset it; in CI, check its value."
        else:
            cause = (
                "your saved token for the Hub cannot be read. Log in again with `hf auth login`, or set HF_TOKEN."
            )
        raise TensordocError(cause) from error


def _sha256_of(entry: dict[str, Any]) -> str | None:
    """Only large files have one. The entry's own `oid` is Git's hash, and `xetHash` is no SHA-256 either."""
    large_file = entry.get("lfs")
    stated = large_file.get("oid") if isinstance(large_file, dict) else None
    return stated if isinstance(stated, str) and re.fullmatch(_SHA256, stated) else None


class HubFolder(Folder):
    """A repository is read at one commit, so that a push cannot mix two versions in one report."""

    remote = True

    def __init__(self, address: HubAddress) -> None:
        from huggingface_hub import constants

        self.repository = address.repository
        self._address = address
        self._api = f"{constants.ENDPOINT}/api/{address.kind}s/{address.repository}"
        token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else _token()
        self._credentials = Credentials(constants.ENDPOINT, f"Bearer {token}" if token else None)
        self._pinning = Lock()
        self._revision = address.revision if _COMMIT.fullmatch(address.revision) else self._look_up_commit()
        self._is_pinned = bool(_COMMIT.fullmatch(self._revision))
        self.names = self._list()  # each with its SHA-256, if the Hub has one

    def open(self, name: str) -> Source:
        is_listed = name.startswith(self._address.path.rpartition("/")[0])
        if is_listed and name not in self.names:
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
        kind = "" if self._address.kind == "model" else f"{self._address.kind}s/"
        revision = "" if self._address.revision == "main" else f"@{quote(self._address.revision, safe='')}"
        return f"hf://{kind}{self.repository}{revision}/{name}"

    def _url(self, name: str) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self._address.repository, name, repo_type=self._address.kind, revision=self._revision)

    def _open(self, name: str) -> RemoteFile:
        file = RemoteFile(self._url(name), self._credentials)
        file.stated_sha256 = self.names.get(name)
        if file.is_fetched:
            file.stated_sha256 = hashlib.sha256(file.read(0, file.size)).hexdigest()
        file.why_not_hashed = "the Hub gives none for this file. Download it."
        return file

    def _look_up_commit(self) -> str:
        revision = self._address.revision
        try:
            description, _ = self._ask(f"{self._api}/revision/{quote(revision, safe='')}")
            commit = description["sha"]
        except (MissingFileError, LookupError, TypeError):
            return revision
        return commit if isinstance(commit, str) and _COMMIT.fullmatch(commit) else revision

    def _list(self) -> dict[str, str | None]:
        parent = quote(self._address.path.rpartition("/")[0], safe="")
        url = f"{self._api}/tree/{quote(self._revision, safe='')}/{parent}".rstrip("/") + "?recursive=true"
        names: dict[str, str | None] = {}
        for _ in range(_MOST_PAGES):
            entries, next_page = self._ask(url)
            try:
                names |= {str(entry["path"]): _sha256_of(entry) for entry in entries if entry["type"] == "file"}
            except (LookupError, TypeError) as error:
                raise ServerError("the Hub's answer is not a list of files. Check HF_ENDPOINT.") from error
            if next_page is None:
                return names
            url = next_page
        raise TensordocError(f"the listing goes past the limit of {_MOST_PAGES} pages. Name a subfolder.")

    def _ask(self, url: str) -> tuple[Any, str | None]:
        """Returns the answer's JSON, or None if it is something else, and the address of its next page."""

        def read(answer: Answer) -> tuple[Any, str | None]:
            link = re.search(_NEXT_PAGE, answer.response.headers.get("Link", ""))
            try:
                return json.loads(answer.response.read(_LARGEST_PAGE)), link and urljoin(answer.url, link[1])
            except (ValueError, RecursionError):
                return None, None

        return request(url, self._credentials, {}, read)
