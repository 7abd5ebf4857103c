"""One HTTP request through urllib3: bounded retries, and a token that never leaves its own origin."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urljoin

from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError, InvalidHeader, MaxRetryError
from urllib3.util import parse_url

from tensordoc.errors import ServerError
from tensordoc.reading.sources import connections, refusals
from tensordoc.version import VERSION

Result = TypeVar("Result")
_LONGEST_WAIT = 60  # seconds
_MOST_REDIRECTS = 8
_MOST_UNWANTED_BYTES = 4096  # read to keep a connection open


class Credentials(NamedTuple):
    origin: str  # any URL of the one server that may see them
    authorization: str | None
    is_hub: bool = True

    def __repr__(self) -> str:
        return f"Credentials(for {self.origin})"

    def are_for(self, url: str) -> bool:
        return origin_of(url) == origin_of(self.origin)


class Answer(NamedTuple):
    response: BaseHTTPResponse
    url: str  # after redirects
    commit: str | None  # the Hub names it before it redirects


class _Retries(Retry):
    """This policy also reads the Hub's RateLimit header, and gives up early where trying again is futile."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        if spent := re.search(r"r=0;\s*t=([0-9]{1,9})", response.headers.get("RateLimit", "")):
            return int(spent[1])
        with contextlib.suppress(InvalidHeader, ValueError, OverflowError):
            return super().get_retry_after(response)
        return None

    def increment(
        self, method: str | None = None, url: str | None = None, *more: Any, **attempt: Any
    ) -> "_Retries":
        error, response = attempt.get("error"), attempt.get("response")
        is_futile = (
            refusals.certificate_fault(error)
            or (refusals.is_timeout(error) and any(refusals.is_timeout(past.error) for past in self.history))
            or (response is not None and (self.get_retry_after(response) or 0) > _LONGEST_WAIT)
        )
        remaining = Retry.increment(self.new(total=0) if is_futile else self, method, url, *more, **attempt)
        if response is not None:
            _release(response)  # urllib3 would read an error page of any length.
        return remaining


_RETRIES = _Retries(3, status_forcelist=(408, 429, 500, 502, 503, 504), backoff_factor=0.5, raise_on_status=False)


def origin_of(url: str) -> tuple[str | None, str | None, int]:
    parts = parse_url(url)
    return parts.scheme, parts.host, parts.port or (443 if parts.scheme == "https" else 80)


def request(
    url: str, credentials: Credentials | None, headers: dict[str, str], consume: Callable[[Answer], Result]
) -> Result:
    """Send a GET, and hand a good answer to `consume`. A connection that breaks while it reads is retried too."""
    retries: Retry = _RETRIES
    while True:
        answer = _follow(url, credentials, headers, retries)
        response = answer.response
        try:
            if response.status < 300 or response.status == 416:
                return consume(answer)
            is_hub = credentials is not None and credentials.is_hub and credentials.are_for(answer.url)
            raise refusals.refusal(response.status, response.headers, is_hub)
        except HTTPError as error:
            response.close()
            with _explained(answer.url):
                retries = (response.retries or retries).increment("GET", url, error=error)
        finally:
            _release(response)
        retries.sleep()


def _follow(url: str, credentials: Credentials | None, headers: dict[str, str], retries: Retry) -> Answer:
    """Follows one redirect at a time, because each host has its own proxy and its own right to the token."""
    commit = None
    for _ in range(_MOST_REDIRECTS):
        with _explained(url):
            response = _get(url, credentials, headers, retries)
            commit = response.headers.get("X-Repo-Commit", commit)
            if not (location := response.get_redirect_location()):
                return Answer(response, url, commit)
            _release(response)
            url, retries = urljoin(url, location), response.retries or retries
    raise ServerError("the server redirects in a circle. Check the address.")


def _get(url: str, credentials: Credentials | None, headers: dict[str, str], retries: Retry) -> BaseHTTPResponse:
    sent = {"User-Agent": f"tensordoc/{VERSION}", "Accept-Encoding": "identity", **headers}
    if credentials and credentials.authorization and credentials.are_for(url):
        sent["Authorization"] = credentials.authorization
    parts = parse_url(url)
    if parts.scheme not in ("http", "https"):
        raise ValueError("not a web address")
    return connections.pools_for(parts).request(
        "GET",
        url,
        headers=sent,
        retries=retries,
        timeout=connections.TIMEOUT,
        redirect=False,
        preload_content=False,
        decode_content=False,
        enforce_content_length=False,  # What did arrive is kept, and the rest is asked for.
    )


def _release(response: BaseHTTPResponse) -> None:
    """The connection is used again if the answer ends soon, and is closed otherwise."""
    with contextlib.suppress(HTTPError):
        response.read(_MOST_UNWANTED_BYTES)
    response.close()
    response.release_conn()


@contextlib.contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ServerError("this address, or one that it redirects to, is not a valid URL. Check it.") from error
    except HTTPError as error:
        cause = error.reason if isinstance(error, MaxRetryError) else error
        raise refusals.unreachable(parse_url(url).host, cause) from error
