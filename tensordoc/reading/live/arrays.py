"""What a torch tensor or a numpy array says of itself, and its bytes a piece at a time."""

import math
import sys
from collections.abc import Hashable, Iterator
from typing import Any

from tensordoc.errors import TensordocError
from tensordoc.model import Details, Tensor
from tensordoc.reading.formats.pytorch.storages import element_type
from tensordoc.reading.formats.strides import is_dense, span

ON_META = "it is on the meta device"
_NOT_NUMBERS = "OSUMm"  # numpy's kinds for objects, text and times


def is_instance(value: object, module: str, class_name: str) -> bool:
    """This does not import the library: if it is not imported yet, the value cannot be one of its objects."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def is_torch(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def is_array(value: Any) -> bool:
    is_numpy = is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic")
    return is_torch(value) or (is_numpy and value.dtype.kind not in _NOT_NUMBERS and not value.dtype.names)


def as_tensor(name: str, array: Any) -> Tensor:
    """The tensor's id and offset are left at 0, for the caller to set."""
    try:
        shape = tuple(map(int, array.shape))
    except RuntimeError as error:
        raise TensordocError(
            f"{name} has no shape. If its layer is a lazy one, run the model once and try again."
        ) from error
    parts = _parts(array)
    largest = max(parts, key=_bytes)
    element = element_type(str(largest.dtype) if is_torch(largest) else largest.dtype.name)
    # A quantised subclass shows the type that it computes in, and holds another.
    is_quantised = largest.dtype != array.dtype
    if shape and not is_quantised:
        shape = (*shape[:-1], shape[-1] * element.values)
    return Tensor(
        id=0,
        name=name,
        type=element.name,
        shape=shape,
        elements=math.prod(shape),
        bytes=sum(map(_bytes, parts)) if is_quantised else _bytes(array),
        file=0,
        data_offset=0,
        details=Details(scheme=type(array).__name__ if is_quantised else element.scheme, obstacle=obstacle(array)),
    )


def _parts(array: Any) -> list[Any]:
    """Returns the plain tensors that a subclass wraps, or else the array itself."""
    names = array.__tensor_flatten__()[0] if hasattr(array, "__tensor_flatten__") else ()
    inner = filter(is_torch, (getattr(array, name) for name in names))
    return [part for each in inner for part in _parts(each)] or [array]


def _bytes(array: Any) -> int:
    return math.prod(map(int, array.shape)) * int(array.element_size() if is_torch(array) else array.itemsize)


def is_plain(array: Any) -> bool:
    """Tells whether the array is simply a view of a storage."""
    torch = sys.modules["torch"]
    is_wrapper = type(array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not (is_wrapper or array.is_quantized) and array.layout == torch.strided


def obstacle(array: Any) -> str:
    """Says why the array's values cannot be read, or returns "" if they can."""
    if not is_torch(array):
        return ""
    if array.is_meta:
        return ON_META
    if array.is_quantized:
        return "packed"
    if "sparse" in str(array.layout):
        return "it is sparse"
    if not is_plain(array):  # Reading a sharded one would wait for the other processes.
        return f"it is of the class {type(array).__name__}, which keeps its values in its own way"
    needed = (array.storage_offset() + span(array.shape, array.stride())) * array.element_size()
    return "its storage was freed" if array.numel() and array.untyped_storage().nbytes() < needed else ""


def identity(array: Any) -> Hashable:
    """Two views of the very same elements have one identity, even if one is the other's transpose."""
    elements = math.prod(array.shape)
    if not is_torch(array):
        place = array.__array_interface__["data"][0] if array.ndim else id(array)
        strides = [stride // array.itemsize for stride in array.strides]
    elif is_plain(array):
        # The storage itself is compared, since on the meta device every address is 0.
        place, strides = (array.untyped_storage()._cdata, array.storage_offset()), array.stride()
    else:
        return id(array)
    return place, array.dtype, elements if is_dense(array.shape, strides) else (tuple(array.shape), tuple(strides))


def read_bytes(array: Any, start: int, stop: int) -> bytes:
    """Returns a range of the bytes that the array would have in a file. Nothing outside that range is copied."""
    width = array.element_size() if is_torch(array) else array.itemsize
    first, last = start // width, -(-stop // width)
    data = b"".join(map(_copied, _views(array, first, last)))
    return data[start - first * width : stop - first * width]


def _views(array: Any, start: int, stop: int) -> Iterator[Any]:
    """Cuts out slices that hold a run of the array's elements in order.

    Flattening would copy all of a transposed matrix.
    """
    if array.ndim < 2:
        yield array.reshape(-1)[start:stop]
        return
    row_length = math.prod(array.shape[1:])
    while start < stop:
        row, column = divmod(start, row_length)
        whole_rows = 0 if column else (stop - start) // row_length
        if whole_rows:
            yield array[row : row + whole_rows]
            start += whole_rows * row_length
        else:
            count = min(row_length - column, stop - start)
            yield from _views(array[row], column, column + count)
            start += count


def _copied(view: Any) -> Any:
    """Copies the view's elements end to end into main memory."""
    if not is_torch(view):
        # asarray is needed, since a masked array's own tobytes would write its fill value.
        return sys.modules["numpy"].asarray(view, view.dtype.newbyteorder("<")).tobytes()
    torch = sys.modules["torch"]
    if view.element_size() == 1:  # torch cannot copy every narrow type.
        view = view.view(torch.uint8)
    buffer = bytearray(_bytes(view))
    torch.frombuffer(buffer, dtype=view.dtype).view(view.shape).copy_(view)
    return buffer
