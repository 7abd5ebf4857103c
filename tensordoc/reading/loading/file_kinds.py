"""Which files are models, and which of them belong together, as far as names and first bytes can tell.

The loader, the catalogue and the viewer all ask here. Once a header is parsed, shards.py has the last word.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from tensordoc.errors import TensordocError, UnreadableError
from tensordoc.reading.formats import recognise, sidecars
from tensordoc.reading.formats.table import EXTENSIONS, PREFERRED_EXTENSIONS, VAGUE_FORMATS, any_of
from tensordoc.reading.loading import distcp
from tensordoc.reading.loading.pieces import as_piece
from tensordoc.reading.loading.shards import INDEX_NAME, any_shard, is_preferred_index
from tensordoc.reading.sources.base import Folder
from tensordoc.reading.sources.stream import Stream

_TRAINER_STATE = r"(?:training_args|optimizer|scheduler|scaler|rng_state|random_states)(?:_\d+| ?\(\d+\))?\."
_NAMED_AS_A_MODEL = r"(?:ggml.*|.*model)\.(?:bin|msgpack|ot|pb)"
# What browsers and download tools put after a file's name, or a store's hash, until they have all of it.
_UNFINISHED_EXTENSIONS = (".crdownload", ".part", ".partial", ".download", ".downloadinprogress", ".incomplete")
_HASH = r"(?:sha256-|.*\.)?[0-9a-f]{32,64}(?:\.[0-9a-f]{8})?"  # huggingface_hub may put a tag at either end.
_UNFINISHED = rf"(?:.*{any_of(EXTENSIONS)}|{_HASH})(?:{any_of(_UNFINISHED_EXTENSIONS)}|-partial)"
_COMPANION = (
    r"(?i)\.(?:jsonl?|jinja|md|txt|pdf|ya?ml|toml|csv|log|info|py|ipynb|model|tiktoken|png|jpe?g|gif|webp|svg|mp4|wav)$"
    r"|(?:^|/)(?:licen[cs]e|notice|readme|copying)(?:-\w+)?$"
)
_MOST_GUESSES = 16


class FileKind(Enum):
    PREFERRED = auto()  # GGUF or safetensors
    OTHER_FORMAT = auto()  # PyTorch or ONNX
    INDEX = auto()
    PIECE = auto()  # model.gguf.part1of2
    UNFINISHED = auto()  # model.gguf.crdownload
    UNREAD_MODEL = auto()  # model.h5
    TRAINER_STATE = auto()  # optimizer.pt
    DOUBTFUL = auto()  # voice.bin or data.npy, where only the extension suggests weights
    UNRELATED = auto()


def kind_of(folder: Folder, name: str) -> FileKind:
    own_name = posixpath.basename(name).lower()
    if re.fullmatch(_UNFINISHED, own_name):
        return FileKind.UNFINISHED
    if INDEX_NAME.search(own_name):
        return FileKind.INDEX
    if _has_preferred_format(folder, name):
        return FileKind.PREFERRED
    if (piece := as_piece(name)) and piece.whole.lower().endswith(EXTENSIONS):
        return FileKind.PIECE
    if own_name.endswith(EXTENSIONS) and re.match(_TRAINER_STATE, own_name):
        return FileKind.TRAINER_STATE
    if _has_other_format(folder, name):
        return FileKind.OTHER_FORMAT
    if (
        own_name.endswith(recognise.UNREAD_MODELS)
        or distcp.is_slice(name)
        or re.fullmatch(_NAMED_AS_A_MODEL, own_name)
    ):
        return FileKind.UNREAD_MODEL
    return FileKind.DOUBTFUL if own_name.endswith(recognise.OTHER_WEIGHTS) else FileKind.UNRELATED


def select_models(folder: Folder, listing: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the files to open in a whole folder, indexes first, and then those of other formats that give way."""
    by_kind = defaultdict(list)
    for name in listing:
        by_kind[kind_of(folder, name)].append(name)
    weights, others = by_kind[FileKind.PREFERRED], by_kind[FileKind.OTHER_FORMAT]
    indexes = [name for name in by_kind[FileKind.INDEX] if is_preferred_index(name)]
    slices = list(filter(distcp.is_slice, listing))
    if weights or (indexes and not others):
        return indexes + weights, others + slices

    indexes = [name for name in by_kind[FileKind.INDEX] if not is_preferred_index(name)]
    first_pieces = [name for name in by_kind[FileKind.PIECE] if (piece := as_piece(name)) and piece.is_first]
    # A local file has shown its first bytes. A remote one costs a request, so it is tried only as a last resort.
    guesses = [name for name in listing if folder.remote and extension_of(name) in VAGUE_FORMATS]
    return indexes + (others or first_pieces or guesses[:_MOST_GUESSES]), slices


def file_sets(
    folder: Folder, indexes: Iterable[str], weights: Sequence[str], listing: Sequence[str]
) -> list[list[str]]:
    """Groups a flat folder's files by model: an index with its shards, numbered shards, or the pieces of a file."""
    sets = []
    for index in indexes:
        shards = sorted(_listed_in(folder, index).intersection(listing))
        if shards or not weights:  # Beside other weights, an index that leads nowhere is a leftover.
            sets.append([index, *shards])
    taken = {name for names in sets for name in names}
    by_name = defaultdict(list)
    for name in weights:
        if name not in taken:
            by_name[_common_name(name)].append(name)
    return [*sets, *by_name.values()]


def _common_name(name: str) -> str:
    """All the files of one model give the same name."""
    if distcp.is_slice(name):
        return "*.distcp"
    return piece.before if (piece := as_piece(name)) else any_shard(name)


def is_named_as_weights(name: str) -> bool:
    whole = piece.whole if (piece := as_piece(name)) else name
    return whole.lower().endswith(EXTENSIONS + _UNFINISHED_EXTENSIONS) and not is_hidden(name)


def is_companion(name: str) -> bool:
    """A companion is a config, a document or a picture: it may lie beside a model, and holds no weights."""
    return is_hidden(name) or re.search(_COMPANION, name) is not None


def is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


def extension_of(name: str) -> str:
    """Returns the extension in lower case. A name such as llama-3.1 has none."""
    found = re.search(r"\.[A-Za-z][A-Za-z0-9]*$", name)
    return found[0].lower() if found else ""


def _has_preferred_format(folder: Folder, name: str) -> bool:
    extension = extension_of(name)
    if extension in PREFERRED_EXTENSIONS:
        return True
    if folder.remote or (extension and extension not in recognise.OTHER_WEIGHTS):
        return False
    try:
        return recognise.holds_weights(folder.open(name))  # Ollama's blobs have no extension.
    except TensordocError as error:
        return isinstance(error, UnreadableError)  # It may be a model, so its error is reported.


def _has_other_format(folder: Folder, name: str) -> bool:
    # Any file may be called .bin, so its name or its first bytes must say more.
    vague = VAGUE_FORMATS.get(extension_of(name))
    if vague is None or (vague.telling_name and re.search(vague.telling_name, posixpath.basename(name).lower())):
        return name.lower().endswith(EXTENSIONS)
    try:
        return not folder.remote and recognise.format_of(folder.open(name)) is not None
    except TensordocError:
        return False


def _listed_in(folder: Folder, index: str) -> set[str]:
    try:
        return {file.removeprefix("./") for file in sidecars.parse_index(Stream(folder.open(index))).files.values()}
    except TensordocError:
        return set()
