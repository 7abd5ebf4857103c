"""The local server behind `tensordoc view`. It serves only what it has rendered, and opens no path it is sent."""

import json
import re
import secrets
import sys
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

from tensordoc import limits
from tensordoc.checkpoint import Checkpoint
from tensordoc.formats import table
from tensordoc.options import Options
from tensordoc.render.documents import render_document, render_reports
from tensordoc.render.environment import Language
from tensordoc.report.report import Report, on_one_page
from tensordoc.viewer.drops import Drop
from tensordoc.viewer.joining import PageFile, Shown
from tensordoc.viewer.names import saved_name

_LARGEST_FILE_LIST = 2**20  # bytes
_KEPT = 4  # reports and drops, so that a few tabs can share one server
_DOCUMENTS: dict[str, Language] = {"/report.html": "html", "/report.md": "markdown"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "SAMEORIGIN",
}


class _Reply(NamedTuple):
    text: str
    media_type: str = "text/plain"
    status: HTTPStatus = HTTPStatus.OK
    file_name: str = ""


def _refusal(status: HTTPStatus, text: str) -> _Reply:
    return _Reply(text, status=status)


def _attachment(file_name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9.-]+", "_", file_name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(file_name)}"


class _Published(NamedTuple):
    reports: list[Report]
    documents: dict[Language, str]  # The page asks for its HTML twice: to show it, and to keep it for saving.


class Viewer(ThreadingHTTPServer):
    def __init__(self, port: int, options: Options, templates: str | None) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.token = secrets.token_urlsafe(24)
        self.first_report = ""
        self.reports: dict[str, _Published] = {}
        self.shown: dict[str, Shown] = {}  # Small, so it outlives the report, which a tab may still be showing.
        self.drops: dict[str, Drop] = {}
        self.options, self.templates = options, templates
        self._lock = Lock()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}"

    def publish(self, checkpoints: Sequence[Checkpoint], shown: Shown) -> str:
        reports = [Report(checkpoint, self.options) for checkpoint in checkpoints]
        report_id = secrets.token_hex(8)
        with self._lock:
            self.reports[report_id] = _Published(reports=reports, documents={})
            self.shown[report_id] = shown
            for old in [key for key in self.reports if key != self.first_report][:-_KEPT]:
                del self.reports[old]
        return report_id

    def start_drop(self, files: Sequence[PageFile], onto: str) -> Drop:
        drop = Drop(secrets.token_hex(8), files, self.shown.get(onto, Shown()), self.publish)
        with self._lock:
            self.drops[drop.id] = drop
            for old in list(self.drops)[:-_KEPT]:
                self.drops.pop(old).abandon()
        return drop

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # A closed tab is no fault.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 60

    def do_GET(self) -> None:
        path, _, query_text = self.path.partition("?")
        query = dict(parse_qsl(query_text))
        answer = self._get if self.command == "GET" else self._post
        reply = self._check_sender(query.get("token", "")) or answer(path, query)
        body = reply.text.encode()
        self.send_response(reply.status)
        saving = {"Content-Disposition": _attachment(reply.file_name)} if reply.file_name else {}
        content = {"Content-Type": f"{reply.media_type}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | content | saving).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Every request line holds the token, so none is logged."""

    def _check_sender(self, token: str) -> _Reply | None:
        """Host stops DNS rebinding, Origin other sites' pages, and the token other users of this machine."""
        host = self.headers.get("Host")
        if host not in [f"{name}:{self.server.server_port}" for name in ("127.0.0.1", "localhost")]:
            return _refusal(HTTPStatus.FORBIDDEN, "Wrong host.")
        if self.headers.get("Origin") not in (None, f"http://{host}"):
            return _refusal(HTTPStatus.FORBIDDEN, "Wrong origin.")
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            return _refusal(HTTPStatus.FORBIDDEN, "Open the whole address that tensordoc view printed.")
        return None

    def _get(self, path: str, query: dict[str, str]) -> _Reply:
        viewer = self.server
        if path == "/":
            variables = {"shown": viewer.first_report, "formats": table.titles()}
            page = render_document("html", "page", variables, templates=viewer.templates, folder="view")
            return _Reply(page, "text/html")
        published = viewer.reports.get(query.get("report", ""))
        if path not in _DOCUMENTS or not published:
            return _refusal(HTTPStatus.NOT_FOUND, "There is no such report. Drop the model again.")
        language, reports, documents = _DOCUMENTS[path], published.reports, published.documents
        file_name = f"{saved_name(reports)}.{path.rpartition('.')[2]}" if "save" in query else ""
        if language not in documents:
            documents[language] = render_reports(language, on_one_page(reports), templates=viewer.templates)
        return _Reply(documents[language], f"text/{language}", file_name=file_name)

    def _post(self, path: str, query: dict[str, str]) -> _Reply:
        declared = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", declared):
            return _refusal(HTTPStatus.LENGTH_REQUIRED, "The request has no length.")
        length, drop = int(declared), self.server.drops.get(query.get("drop", ""))
        awaited = drop.awaited_bytes if drop and path == "/bytes" else None
        if length > (awaited or _LARGEST_FILE_LIST):
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        body = self.rfile.read(length)
        if path == "/drop" and (files := _file_list(body)):
            drop = self.server.start_drop(files, onto=query.get("onto", ""))
        elif drop and len(body) == awaited:
            drop.answer(body)
        else:
            return _refusal(HTTPStatus.BAD_REQUEST, "That is not what the reader asked for. Drop the file again.")
        return _Reply(json.dumps(drop.next_step()), "application/json")


def _file_list(body: bytes) -> list[PageFile]:
    """Empty unless it is a list of names and sizes."""
    try:
        files = [
            PageFile(
                name=entry["name"],
                size=entry["size"],
                modified=entry.get("modified"),
                is_earlier=entry.get("earlier") is True,
            )
            for entry in json.loads(body)
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    is_valid = all(
        isinstance(file.name, str) and type(file.size) is int and 0 <= file.size < 2**63 for file in files
    )
    return files if is_valid and len(files) <= limits.SHARDS.most else []
