"""The files that no output may replace: weights of any format, whatever belongs to a model, and the inputs."""

import os
import re
from collections.abc import Iterable

from tensordoc.errors import TensordocError
from tensordoc.formats.recognise import OTHER_WEIGHTS, holds_weights
from tensordoc.formats.table import EXTENSIONS
from tensordoc.sources.local import LocalFile, LocalFolder

_WEIGHTS = (*EXTENSIONS, *OTHER_WEIGHTS)
_PARTS_OF_A_MODEL = (
    r"(?:.*[._-])?(?:config|index|tokenizer|vocab|tokens|tokens_map|chat_template)(?:\.\w+)?\.(?:json|ya?ml)"
    r"|(?:params|modules|tekken|normalizer|trainer_state|config_\w+)\.json"
    r"|(?:.*[._-])?(?:vocab|vocabulary|merges|tokens)\.txt"
    r"|(?:modeling|configuration|tokenization|processing|image_processing)_\w+\.py"
    r"|.*\.(?:model|spm|tiktoken|vocab|bpe|codes|jinja)|modelfile|\.gitattributes"
)
_START_BYTES = 8192
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")  # what PowerShell's > makes of a report
_BINARY = rb"(?s)\x00|\A.{0,15}[\x01-\x08\x0e-\x1a]"  # Further on, a control character may be pasted output.
_POINTERS = (b"version https://git-lfs", b"# xet version")
_OUR_JSON = rb'\s*\{\s*"schema":\s*\d'
_ANY_JSON = rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"'


def refuse_to_replace_a_model(path: str, sources: Iterable[str]) -> None:
    target = os.path.realpath(path)  # It is this that would be replaced, even if the path leads nowhere as typed.
    if not os.path.isfile(target):
        return
    try:
        is_input = any(os.path.exists(source) and os.path.samefile(source, target) for source in sources)
        what = "an input" if is_input else _what_is_precious(path, target)
    except TensordocError as error:
        raise TensordocError(f"{path}: {error}") from error
    if what:
        raise TensordocError(f"{path}: this is {what}, and is never overwritten. Choose another name.")


def _what_is_precious(path: str, target: str) -> str | None:
    file = LocalFile(target)
    start = file.read(0, _START_BYTES)
    # In the Hub's cache only the link has a telling name.
    names = [os.path.basename(each).lower() for each in (os.path.normpath(path), target)]
    if any(name.endswith(_WEIGHTS) for name in names) or holds_weights(file) or start.startswith(_POINTERS):
        return "a file of weights"
    if re.match(_OUR_JSON, start):
        return None
    if any(re.fullmatch(_PARTS_OF_A_MODEL, name) for name in names):
        return "part of a model"
    if re.search(_BINARY, start) and not _is_utf16_text(start):
        return "a binary file that may hold weights"
    if re.match(_ANY_JSON, start) and any(map(_lies_beside_weights, (os.path.abspath(path), target))):
        return "a JSON file of the model beside it"
    return None


def _is_utf16_text(start: bytes) -> bool:
    return start.startswith(_UTF_16) and not re.search(_BINARY, start.decode("utf-16", "ignore").encode())


def _lies_beside_weights(path: str) -> bool:
    neighbours = LocalFolder(os.path.dirname(path)).beside(os.path.basename(path))
    return any(name.lower().endswith(_WEIGHTS) for name in neighbours or ())
