"""All that is worked out from a model whose wiring was recorded, in its file or by a trace."""

from functools import cached_property
from typing import TYPE_CHECKING

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.computation import Computation

if TYPE_CHECKING:
    from tensordoc.analysis.graphs.folding import Folded


class Recorded:
    def __init__(self, computation: Computation, checkpoint: Checkpoint, packing: Packing) -> None:
        from tensordoc.analysis.graphs.steps import Run  # Most models have no graph, and are spared its rules.

        self._computation, self._checkpoint, self._packing = computation, checkpoint, packing
        self._run = Run(computation)
        self.cost, self.batch = self._run.cost, self._run.batch

    @cached_property
    def folded(self) -> "Folded":
        from tensordoc.analysis.graphs.folding import fold
        from tensordoc.analysis.graphs.motifs import merge_motifs
        from tensordoc.analysis.graphs.units import units_of

        counts = self._packing.parameters
        learned = {
            tensor.name: tensor.elements
            for tensor in self._checkpoint.tensors
            if counts.get(tensor.id) != 0 or self._packing.use_of(tensor.id) == "copy"
        }
        return fold(merge_motifs(units_of(self._run, self._computation.outputs, learned)))
