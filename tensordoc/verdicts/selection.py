"""Keeping only the tensors whose names match a pattern."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.structure.groups import Structure
from tensordoc.model import Finding, Tensor


class Selection(NamedTuple):
    patterns: list[str]
    unmatched: list[str]
    tensors: int
    elements: int


def matcher(pattern: str) -> Callable[[str], object]:
    """A pattern matches as a substring, or as a glob of the whole name if it has *, ? or [."""
    if any(mark in pattern for mark in "*?["):
        return re.compile(fnmatch.translate(pattern)).match
    return lambda name: pattern in name


def select(
    structure: Structure, tensors: Sequence[Tensor], patterns: Sequence[str]
) -> tuple[Structure, Selection, list[Finding]]:
    names = [tensor.name for tensor in tensors]
    found = {pattern: set(filter(matcher(pattern), names)) for pattern in patterns}
    kept = set().union(*found.values())
    selected = structure.select(kept.__contains__)
    unmatched = [pattern for pattern, matches in found.items() if not matches]
    elements = sum(group.elements for group in selected.groups)
    notes = [Finding("no_match", f"No tensor matches the pattern {pattern}") for pattern in unmatched]
    if kept:
        message = (
            f"Showing {len(kept):,} of {wording.counted(len(names), 'tensor')}, those that match "
            f"{' or '.join(p for p in found if found[p])} ({elements:,} elements). "
            "Totals and percentages are those of the whole model."
        )
        notes.append(Finding("selection", message))
    return selected, Selection(list(found), unmatched, len(kept), elements), notes
