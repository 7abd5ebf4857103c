"""No output may replace weights, anything else of a model's, an input or the user's own work."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.header import Header
from tensordoc.reading.formats.recognise import OTHER_WEIGHTS, holds_weights
from tensordoc.reading.formats.table import EXTENSIONS, FORMATS
from tensordoc.reading.loading.parsed_files import Parsed, ParsedFiles
from tensordoc.reading.sources.local import LocalFile, LocalFolder
from tensordoc.render.signature import is_our_diagram

WEIGHT_EXTENSIONS = (*EXTENSIONS, *OTHER_WEIGHTS)
_WITH_DATA_FILES = tuple(
    extension for row in FORMATS.values() if row.has_data_files for extension in row.extensions
)
_MOST_LEVELS_UP = 4  # from a file of external data to the model that names it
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
_OUR_JSON = r'\s*\{\s*"schema":\s*\d+,\s*"(?:filename|before|name)":'  # a report, a diff or a row of `list`
_ANY_JSON = r'\s*(?:\[\s*)*(?:\{\s*["}]|\[\s*(?:["\]]|-?\d[\d.]*\s*[,\]]))'
_STORE_FOLDERS = ("manifests", "manifests-v2", "snapshots")  # A store has one of these beside its blobs.


def refuse_to_replace_a_model(path: str, inputs: Iterable[str], checkpoints: Sequence[Checkpoint]) -> None:
    """`inputs` are the other files that the command reads, as they were typed."""
    target = os.path.realpath(path)  # It is this that would be replaced, even if the path leads nowhere as typed.
    if not os.path.isfile(target):
        return
    read = [each for checkpoint in checkpoints for file in checkpoint.files for each in file.source.paths]
    spellings = [Path(os.path.abspath(path)), Path(target)]  # In the Hub's cache only the link has a telling name.
    try:
        what = "an input" if _is_among(target, [*inputs, *read]) else _what_is_precious(target, spellings)
    except TensordocError as error:
        raise TensordocError(f"{path}: {error}") from error
    near = {Path(each).parent for each in read}
    near.update(folder for each in spellings for folder in each.parents[:_MOST_LEVELS_UP])
    if not what and _is_among(target, (part for folder in near for part in _parts_of_models(folder))):
        what = "part of a model"
    if what:
        raise TensordocError(f"{path}: this is {what}, and is never overwritten. Choose another name.")


def refuse_to_replace_a_card(path: str, document: str) -> None:
    """A model card holds its author's words, which a report would lose."""
    target = os.path.realpath(path)
    if not os.path.isfile(target):
        return
    from tensordoc.documents.card.markers import signs_of_a_card

    try:
        file = LocalFile(target)
        text = _as_text(file.read(0, file.size))
    except TensordocError as error:
        raise TensordocError(f"{path}: {error}") from error
    signs = set() if re.match(_OUR_JSON, text) else signs_of_a_card(text)
    if signs and (lost := signs - signs_of_a_card(document)):
        raise TensordocError(
            f"{path}: it has {' and '.join(sorted(lost))}, so it is a model card, which a report would replace. "
            "Choose another name, or add a section to it with `tensordoc card --readme`."
        )


def refuse_to_replace_a_table(path: str, headings: Sequence[str]) -> None:
    """A publisher's own columns, such as perplexities, may have taken hours to measure."""
    target = os.path.realpath(path)
    if not os.path.isfile(target):
        return
    try:
        first_line = _as_text(LocalFile(target).read(0, _START_BYTES)).strip().partition("\n")[0]
    except TensordocError as error:
        raise TensordocError(f"{path}: {error}") from error
    if first_line and [cell.strip('" \r') for cell in re.split(r"[,;\t]", first_line)] != list(headings):
        raise TensordocError(f"{path}: it has other columns than ours, which would be lost. Choose another name.")


def _is_among(target: str, paths: Iterable[str]) -> bool:
    return any(os.path.exists(path) and os.path.samefile(path, target) for path in paths)


def _what_is_precious(target: str, spellings: list[Path]) -> str | None:
    file = LocalFile(target)
    start = file.read(0, _START_BYTES)
    names = [each.name.lower() for each in spellings]
    if (
        any(name.endswith(WEIGHT_EXTENSIONS) for name in names)
        or holds_weights(file)
        or start.startswith(_POINTERS)
    ):
        return "a file of weights"
    if any(map(_is_in_a_store, spellings)):
        return "part of a store of models"
    text = _as_text(start)
    if re.match(_OUR_JSON, text):
        return None
    if any(re.fullmatch(_PARTS_OF_A_MODEL, name) for name in names):
        return "part of a model"
    if re.search(_BINARY, text.encode()):
        return "a binary file that may hold weights"
    if not text.strip():
        return None
    is_json = re.match(_ANY_JSON, text) or any(name.endswith((".json", ".jsonl")) for name in names)
    if is_json and any(map(_lies_beside_weights, spellings)):
        return "a JSON file of the model beside it"
    if any(name.endswith(".svg") for name in names) and not is_our_diagram(text):
        return "a picture that tensordoc did not draw"
    return None


def _is_in_a_store(path: Path) -> bool:
    """A store is Ollama's, or a repository in the Hub's cache, whose snapshots are links to its blobs."""
    tops = (
        folder.parent for folder in path.parents if folder.name in ("blobs", "manifests", "manifests-v2", "refs")
    )
    return any(
        os.path.isdir(top / "blobs") and any(os.path.isdir(top / name) for name in _STORE_FOLDERS) for top in tops
    )


def _parts_of_models(path: Path) -> Iterator[str]:
    """Yields the files that cannot be recognised alone: what a config links to, and the data that an ONNX model
    names.
    """
    folder = LocalFolder(str(path))
    for name in folder.beside("") or ():
        if re.fullmatch(_PARTS_OF_A_MODEL, name.lower()) and os.path.islink(path / name):
            yield folder.path_of(name)
        elif name.lower().endswith(_WITH_DATA_FILES):
            parsed = ParsedFiles(folder).get(name)
            if isinstance(parsed, Parsed) and isinstance(parsed.content, Header):
                yield from map(folder.path_of, parsed.content.data_files)


def _as_text(stored: bytes) -> str:
    return stored.decode("utf-16" if stored.startswith(_UTF_16) else "utf-8-sig", "replace")


def _lies_beside_weights(path: Path) -> bool:
    neighbours = LocalFolder(str(path.parent)).beside(path.name)
    return any(name.lower().endswith(WEIGHT_EXTENSIONS) for name in neighbours or ())
