"""The ways in which people write the address of a model on the Hugging Face Hub."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from tensordoc import wording
from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.reading.sources.base import HUB_HOSTS, without_shard_number
from tensordoc.reading.sources.http import origin_of

_REPOSITORY = r"(?:(?P<kind>model|dataset|space)s/)?(?P<repository>[\w.-]+/[\w.-]+)(?::(?P<quant>[\w.-]+))?"
_REVISION = r"(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+)"
_HF_ADDRESS = rf"{_REPOSITORY}(?:@{_REVISION})?(?:/(?P<path>.*))?"
_PAGE_ADDRESS = rf"/{_REPOSITORY}(?:/(?:tree|blob|resolve|raw)/{_REVISION}(?:/(?P<path>.*))?)?"
_NO_BUCKETS = "tensordoc does not read the Hub's buckets. Download the file, or give a repository."
_LATEST = "Q4_K_M"  # what the tag `latest` stands for


class HubAddress(NamedTuple):
    kind: str
    repository: str
    revision: str
    path: str
    quant: str = ""  # the tag after a colon, as Ollama and llama.cpp take it


def parse_address(typed: str) -> HubAddress | None:
    """Returns None for a URL that is not the Hub's."""
    if typed.lower().startswith("hf://"):
        place, _, shown_file = typed[5:].partition("?show_file_info=")
        if place.partition("/")[0] == "buckets":
            raise TensordocError(_NO_BUCKETS)
        match = re.fullmatch(_HF_ADDRESS, place.rstrip("/"))
        if not match:
            raise TensordocError(
                "this is not a Hub address. Write it as hf://owner/repo[:quant][@revision][/path]."
            )
        path = unquote(shown_file) or match["path"] or ""
    else:
        url, endpoint = urlsplit(typed), os.environ.get("HF_ENDPOINT")
        if url.hostname not in HUB_HOSTS and not (endpoint and origin_of(typed) == origin_of(endpoint)):
            return None
        if url.path.startswith("/buckets/") and "/resolve/" not in url.path:  # A download link is a plain URL.
            raise TensordocError(_NO_BUCKETS)
        match = re.fullmatch(_PAGE_ADDRESS, url.path.rstrip("/"))
        if not match or url.path.startswith("/buckets/"):
            return None
        path = parse_qs(url.query).get("show_file_info", [unquote(match["path"] or "")])[0]
    return HubAddress(
        kind=match["kind"] or "model",
        repository=match["repository"],
        revision=unquote(match["revision"] or "main"),
        path=path,
        quant=match["quant"] or "",
    )


def file_of_quant(quant: str, names: Iterable[str]) -> str:
    """Returns the GGUF file that a tag stands for: its first shard, if it is split."""
    first_files: dict[str, str] = {}
    for name in sorted(names):
        if name.lower().endswith(".gguf") and "mmproj" not in name.lower():
            first_files.setdefault(without_shard_number(name), name)
    models = list(first_files.values())

    label = re.escape(_LATEST if quant.lower() == "latest" else quant)
    whole_label = rf"(?i)(?<![a-z0-9]){label}(?![a-z0-9_])"
    found = [name for name in models if re.search(whole_label, name)]
    # UD-Q2_K is another quant than Q2_K, and answers to that tag only where it is alone.
    found = [name for name in found if not re.search(rf"(?i)\bUD-{label}", name)] or found
    if len(found) > 1:
        raise TensordocError(f"the tag {quant} fits several files: {wording.some(found)}. Give the path of one.")
    if not found:
        there = f"Choose from {wording.some(models, 8)}." if models else "It has no GGUF model: leave the tag out."
        raise MissingFileError(f"the repository has no GGUF file for the tag {quant}. {there}")
    return found[0]
