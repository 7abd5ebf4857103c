"""One HTTP request: time-outs, bounded retries, and a token that never leaves its own origin."""

import http.client
import re
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from typing import NamedTuple, TypeVar
from urllib.parse import quote, urljoin, urlsplit

from tensordoc.errors import MissingFileError, ServerError, TensordocError
from tensordoc.version import VERSION

Result = TypeVar("Result")
TIMEOUT = 20  # seconds of silence
_WAITS = (0.5, 1, 2)  # seconds before each retry
_LONGEST_WAIT = 60
_MOST_REDIRECTS = 8
_REDIRECTS = (301, 302, 303, 307, 308)
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
# By the Hub's error code, which is more telling, and then by status.
_HUB_REFUSALS: dict[str | int, str] = {
    "GatedRepo": f"this repository is gated. Accept its terms on its page, then {_LOG_IN}.",
    "RepoNotFound": f"the repository was not found, or it is private. Check its name; if it is private, {_LOG_IN}.",
    "RevisionNotFound": "the repository has no such revision. Check the branch, tag or commit after the @.",
    401: f"the repository was not found, or it is private. Check its name; if it is private, {_LOG_IN}.",
    402: "your download allowance on the Hub is spent. Try again when it is renewed.",
    403: "access is denied: the repository is disabled, or your token lacks permission. Check both.",
}
_REFUSALS: dict[str | int, str] = {
    401: "the server wants a login (HTTP 401). Download the file, or use a signed link.",
    403: "the server denies access (HTTP 403). A signed link may have expired: get a new one.",
    429: "the server's rate limit is reached (HTTP 429). Try again later; on the Hub, a token raises the limit.",
}


class Credentials(NamedTuple):
    origin: str  # any URL of the one server that may see them
    authorization: str | None
    is_hub: bool = True

    def __repr__(self) -> str:
        return f"Credentials(for {self.origin})"


class Answer(NamedTuple):
    response: http.client.HTTPResponse | urllib.error.HTTPError
    url: str  # after redirects
    first_headers: Message  # before them


class RefusalError(ServerError):
    """The server answered, and the answer was no."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would take the token along to any host."""

    def redirect_request(self, *arguments: object, **keywords: object) -> None:
        return None


@cache
def _opener() -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(_NoRedirects)


def origin_of(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def request(
    url: str, credentials: Credentials | None, headers: dict[str, str], consume: Callable[[Answer], Result]
) -> Result:
    """GET, and hand a good answer to `consume`. A connection that breaks while it reads is retried too."""
    for wait in (*_WAITS, None):
        try:
            answer = _follow(url, credentials, headers)
            with answer.response as response:
                status = response.status or 0
                if status < 300 or status == 416:
                    return consume(answer)
                asked = _asked_wait(response.headers)
                if status not in _PASSING_FAULTS or wait is None or asked > _LONGEST_WAIT:
                    is_hub = (
                        credentials is not None
                        and credentials.is_hub
                        and origin_of(answer.url) == origin_of(credentials.origin)
                    )
                    raise refusal(status, dict(response.headers), is_hub)
            time.sleep(max(wait, asked))
        except (ValueError, http.client.InvalidURL) as error:
            raise TensordocError(
                "this address, or one that it redirects to, is not a valid URL. Check it."
            ) from error
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if wait is None or (isinstance(cause, TimeoutError) and wait > _WAITS[0]):
                detail = getattr(cause, "strerror", None) or (
                    "timed out" if isinstance(cause, TimeoutError) else "the connection broke"
                )
                raise ServerError(
                    f"cannot reach {urlsplit(url).hostname}: {detail}. Check the address. Are you offline?"
                ) from error
            time.sleep(wait)
    raise AssertionError("the last attempt returns or raises")


def _follow(url: str, credentials: Credentials | None, headers: dict[str, str]) -> Answer:
    first_headers = None
    for _ in range(_MOST_REDIRECTS):
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError(url)
        sent = {"User-Agent": f"tensordoc/{VERSION}", "Accept-Encoding": "identity", **headers}
        if credentials and credentials.authorization and origin_of(url) == origin_of(credentials.origin):
            sent["Authorization"] = credentials.authorization
        try:
            wire_url = quote(url, safe="%/:=&?~#+!$,;'@()*[]")
            response = _opener().open(urllib.request.Request(wire_url, headers=sent), timeout=TIMEOUT)
        except urllib.error.HTTPError as error:
            response = error
        if first_headers is None or "X-Repo-Commit" in response.headers:
            first_headers = response.headers
        if response.status not in _REDIRECTS or "Location" not in response.headers:
            return Answer(response, url, first_headers)
        response.close()
        url = urljoin(url, response.headers["Location"])
    raise TensordocError("the server redirects in a circle. Check the address.")


def _asked_wait(headers: Message) -> float:
    retry_after = headers.get("Retry-After", "").strip()
    if seconds := re.fullmatch(r"([0-9]{1,9})", retry_after) or re.search(
        r"r=0;\s*t=([0-9]{1,9})", headers.get("RateLimit", "")
    ):
        return int(seconds[1])
    moment = parsedate_tz(retry_after)
    return mktime_tz(moment) - time.time() if moment else 0


def refusal(status: int, headers: dict[str, str], is_hub: bool) -> TensordocError:
    """The server's own words are left out, because they may quote a token or a signed address."""
    lowered = {name.lower(): value for name, value in headers.items()}
    table = _REFUSALS | _HUB_REFUSALS if is_hub else _REFUSALS
    if is_hub and "Invalid credentials" in lowered.get("x-error-message", ""):
        return RefusalError(f"the Hub rejects your token as invalid. Replace it: {_LOG_IN}.")
    if message := table.get(lowered.get("x-error-code", "")) or table.get(status):
        return RefusalError(message)
    if status in (404, 410):
        return MissingFileError("no such file on the server: it was not found (HTTP 404). Check the address.")
    return RefusalError(f"the server answered HTTP {status}. Try again later.")
