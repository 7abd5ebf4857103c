"""Which files llama.cpp runs, and the command that serves one."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.ggml_types import GGML_TYPES_BY_NAME
from tensordoc.reading.sources.base import LEAVES_FOLDER
from tensordoc.reading.sources.local import LocalFile

UNREADABLE_TYPES = ("Q2_0", "F8_E4M3")  # They are newer than b9222.
_POOLINGS = (1, 2, 3)  # the mean, the first token and the last. With 4, a model ranks texts.


class ServerCommand(NamedTuple):
    pasteable: str
    publishable: str  # names no folder outside the current one


def server_command(checkpoint: Checkpoint, options: Sequence[str], redact: bool) -> ServerCommand:
    def line(path: str) -> str:
        return shlex.join(["llama-server", "-m", f"./{path}" if path.startswith("-") else path, *options])

    first = checkpoint.files[0]
    path = first.name
    if isinstance(first.source, LocalFile):
        is_relative = not os.path.isabs(checkpoint.path) and os.path.exists(checkpoint.path)
        path = os.path.relpath(first.source.path) if is_relative else first.source.path
    is_private = redact and re.search(LEAVES_FOLDER, path)
    return ServerCommand(pasteable=line(path), publishable=line(os.path.basename(path) if is_private else path))


def runs_as_generator(analysis: Analysis) -> bool:
    values, architecture = analysis.checkpoint.values, analysis.settings.architecture
    if values.get(f"{architecture}.pooling_type") or values.get(f"{architecture}.attention.causal") is False:
        return False
    return analysis.settings.row.runs.llama_cpp == "generates" and _is_loadable(analysis)


def runs_as_embedder(analysis: Analysis) -> bool:
    architecture = analysis.settings.architecture
    pooling = analysis.checkpoint.values.get(f"{architecture}.pooling_type")
    return pooling in _POOLINGS and analysis.settings.row.runs.llama_cpp is not None and _is_loadable(analysis)


def has_readable_types(analysis: Analysis) -> bool:
    types = [GGML_TYPES_BY_NAME.get(row.name) for row in analysis.types]
    return all(each and each.standing == "mainline" and each.name not in UNREADABLE_TYPES for each in types)


def _is_loadable(analysis: Analysis) -> bool:
    """A draft head bears its model's architecture. It has an input of its own, or only blocks after the last."""
    checkpoint = analysis.checkpoint
    if not checkpoint.traits.has_ggml_types or checkpoint.endian == "BIG" or not has_readable_types(analysis):
        return False
    first_block = [tensor.name for tensor in checkpoint.tensors if tensor.name.startswith("blk.0.")]
    if not first_block or any(".nextn." in name for name in first_block) or analysis.is_draft:
        return False
    return analysis.kind == "model" and checkpoint.text("tokenizer.ggml.model") not in ("none", "no_vocab")


def is_llama_cpp_lora(analysis: Analysis) -> bool:
    checkpoint = analysis.checkpoint
    is_lora = (checkpoint.text("general.type"), checkpoint.text("adapter.type")) == ("adapter", "lora")
    return checkpoint.traits.has_ggml_types and is_lora and analysis.settings.row.runs.llama_cpp == "generates"
