"""Tensors that look packed, though no rule knows how."""

import re
from collections.abc import Iterator, Mapping

from tensordoc.analysis.structure.groups import Structure
from tensordoc.knowledge.packings.clues import Unpacked
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import INTEGER_TYPES

_LOOKUP_TABLE = r"index|indices|idx|ids$|mask|tid2eid|(?:^|\.)(?:masked_)?bias$"
_PACKED_NAME = r"pack|quantized|q_?weight|qdata|codes$"
_SCALE_NAME = r"scale|zero|absmax|codebook"


def unrecognised(
    checkpoint: Checkpoint, structure: Structure, outcomes: Mapping[Tensor, Unpacked], scales: set[int], method: str
) -> Iterator[Tensor]:
    """`outcomes` and `scales` are the weights and scales that the rules explained. `method` is the config's."""
    types = (batch[0].type for series in structure.series for batch in series.batches)
    if checkpoint.traits.has_ggml_types or INTEGER_TYPES.isdisjoint(types):
        return
    # The modules that hold a scale which no rule has explained.
    oddly_scaled = {
        tensor.path.rpartition(".")[0].removesuffix(".weight")
        for series in structure.series
        if re.search(_SCALE_NAME, series.ending.rpartition(".")[2])
        for tensor in series.tensors
        if tensor.id not in scales
    }
    # The config names a scheme that no rule knows, so even a table of indices may be its weights.
    is_all_unknown = bool(method) and not outcomes
    for series in structure.series:
        if series.group.component.is_training_state:
            continue
        for tensor in filter(_is_undeclared_integer_matrix, series.tensors):
            if tensor.id in scales:
                continue
            module, _, tail = tensor.path.rpartition(".")
            if tensor in outcomes:
                looks_packed = outcomes[tensor].is_plain_int8 and module in oddly_scaled
            elif tensor.type == "I64" or re.search(_LOOKUP_TABLE, ".".join(tensor.path.split(".")[-2:])):
                looks_packed = is_all_unknown
            else:
                is_wide_weight = series.name.part == "weight" and tensor.type != "I8"
                is_scaled = module.removesuffix(".weight") in oddly_scaled
                has_packed_name = re.search(_PACKED_NAME, tail) is not None
                looks_packed = bool(method) or is_wide_weight or is_scaled or has_packed_name
            if looks_packed:
                yield tensor


def _is_undeclared_integer_matrix(tensor: Tensor) -> bool:
    is_matrix = len(tensor.shape) >= 2 and tensor.shape[0] >= 2
    return tensor.type in INTEGER_TYPES and is_matrix and not (tensor.details.scheme or tensor.details.buffer)
