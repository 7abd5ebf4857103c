"""The classes that a model tells apart, as its config or metadata lists them."""

import re
from typing import NamedTuple

from tensordoc.embedded_json import parse_embedded
from tensordoc.knowledge.value_types import as_count
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array
from tensordoc.wording import natural_key


class Classes(NamedTuple):
    total: int | None = None
    labels: list[str] | None = None  # in the order of the model's outputs


def declared_classes(checkpoint: Checkpoint) -> Classes:
    config = checkpoint.config
    in_gguf = checkpoint.values.get(f"{checkpoint.text('general.architecture')}.classifier.output_labels")
    if isinstance(in_gguf, Array) and len(in_gguf.preview) < in_gguf.length:
        return Classes(in_gguf.length)
    listed = (
        (in_gguf.preview if isinstance(in_gguf, Array) else None)
        or config.get("id2label")
        or config.get("label_names")  # timm
        or parse_embedded(checkpoint.text("model.names") or checkpoint.text("ema.names"))  # YOLO
    )
    if isinstance(listed, dict):
        listed = [listed[key] for key in sorted(listed, key=natural_key)]
    if not listed or not isinstance(listed, list | tuple):
        return Classes(as_count(config.get("num_classes")))
    labels = list(map(str, listed))
    are_unnamed = all(re.fullmatch(r"LABEL_\d+", label) for label in labels)  # as transformers numbers them
    return Classes(len(labels), None if are_unnamed else labels)
