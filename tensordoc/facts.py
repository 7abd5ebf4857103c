"""The simplest shape that a section can have."""

from collections.abc import Mapping
from typing import NamedTuple

# Any other caption is its key as a sentence: active_parameters is "Active parameters".
_CAPTIONS = {
    "feed_forward_width": "Feed-forward width",
    "kv_heads": "Key-value heads",
    "heads": "Attention heads",
    "trainable_parameters": "Trainable",
    "multiply_adds": "Multiply-adds",
    "rope": "RoPE",
    "sha256": "SHA-256",
    "norm": "Normalization",
    "layer_kinds": "Kinds of layer",
    "cross_attention_width": "Cross-attention width",
    "from_shapes": "Source",
    "training_images": "Training images, with repeats",
}


class Fact(NamedTuple):
    name: str  # a caption, which may be reworded
    value: str
    key: str  # what code and templates pick it by


def caption(key: str) -> str:
    return _CAPTIONS.get(key) or key.replace("_", " ").capitalize()


def fact(key: str, value: object) -> Fact:
    return Fact(name=caption(key), value=str(value), key=key)


def facts(values: Mapping[str, object]) -> list[Fact]:
    """Returns a Fact for each value that is known."""
    return [fact(key, value) for key, value in values.items() if value is not None and value != ""]
