"""A small stand-in for the Hub and for any web server, on 127.0.0.1."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote

COMMIT = "c0ffee" + "0" * 34
TOKEN = "hf_" + "t" * 30


class Request(NamedTuple):
    path: str
    authorization: str | None
    sent: int
    proxy_login: str | None


class Server(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.connections = 0
        self.statuses = {}  # by file name, to answer with in place of the file
        self.drips = None  # "head" or "body": where it starts to send a byte at a time
        self.delay = 0  # seconds before each answer
        self.next_pages = self  # the Server that a listing continues on
        self.files, self.requests = {}, []
        self.hashes = {}  # by file name, to list in place of the true SHA-256. None marks a file that Git holds.
        self.faults = []  # a status and headers, for each of the next requests
        self.cdn = None  # another Server, to redirect downloads to
        self.most_bytes, self.ignores_ranges, self.has_revision_api = None, False, True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def reads(self, name):
        return [request for request in self.requests if request.path.partition("?")[0].endswith(name)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def log_message(self, *arguments):
        pass

    def reply(self, status, headers=None, body=b""):
        logins = self.headers.get("Authorization"), self.headers.get("Proxy-Authorization")
        self.server.requests.append(Request(self.path, logins[0], len(body), logins[1]))
        threading.Event().wait(self.server.delay)  # Some tests replace time.sleep.
        if self.server.drips == "head":
            self.drip(b"HTTP/1.1 200 OK\r\nPadding: " + b"x" * 60_000)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        (self.drip if self.server.drips else self.wfile.write)(body)

    def drip(self, data):
        for byte in data:
            self.wfile.write(bytes([byte]))
            threading.Event().wait(0.01)

    def do_CONNECT(self):
        self.reply(403)

    def do_GET(self):
        server = self.server
        path, _, query = re.sub(r"^http://[^/]+", "", self.path).partition("?")  # A proxy gets the whole URL.
        name = unquote(re.sub(r"^/(owner/repo/resolve/[^/]+/)?", "", path))
        if server.faults:
            self.reply(*server.faults.pop(0))
        elif "/revision/" in path and server.has_revision_api:
            self.reply(200, body=json.dumps({"sha": COMMIT}).encode())
        elif "/tree/" in path:
            self.list_one_file(path, int(parse_qs(query).get("page", [0])[0]))
        elif name in server.statuses or name not in server.files:
            self.reply(server.statuses.get(name, 404))
        elif server.cdn:
            self.reply(
                302, {"Location": f"{server.cdn.url}/{quote(name)}?signature=SIGNED", "X-Repo-Commit": COMMIT}
            )
        elif server.ignores_ranges:
            self.reply(200, body=server.files[name])
        else:
            content = server.files[name]
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            body = content[first : last + 1][: server.most_bytes]
            headers = {
                "Content-Range": f"bytes {first}-{first + len(body) - 1}/{len(content)}",
                "X-Repo-Commit": COMMIT,
            }
            self.reply(*((206, headers, body) if body else (416, {"Content-Range": f"bytes */{len(content)}"})))

    def list_one_file(self, path, page):
        names = sorted(self.server.files)
        content = self.server.files[names[page]]
        entry = {"type": "file", "path": names[page], "size": len(content), "oid": "0" * 40}
        if sha256 := self.server.hashes.get(names[page], hashlib.sha256(content).hexdigest()):
            entry |= {"lfs": {"oid": sha256, "size": len(content), "pointerSize": 134}, "xetHash": "e" * 64}
        link = (
            {"Link": f'<{self.server.next_pages.url}{path}?page={page + 1}>; rel="next"'}
            if page + 1 < len(names)
            else {}
        )
        self.reply(200, link, json.dumps([entry]).encode())
