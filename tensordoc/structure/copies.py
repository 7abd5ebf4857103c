"""Tied tensors that a file stores twice. The library loads them as one parameter."""

from collections.abc import Sequence

from tensordoc.structure.buffers import COPY
from tensordoc.structure.evidence import Evidence
from tensordoc.structure.groups import Group


def mark_copies(groups: Sequence[Group], evidence: Evidence) -> None:
    """Renames the copies among the tensors that are in no block."""
    members = [
        (group, ending, tensor, group.names[ending])
        for group in groups
        if group.component.category not in ("ema", "optimizer")
        for ending, tensor in zip(group.endings, group.tensors, strict=True)
    ]
    tables = [
        (tensor, name)
        for _, _, tensor, name in members
        if name.layer == "embedding.token" and name.part == "weight"
    ]
    shapes = {evidence.shape_of(tensor) for tensor, _ in tables}
    shared_shapes = {tensor.shape for tensor, name in tables if "shared" in name.terms}
    names = {tensor.name for _, _, tensor, _ in members}
    holders = {tensor.details.tied_to for _, _, tensor, _ in members}
    for group, ending, tensor, name in members:
        if name.layer == "embedding.token":  # An encoder's and a decoder's, beside the one that they share.
            is_copy = name.part == "weight" and tensor.shape in shared_shapes and "shared" not in name.terms
        elif name.part == "bias":  # BERT's head holds its bias, and lends it to its decoder.
            is_copy = tensor.name.endswith(".decoder.bias") and tensor.name.replace(".decoder.", ".") in names
            is_copy = is_copy and evidence.ties_embeddings
        else:
            is_copy = (
                evidence.ties_embeddings
                and name.layer == "output"
                and name.part == "weight"
                and evidence.shape_of(tensor) in shapes
            )
        # Where the file itself ties two, the one that holds the bytes must stay counted.
        if tensor.details.tied_to or (is_copy and tensor.name not in holders):
            group.names[ending] = name._replace(buffer=COPY, remark=f"Tied Copy {name.remark}")
