"""Looking up a model's layers by the names that their authors gave them."""

import re

from tensordoc.analysis.structure.groups import Structure
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.wording import natural_key


class LayerLookup:
    def __init__(self, checkpoint: Checkpoint, structure: Structure) -> None:
        self.checkpoint = checkpoint
        self._series = [each for each in structure.series if each.group.component.is_in_flow]
        self.examples = [series.tensors[0].path for series in self._series]  # one name for all blocks

    def shapes(self, pattern: str) -> list[tuple[int, ...]]:
        """Returns the shapes of the tensors whose names begin with this pattern, in the order of their names."""
        matches = re.compile(pattern).match
        found = {
            tensor.path: self.checkpoint.torch_shape(tensor)
            for series, example in zip(self._series, self.examples, strict=True)
            if matches(example)
            for tensor in series.tensors
        }
        return [found[name] for name in sorted(found, key=natural_key)]

    def length(self, pattern: str, axis: int) -> int | None:
        """Returns the length of one axis of the first matching tensor that has two axes or more."""
        return next((shape[axis] for shape in self.shapes(pattern) if len(shape) > 1), None)
