"""PyTorch's distributed checkpoints, which are recognised and not read: .distcp files beside a .metadata."""

import posixpath

from tensordoc.reading.sources.base import Folder

EXPLANATION = (
    "a PyTorch distributed checkpoint (DCP), whose .distcp files hold slices of tensors. Gather it into one file "
    "with `python -m torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER model.pt`, and give that."
)


def is_slice(name: str) -> bool:
    return name.lower().endswith(".distcp")


def is_part(folder: Folder, name: str) -> bool:
    """The name decides, because a slice begins like a whole file from torch.save and would pass for a model."""
    if posixpath.basename(name) == ".metadata":
        return any(map(is_slice, folder.beside(name) or ()))
    return is_slice(name)
