"""The weights that a model computes with, as rows of floats, however they are stored."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

from tensordoc import wording
from tensordoc.analysis.sizes.packing import Packing
from tensordoc.knowledge.packings.coding import Coding, MismatchError, UndecodableError
from tensordoc.model import Finding, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import PLAIN_TYPES
from tensordoc.weights.codings import coding_of
from tensordoc.weights.decoding import Numbers, decode_narrow, obstacle, steps_of_run
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.ranges import in_torch_order
from tensordoc.weights.unpacking import Unpacker

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_LONGEST_ROW = 2**18
_MISMATCH = "its parts disagree: "


class Layer(Protocol):
    shape: tuple[int, ...]  # the true one, outermost first
    rows: int
    columns: int

    def read(self, start: int, stop: int) -> Numbers:
        """Returns these rows as a new matrix of float32, or of float64 where float32 would lose digits."""

    def steps(self, start: int, stop: int) -> Numbers | None:
        """Returns how far each weight is from the next value that its storage can hold, or None if that is unknown.

        Rounding to the nearest value moves a weight by at most half of its step.
        """


def rows_and_columns(shape: tuple[int, ...]) -> tuple[int, int]:
    """A row holds all that lies under the first axis, so a vector is one column.

    Where such a row would be too long to hold in memory, as in a stack of experts, further axes count as rows.
    """
    axis = 1
    while math.prod(shape[axis:]) > _LONGEST_ROW:
        axis += 1
    return math.prod(shape[:axis]), math.prod(shape[axis:])


def layer_of(checkpoint: Checkpoint, packing: Packing, tensor: Tensor) -> Layer | str:
    """Returns a reader of the weights that the tensor holds, or the reason why there is none.

    A reader may keep some megabytes of what it last read, so drop it when its work is done.
    """
    if tensor.details.obstacle:
        return tensor.details.obstacle
    coding = coding_of(checkpoint, packing, tensor)
    if isinstance(coding, UndecodableError):
        return _reason(coding)
    if coding:
        return _packed(checkpoint, coding, tensor)
    if reason := obstacle(checkpoint, tensor):
        return reason
    reader, stored = TensorReader(checkpoint), in_torch_order(tensor)
    shape = checkpoint.torch_shape(tensor)
    shape = shape if math.prod(shape) == tensor.elements else tensor.shape[::-1]
    return Rows(shape, partial(decode_narrow, reader, stored), partial(steps_of_run, reader, stored))


def reader_of(checkpoint: Checkpoint, packing: Packing, tensor: Tensor) -> Layer:
    """Use this once `layer_of` has given a reader of the tensor."""
    layer = layer_of(checkpoint, packing, tensor)
    assert not isinstance(layer, str), layer
    return layer


def mismatch_warnings(reasons: Iterable[str]) -> list[Finding]:
    """Takes the reasons why tensors have no reader, and names the packed modules whose parts disagree."""
    faults = [fault for reason in reasons if (fault := reason.partition(_MISMATCH)[2])]
    if not faults:
        return []
    message = (
        f"The parts of {wording.counted(len(faults), 'packed module')} disagree: {wording.some(faults)}. The file "
        "is damaged or has another model's config. Download or quantise it again."
    )
    return [Finding("packing_mismatch", message)]


def run_of(layer: Layer, first: int, count: int) -> Numbers:
    """Returns a run of weights, counted through the rows. Runs of whole rows waste nothing."""
    return run_in_rows(layer.read, layer.columns, first, count)


def steps_of(layer: Layer, first: int, count: int) -> Numbers | None:
    """Returns the steps of a run of weights, where the storage has known ones."""
    start, lead = divmod(first, layer.columns)
    steps = layer.steps(start, -(-(first + count) // layer.columns))
    return None if steps is None else steps.ravel()[lead : lead + count]


def run_in_rows(read: Callable[[int, int], Numbers], columns: int, first: int, count: int) -> Numbers:
    start, lead = divmod(first, columns)
    return read(start, -(-(first + count) // columns)).ravel()[lead : lead + count]


def _reason(error: UndecodableError) -> str:
    return f"{_MISMATCH}{error}" if isinstance(error, MismatchError) else str(error)


def _packed(checkpoint: Checkpoint, coding: Coding, tensor: Tensor) -> Layer | str:
    """The tensor may stand for only some of the coding's weights, as a query does within a fused matrix."""
    for part in coding.tensors():
        if reason := obstacle(checkpoint, part):
            return reason
    if checkpoint.endian == "BIG":
        return "it is packed and big-endian"
    try:
        unpacker = Unpacker(checkpoint, coding)
    except MismatchError as error:
        return _reason(error)
    shape = tensor.details.packed_shape or coding.true_shape
    steps = partial(unpacker.run, gives_steps=True) if coding.tensor.type in PLAIN_TYPES else lambda *_: None
    return Rows(shape, unpacker.run, steps, tensor.details.first_weight)


class Rows:
    """This makes a layer of two functions, which each take the first weight of a run and its length."""

    def __init__(
        self,
        shape: tuple[int, ...],
        weights: Callable[[int, int], Numbers],
        steps: Callable[[int, int], Numbers | None],
        first: int = 0,
    ) -> None:
        self.shape, self._weights, self._steps, self._first = shape, weights, steps, first
        self.rows, self.columns = rows_and_columns(shape)

    def read(self, start: int, stop: int) -> Numbers:
        first, count = self._run(start, stop)
        with np.errstate(all="ignore"):
            run = self._weights(first, count) if count else np.empty(0, np.float32)
        return run.reshape(stop - start, self.columns)

    def steps(self, start: int, stop: int) -> Numbers | None:
        first, count = self._run(start, stop)
        with np.errstate(all="ignore"):
            run = self._steps(first, count) if count else np.empty(0, np.float32)
        return None if run is None else run.reshape(stop - start, self.columns)

    def _run(self, start: int, stop: int) -> tuple[int, int]:
        return self._first + start * self.columns, (stop - start) * self.columns
