"""What the objects that checkpoints commonly hold stand for: mappings, sequences, paths and numpy's numbers."""

import math
import struct
from collections.abc import Sequence
from typing import Any

from tensordoc import limits
from tensordoc.distinct import distinct
from tensordoc.reading.formats.plain_types import decode
from tensordoc.reading.formats.pytorch.pickles import PickledObject

NUMPY_ARRAY = "<numpy array>"
# Calls whose first argument is their content.
_COLLECTIONS = {"builtins.set", "builtins.frozenset", "builtins.list", "builtins.tuple", "collections.deque"}
_COLLECTIONS |= {"torch.Size", "collections.Counter", "builtins.dict", "collections.OrderedDict"}
_MOST_WRAPPINGS, _MOST_PATH_PARTS, _LONGEST_PART = 4, 100, 255
_SPARSE_PARTS = {"torch.sparse_coo": ("indices", "values")}
_COMPRESSED_PARTS = ("compressed_indices", "indices", "values")


def members(node: PickledObject) -> dict[str, Any]:
    """Returns a mapping's items, a sequence's items by position, or an object's attributes."""
    for _ in range(_MOST_WRAPPINGS):
        if node.pairs:
            return _by_key(node.pairs)
        if node.items:
            return _by_position(node.items)
        if node.name == "torch._utils._rebuild_sparse_tensor":
            return _sparse_parts(node)
        if (inner := _content(node)) is None:
            break
        if node.name == "collections.OrderedDict" and inner.items:  # Python 2 wrote it as a list of pairs.
            pairs = (item.items for item in inner.items if type(item) is PickledObject)
            return _by_key([pair for pair in pairs if len(pair) == 2])
        node = inner
    return _by_position(node.arguments) if node.type == "call" and node.name != "copyreg._reconstructor" else {}


def _content(node: PickledObject) -> PickledObject | None:
    if node.name in _COLLECTIONS or node.name.startswith("torch.jit._pickle."):
        inner = node.arguments[0] if node.arguments else None
    elif node.name.endswith("._rebuild_from_type_v2"):  # A subclass of Tensor keeps its parts as attributes.
        inner = node.arguments[-1] if node.arguments else None
    else:
        inner = node.state
        if type(inner) is PickledObject and len(inner.items) == 2 and inner.items[0] is None:
            inner = inner.items[1]  # The class has slots.
    return inner if type(inner) is PickledObject else None


def _sparse_parts(node: PickledObject) -> dict[str, Any]:
    try:
        layout, data = node.arguments
        return dict(zip(_SPARSE_PARTS.get(layout.arguments[0], _COMPRESSED_PARTS), data.items, strict=False))
    except (AttributeError, IndexError, TypeError, ValueError):
        return {}


def _by_key(pairs: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """Keys that print alike, such as 0 and "0", are told apart by a number."""
    names = (key_text(key, position) for position, (key, _) in enumerate(pairs))
    return {name: value for name, (_, value) in zip(distinct(names, "{} ({})"), pairs, strict=True)}


def _by_position(values: Any) -> dict[str, Any]:
    return {str(position): value for position, value in enumerate(values)}


def class_name(node: PickledObject) -> str:
    first = node.arguments[0] if node.arguments else None
    return first.name if node.name == "copyreg._reconstructor" and type(first) is PickledObject else node.name


def key_text(key: Any, position: int = 0) -> str:
    """An object, such as the parameter by which a pickled optimiser keeps its state, goes by its position."""
    if type(key) is not PickledObject:
        return str(as_scalar(key))[: limits.NAME_LENGTH.most + 1]
    parts = [as_scalar(part) for part in (key.items[:8] if key.type == "list" else [key])]
    if not parts or any(type(part) is PickledObject for part in parts):
        return str(position)
    return ",".join(str(part)[:_LONGEST_PART] for part in parts)[:_LONGEST_PART]


def as_scalar(value: Any) -> Any:
    """Returns the number or text that a value stands for, or else the value itself."""
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if type(value) is not PickledObject or not value.name:
        return value
    name, arguments = value.name, value.arguments
    if value.type == "import":
        return name
    if name == "_codecs.encode" and arguments and isinstance(arguments[0], str):
        return f"<{len(arguments[0]):,} bytes>"
    if name.startswith("pathlib.") and len(arguments) <= _MOST_PATH_PARTS:
        parts = [part[:_LONGEST_PART] for part in arguments if isinstance(part, str)]
        separator = "\\" if "Windows" in name else "/"
        return separator.join(part.rstrip(separator) for part in parts)
    if name == "torch.device":
        return ":".join(str(part)[:40] for part in arguments[:2] if isinstance(part, str | int))
    if name.startswith("numpy") and name.endswith(".scalar"):
        return _numpy_scalar(value)
    if name.startswith("numpy") and name.endswith(("._reconstruct", "._frombuffer")):
        return NUMPY_ARRAY
    return value


def _numpy_scalar(node: PickledObject) -> Any:
    try:
        dtype, data = node.arguments
        if type(data) is PickledObject:  # Before protocol 3, bytes are written as text to be encoded.
            data = data.arguments[0]
        data = data[:16].encode("latin-1") if isinstance(data, str) else data
        (value,) = decode(_numpy_type(dtype.arguments[0]), data[:16], big_endian=dtype.state.items[1] == ">")
        return value
    except (AttributeError, LookupError, TypeError, ValueError, struct.error):
        return "<numpy value>"


def _numpy_type(code: str) -> str:
    """Translates numpy's code for a type: f4 becomes F32."""
    return "BOOL" if code == "b1" else {"f": "F", "i": "I", "u": "U"}[code[0]] + str(8 * int(code[1:3]))


def for_json(scalar: Any) -> Any:
    return str(scalar) if isinstance(scalar, float) and not math.isfinite(scalar) else scalar
