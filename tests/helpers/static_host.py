"""A plain web server on this machine, which knows nothing of what it serves."""

from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class _Handler(SimpleHTTPRequestHandler):
    def guess_type(self, path):
        return "text/html" if path.endswith(".html") else "text/plain"

    def log_message(self, *_):
        self.server.requests.append(self.path)


@contextmanager
def static_host(folder):
    """The server has its `url`, and the paths of its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/", []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
