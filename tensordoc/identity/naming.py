"""What a checkpoint calls its architecture and its quantisation, and whether its contents agree."""

import re
from collections.abc import Iterator, Sequence

from tensordoc.checkpoint import Checkpoint
from tensordoc.formats.ggml_types import GGML_TYPES_BY_NAME, RECIPES
from tensordoc.formats.table import without_extension
from tensordoc.identity.towers import Design
from tensordoc.metadata.settings import Settings
from tensordoc.model import Finding
from tensordoc.sizes.totals import Share, Totals
from tensordoc.sources.base import without_shard_number
from tensordoc.structure.components import OUTSIDE_THE_FLOW
from tensordoc.structure.groups import Structure

_LABEL_IN_FILE_NAME = re.compile(
    r"(?<![A-Z0-9])(?:[IT]?Q\d(?:_[A-Z0-9]{1,3}(?![A-Z0-9]))+|B?F16|F32|MXFP4(?:_MOE)?|NVFP4)"
)
_GUESSED_FLAG = 1024
# Recipes whose main type is not the start of their name.
_MAIN_TYPES = {"IQ2_S": "IQ2_XS", "IQ2_M": "IQ2_S", "IQ3_XS": "IQ3_S", "IQ3_M": "IQ3_S"}


def declared_base(checkpoint: Checkpoint) -> str:
    """The model that a PEFT adapter says it was trained on."""
    base = checkpoint.adapter_config.get("base_model_name_or_path")
    return base.strip() if isinstance(base, str) else ""


def architecture_title(design: Design, settings: Settings) -> str:
    """Gemma 3, or Gemma 3-style where only the tensors' names tell."""
    if design.style:
        return f"{design.style}-style"
    is_whole = settings.model_type == settings.architecture
    return design.architecture.name if design.architecture and is_whole else settings.architecture


def file_stem(checkpoint: Checkpoint) -> str:
    return without_shard_number(without_extension(checkpoint.files[0].name))


def recipe(checkpoint: Checkpoint) -> str | None:
    file_type = checkpoint.values.get("general.file_type")
    return (
        RECIPES.get(file_type & ~_GUESSED_FLAG) if type(file_type) is int and file_type != _GUESSED_FLAG else None
    )


def file_label(checkpoint: Checkpoint) -> str | None:
    """The quantisation in a GGUF file's name. Some, like Q4_K_XL, exist nowhere else."""
    labels = _LABEL_IN_FILE_NAME.findall(file_stem(checkpoint).rpartition("/")[2].upper())
    return str(labels[-1]) if labels and checkpoint.traits.has_ggml_types else None


def quantisation(checkpoint: Checkpoint, scheme: str | None, types: Sequence[Share]) -> str | None:
    if name := recipe(checkpoint) or scheme:
        return name
    if not types:
        return None
    return (
        types[0].name
        if types[0].percent >= 99 or len(types) == 1
        else f"mixed, {types[0].percent:.0f}% {types[0].name}"
    )


def label_notes(checkpoint: Checkpoint, types: Sequence[Share], totals: Totals) -> Iterator[Finding]:
    if not totals.parameters or totals.partial:
        return
    declared, named = recipe(checkpoint), file_label(checkpoint)
    label = declared or named
    if label and (expected := main_type(label)) and expected != types[0].name:
        share = next((row.percent for row in types if row.name == expected), 0.0)
        is_for_experts = label.endswith("_MOE") and share
        if not is_for_experts:
            amount = f"only {share:.1f}%" if share else "none"
            yield Finding(
                "label_mismatch",
                f"The label is {label}, but {amount} of the weights are {expected}. "
                f"The largest share, {types[0].percent:.1f}%, is {types[0].name}.",
            )
    if declared and named and main_type(declared) != main_type(named):
        yield Finding("label_mismatch", f"The file's name says {named}, but its metadata says {declared}.")
    count = checkpoint.values.get("general.parameter_count")
    if type(count) is int and abs(count - totals.parameters) > totals.parameters / 100:
        message = f"general.parameter_count says {count:,}, but the tensors hold {totals.parameters:,}."
        yield Finding("count_mismatch", message)


def wrapper_notes(checkpoint: Checkpoint, structure: Structure) -> Iterator[Finding]:
    own = [series for series in structure.series if series.group.component.category not in OUTSIDE_THE_FLOW]
    if own and all(series.tensors[0].path.startswith("module.") for series in own):
        yield Finding(
            "data_parallel",
            'The names begin with "module.", which PyTorch\'s DataParallel and DistributedDataParallel add when a '
            "model is trained on several devices. Take it off to load the weights into the plain model.",
        )


def main_type(label: str) -> str | None:
    starts = [name for name in GGML_TYPES_BY_NAME if label.startswith(name)]
    return _MAIN_TYPES.get(label) or max(starts, key=len, default=None)
