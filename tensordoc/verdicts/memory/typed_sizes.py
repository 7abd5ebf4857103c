"""An amount of memory, as people type it."""

import re

from tensordoc import wording
from tensordoc.errors import TensordocError

# Memory is sold in powers of two, so an 8 GB card holds 8 GiB.
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_AMOUNT = r"([0-9.,]{1,24})\s*(?:([kmgt])i?)?(b|bytes?)?"
_THOUSANDS = r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?"
_DECIMAL = r"[0-9]+[.,]?[0-9]*|[.,][0-9]+"
_LEAST_WITHOUT_UNIT = 2**20  # A smaller number may be meant as gigabytes or as megabytes.
_LARGEST = 2**60


def budget_bytes(typed: str | int | None) -> int | None:
    """Reads sizes such as "8GB", "8 GiB", "8g", "7,5 GB" and "8192MiB". An int is a number of bytes."""
    if typed is None:
        return None
    amount = typed if type(typed) is int else _read(str(typed))
    if not 0 < amount < _LARGEST:
        raise _refusal(str(typed), "is out of range")
    return amount


def _read(text: str) -> int:
    found = re.fullmatch(_AMOUNT, text.strip().lower())
    if not found:
        raise _refusal(text, "is not a size")
    digits, prefix, suffix = found.groups("")
    if re.fullmatch(_THOUSANDS, digits):
        if prefix in ("g", "t"):
            raise _refusal(text, "has a comma that may mark thousands or decimals")
        digits = digits.replace(",", "")
    if not re.fullmatch(_DECIMAL, digits):
        raise _refusal(text, "is not a size")
    amount = int(float(digits.replace(",", ".")) * _UNITS[prefix])
    if not (prefix or suffix) and amount < _LEAST_WITHOUT_UNIT:
        raise _refusal(text, "has no unit")
    return amount


def _refusal(text: str, fault: str) -> TensordocError:
    return TensordocError(
        f"the budget {wording.shorten(text, 40)!r} {fault}. Write it like 8GB, 7.5GiB or 8192MiB."
    )
