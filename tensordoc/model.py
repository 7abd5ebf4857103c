"""What a checkpoint's headers say, as plain frozen values."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tensordoc.sources.base import Source

Format = Literal["gguf", "safetensors"]
_NO_CONFIG: Mapping[str, Any] = {}
Number = float | int | bool | complex
Values = dict[int, tuple[Number, ...]]  # of tiny tensors, by tensor id


class Finding(NamedTuple):
    """A warning or a note. The code is stable; the message may be reworded."""

    code: str
    message: str


class Array(NamedTuple):
    """A GGUF array. A long one stays in the file, and only its first items are decoded."""

    item_types: tuple[str, ...]  # outermost first: ("ARRAY", "INT32") for rows of integers
    length: int
    preview: tuple[Any, ...]
    start: int  # where it lies in its file
    end: int
    strides: tuple[int, ...] = ()  # where each run of strings starts, to find one token without a second walk
    file: int = 0


class MetadataEntry(NamedTuple):
    key: str
    type: str  # GGUF's name for it: STRING, UINT32, ARRAY
    value: Any
    offset: int | None = None  # of the entry in a GGUF header


class Tensor(NamedTuple):
    id: int  # position in the model, from 0
    name: str
    type: str
    shape: tuple[int, ...]  # as stored: GGUF is innermost first
    elements: int
    bytes: int
    file: int  # position in Checkpoint.files
    data_offset: int  # from the start of that file
    entry_offset: int | None = None  # of the entry in a GGUF header


class Stats(NamedTuple):
    """The first five are over the finite values, and mean nothing where there are none."""

    finite: int = 0
    min: float = math.inf
    max: float = -math.inf
    mean: float = 0.0
    std: float = 0.0  # of the population
    nan: int = 0
    inf: int = 0
    zeros: int = 0
    histogram: tuple[int, ...] = ()  # of an even sample, from min to max

    @staticmethod
    def merge(parts: Iterable["Stats"]) -> "Stats":
        whole, *others = list(parts) or [Stats()]
        for part in others:
            finite = whole.finite + part.finite
            share = part.finite / finite if finite else 0.0
            step = part.mean - whole.mean
            spreads = (math.sqrt(1 - share) * whole.std, math.sqrt(share) * part.std)
            whole = Stats(
                finite,
                min(whole.min, part.min),
                max(whole.max, part.max),
                whole.mean + step * share,
                math.hypot(*spreads, math.sqrt(share * (1 - share)) * step),
                whole.nan + part.nan,
                whole.inf + part.inf,
                whole.zeros + part.zeros,
            )
        return whole


class File(NamedTuple):
    name: str  # relative to the folder that was searched, so safe to publish
    bytes: int
    data_offset: int
    source: Source


class _Headers(NamedTuple):
    path: str  # as typed
    format: Format
    files: tuple[File, ...]
    metadata: tuple[MetadataEntry, ...]
    tensors: tuple[Tensor, ...]
    warnings: tuple[Finding, ...] = ()
    version: int | None = None
    endian: Literal["LITTLE", "BIG"] = "LITTLE"
    alignment: int = 1
    partial: bool = False  # a shard is missing
    repository: str | None = None  # owner/name, for a model on the Hub or in its cache
    config: Mapping[str, Any] = _NO_CONFIG
    adapter_config: Mapping[str, Any] = _NO_CONFIG
    tokenizer_config: Mapping[str, Any] = _NO_CONFIG


class Checkpoint(_Headers):
    """One model: a file, or all the shards of one."""

    def __repr__(self) -> str:
        return f"<Checkpoint {self.path!r}: {self.format}, {len(self.tensors):,} tensors>"

    @cached_property
    def values(self) -> Mapping[str, Any]:
        """The metadata by key."""
        return {entry.key: entry.value for entry in self.metadata}

    @cached_property
    def config_entries(self) -> list[MetadataEntry]:
        """The configs as metadata, under keys like config.json:rope_theta."""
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

    def text(self, key: str) -> str:
        """A metadata string, or "" where the key is absent or holds something else."""
        value = self.values.get(key)
        return value if isinstance(value, str) else ""

    def torch_shape(self, tensor: Tensor) -> tuple[int, ...]:
        """A tensor's true shape, outermost first, whatever the format."""
        if self.format != "gguf":
            return tensor.shape
        # ComfyUI refolds some tensors to rows of 256 and records what they were.
        original = self.values.get(f"comfy.gguf.orig_shape.{tensor.name}")
        if isinstance(original, Array) and all(type(length) is int for length in original.preview):
            return original.preview
        return tensor.shape[::-1]
