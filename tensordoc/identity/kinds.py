"""Whether a file holds a model, or something that goes with one."""

from tensordoc.checkpoint import Checkpoint

_BY_GENERAL_TYPE = {"mmproj": "multimodal projector", "imatrix": "importance matrix", "adapter": "adapter"}


def kind_of(checkpoint: Checkpoint, is_adapter: bool) -> str:
    """One of: model, adapter, multimodal projector, importance matrix."""
    if checkpoint.text("general.architecture") == "clip":
        return _BY_GENERAL_TYPE["mmproj"]
    return "adapter" if is_adapter else _BY_GENERAL_TYPE.get(checkpoint.text("general.type"), "model")
