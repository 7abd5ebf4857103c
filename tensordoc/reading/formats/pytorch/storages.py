"""A pickled tensor: a view of a storage, described by the arguments of one of torch's rebuilding functions."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensordoc import limits, wording
from tensordoc.reading.formats.header import damaged
from tensordoc.reading.formats.plain_types import bits_of
from tensordoc.reading.formats.pytorch.pickles import PickledObject


class ElementType(NamedTuple):
    name: str  # as safetensors spells it, where it has the type
    bits: int  # 0 if unknown
    bytes: int  # of an element of its storage, which is never less than one
    values: int  # that one element holds
    scheme: str


def _element(name: str, values: int = 1, scheme: str = "") -> ElementType:
    bits = values * bits_of(name)
    return ElementType(name=name, bits=bits, bytes=math.ceil(bits / 8), values=values, scheme=scheme)


# Each type is keyed by torch's name for the dtype, and for its class of storage if it has one.
_TYPE_ROWS = {
    "float64 DoubleStorage": _element("F64"),
    "float32 FloatStorage": _element("F32"),
    "float16 HalfStorage": _element("F16"),
    "bfloat16 BFloat16Storage": _element("BF16"),
    "int64 LongStorage": _element("I64"),
    "int32 IntStorage": _element("I32"),
    "int16 ShortStorage": _element("I16"),
    "int8 CharStorage": _element("I8"),
    "uint8 ByteStorage UntypedStorage _UntypedStorage": _element("U8"),
    "uint16": _element("U16"),
    "uint32": _element("U32"),
    "uint64": _element("U64"),
    "bool BoolStorage": _element("BOOL"),
    "complex32": _element("C32"),
    "bcomplex32": _element("BC32"),
    "complex64 ComplexFloatStorage": _element("C64"),
    "complex128 ComplexDoubleStorage": _element("C128"),
    "float8_e4m3fn": _element("F8_E4M3"),
    "float8_e5m2": _element("F8_E5M2"),
    "float8_e4m3fnuz": _element("F8_E4M3FNUZ"),
    "float8_e5m2fnuz": _element("F8_E5M2FNUZ"),
    "float8_e8m0fnu": _element("F8_E8M0"),
    "float4_e2m1fn_x2": _element("F4", values=2),
    "qint8 QInt8Storage": _element("I8", scheme="INT8"),
    "quint8 QUInt8Storage": _element("U8", scheme="INT8"),
    "qint32 QInt32Storage": _element("I32", scheme="INT32"),
    "quint4x2 QUInt4x2Storage": _element("U4", scheme="INT4"),
    "quint2x4 QUInt2x4Storage": _element("U2", scheme="INT2"),
    **{name: _element(name.upper()) for name in ("bits8", "bits16", "bits1x8", "bits2x4", "bits4x2")},
}
_TYPES = {name: row for names, row in _TYPE_ROWS.items() for name in names.split()}
_FROM_STORAGE = {"_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_qtensor"}
# Their first argument is the tensor.
_WRAPPERS = {
    *("_rebuild_parameter", "_rebuild_parameter_with_state", "_rebuild_device_tensor_from_cpu_tensor"),
    *("Parameter", "Variable"),
}
_MOST_WRAPPINGS = 8
# Protocol 0 writes a persistent id as the text of its tuple.
_SPELLED_ID = r"\('storage', <class '([\w.]{1,80})'>, '(\w{1,40})', '[^']{0,40}', ([0-9]{1,19})"


class TorchStorage(NamedTuple):
    key: str
    type: ElementType
    elements: int  # of the whole, where this is a slice of it
    start: int = 0  # of that slice, which only early versions of torch wrote

    @property
    def bytes(self) -> int:
        return self.elements * self.type.bytes


class View(NamedTuple):
    storage: TorchStorage | None  # None on the meta device
    type: ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int  # in elements
    whole_shape: tuple[int, ...] = ()  # where other processes hold the rest of the tensor
    is_negated: bool = False  # torch flips signs as it reads the storage, as for x.conj() and x.conj().imag


def as_view(node: PickledObject) -> View | None:
    """Returns None if the node is not a tensor."""
    name, arguments = node.name, node.arguments
    if node.type != "call" or not name.startswith("torch."):
        return None
    try:
        for _ in range(_MOST_WRAPPINGS):
            function = name.rpartition(".")[2]
            if function in _WRAPPERS and arguments:
                name, arguments = arguments[0].name, arguments[0].arguments
            elif function in ("_rebuild_from_type", "_rebuild_from_type_v2"):
                name, arguments = arguments[0].name, arguments[2].items
            else:
                return _view(function, arguments)
        raise ValueError
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise damaged("a tensor lacks a valid storage, shape or strides") from error


def _view(function: str, arguments: Sequence[Any]) -> View | None:
    if function == "_rebuild_meta_tensor_no_storage":
        return View(
            storage=None, type=element_type(arguments[0].name), shape=as_counts(arguments[1]), strides=(), offset=0
        )
    if function not in _FROM_STORAGE:
        return None
    storage, shape, strides = as_storage(arguments[0]), as_counts(arguments[2]), as_counts(arguments[3])
    if storage is None or len(shape) != len(strides):
        raise ValueError
    element = element_type(arguments[6].name) if function == "_rebuild_tensor_v3" else storage.type
    offset = storage.start + _count(arguments[1])
    flags = arguments[-1].pairs if type(arguments[-1]) is PickledObject else ()
    is_negated = any(flag in ("neg", "conj") and is_set is True for flag, is_set in flags)
    return View(storage=storage, type=element, shape=shape, strides=strides, offset=offset, is_negated=is_negated)


def as_storage(node: PickledObject) -> TorchStorage | None:
    if node.type != "persistent" or not node.arguments or not isinstance(first := node.arguments[0], str):
        return None
    if first != "storage":
        spelled = re.match(_SPELLED_ID, first)
        if spelled is None:
            return None
        return TorchStorage(key=node.name + spelled[2], type=element_type(spelled[1]), elements=int(spelled[3]))
    try:
        _, storage_class, key, _, elements, *rest = node.arguments[:6]
        if not isinstance(key, str | int):
            raise TypeError
        start = _count(rest[0].items[1]) if rest and rest[0] is not None else 0
        key = node.name + str(key)[:200]
        return TorchStorage(key=key, type=element_type(storage_class.name), elements=_count(elements), start=start)
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise damaged("a storage lacks a valid type, key or size") from error


def element_type(name: str) -> ElementType:
    own = name.rpartition(".")[2]
    return _TYPES.get(own) or _element(wording.shorten(own, 40).upper() or "UNKNOWN")


def _count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError
    return value


def as_counts(node: PickledObject) -> tuple[int, ...]:
    values = node.arguments[0].items if node.name == "torch.Size" else node.items
    limits.DIMENSIONS.check(len(values))
    return tuple(map(_count, values))
