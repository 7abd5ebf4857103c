"""Quants of one model should agree on every setting that changes what it writes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tensordoc import wording
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.knowledge.spellings import SETTINGS
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import array_bytes
from tensordoc.reading.stored import Array

_OF_TEXT = (
    r"chat_template$|_token_id$|add_(?:bos_token|eos_token|space_prefix)$"
    r"|^tokenizer\.ggml\.(?:pre|model|tokens|merges)$"
)
# A config has these besides the settings that are read, and each changes the arithmetic.
_IN_CONFIG = r"rope|rotary|_eps|softcap|multiplier|_scal(?:e|ar|ing)|norm_topk|^hidden_act|^activation_function$"
_SPELLINGS = {name for setting in SETTINGS.values() for name in setting.names.split()} - {"tie_word_embeddings"}
# One converter writes these and another leaves them to a default. A wrong default has a warning of its own.
_OPTIONAL_IN_GGUF = r"\.(?:vocab_size|(?:key|value)_length|head_count_kv|dimension_count)$|add_space_prefix$"
_REQUIRED_IN_CONFIG = r":(?:max_position_embeddings|rope_(?:theta|scaling|parameters)|sliding_window|vocab_size)$"


def odd_ones_out(files: Mapping[str, Checkpoint]) -> Iterator[Finding]:
    """The files are given by name, and as they were before redaction."""
    by_file = {name: dict(_settings(checkpoint)) for name, checkpoint in files.items()} if len(files) > 1 else {}
    for key in dict.fromkeys(key for own in by_file.values() for key in own):
        present = {name: own[key] for name, own in by_file.items() if key in own}
        lacking = [name for name in by_file if name not in present]
        usual, count = Counter(present.values()).most_common(1)[0]
        odd = [name for name, value in present.items() if value != usual or count * 2 <= len(present)]
        shown = redact_value("", key)
        what = f"the chat template ({shown})" if "chat_template" in key else shown
        if lacking and not _has_default(key):
            yield Finding(
                "siblings_differ", f"Unlike in the other files, {what} is missing from {wording.some(lacking)}."
            )
        if odd and all(isinstance(value, (int, float)) for value in present.values()):
            figures = [f"{name} has {present[name]}" for name in odd]
            rest = f", where the others have {usual}" if len(odd) < len(present) else ""
            yield Finding("siblings_differ", f"The files disagree on {what}: {wording.some(figures)}{rest}.")
        elif odd:
            yield Finding("siblings_differ", f"The files disagree on {what}: see {wording.some(odd)}.")


def _has_default(key: str) -> bool:
    if ":" in key:
        return not re.search(f"{_REQUIRED_IN_CONFIG}|{_OF_TEXT}", key)
    return bool(re.search(_OPTIONAL_IN_GGUF, key))


def _settings(checkpoint: Checkpoint) -> Iterator[tuple[str, object]]:
    """In GGUF, every key under the architecture's name is a setting of the model."""
    prefix = f"{checkpoint.text('general.architecture')}."
    for entry in (*checkpoint.metadata, *checkpoint.config_entries):
        if entry.key.startswith(prefix) or re.search(_OF_TEXT, entry.key):
            yield entry.key, _comparable(entry.value)
    yield from _in_config(checkpoint.config, "config.json:")


def _in_config(config: Mapping[str, Any], path: str) -> Iterator[tuple[str, object]]:
    for key, value in config.items():
        if key in _SPELLINGS or re.search(_IN_CONFIG, key):
            yield path + key, _comparable(value)
        elif (
            key in ("text_config", "vision_config", "audio_config") and isinstance(value, dict) and "_" not in path
        ):
            yield from _in_config(value, f"{path}{key}.")


def _comparable(value: object) -> object:
    """An array is compared by its bytes, since a vocabulary may differ anywhere."""
    if isinstance(value, Array):
        return (hash(array_bytes(value)),)
    if isinstance(value, float):
        return float(f"{value:.7g}")  # GGUF holds it in single precision.
    if isinstance(value, dict):
        return repr(sorted(value.items()))
    return value if isinstance(value, int) else repr(value)
