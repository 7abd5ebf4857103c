"""What a module is called with and what it returns, as tensors with names."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from tensordoc.errors import TensordocError
from tensordoc.reading.live.arrays import is_torch

_DEEPEST = 6


def arguments_of(module: Any, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any], dict[str, Any]]:
    """Returns the positional arguments, the keywords, and every tensor among them by its name."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs), named_tensors("", inputs)
    if not (is_torch(inputs) or isinstance(inputs, tuple | list)):
        raise TensordocError(
            f"inputs must be a tensor, a tuple or a mapping of arguments, and is of type {type(inputs).__name__}."
        )
    arguments = (inputs,) if is_torch(inputs) else tuple(inputs)
    try:
        named = dict(inspect.signature(module.forward).bind_partial(*arguments).arguments)
    except (TypeError, ValueError):  # The call itself will say what is wrong, if anything is.
        named = {"input": arguments}
    return arguments, {}, named_tensors("", named)


def named_tensors(name: str, value: Any, depth: int = 0) -> dict[str, Any]:
    """Finds the tensors in a nest of tuples, mappings and records."""
    if is_torch(value):
        return {name or "output": value}
    if isinstance(value, tuple | list) and not hasattr(value, "_asdict"):
        name = name or "output"
        members: Any = {"": value[0]} if len(value) == 1 else dict(enumerate(value))
    elif isinstance(value, Mapping):
        members = value
    elif dataclasses.is_dataclass(value):
        members = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    else:
        members = value._asdict() if isinstance(value, tuple) else {}  # type: ignore[attr-defined]
    found: dict[str, Any] = {}
    for key, member in members.items() if depth < _DEEPEST else ():
        found |= named_tensors(".".join(filter(None, (name, str(key)))), member, depth + 1)
    return found
