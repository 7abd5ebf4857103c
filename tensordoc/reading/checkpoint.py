"""One model's headers and configs."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tensordoc.model import Finding, Graph, Import, MetadataEntry, Progress, Tensor
from tensordoc.reading.computation import Computation
from tensordoc.reading.formats.table import FORMATS, IN_MEMORY, Format
from tensordoc.reading.stored import Array, File

_NO_CONFIG: Mapping[str, Any] = {}


class PipelineIndex(NamedTuple):
    """This is what is kept of a diffusers pipeline's model_index.json."""

    class_name: str
    components: Mapping[str, str]  # the class of each, by its subfolder
    depth: int  # how many folders lie above it in the names of a checkpoint's files


class _Headers(NamedTuple):
    path: str  # as typed
    format: str
    files: tuple[File, ...]
    metadata: tuple[MetadataEntry, ...]
    tensors: tuple[Tensor, ...]
    warnings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    version: int | None = None
    endian: Literal["LITTLE", "BIG"] = "LITTLE"
    alignment: int = 1
    partial: bool = False  # a shard is missing
    unread: tuple[str, ...] = ()  # shards and sidecars that could not be read, and are not known to be absent
    repository: str | None = None  # owner/name, for a model on the Hub or in its cache
    config: Mapping[str, Any] = _NO_CONFIG
    adapter_config: Mapping[str, Any] = _NO_CONFIG
    tokenizer_config: Mapping[str, Any] = _NO_CONFIG
    sentence_config: Mapping[str, Any] = _NO_CONFIG  # what a sentence-transformers folder's modules add
    chat_template: str = ""  # from chat_template.jinja
    added_tokens_decoder: Mapping[str, Any] = _NO_CONFIG  # from tokenizer.json, where the config lacks them
    progress: Progress | None = None  # from trainer_state.json
    pipeline: PipelineIndex | None = None  # where a folder was read, and it lies within a pipeline's
    imports: tuple[Import, ...] = ()  # of a pickle
    graph: Graph | None = None
    generation_config: Mapping[str, Any] = _NO_CONFIG
    read_tokenizer: Callable[[], Mapping[str, Any]] | None = (
        None  # tokenizer.json, which is large and seldom needed
    )
    attached: "Checkpoint | None" = None  # the adapter that a model in memory carries, as it would be saved
    computation: Computation | None = None  # It is not redacted, so redact any of its names before showing it.


class Checkpoint(_Headers):
    """A checkpoint is one model, whether it lies in one file or in several shards."""

    def __repr__(self) -> str:
        return f"<Checkpoint {self.path!r}: {self.format}, {len(self.tensors):,} tensors>"

    @property
    def traits(self) -> Format:
        """Returns the row of the table of formats that describes this checkpoint's format."""
        return IN_MEMORY if self.format == IN_MEMORY.name else FORMATS[self.format]

    @cached_property
    def values(self) -> Mapping[str, Any]:
        """Maps each metadata key to its value."""
        return {entry.key: entry.value for entry in self.metadata}

    @cached_property
    def config_entries(self) -> list[MetadataEntry]:
        """Returns the configs as metadata, under keys like config.json:rope_theta."""
        configs = {
            "config": self.config,
            "adapter_config": self.adapter_config,
            "tokenizer_config": self.tokenizer_config,
        }
        return [
            MetadataEntry(
                f"{name}.json:{key}", "JSON", value if isinstance(value, str) else json.dumps(value, sort_keys=True)
            )
            for name, config in configs.items()
            for key, value in config.items()
        ]

    @property
    def configs(self) -> dict[str, Mapping[str, Any]]:
        """Returns the configs that say how to build and run the model, by their files' names."""
        found = {
            "config.json": self.config,
            "adapter_config.json": self.adapter_config,
            "generation_config.json": self.generation_config,
        }
        return {name: config for name, config in found.items() if config}

    @cached_property
    def chat_templates(self) -> dict[str, str]:
        """Maps each place that holds a chat template to its text. The one that is used by default comes first."""
        found = {"chat_template.jinja": self.chat_template}
        declared = self.tokenizer_config.get("chat_template")
        named = [item for item in declared if isinstance(item, dict)] if isinstance(declared, list) else []
        for item in sorted(named, key=lambda item: item.get("name") != "default"):
            found[f"tokenizer_config.json:chat_template.{item.get('name')}"] = item.get("template", "")
        found["tokenizer_config.json:chat_template"] = declared if isinstance(declared, str) else ""
        found |= {key: self.values[key] for key in sorted(self.values) if key.startswith("tokenizer.chat_template")}
        return {place: text for place, text in found.items() if text and isinstance(text, str)}

    @property
    def files_in_subfolders(self) -> list[File]:
        """These files are no shards. One example is a sentence-transformers model's 2_Dense/model.safetensors."""
        return [file for file in self.files if file.name.count("/") > self.files[0].name.count("/")]

    def tensor(self, name: str) -> Tensor:
        """Raises KeyError if no tensor has that name."""
        return self._tensors_by_name[name]

    @cached_property
    def _tensors_by_name(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.tensors}

    def without(self, names: Collection[str]) -> "Checkpoint":
        """Returns a copy that lacks these tensors. An id is a position, so the rest are numbered anew."""
        kept = (tensor for tensor in self.tensors if tensor.name not in names)
        return self._replace(tensors=tuple(tensor._replace(id=position) for position, tensor in enumerate(kept)))

    def text(self, key: str) -> str:
        """Returns a metadata string, or "" where the key is absent or holds something else."""
        value = self.values.get(key)
        return value if isinstance(value, str) else ""

    def torch_shape(self, tensor: Tensor) -> tuple[int, ...]:
        """Returns a tensor's true shape with the outermost dimension first, whatever the format."""
        if not self.traits.innermost_first:
            details = tensor.details
            return details.packed_shape or (tensor.shape[::-1] if details.is_transposed else tensor.shape)
        # ComfyUI refolds some tensors to rows of 256 and records what they were.
        original = self.values.get(f"comfy.gguf.orig_shape.{tensor.name}")
        if isinstance(original, Array) and all(type(length) is int for length in original.preview):
            return original.preview
        return tensor.shape[::-1]


def noted(checkpoint: Checkpoint, code: str, message: str) -> Checkpoint:
    """Returns the checkpoint with one more note, unless the message is empty."""
    return checkpoint._replace(notes=(*checkpoint.notes, Finding(code, message))) if message else checkpoint
