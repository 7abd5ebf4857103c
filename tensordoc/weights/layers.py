"""The weights that a model computes with, as rows of floats, however they are stored."""

import math
from typing import Protocol

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.decoding import Numbers, _block, decode_narrow, obstacle
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.ranges import in_torch_order

_LONGEST_ROW = 2**18


class Layer(Protocol):
    shape: tuple[int, ...]  # the true one, outermost first
    rows: int
    columns: int

    def read(self, start: int, stop: int) -> Numbers:
        """Returns these rows as a new matrix of float32, or of float64 where float32 would lose digits."""


def rows_and_columns(shape: tuple[int, ...]) -> tuple[int, int]:
    """A row holds all that lies under the first axis, so a vector is one column.

    Where such a row would be too long to hold in memory, as in a stack of experts, further axes count as rows.
    """
    axis = 1
    while math.prod(shape[axis:]) > _LONGEST_ROW:
        axis += 1
    return math.prod(shape[:axis]), math.prod(shape[axis:])


def layer_of(checkpoint: Checkpoint, packing: Packing, tensor: Tensor) -> Layer | str:
    """Returns a reader of the weights that the tensor holds, or the reason why there is none."""
    return obstacle(checkpoint, tensor, packing) or _Stored(checkpoint, tensor)


class _Stored:
    def __init__(self, checkpoint: Checkpoint, tensor: Tensor) -> None:
        self.shape = checkpoint.torch_shape(tensor)
        self.rows, self.columns = rows_and_columns(self.shape)
        self._reader, self._tensor = TensorReader(checkpoint), in_torch_order(tensor)

    def read(self, start: int, stop: int) -> Numbers:
        block, _ = _block(self._tensor.type)
        first, count = start * self.columns, (stop - start) * self.columns
        lead = first % block
        numbers = decode_narrow(self._reader, self._tensor, first - lead, lead + count + -(lead + count) % block)
        return numbers[lead : lead + count].reshape(stop - start, self.columns).copy()
