"""Whether two attributes or two small constants say the same, and how to show one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tensordoc import wording
from tensordoc.knowledge.graph_forms import DEFAULT_ITEMS, DEFAULTS, INERT
from tensordoc.reading.computation import Stored, Unread
from tensordoc.verdicts.matching.graphs.nodes import Node

_OF_FLOAT32, _OF_FLOAT16 = 2**-23, 2**-10
_TO_THE_END = 2**31 - 1  # A slice that ends here or later takes the rest.
# Converters to float16 raise smaller values to about the first of these, and lower larger ones to one of the rest.
_LEAST_HALF, _LARGEST_HALVES = 1.3e-7, (1e4, 65504.0, math.inf)
_LONGEST_TEXT = 60


def are_equal(first: Sequence[Any], second: Sequence[Any], types: Sequence[str] = (), step: float = 0.0) -> bool:
    """`types` are those of two constants, and `step` is that of a quantised one."""
    is_halved = len(set(types)) > 1 and "F16" in types

    def agree(one: Any, other: Any) -> bool:
        if one == other or repr(one) == repr(other):
            return type(one) is type(other) or not types  # Integers divide in another way.
        if type(one) is int and type(other) is int:
            return min(one, other) >= _TO_THE_END
        if not (type(one) is float and type(other) is float):
            return False
        if not is_halved:
            return math.isclose(one, other, rel_tol=_OF_FLOAT32, abs_tol=step)
        half, full = (one, other) if types[0] == "F16" else (other, one)
        is_clamped = abs(half) in _LARGEST_HALVES and abs(full) >= min(abs(half), 65504.0) and half * full > 0
        return is_clamped or math.isclose(one, other, rel_tol=_OF_FLOAT16, abs_tol=max(_LEAST_HALF, step))

    return len(first) == len(second) and all(map(agree, first, second))


def differing_attributes(first: Node, second: Node) -> Iterator[tuple[str, Any, Any]]:
    """Yields each key with its two values. A value is None where it is left out and its default is not known."""
    for key in {**first.attributes, **second.attributes}:
        one, other = _in_effect(first, second, key), _in_effect(second, first, key)
        if (first.kind, key) in INERT:
            continue
        if isinstance(one, Stored) and isinstance(other, Stored) and one.items and other.items:
            is_equal = one.shape == other.shape and are_equal(one.items, other.items, (one.type, other.type))
        elif isinstance(one, Stored | Unread) or isinstance(other, Stored | Unread):
            is_equal = False
        else:
            rank = rank_for(first) or rank_for(second)
            is_equal = are_equal(_counted_forward(rank, key, one), _counted_forward(rank, key, other))
        if not is_equal:
            yield key, one, other


def _in_effect(node: Node, partner: Node, key: str) -> Any:
    if key in node.attributes:
        return node.attributes[key]
    if key in DEFAULT_ITEMS and type(partner.attributes[key]) is tuple:
        return (DEFAULT_ITEMS[key],) * len(partner.attributes[key])
    return DEFAULTS.get(node.kind, {}).get(key)


def rank_for(node: Node) -> int:
    """Returns how many axes the node's attributes count among, or 0 if that is not known."""
    known = node.known if node.kind == "Unsqueeze" else [each.known for each in node.inputs[:1]]
    return len(known[0].shape or ()) if known else 0


def _counted_forward(rank: int, key: str, value: Any) -> Sequence[Any]:
    items = value if type(value) is tuple else (value,)
    if key in ("axis", "axes") and all(type(item) is int for item in items):
        return sorted(item + rank if item < 0 else item for item in items)
    return items


def shown(value: Any) -> str:
    if isinstance(value, Stored):
        if value.items is None:
            return f"a tensor of {wording.shape(value.shape)}"
        return shown(value.items if value.shape else value.items[0])
    if isinstance(value, Unread):
        return f"{value.bytes:,} bytes"
    if type(value) is tuple:
        return wording.shorten(f"[{', '.join(map(shown, value))}]", _LONGEST_TEXT)
    if type(value) is float:
        return repr(float(f"{value:.7g}"))
    return "left out" if value is None else str(value)
