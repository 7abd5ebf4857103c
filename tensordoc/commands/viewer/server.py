"""The local server behind `tensordoc view`. It serves only what it has rendered, and opens no path it is sent."""

import json
import re
import secrets
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

from tensordoc.commands.viewer.drops import Drop
from tensordoc.commands.viewer.listing import Request, parse_request
from tensordoc.commands.viewer.session import KEPT, LANGUAGES, Session
from tensordoc.options import Options
from tensordoc.reading.formats import table
from tensordoc.render.documents import render_document

_LARGEST_FILE_LIST = 2**20  # bytes
_DOCUMENTS = {f"/report.{extension}": extension for extension in LANGUAGES}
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


class Viewer(ThreadingHTTPServer):
    def __init__(self, port: int, options: Options, templates: str | None) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.token = secrets.token_urlsafe(24)
        self.session = Session(options, templates)
        self.drops: dict[str, Drop] = {}
        self._lock = Lock()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}"

    def start_drop(self, request: Request) -> Drop:
        drop = Drop(secrets.token_hex(8), lambda ask: self.session.read(request, ask))
        with self._lock:
            self.drops[drop.id] = drop
            for old in list(self.drops)[:-KEPT]:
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
        """The Host check stops DNS rebinding, the Origin check stops other sites, and the token stops other local
        users.
        """
        host = self.headers.get("Host")
        if host not in [f"{name}:{self.server.server_port}" for name in ("127.0.0.1", "localhost")]:
            return _refusal(HTTPStatus.FORBIDDEN, "Wrong host.")
        if self.headers.get("Origin") not in (None, f"http://{host}"):
            return _refusal(HTTPStatus.FORBIDDEN, "Wrong origin.")
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            return _refusal(HTTPStatus.FORBIDDEN, "Open the whole address that tensordoc view printed.")
        return None

    def _get(self, path: str, query: dict[str, str]) -> _Reply:
        session, report = self.server.session, query.get("report", "")
        if path == "/":
            variables = {"shown": session.first, "formats": table.titles(), "site": None}
            page = render_document("html", "page", variables, templates=session.templates, folder="view")
            return _Reply(page, "text/html")
        if path == "/result" and (result := session.result(report)):
            return _Reply(json.dumps(result), "application/json")
        if path in _DOCUMENTS and (document := session.document(report, _DOCUMENTS[path])):
            file_name, text = document
            media_type = f"text/{LANGUAGES[_DOCUMENTS[path]]}"
            return _Reply(text, media_type, file_name=file_name if "save" in query else "")
        return _refusal(HTTPStatus.NOT_FOUND, "There is no such report. Drop the model again.")

    def _post(self, path: str, query: dict[str, str]) -> _Reply:
        declared = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", declared):
            return _refusal(HTTPStatus.LENGTH_REQUIRED, "The request has no length.")
        length, drop = int(declared), self.server.drops.get(query.get("drop", ""))
        awaited = drop.awaited_bytes if drop and path == "/bytes" else None
        if length > (awaited or _LARGEST_FILE_LIST):
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        body = self.rfile.read(length)
        if path == "/drop" and (request := parse_request(body)):
            drop = self.server.start_drop(request)
        elif drop and len(body) == awaited:
            drop.answer(body)
        else:
            return _refusal(HTTPStatus.BAD_REQUEST, "That is not what the reader asked for. Drop the file again.")
        return _Reply(json.dumps(drop.next_step()), "application/json")
