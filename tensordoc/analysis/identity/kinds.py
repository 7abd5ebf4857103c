"""Whether a file holds a model, or something that goes with one."""

from tensordoc.model import Kind
from tensordoc.reading.checkpoint import Checkpoint

_BY_GENERAL_TYPE: dict[str, Kind] = {
    "mmproj": "multimodal projector",
    "imatrix": "importance matrix",
    "adapter": "adapter",
}


def kind_of(checkpoint: Checkpoint, is_adapter: bool) -> Kind:
    if checkpoint.text("general.architecture") == "clip":
        return "multimodal projector"
    return "adapter" if is_adapter else _BY_GENERAL_TYPE.get(checkpoint.text("general.type"), "model")
