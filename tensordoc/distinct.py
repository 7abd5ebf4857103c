"""Telling apart names that repeat."""

from collections import Counter
from collections.abc import Iterable


def distinct(labels: Iterable[str], form: str = "{} #{}", reserved: Iterable[str] = ()) -> list[str]:
    """Returns the labels with a number on each one that repeats an earlier one."""
    taken = set(reserved)
    uses: Counter[str] = Counter()
    result = []
    for label in labels:
        unique = label
        while unique in taken:
            uses[label] += 1
            unique = form.format(label, uses[label] + 1)
        taken.add(unique)
        result.append(unique)
    return result
