"""The size of a layer, whichever way it is stored, and whether two sizes agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording


class Shape(NamedTuple):
    """A figure that is None is unknown, and agrees with anything."""

    outputs: int | None = None
    inputs: int | None = None  # times the size of the kernel, as many adapters store a convolution
    experts: int | None = None
    elements: int | None = None  # where packing hides the inputs and outputs, but not their product

    @property
    def is_known(self) -> bool:
        return (self.outputs, self.inputs, self.elements) != (None, None, None)

    def transposed(self) -> "Shape":
        return self._replace(outputs=self.inputs, inputs=self.outputs)

    def unfolded(self, inputs: int | None) -> "Shape":
        """Works out the inputs and outputs, if the elements make whole rows of this length."""
        if self.elements is None or not inputs or self.elements % inputs:
            return self
        return Shape(outputs=self.elements // inputs, inputs=inputs, experts=self.experts)

    def agrees_with(self, base: "Shape") -> bool:
        if base.elements is not None:
            if self.outputs and self.inputs:
                return self.outputs * self.inputs == base.elements
            return base.elements % (self.outputs or self.inputs or 1) == 0
        lengths = ((self.outputs, base.outputs), (self.inputs, base.inputs), (self.experts, base.experts))
        return all(own is None or other is None or own == other for own, other in lengths)

    def __str__(self) -> str:
        if self.elements is not None:
            text = wording.counted(self.elements, "weight")
        elif self.outputs is not None and self.inputs is not None:
            text = wording.shape((self.outputs, self.inputs))
        elif self.outputs is not None:
            text = f"{self.outputs} outputs"
        else:
            text = "unknown" if self.inputs is None else f"{self.inputs} inputs"
        return text if self.experts is None else f"{wording.counted(self.experts, 'expert')} of {text}"


def of_weight(dimensions: Sequence[int]) -> Shape:
    """Returns the shape of a layer from that of its norm, matrix or kernel, as PyTorch stores it."""
    if not dimensions:
        return Shape()
    return Shape(outputs=dimensions[0], inputs=math.prod(dimensions[1:]) if dimensions[1:] else None)


def without_ones(shape: Sequence[int]) -> tuple[int, ...]:
    """Converters drop and add axes of length 1."""
    return tuple(length for length in shape if length != 1)
