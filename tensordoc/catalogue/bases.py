"""Finding an adapter's base by what a model's metadata calls it, since a file may have been renamed."""

import re
from collections.abc import Sequence

from tensordoc.catalogue.rows import ModelRow
from tensordoc.checkpoint import Checkpoint
from tensordoc.identity.titles import GENERIC_FILE

# Not general.base_model, which names the model's parent: a fine-tune is not the base that an adapter asks for.
_OWN_NAME_KEYS = (
    *("general.name", "general.repo_url", "general.url"),
    *("general.source.repo_url", "general.source.url", "general.source.huggingface.repository"),
)


def own_names(checkpoint: Checkpoint) -> tuple[str, ...]:
    names = (_comparable(checkpoint.text(key)) for key in _OWN_NAME_KEYS)
    return tuple(name for name in names if name and not re.fullmatch(GENERIC_FILE, name))


def with_renamed_bases(rows: Sequence[ModelRow]) -> list[ModelRow]:
    """For rows that are grouped already. An adapter that has no base yet joins one that claims the right name."""
    bases: dict[str, ModelRow] = {}
    for row in sorted(rows, key=lambda row: row.name):
        for name in row.own_names:
            bases.setdefault(name, row)

    def paired(row: ModelRow) -> ModelRow:
        if row.has_base is not False or not row.declared_base:
            return row
        base = bases.get(_comparable(row.declared_base))
        # Two families that are both known, and were not grouped together, differ.
        if base is None or (row.base_family and base.base_family):
            return row
        return row._replace(group=base.group, has_base=True, likely_base=base.name)

    return list(map(paired, rows))


def _comparable(name: str) -> str:
    """The words of its last step. A converter writes owner/Tiny-Llama-1.1B as Tiny Llama 1.1B."""
    last_step = name.strip().rstrip("/").rpartition("/")[2]
    return " ".join(re.findall(r"[^\W_]+", last_step.casefold()))
