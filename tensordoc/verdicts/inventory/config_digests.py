"""A digest of the files that say how a model's weights are used. Equal weights are copies only if it agrees too."""

import hashlib
import json
import os
import re
from collections.abc import Hashable, Iterator

from tensordoc import limits
from tensordoc.analysis.metadata import config_meanings
from tensordoc.errors import TensordocError
from tensordoc.reading.formats import sidecars
from tensordoc.reading.formats.table import FORMATS
from tensordoc.reading.loading.sentence_modules import MODULE_LIST
from tensordoc.reading.sources.local import LocalFile
from tensordoc.reading.sources.ollama import OllamaFolder
from tensordoc.reading.sources.stream import Stream
from tensordoc.verdicts.inventory.candidates import Candidate

# These count whether or not a report reads them, since some program does.
_SETTINGS = r"(?:.*config.*|params|modules|model_index|special_tokens_map|added_tokens|chat_template)\.json"
_VERBATIM = (
    r".*config.*\.ya?ml|.*\.jinja|(?:tokenizer|tekken|vocab|merges|spiece|sentencepiece).*\.(?:json|txt|model)"
)
_NAMED_FOR_THE_MODEL = (".yaml", ".yml", ".onnx.json")  # in place of its extension, as for Stable Diffusion
_USUAL_SUBFOLDERS = {row.usual_subfolder for row in FORMATS.values() if row.usual_subfolder}


class ConfigDigests:
    """Each folder is listed once, however many models it holds."""

    def __init__(self) -> None:
        self._by_folder: dict[tuple[str, bool], frozenset[Hashable]] = {}

    def of(self, candidate: Candidate) -> frozenset[Hashable]:
        if candidate.manifest:
            return frozenset(() if candidate.fault else OllamaFolder(candidate.manifest).setting_layers)
        folder = os.path.abspath(candidate.pipeline or candidate.folder)
        has_parts = bool(candidate.pipeline) or os.path.exists(os.path.join(folder, MODULE_LIST))
        digests = self._of_folder(folder, has_parts)
        if os.path.basename(folder) in _USUAL_SUBFOLDERS:
            digests |= {("..", each) for each in self._of_folder(os.path.dirname(folder), has_parts=False)}
        stem = os.path.splitext(os.path.join(candidate.folder, candidate.names[0]))[0]
        return digests | {(end, _digest(stem + end)) for end in _NAMED_FOR_THE_MODEL if os.path.lexists(stem + end)}

    def _of_folder(self, folder: str, has_parts: bool) -> frozenset[Hashable]:
        if (folder, has_parts) not in self._by_folder:
            self._by_folder[folder, has_parts] = frozenset(
                (name, _digest(os.path.join(folder, name)))
                for name in _names_in(folder, has_parts)
                if re.fullmatch(f"{_SETTINGS}|{_VERBATIM}", os.path.basename(name))
            )
        return self._by_folder[folder, has_parts]


def _names_in(folder: str, has_parts: bool) -> Iterator[str]:
    """A pipeline's scheduler and a sentence model's pooling are folders that hold nothing but a config."""
    for name, subfolders, files in os.walk(folder, followlinks=True):
        yield from (os.path.relpath(os.path.join(name, file), folder) for file in files if not file.startswith("."))
        subfolders[:] = [each for each in subfolders if has_parts and name == folder and not each.startswith(".")]


def _digest(path: str) -> bytes | str:
    """A file that cannot be read agrees only with itself."""
    try:
        file = LocalFile(path)
        limits.JSON_BYTES.check(file.size)
        if re.fullmatch(_SETTINGS, os.path.basename(path)):
            content = json.dumps(
                _meaning(os.path.basename(path), sidecars.read_json(Stream(file), object)), sort_keys=True
            ).encode()
        else:
            content = file.read(0, file.size)
    except (TensordocError, RecursionError):
        return os.path.realpath(path)
    return hashlib.sha256(content).digest()


def _meaning(name: str, config: object) -> object:
    if not isinstance(config, dict):
        return config
    settings = (
        config_meanings.of_adapter(config) if name == "adapter_config.json" else config_meanings.of_model(config)
    )
    return {key: value for key, value in settings.items() if not config_meanings.is_bookkeeping(f"{name}:{key}")}
