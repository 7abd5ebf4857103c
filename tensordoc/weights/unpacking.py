"""The arithmetic of a packing: from its codes, scales and zero points to rows of weights."""

import math
from functools import cache, cached_property

from tensordoc import wording
from tensordoc.knowledge.packings.coding import Coding, MismatchError, Term, as_matrix
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import decode
from tensordoc.weights.decoding import Numbers, decode_narrow, steps_of_type
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.ranges import turned

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_WORD = 32  # So many codes fill whole words, whatever their bits.


class Unpacker:
    """An unpacker decodes one coding. Making it raises MismatchError if a group index is out of range."""

    def __init__(self, checkpoint: Checkpoint, coding: Coding) -> None:
        self._coding, self._reader = coding, TensorReader(checkpoint)
        self._tensor = turned(coding.tensor) if coding.is_transposed else coding.tensor
        self._width = as_matrix(coding.true_shape)[1] if coding.is_padded else coding.grid[1]
        self._operands = [
            Unpacker(checkpoint, term.operand) if isinstance(term.operand, Coding) else term.operand
            for term in coding.terms
        ]
        self._groups = [self._groups_of(term) for term in coding.terms]

    def run(self, first: int, count: int, gives_steps: bool = False) -> Numbers:
        """Returns a run of the weights, or else the step from each of them to the next code."""
        start, stop = first // self._width, -(-(first + count) // self._width)
        values = self._codes(start, stop)
        if gives_steps:
            values = self._steps_between(values)
        for term, operand, groups in zip(self._coding.terms, self._operands, self._groups, strict=True):
            if not gives_steps or term.operation in ("multiply", "divide"):
                _apply(term, operand, groups, values, start)
        values = values[:, : self._width].ravel()[first - start * self._width :][:count]
        return np.abs(values) if gives_steps else values

    def _groups_of(self, term: Term) -> Numbers | None:
        """Returns None where the columns are in the order of their groups, which is much the faster."""
        if term.groups is None or not isinstance(term.operand, Coding):
            return None
        groups = decode_narrow(self._reader, term.groups, 0, term.groups.elements).astype(np.intp)
        in_order, count = np.arange(groups.size) // term.block[1], term.operand.true_shape[1]
        if (groups == -1).all():  # compressed-tensors writes this where it has not reordered the columns.
            groups = in_order
        if groups.min() < 0 or groups.max() >= count:
            raise MismatchError(f"{wording.shorten(term.groups.name, 200)} names a group that has no scale")
        return None if np.array_equal(groups, in_order) and groups[-1] == count - 1 else groups

    def _codes(self, start: int, stop: int) -> Numbers:
        """Returns the values of the codes in these rows of the grid."""
        coding, rows, columns = self._coding, stop - start, self._coding.grid[1]
        if not coding.bits:
            numbers = decode_narrow(self._reader, self._tensor, start * columns, rows * columns)
            return numbers.astype(np.float32, copy=False).reshape(rows, columns)
        if coding.layout == "flat":
            first_byte, lead = divmod(start * columns, 8 // coding.bits)
            data = self._bytes(first_byte, -(-(lead + rows * columns) * coding.bits // 8))
            return self._along(data.reshape(1, -1))[0, lead : lead + rows * columns].reshape(rows, columns)
        if coding.layout == "along":
            length = self._tensor.bytes // coding.grid[0]
            data = self._bytes(start * length, rows * length).reshape(rows, length)
            return np.ascontiguousarray(self._along(data)[:, :columns])
        return self._down(start, stop)

    def _bytes(self, start: int, length: int) -> Numbers:
        """Whatever lies past the tensor's end is zero."""
        data = np.zeros(length, np.uint8)
        self._reader.read_into(self._tensor, start, data[: self._tensor.bytes - start].data)
        return data

    def _along(self, data: Numbers) -> Numbers:
        """Each row of bytes is a stream of codes."""
        bits = self._coding.bits
        if 8 % bits:
            return self._levels.take(_straddling(data, bits))
        if len(self._coding.order) > 8 // bits:
            values = self._of_each_byte.take(data, axis=0, mode="wrap").reshape(-1, len(self._coding.order))
            return values[:, self._coding.order].reshape(len(data), -1)
        return self._of_each_byte.take(data, axis=0, mode="wrap").reshape(len(data), -1)

    def _down(self, start: int, stop: int) -> Numbers:
        """Each column of words is a stream of codes."""
        coding, width = self._coding, self._tensor.bytes // self._tensor.elements
        bits, columns = coding.bits, coding.grid[1]
        unit = _WORD if 8 % bits else 8 * width // bits  # rows that begin and end with a word
        first, last = start // unit * unit, -(-stop // unit) * unit
        data = self._bytes(first * bits // 8 * columns, (last - first) * bits // 8 * columns)
        words = data.view(f"<u{width}").reshape(-1, columns)
        if 8 % bits:
            values = self._along(np.ascontiguousarray(words.T).view(np.uint8)).T
        else:
            shifts = (bits * np.array(coding.order or range(unit))).astype(words.dtype)
            codes = ((words[:, None] >> shifts[:, None]) & (2**bits - 1)).reshape(-1, columns)
            values = self._levels.take(codes) if coding.levels else codes.view(f"<i{width}" if width > 1 else "u1")
        return np.ascontiguousarray(values[start - first : stop - first], np.float32)

    @cached_property
    def _levels(self) -> Numbers:
        levels = self._coding.levels
        if isinstance(levels, Tensor):
            return decode_narrow(self._reader, levels, 0, levels.elements).astype(np.float32)
        return _named_levels(levels, self._coding.bits)

    @cached_property
    def _of_each_byte(self) -> Numbers:
        """Returns a row for each byte, with the values of its codes."""
        bits, order = self._coding.bits, self._coding.order
        places = np.array(order if len(order) == 8 // bits else range(8 // bits))
        values: Numbers = self._levels.take((np.arange(256)[:, None] >> (bits * places)) & (2**bits - 1))
        return values

    def _steps_between(self, values: Numbers) -> Numbers:
        if not self._coding.bits:
            return steps_of_type(self._tensor.type, values)
        levels = np.unique(self._levels)
        gaps = np.diff(levels, prepend=levels[0], append=levels[-1])
        steps: Numbers = np.maximum(gaps[:-1], gaps[1:]).take(np.searchsorted(levels, values), mode="clip")
        return steps


def _apply(term: Term, operand: Unpacker | float, groups: Numbers | None, values: Numbers, start: int) -> None:
    """Changes the values in place. They are the rows of the grid from `start` on."""
    operation, (rows, columns) = getattr(np, term.operation), values.shape
    if not isinstance(operand, Unpacker) or not isinstance(term.operand, Coding):
        operation(values, operand, out=values)
        return
    (height, width), count = term.block, term.operand.true_shape[1]
    first, last = start // height, (start + rows - 1) // height
    factors = operand.run(first * count, (last + 1 - first) * count).reshape(-1, count)
    if height > 1 and last > first:
        factors = factors[np.arange(start, start + rows) // height - first]
    if groups is not None:
        operation(values, factors.take(groups, axis=1, mode="wrap"), out=values)
    elif count * width != columns:
        operation(values, factors[:, np.arange(columns) // width], out=values)
    else:
        blocks = values.reshape(rows, count, width)
        operation(blocks, factors[:, :, None], out=blocks)


@cache
def _named_levels(name: str, bits: int) -> Numbers:
    codes = np.arange(2**bits, dtype=np.float32)
    if name == "signed":
        return np.where(codes < 2 ** (bits - 1), codes, codes - 2**bits)
    return np.array(decode(name, bytes(range(2**bits)))[:: 8 // bits], np.float32) if name else codes


def _straddling(data: Numbers, bits: int) -> Numbers:
    """Returns codes that run across the borders of bytes. Eight of them fill `bits` bytes."""
    rows, runs = len(data), math.ceil(data.shape[1] / bits)
    words = np.zeros((rows, runs, 8), np.uint8)
    words[:, :, :bits] = np.pad(data, ((0, 0), (0, runs * bits - data.shape[1]))).reshape(rows, runs, bits)
    codes: Numbers = (words.view("<i8") >> (bits * np.arange(8))) & (2**bits - 1)
    return codes.reshape(rows, -1)
