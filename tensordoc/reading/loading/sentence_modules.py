"""The modules that sentence-transformers runs after a transformer, each kept in a subfolder of its own."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.reading.checkpoint import Checkpoint, noted
from tensordoc.reading.formats import sidecars
from tensordoc.reading.formats.header import Header
from tensordoc.reading.loading.parsed_files import ParsedFiles, stop_if_server_failed
from tensordoc.reading.sources.base import LEAVES_FOLDER, as_listed
from tensordoc.reading.sources.stream import Stream
from tensordoc.reading.stored import File

MODULE_LIST, TRANSFORMER_CONFIG = "modules.json", "sentence_bert_config.json"
_PROMPTS = "config_sentence_transformers.json"
_MOST_MODULES = 16
_NOT_READ = "module_not_read"  # the code of its notes
_DENSE_WEIGHTS = {"safetensors": "model.safetensors", "pytorch": "pytorch_model.bin"}
# A config names each pooling as its pooling_mode, or in a flag such as pooling_mode_mean_tokens.
_POOLINGS = {
    "CLS": ("cls", "cls_token"),
    "max": ("max", "max_tokens"),
    "mean": ("mean", "mean_tokens"),
    "length-scaled mean": ("mean_sqrt_len_tokens",),
    "weighted mean": ("weightedmean", "weightedmean_tokens"),
    "last-token": ("lasttoken",),
}


def with_sentence_modules(files: ParsedFiles, checkpoint: Checkpoint) -> Checkpoint:
    """Adds the modules' weights and settings, if the model lies in a sentence-transformers folder."""
    if not checkpoint.config or checkpoint.format not in _DENSE_WEIGHTS:
        return checkpoint
    first = checkpoint.files[0].name
    home, listing = first[: first.rfind("/") + 1], files.folder.beside(first) or ()
    if not as_listed(home + MODULE_LIST, listing):
        return checkpoint

    def read(name: str, expected: type = dict) -> Any:
        try:
            path = as_listed(home + name, files.folder.beside(home + name) or ()) or home + name
            return sidecars.read_json(Stream(files.folder.open(path)), expected)
        except TensordocError as error:
            stop_if_server_failed(files.folder, name, error)
            raise MissingFileError(f"{name}: {error}") from error

    settings: dict[str, Any] = {}
    try:
        own = read(TRANSFORMER_CONFIG) if as_listed(home + TRANSFORMER_CONFIG, listing) else {}
        settings["max_seq_length"] = own.get("max_seq_length") or checkpoint.tokenizer_config.get(
            "model_max_length"
        )
        usage = read(_PROMPTS) if home + _PROMPTS in listing else {}
        prompts = usage.get("prompts")
        # The rest changes the vectors too, so a comparison needs it.
        output: dict[str, Any] = {
            "do_lower_case": bool(own.get("do_lower_case")),
            "prompts": {name: text for name, text in prompts.items() if text} if isinstance(prompts, dict) else {},
            "default_prompt_name": usage.get("default_prompt_name"),
            "similarity_fn_name": usage.get("similarity_fn_name") or "cosine",
            "modules": [],
        }
        for kind, path in _modules(read(MODULE_LIST, list)):
            output["modules"].append(kind)
            if kind == "Pooling":
                output |= _pooling(read(f"{path}/config.json"))
            elif kind == "Dense":
                dense = read(f"{path}/config.json")
                output["vector_size"] = dense.get("out_features")
                output[f"{path}.activation_function"] = dense.get("activation_function")
                checkpoint = _joined(files, checkpoint, home, path)
        settings |= output
    except MissingFileError as error:
        checkpoint = noted(checkpoint, _NOT_READ, f"The sentence-transformers modules were not all read. {error}")
    return checkpoint._replace(sentence_config=settings)


def _modules(listed: list[Any]) -> Iterator[tuple[str, str]]:
    """Yields the class and the subfolder of each module."""
    for module in listed[:_MOST_MODULES]:
        path = module.get("path") if isinstance(module, dict) else None
        if isinstance(path, str) and not re.search(LEAVES_FOLDER, path):
            yield str(module.get("type")).rpartition(".")[2], posixpath.normpath(path)


def _pooling(config: dict[str, Any]) -> dict[str, Any]:
    declared = config.get("pooling_mode")
    chosen = declared if isinstance(declared, list) else [declared]
    chosen = [*chosen, *(key.removeprefix("pooling_mode_") for key, value in config.items() if value is True)]
    modes = [name for name, spellings in _POOLINGS.items() if any(each in chosen for each in spellings)]
    width = config.get("word_embedding_dimension") or config.get("embedding_dimension")
    size = width * len(modes) if type(width) is int else None  # Several modes' vectors are concatenated.
    return {
        "pooling": " and ".join(modes),
        "vector_size": size,
        "include_prompt": config.get("include_prompt", True),
    }


def _joined(files: ParsedFiles, checkpoint: Checkpoint, home: str, path: str) -> Checkpoint:
    """Every dense module calls its tensors linear.weight and linear.bias, so they are named for its folder."""
    name = f"{home}{path}/{_DENSE_WEIGHTS[checkpoint.format]}"
    parsed = files.get(name)
    if isinstance(parsed, TensordocError):
        stop_if_server_failed(files.folder, name, parsed)
        return noted(checkpoint, _NOT_READ, f"The totals leave out the module {path}. {name}: {parsed}")
    header = parsed.content
    if not isinstance(header, Header) or header.format != checkpoint.format:
        return noted(checkpoint, _NOT_READ, f"The totals leave out the module {path}, which is in another format.")
    tensors = [
        tensor._replace(id=tensor_id, name=f"{path}.{tensor.name}", file=len(checkpoint.files))
        for tensor_id, tensor in enumerate(header.tensors, len(checkpoint.tensors))
    ]
    file = File(name=name, bytes=parsed.source.size, data_offset=header.data_offset, source=parsed.source)
    warnings = [warning._replace(message=f"{name}: {warning.message}") for warning in header.warnings]
    return checkpoint._replace(
        files=(*checkpoint.files, file),
        tensors=(*checkpoint.tensors, *tensors),
        warnings=(*checkpoint.warnings, *warnings),
        imports=tuple(sorted({*checkpoint.imports, *header.imports})),
    )
