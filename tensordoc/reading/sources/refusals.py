"""What to tell the user when a server says no or nothing. Its own words may quote a token, and are left out."""

import ssl
from collections.abc import Mapping

from urllib3 import exceptions

from tensordoc.errors import DeniedError, MissingFileError, ServerError, TensordocError

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
_NO_REPOSITORY = f"the repository was not found, or it is private. Check its name; if it is private, {_LOG_IN}."
# A denial is looked up by the Hub's error code, which is more telling, and then by status.
_HUB_DENIALS: dict[str | int, str] = {
    "GatedRepo": f"this repository is gated. Accept its terms on its page, then {_LOG_IN}.",
    "RepoNotFound": _NO_REPOSITORY,
    "RevisionNotFound": "the repository has no such revision. Check the branch, tag or commit after the @.",
    401: _NO_REPOSITORY,
    402: "your download allowance on the Hub is spent. Try again when it is renewed.",
    403: "access is denied: the repository is disabled, or your token lacks permission. Check both.",
}
_DENIALS: dict[str | int, str] = {
    401: "the server wants a login (HTTP 401). Download the file, or use a signed link.",
    403: "the server denies access (HTTP 403). A signed link may have expired: get a new one.",
}
_OTHER_REFUSALS = {
    407: "the proxy wants a login (HTTP 407). Put it in the proxy's address, as http://NAME:PASSWORD@HOST:PORT.",
    408: "the server timed out (HTTP 408). Try again later.",
    429: "the server's rate limit is reached (HTTP 429). Try again later; on the Hub, a token raises the limit.",
}


def refusal(status: int, headers: Mapping[str, str], is_hub: bool) -> TensordocError:
    denials = _DENIALS | _HUB_DENIALS if is_hub else _DENIALS
    if is_hub and "Invalid credentials" in headers.get("X-Error-Message", ""):
        return DeniedError(f"the Hub rejects your token as invalid. Replace it: {_LOG_IN}.")
    if message := denials.get(headers.get("X-Error-Code", "")) or denials.get(status):
        return DeniedError(message)
    if status in (404, 410):
        return MissingFileError("no such file on the server: it was not found (HTTP 404). Check the address.")
    if 400 <= status < 500 and status not in _OTHER_REFUSALS:
        return DeniedError(f"the server rejects the request (HTTP {status}). Check the address.")
    return ServerError(_OTHER_REFUSALS.get(status) or f"the server answered HTTP {status}. Try again later.")


def is_timeout(error: Exception | None) -> bool:
    # urllib3 counts a refused connection among its time-outs.
    return isinstance(error, exceptions.TimeoutError) and not isinstance(error, exceptions.NewConnectionError)


def certificate_fault(error: Exception | None) -> str | None:
    if isinstance(error, exceptions.SSLError) and isinstance(error.args[0], ssl.SSLCertVerificationError):
        return error.args[0].verify_message.rstrip(".")
    return None


def unreachable(host: str | None, error: Exception | None) -> ServerError:
    if fault := certificate_fault(error):
        return ServerError(
            f"the certificate of {host} is not trusted: {fault}. "
            "If your network has its own certificate authority, name its file in SSL_CERT_FILE."
        )
    if isinstance(error, exceptions.ProxyError):
        return ServerError(f"cannot reach {host} through the proxy. Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY.")
    if isinstance(error, exceptions.SSLError):
        return ServerError(f"no secure connection to {host} could be made. Check that this port serves https.")
    if is_timeout(error):
        return ServerError(f"{host} timed out: it is silent or too slow. Try again later, or download the file.")
    if isinstance(error, exceptions.NewConnectionError):
        cause = getattr(error.__cause__, "strerror", None) or "no connection"
        return ServerError(f"cannot reach {host}: {cause}. Check the address. Are you offline?")
    return ServerError(f"the connection to {host} broke. Try again later.")
