"""A tensor's bytes with its elements in order, for views and for ONNX's varints too."""

import math
from bisect import bisect_right
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensordoc.errors import TensordocError
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.strides import span
from tensordoc.reading.sources.base import Source
from tensordoc.weights.spans import workers

_BECAME_SHORTER = "the file became shorter while it was being read. Try again."
# These are all in bytes.
_ALL_BANDS = 24 * 2**20  # that the threads hold of one model
_SLAB = 2**19  # Reordering so much stays within the processor's cache.
_FREE_GAP = 8192  # This much costs less to read than to skip.
_VARINT_PIECE = 2**16

# This is made only to be freed. glibc then stops returning smaller blocks to the system, so numpy's temporary
# arrays reuse memory instead of paying for fresh pages each time.
np.empty(8 * 2**20, np.uint8)


class TensorReader:
    """A reader reads one checkpoint's tensors, and keeps the last band of rows that it had to gather."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self._band: tuple[Tensor | None, int, memoryview] = None, 0, memoryview(b"")
        self._lock = Lock()

    def read_into(self, tensor: Tensor, start: int, buffer: memoryview) -> None:
        """Fills the buffer with the tensor's bytes from `start` on."""
        source = self.checkpoint.files[tensor.file].source
        if not tensor.details.strides:
            _read_stored(source, tensor, start, buffer)
            return
        with self._lock:
            while buffer:
                if self._band[0] != tensor or not 0 <= start - self._band[1] < len(self._band[2]):
                    self._band = None, 0, memoryview(b"")  # Two bands are never held at once.
                    self._band = tensor, *_band_at(source, tensor, start)
                length = min(len(buffer), self._band[1] + len(self._band[2]) - start)
                buffer[:length] = self._band[2][start - self._band[1] :][:length]
                buffer, start = buffer[length:], start + length


def _read_stored(source: Source, tensor: Tensor, start: int, buffer: memoryview) -> None:
    if tensor.details.varint_bytes:
        _read_varints(source, tensor, start, buffer)
    elif source.read_into(tensor.data_offset + start, buffer) < len(buffer):
        raise TensordocError(_BECAME_SHORTER)


def _band_at(source: Source, tensor: Tensor, position: int) -> tuple[int, memoryview]:
    """Gathers some rows of a view around this byte, and returns where they start.

    Any band of a transposed matrix is spread over all of its bytes, so a remote one is gathered whole.
    """
    width = max(tensor.bytes // tensor.elements, 1)
    most = tensor.elements if source.remote else _ALL_BANDS // workers(False) // width
    shape, strides = tensor.shape, tensor.details.strides
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    index = [int(each) for each in np.unravel_index(position // width, shape)[: axis + 1]]
    rows = min(most // math.prod(shape[axis + 1 :]), shape[axis] - index[axis])
    if source.remote:
        index[axis], rows = 0, shape[axis]
    band = np.empty((rows, *shape[axis + 1 :]), f"u{width}" if width <= 8 else f"V{width}")
    first = sum(place * stride for place, stride in zip(index, strides, strict=False))
    _fill(source, tensor, band, first, strides[axis:])
    start = sum(place * math.prod(shape[own + 1 :]) for own, place in enumerate(index))
    return start * width, band.reshape(-1).view(np.uint8).data


def _fill(source: Source, tensor: Tensor, out: NDArray[Any], first: int, strides: tuple[int, ...]) -> None:
    """Copies the view that begins at the stored element `first`, and halves it until it is small enough to read."""
    width = out.itemsize
    steps = [stride * width if length > 1 else 0 for length, stride in zip(out.shape, strides, strict=True)]
    axis = steps.index(max(steps))
    count, length = out.shape[axis], span(out.shape, strides) * width
    line = length - (count - 1) * steps[axis]
    skips = steps[axis] - line > _FREE_GAP and not (tensor.details.varint_bytes or source.remote)
    if not source.remote and (line * count if skips else length) > _SLAB:
        head, tail = np.split(out, [count // 2], axis)
        _fill(source, tensor, head, first, strides)
        _fill(source, tensor, tail, first + count // 2 * strides[axis], strides)
        return
    if skips:
        start = tensor.data_offset + first * width
        data = bytearray().join(source.read_many([(start + each * steps[axis], line) for each in range(count)]))
        if len(data) < line * count:
            raise TensordocError(_BECAME_SHORTER)
        steps[axis] = line
    else:
        data = bytearray(length)
        _read_stored(source, tensor, first * width, memoryview(data))
    out[...] = np.ndarray(out.shape, out.dtype, data, strides=steps)


def _read_varints(source: Source, tensor: Tensor, start: int, buffer: memoryview) -> None:
    width = max(tensor.bytes // tensor.elements, 1)
    counts, offsets = _varint_index(source, tensor.data_offset, tensor.details.varint_bytes)
    if counts[-1] * width != tensor.bytes:
        raise TensordocError(f"the values of {tensor.name} disagree with its shape. Download the file again.")
    first, last = (bisect_right(counts, byte // width) - 1 for byte in (start, start + len(buffer) - 1))
    data = _from_varints(source.read(offsets[first], offsets[last + 1] - offsets[first]), width)
    buffer[:] = data[start - counts[first] * width :][: len(buffer)]


@lru_cache(maxsize=8)
def _varint_index(source: Source, offset: int, length: int) -> tuple[list[int], list[int]]:
    """Cuts varints into pieces. Returns how many values lie before each cut, and where in the file it is."""
    counts, offsets = [0], [offset]
    step = _ALL_BANDS // 16 if source.remote else _VARINT_PIECE
    for start in range(offset, offset + length, step):
        ends = np.flatnonzero(np.frombuffer(source.read(start, min(step, offset + length - start)), np.uint8) < 128)
        if ends.size:
            counts.append(counts[-1] + ends.size)
            offsets.append(start + int(ends[-1]) + 1)
    return counts, offsets


def _from_varints(data: bytes, width: int) -> bytes:
    """Keeps the low `width` bytes of each varint.

    A varint has seven bits to a byte, and its last byte alone is below 128.
    """
    stored = np.frombuffer(data, np.uint8)
    stops = np.flatnonzero(stored < 128) + 1
    starts = np.concatenate(([0], stops[:-1]))
    values = np.zeros(len(stops), np.uint64)
    for place in range(min(int((stops - starts).max()), 10)):
        has_place = starts + place < stops
        values[has_place] |= (stored[starts[has_place] + place] & 127).astype(np.uint64) << np.uint64(7 * place)
    return values.astype(f"<u{width}").tobytes()
