"""The JSON files that lie beside weights: indexes and configs."""

import io
import json
import re
from typing import Any, NamedTuple

from tensordoc import limits, wording
from tensordoc.errors import TensordocError
from tensordoc.model import Progress
from tensordoc.reading.formats.table import INDEXED_FORMATS
from tensordoc.reading.sources.base import LEAVES_FOLDER
from tensordoc.reading.sources.stream import Stream

_ADDED_TOKENS_BYTES = 2**21  # Gemma's 6,400 take just over half of this.
# What people write in JSON by mistake, by how the text begins where the parser stops.
_MISTAKES = {
    ("//", "/*", "#"): "JSON has no comments",
    ("'", "\u201c", "\u201d"): "JSON takes only straight double quotes",
    ("True", "False", "None"): "JSON spells these true, false and null",
}


class ShardIndex(NamedTuple):
    files: dict[str, str]  # by tensor name
    total_bytes: int | None


def read_json(stream: Stream, expected: type = dict) -> Any:
    limits.JSON_BYTES.check(stream.size)
    try:
        document = json.loads(stream.read_at(0, stream.size))  # Given bytes, it honours any BOM.
    except json.JSONDecodeError as error:
        raise TensordocError(f"it is not valid JSON: {_mistake(error)}") from error
    except (ValueError, RecursionError) as error:
        raise TensordocError(f"it is not valid JSON ({error}). Download it again.") from error
    if not isinstance(document, expected):
        raise TensordocError(f"it is not a JSON {'object' if expected is dict else 'array'}. Download it again.")
    return document


def _mistake(error: json.JSONDecodeError) -> str:
    """A file that was edited by hand needs correcting, and another download would undo the edit."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after.startswith(("//", "/*", "#")):
        return "it is empty, or begins with something else. Download it again."
    if not after.strip() or error.msg.startswith("Unterminated"):
        return f"it ends too soon, on line {error.lineno}. Close what is open there, or download it again."
    if trailing := re.match(r",\s*[}\]]", error.doc[len(before) - 1 :]) or re.match(r",\s*[}\]]", after):
        line = before.count("\n") + 1
        return f"line {line} has a comma before the closing {trailing[0][-1]}. Delete that comma."
    cause = next((cause for start, cause in _MISTAKES.items() if after.startswith(start)), error.msg.lower())
    return f"line {error.lineno}, column {error.colno}: {cause}. Correct it there."


def read_text(stream: Stream) -> str:
    """Line ends are translated as Python does it, which is how transformers reads a template."""
    limits.JSON_BYTES.check(stream.size)
    try:
        return io.TextIOWrapper(stream, encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise TensordocError("it is not UTF-8 text. Save it as UTF-8.") from error


def read_progress(stream: Stream) -> Progress | None:
    """Reads the step and the losses from the trainer_state.json of transformers' Trainer."""
    state = read_json(stream)
    step, history = state.get("global_step"), state.get("log_history")
    if type(step) is not int:
        return None
    logs = [log for log in history if isinstance(log, dict)] if isinstance(history, list) else []

    def last(key: str, among: list[dict[str, Any]]) -> float | None:
        return next((log[key] for log in reversed(among) if type(log.get(key)) in (int, float)), None)

    at_this_step = [log for log in logs if log.get("step") == step]
    return Progress(step, loss=last("loss", logs), eval_loss=last("eval_loss", at_this_step))


def read_added_tokens(stream: Stream) -> dict[str, Any]:
    """Returns the added tokens by id. Only the start of tokenizer.json is read, as its vocabulary is very long."""
    start = stream.read_at(0, _ADDED_TOKENS_BYTES).decode(errors="replace")
    opening = re.search(r'"added_tokens"\s*:\s*(?=\[)', start)
    try:
        tokens = json.JSONDecoder().raw_decode(start, opening.end())[0] if opening else []
    except (ValueError, RecursionError):
        return {}
    return {str(token.get("id")): {"content": token.get("content")} for token in tokens if isinstance(token, dict)}


def parse_index(stream: Stream) -> ShardIndex:
    limits.JSON_BYTES.check(stream.size)
    text = stream.read_at(0, stream.size)
    mentions = sum(text.count(f'{extension}"'.encode()) for extension in INDEXED_FORMATS)
    limits.TENSORS.check(mentions)  # Before the slow parse.
    document = read_json(stream)
    files = document.get("weight_map")
    if not isinstance(files, dict) or set(map(type, files.values())) != {str}:
        raise TensordocError("its weight_map does not map tensors to files. Download it again, or give a shard.")
    limits.TENSORS.check(len(files))
    shards = set(files.values())
    limits.SHARDS.check(len(shards))
    if outside := sorted(shard for shard in shards if re.search(LEAVES_FOLDER, shard)):
        raise TensordocError(
            f"the index names {wording.shorten(outside[0], 200)!r}, which is outside its own folder. "
            "An index may name only the files beside it: correct it or delete it."
        )
    metadata = document.get("metadata")
    total = metadata.get("total_size") if isinstance(metadata, dict) else None
    return ShardIndex(files, total if type(total) is int else None)
