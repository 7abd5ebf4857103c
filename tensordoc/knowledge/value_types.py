"""Reading a setting however it was typed: 2, 2.0 and "2" are one count.

Each reader gives None for a value that is not of its type.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_LARGEST = 2**40  # No real setting comes near, and a damaged one must not overflow a float.
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


class ValueType(NamedTuple):
    read: Callable[[Any], Any]
    description: str  # ends "is not ..."


def as_real(value: Any) -> float | None:
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None
    if type(value) in (int, float) and 0 <= value < _LARGEST:
        return float(value)
    return None


def as_count(value: Any) -> int | None:
    number = as_real(value)
    return int(number) if number is not None and number.is_integer() else None


def _as_counts(value: Any) -> list[int] | None:
    items = value if isinstance(value, list) else [value]
    counts = [count for count in map(as_count, items) if count is not None]
    return counts if len(counts) == len(items) else None


def _as_limit(value: Any) -> int | None:
    """Configs write "no limit" as false or -1."""
    return 0 if value is False or value == -1 else as_count(value)


def _as_limits(value: Any) -> list[int] | None:
    items = value if isinstance(value, list) else [value]
    return _as_counts([0 if item is None else _as_limit(item) for item in items])


def _as_flag(value: Any) -> bool | None:
    return _FLAGS.get(str(value).strip().lower())


def _as_word(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _as_words(value: Any) -> list[str] | None:
    return value if isinstance(value, list) and all(isinstance(item, str) for item in value) else None


def _as_pattern(value: Any) -> int | list[bool] | None:
    """A pattern is a period, or says whether each layer slides.

    EXAONE spells one period in letters, L for local and G for global.
    """
    if isinstance(value, list):
        flags = [flag for flag in map(_as_flag, value) if flag is not None]
        return flags if len(flags) == len(value) else None
    if isinstance(value, str) and value and set(value) <= {"L", "G"}:
        return [letter == "L" for letter in value]
    return as_count(value)


COUNT = ValueType(as_count, "a whole number")
COUNTS = ValueType(_as_counts, "a whole number or a list of them")
LIMIT = ValueType(_as_limit, COUNT.description)
LIMITS = ValueType(_as_limits, COUNTS.description)
REAL = ValueType(as_real, "a positive number")
FLAG = ValueType(_as_flag, "true or false")
WORD = ValueType(_as_word, "text")
WORDS = ValueType(_as_words, "a list of names")
PATTERN = ValueType(_as_pattern, "a period or a flag for each layer")


def as_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
