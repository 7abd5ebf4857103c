"""Layers that store their matrix as inputs x outputs."""

from tensordoc.analysis.structure.groups import Structure
from tensordoc.reading.checkpoint import Checkpoint

# Other models give ordinary layers the same names. So each row also has the layers that give it away, and how many
# times more outputs than inputs those have.
_INPUTS_FIRST = {("c_attn", "c_proj", "c_fc", "q_attn"): {"c_attn": 3, "c_fc": 4}}  # GPT-2's Conv1D


def layers_stored_inputs_first(checkpoint: Checkpoint, structure: Structure) -> tuple[str, ...]:
    """How their names end."""
    for layers, widening in _INPUTS_FIRST.items():
        for series in structure.series:
            factor = widening.get(series.name.module.rpartition(".")[2])
            shape = checkpoint.torch_shape(series.tensors[0])
            if factor and series.name.part == "weight" and len(shape) == 2 and shape[1] == factor * shape[0]:
                return layers
    return ()
