"""Whether a file holds a model, or something that goes with one."""

from typing import Literal

from tensordoc.checkpoint import Checkpoint

# JSON and templates have these as they stand, so they are ids and cannot be reworded.
Kind = Literal["model", "adapter", "multimodal projector", "importance matrix"]

_BY_GENERAL_TYPE: dict[str, Kind] = {
    "mmproj": "multimodal projector",
    "imatrix": "importance matrix",
    "adapter": "adapter",
}


def kind_of(checkpoint: Checkpoint, is_adapter: bool) -> Kind:
    if checkpoint.text("general.architecture") == "clip":
        return "multimodal projector"
    return "adapter" if is_adapter else _BY_GENERAL_TYPE.get(checkpoint.text("general.type"), "model")
