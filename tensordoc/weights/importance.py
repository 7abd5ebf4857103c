"""The figures of an importance matrix: the mean square of what each column of a weight is multiplied by."""

import math
from typing import NamedTuple

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.decoding import Numbers, decode, obstacle
from tensordoc.weights.gathering import TensorReader

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)


class Importance(NamedTuple):
    """An importance matrix records this for one weight, or for a piece of it."""

    reader: TensorReader
    sums: Tensor  # one for each column of each matrix, where the weight is a stack of experts or of heads
    counts: Tensor  # how many tokens they are sums over: a count for each matrix, or one for all
    matrices: int
    rows_of_matrix: int
    first: int  # the element of the weight at which the piece begins

    def columns(self) -> Numbers:
        """Returns a row for each matrix. As in llama.cpp, an expert that no token reached has 1 in every column."""
        sums, counts = (decode(self.reader, each, 0, each.elements) for each in (self.sums, self.counts))
        if not all(np.isfinite(each).all() and each.min() >= 0 for each in (sums, counts)):
            raise _fault(self.reader.checkpoint, f"{self.sums.name} is negative or not finite. Measure it again.")
        sums, counts = sums.reshape(counts.size, -1), counts.reshape(-1, 1)
        is_measured = (counts > 0) & sums.any(axis=1, keepdims=True)
        means = np.divide(sums, counts, out=np.ones_like(sums), where=is_measured)
        scaled: Numbers = (means / means.max()).astype(np.float32)
        return scaled.reshape(self.matrices, -1)

    def of_chunk(self, columns: Numbers, start: int, count: int) -> Numbers:
        """Returns the importance of each element in a run."""
        start, width = self.first + start, columns.shape[1]
        rows = np.arange(start // width, (start + count - 1) // width + 1)
        importances: Numbers = columns[rows // self.rows_of_matrix].ravel()
        return importances[start % width :][:count]


class ImportanceMatrix:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._reader = checkpoint, TensorReader(checkpoint)
        self._tensors = {tensor.name: tensor for tensor in checkpoint.tensors}

    def measured(self, tensor: Tensor) -> bool:
        return f"{tensor.name}.in_sum2" in self._tensors and f"{tensor.name}.counts" in self._tensors

    def importance_of(self, model: Checkpoint, piece: Tensor) -> Importance | None:
        """`piece` is a tensor of the model, or some of its rows. Returns None if it was not measured."""
        if not self.measured(piece) or not piece.bytes or piece.details.strides:
            return None
        whole = model.tensor(piece.name)
        sums, counts = self._tensors[f"{whole.name}.in_sum2"], self._tensors[f"{whole.name}.counts"]
        for tensor in (sums, counts):
            if reason := obstacle(self._checkpoint, tensor):
                raise _fault(self._checkpoint, f"{tensor.name} cannot be read: {reason}.")
        shape = model.torch_shape(whole)
        width, matrices = (shape or (1,))[-1], math.prod(shape[:-2])
        if counts.elements not in (1, matrices) or sums.elements != width * matrices:
            has = f"{sums.elements:,} sums for {whole.name}, whose shape is {wording.shape(whole.shape)}"
            raise _fault(self._checkpoint, f"it has {has}. It was measured on another model.")
        first = (piece.data_offset - whole.data_offset) * whole.elements // whole.bytes
        return Importance(self._reader, sums, counts, matrices, whole.elements // width // matrices, first)


def _fault(matrix: Checkpoint, message: str) -> TensordocError:
    return TensordocError(message, path=matrix.path)
