"""Tied tensors that a file stores twice. The library loads them as one parameter."""

from collections.abc import Sequence

from tensordoc.analysis.structure.evidence import Evidence
from tensordoc.analysis.structure.groups import Group
from tensordoc.analysis.structure.names import Name
from tensordoc.knowledge.buffers import COPY
from tensordoc.model import Tensor

_TOKEN_TABLE = ("embedding.token", "weight")


def mark_copies(groups: Sequence[Group], evidence: Evidence) -> None:
    """Renames the copies among the tensors that are in no block."""
    members = [
        (group, ending, tensor, group.names[ending])
        for group in groups
        if group.component.category not in ("ema", "optimizer")
        for ending, tensor in zip(group.endings, group.tensors, strict=True)
    ]
    tables = {tensor: name for _, _, tensor, name in members if (name.layer, name.part) == _TOKEN_TABLE}
    names = {tensor.name for _, _, tensor, _ in members}
    holders = {tensor.details.tied_to for _, _, tensor, _ in members}
    for group, ending, tensor, name in members:
        # Where the file itself ties two, the one that holds the bytes must stay counted.
        if tensor.details.tied_to or (
            tensor.name not in holders and _is_copy(tensor, name, tables, names, evidence)
        ):
            group.names[ending] = name._replace(buffer=COPY, remark=f"Tied Copy {name.remark}")


def _is_copy(tensor: Tensor, name: Name, tables: dict[Tensor, Name], names: set[str], evidence: Evidence) -> bool:
    if tensor.details.is_trainable is not None:  # A model in memory shows its ties, whatever its config says.
        return False
    if tensor in tables:  # T5 stores its encoder's and its decoder's, beside the one that they share.
        shared_shapes = {table.shape for table in tables if "shared" in tables[table].terms}
        return tensor.shape in shared_shapes and "shared" not in name.terms
    if not evidence.ties_embeddings:
        return False
    if name.part == "bias":  # BERT's head holds its bias, and lends it to its decoder.
        return tensor.name.endswith(".decoder.bias") and tensor.name.replace(".decoder.", ".") in names
    is_head = (name.layer, name.part) == ("output", "weight")
    return is_head and evidence.shape_of(tensor) in map(evidence.shape_of, tables)
