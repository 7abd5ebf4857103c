"""The names that links lead to. They are promises to readers, so none may change."""

import re
from collections.abc import Sequence

from tensordoc.analysis.structure.groups import Group
from tensordoc.distinct import distinct
from tensordoc.documents.report.chapters import ANCHORS

# No group may take the anchor of a report's chapter, nor of the page around it.
_RESERVED = {*ANCHORS, "models", "filter", "filter-count", "content"}
_NOT_IN_ANCHOR = re.compile(r"[^A-Za-z0-9_-]")


def group_anchors(groups: Sequence[Group]) -> dict[str, str]:
    """By group id."""
    ids = [group.id for group in groups]
    anchors = distinct((_NOT_IN_ANCHOR.sub("_", name) for name in ids), "{}-{}", _RESERVED)
    return dict(zip(ids, anchors, strict=True))


def row_anchor(letter: str, name: str, taken: set[str]) -> str:
    """One that is not taken. The letter is t for a tensor and m for a module."""
    anchor = f"{letter}-{_NOT_IN_ANCHOR.sub('_', name)}"
    return f"{anchor}-{len(taken)}" if anchor in taken else anchor
