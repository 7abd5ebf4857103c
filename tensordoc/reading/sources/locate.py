"""From what the user typed to a folder and a name in it."""

import os

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.reading.sources.base import HUB_HOSTS, Folder
from tensordoc.reading.sources.local import PIPE_REFUSAL, LocalFolder

_WEB_SCHEMES = ("http://", "https://")
_OLLAMA_SCHEME = "ollama://"


def locate(typed: str) -> tuple[Folder, str | None]:
    """The name is None where the whole folder is meant."""
    if typed == "-":
        raise TensordocError(PIPE_REFUSAL)
    if is_ollama(typed):
        from tensordoc.reading.sources import ollama

        return ollama.locate(typed[len(_OLLAMA_SCHEME) :])
    if is_remote(typed):
        from tensordoc.reading.sources import hub, hub_address, web

        url = f"https://{typed}" if _lacks_its_scheme(typed) else typed
        try:
            address = hub_address.parse_address(url)
        except ValueError as error:
            raise TensordocError("this is not a valid URL. Check its host and port.") from error
        return hub.locate(address) if address else web.locate(url)
    if os.path.isdir(typed):
        return LocalFolder(typed), None
    parent, name = os.path.split(typed)
    return LocalFolder(parent), name


def expand_wildcards(typed: str) -> list[str]:
    """Windows' shells leave * and ? to the program. A pattern that matches nothing comes back as it is."""
    if not ("*" in typed or "?" in typed) or is_remote(typed) or os.path.lexists(typed):
        return [typed]
    import glob

    pattern = typed.replace("[", "[[]")  # Brackets are common in the names of models, and no wildcard on Windows.
    return sorted(glob.glob(pattern, recursive=True), key=wording.natural_key) or [typed]


def is_ollama(typed: str) -> bool:
    return typed.lower().startswith(_OLLAMA_SCHEME)


def is_remote(typed: str) -> bool:
    return typed.lower().startswith(("hf://", *_WEB_SCHEMES)) or _lacks_its_scheme(typed)


def _lacks_its_scheme(typed: str) -> bool:
    """Tells whether this is an address such as hf.co/owner/repo, and not also a path on this machine."""
    return typed.partition("/")[0].lower() in HUB_HOSTS and not os.path.lexists(typed)


def without_credentials(typed: str) -> str:
    """Removes a URL's password, signature and fragment. A path comes back as it is."""
    if _lacks_its_scheme(typed):
        typed = f"https://{typed}"
    if not typed.lower().startswith(_WEB_SCHEMES):
        return typed
    scheme, _, rest = typed.partition("#")[0].partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
