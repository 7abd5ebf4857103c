"""The licence of a model and the models that it came from, as its metadata states them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from tensordoc import wording
from tensordoc.analysis.metadata.statements import declared_base
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.sources.base import HUB_HOSTS
from tensordoc.reading.sources.locate import without_credentials

_LONGEST_NAME = 100
_MOST_BASES = 8
_SOURCE_KEYS = ("general.source.repo_url", "general.source.url", "general.source.huggingface.repository")
# A trainer records a relative path just as it does a repository.
_REPOSITORY = r"(?!(?:models?|checkpoints?|outputs?|weights|pretrained)/)\w[\w-]*/\w[\w.-]*"


class Credit(NamedTuple):
    caption: str
    text: str
    url: str  # "" where the metadata gives none


def credits_of(checkpoints: Iterable[Checkpoint]) -> list[Credit]:
    """Each credit is listed once, even if only some of the files state it."""
    found = [credit for checkpoint in checkpoints for credit in _credits(checkpoint) if credit.text]
    linked = {(credit.caption, credit.text) for credit in found if credit.url}
    return [credit for credit in dict.fromkeys(found) if credit.url or (credit.caption, credit.text) not in linked]


def _credits(checkpoint: Checkpoint) -> Iterator[Credit]:
    text = checkpoint.text
    licence = text("general.license.name") or text("general.license") or text("modelspec.license")
    yield _credit("Licence", licence, _web_address(text("general.license.link")))
    source = next(filter(None, (_model_address(text(key)) for key in _SOURCE_KEYS)), "")
    yield _credit("Original model", "", source)
    # Converters copy these from the original's own card, so they may name its parent and not itself.
    for number in range(_MOST_BASES):
        key = f"general.base_model.{number}"
        yield _credit(
            "Base model", text(f"{key}.name"), _model_address(text(f"{key}.repo_url") or text(f"{key}.url"))
        )
    yield _credit("Base model", declared_base(checkpoint), _model_address(declared_base(checkpoint)))


def _credit(caption: str, name: str, url: str) -> Credit:
    host, _, path = url.partition("://")[2].partition("/")
    shown = name.strip() or (path.strip("/") if host in HUB_HOSTS else "") or url.partition("://")[2]
    return Credit(caption=caption, text=wording.shorten(shown, _LONGEST_NAME), url=url)


def _model_address(text: str) -> str:
    return f"https://huggingface.co/{text}" if re.fullmatch(_REPOSITORY, text) else _web_address(text)


def _web_address(text: str) -> str:
    return unquote(without_credentials(text.strip())) if re.fullmatch(r"https?://\S+", text.strip()) else ""
