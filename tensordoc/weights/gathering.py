"""A tensor's bytes with its elements in order, for views and for ONNX's varints too."""

from threading import Lock, local

import numpy as np
from numpy.typing import NDArray

from tensordoc.errors import TensordocError
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.sources.base import Source
from tensordoc.weights.ranges import extent, is_row_by_row

_BECAME_SHORTER = "the file became shorter while it was being read. Try again."
_VARINTS_AT_ONCE = 2**20
_KEPT = 2  # Workers may be on the last chunk of one tensor and the first of the next.


class _Buffers(local):
    """Each thread keeps its own, since fresh memory for every chunk costs more than the arithmetic."""

    def __init__(self) -> None:
        self._bytes, self._floats = np.empty(0, np.uint8), np.empty(0, np.float32)
        # This is made only to be freed. glibc then stops returning smaller blocks to the system, so numpy's
        # temporary arrays reuse memory instead of paying for fresh pages each time.
        np.empty(8 * 2**20, np.uint8)

    def of_size(self, length: int, count: int) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        if length > self._bytes.size:
            self._bytes = np.empty(length, np.uint8)
        if count > self._floats.size:
            self._floats = np.empty(count, np.float32)
        return self._bytes[:length], self._floats[:count]


class TensorReader:
    """A reader reads one checkpoint's tensors, and keeps the last that it had to gather."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.buffers = _Buffers()
        self._gathered: dict[Tensor, bytes] = {}
        self._lock = Lock()  # Every worker wants a chunk of the same tensor.

    def read_into(self, tensor: Tensor, start: int, buffer: memoryview) -> None:
        """Fills the buffer with the tensor's bytes from `start` on."""
        source = self.checkpoint.files[tensor.file].source
        if is_row_by_row(tensor):
            if source.read_into(tensor.data_offset + start, buffer) < len(buffer):
                raise TensordocError(_BECAME_SHORTER)
            return
        with self._lock:
            if tensor not in self._gathered:
                if len(self._gathered) == _KEPT:
                    del self._gathered[next(iter(self._gathered))]
                self._gathered[tensor] = _gather(source, tensor)
            buffer[:] = memoryview(self._gathered[tensor])[start : start + len(buffer)]


def _gather(source: Source, tensor: Tensor) -> bytes:
    """Reads the whole tensor, since any run of a transposed matrix is spread over all of its bytes."""
    offset, length = extent(tensor)
    data, width = source.read(offset, length), max(tensor.bytes // tensor.elements, 1)
    if len(data) < length:
        raise TensordocError(_BECAME_SHORTER)
    if tensor.details.varint_bytes:
        data = _from_varints(data, width)
        if len(data) != tensor.bytes:
            raise TensordocError(f"the values of {tensor.name} disagree with its shape. Download the file again.")
    if not tensor.details.strides:
        return data
    strides = [
        stride * width if length > 1 else 0
        for length, stride in zip(tensor.shape, tensor.details.strides, strict=True)
    ]
    return np.ndarray(tensor.shape, f"V{width}", data, strides=strides).tobytes()


def _from_varints(data: bytes, width: int) -> bytes:
    """Keeps the low `width` bytes of each varint.

    A varint has seven bits to a byte, and its last byte alone is below 128.
    """
    stored = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(stored < 128) + 1
    pieces = []
    for first in range(0, len(ends), _VARINTS_AT_ONCE):
        stops = ends[first : first + _VARINTS_AT_ONCE]
        starts = np.concatenate(([ends[first - 1] if first else 0], stops[:-1]))
        values = np.zeros(len(stops), np.uint64)
        for place in range(min(int((stops - starts).max()), 10)):
            has_place = starts + place < stops
            values[has_place] |= (stored[starts[has_place] + place] & 127).astype(np.uint64) << np.uint64(7 * place)
        pieces.append(values.astype(f"<u{width}").tobytes())
    return b"".join(pieces)
