"""Which rows stand together: each family's bases, and then the adapters that go with them."""

import re
from collections.abc import Sequence
from typing import Any

from tensordoc import wording
from tensordoc.analysis.identity.family import candidates
from tensordoc.verdicts.inventory.bases import base_called
from tensordoc.verdicts.inventory.rows import ModelRow

_OTHERS, _UNKNOWN_BASE, _UNREADABLE = "Other models", "Adapters for an unknown base", "Unreadable"


def with_groups(rows: Sequence[ModelRow]) -> list[ModelRow]:
    bases = [row for row in rows if row.is_base]
    groups = {}  # by each name that an adapter may call a base's family
    for base in bases:
        names = [base.architecture or "", *candidates(base.base_family or "")]
        groups.update({name: base.group for name in names if name and name not in groups})
    declared = {name: base_called(name, bases) for name in {row.declared_base for row in rows} if name}

    def grouped(row: ModelRow) -> ModelRow:
        if row.status == "unreadable":
            return row._replace(group=_UNREADABLE)
        if row.kind != "adapter":
            return row._replace(group=row.group or _OTHERS)
        for family in row.possible_families:
            if family in groups:
                return row._replace(group=groups[family], has_base=True)
        base, is_renamed = declared.get(row.declared_base or "", (None, False))
        if base and not (row.base_family and base.base_family):  # Two known families would have matched above.
            likely_base = base.name if is_renamed else None
            return row._replace(group=base.group or _OTHERS, has_base=True, likely_base=likely_base)
        if wanted := row.base_family or row.declared_base:
            return row._replace(group=wanted, has_base=False)
        return row._replace(group=_UNKNOWN_BASE)

    return list(map(grouped, rows))


def order(row: ModelRow) -> tuple[Any, ...]:
    # The extension is dropped, so that "x" sorts before "x (1)" and "x copy", and is taken for the original.
    stem = re.sub(r"\.[a-z]+$", "", row.name.lower())
    return (_rank(row), row.group.lower(), row.group, row.kind == "adapter", wording.natural_key(stem), row.path)


def copies_after_originals(rows: Sequence[ModelRow]) -> list[ModelRow]:
    """An original always comes before its copies, but other rows may lie between them."""
    places: dict[str | None, tuple[int, ...]] = {}
    for position, row in enumerate(rows):
        places[row.name] = (*places.get(row.same_as_name, ()), position)
    return sorted(rows, key=lambda row: places[row.name])


def _rank(row: ModelRow) -> int:
    """The groups that are named for no family come last."""
    if row.status == "unreadable":
        return 3
    if row.kind == "adapter" and row.has_base is None:
        return 2
    return 1 if row.group == _OTHERS else 0
