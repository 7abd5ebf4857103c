"""Connections that stay open between requests, go through the user's proxy, and give up on a trickle."""

import http.client
import io
import os
import ssl
import time
from functools import cache
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import Url, make_headers, parse_url

from tensordoc.errors import ServerError

TIMEOUT = 20.0  # seconds
_LEAST_BYTES = 32 * 1024  # in each TIMEOUT
_KEPT_OPEN = 32  # for each host


class Pace:
    """A socket's time-out starts again with every byte, so by itself it never ends a trickle."""

    def __init__(self) -> None:
        self._since, self._received = time.monotonic(), 0

    def keeps_up(self, received: int) -> bool:
        self._received += received
        if self._received >= _LEAST_BYTES:
            self._since, self._received = time.monotonic(), 0
        return time.monotonic() - self._since <= TIMEOUT


class _PacedReader(io.RawIOBase):
    def __init__(self, socket_file: io.BufferedReader) -> None:
        self._file, self._pace = socket_file, Pace()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        received = self._file.readinto1(buffer)
        if not self._pace.keeps_up(received):
            raise TimeoutError("timed out")
        return received

    def close(self) -> None:
        self._file.close()
        super().close()


class _PacedResponse(http.client.HTTPResponse):
    def begin(self) -> None:
        self.fp = io.BufferedReader(_PacedReader(self.fp))
        super().begin()


class _PlainPool(urllib3.HTTPConnectionPool):
    class ConnectionCls(HTTPConnection):
        response_class = _PacedResponse


class _SecurePool(urllib3.HTTPSConnectionPool):
    class ConnectionCls(HTTPSConnection):
        response_class = _PacedResponse


def pools_for(url: Url) -> urllib3.PoolManager:
    """urllib3 reads no proxy settings, so the standard library says which proxy applies."""
    proxy = getproxies().get(url.scheme or "")
    if proxy and proxy_bypass(url.netloc or ""):
        proxy = None
    return _pools(proxy, url.scheme == "https", os.getpid())


@cache
def _pools(proxy: str | None, is_secure: bool, process: int) -> urllib3.PoolManager:
    """Pools are kept for each process, because a fork must not share its parent's connections."""
    settings: dict[str, Any] = {"maxsize": _KEPT_OPEN}
    if is_secure:
        settings["ssl_context"] = ssl.create_default_context()  # Loads the certificates once for all connections.
    pools = _through_proxy(proxy, settings) if proxy else urllib3.PoolManager(**settings)
    pools.pool_classes_by_scheme = {"http": _PlainPool, "https": _SecurePool}
    return pools


def _through_proxy(proxy: str, settings: dict[str, Any]) -> urllib3.ProxyManager:
    try:
        url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login, **settings)
    except ValueError as error:
        raise ServerError("the proxy's address is not an HTTP URL. Check HTTPS_PROXY and HTTP_PROXY.") from error
