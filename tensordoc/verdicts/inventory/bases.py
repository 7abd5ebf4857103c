"""Finding the model that a PEFT adapter names as its base."""

import re
from collections.abc import Sequence

from tensordoc.analysis.identity.titles import GENERIC_FILE
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.inventory.rows import ModelRow

# general.base_model is left out. It names the model's parent: a fine-tune is not the base that an adapter asks for.
_OWN_NAME_KEYS = (
    *("general.name", "general.repo_url", "general.url"),
    *("general.source.repo_url", "general.source.url", "general.source.huggingface.repository"),
)


def own_names(checkpoint: Checkpoint) -> tuple[str, ...]:
    """Returns the names that a model's metadata gives it, which outlast a renaming of its file."""
    names = (_without_owner(checkpoint.text(key)) for key in _OWN_NAME_KEYS)
    return tuple(_comparable(name) for name in names if not re.fullmatch(GENERIC_FILE, name.lower()))


def base_called(declared: str, bases: Sequence[ModelRow]) -> tuple[ModelRow | None, bool]:
    """Returns the base and whether only its metadata has that name. A file's name may hold more, such as Q4_K_M."""
    wanted = _comparable(_without_owner(declared))
    if not wanted:
        return None, False
    if alike := [base for base in bases if wanted in _comparable(base.name)]:
        return min(alike, key=lambda base: len(base.name)), False
    renamed = [base for base in bases if wanted in base.own_names]
    return min(renamed, key=lambda base: base.name, default=None), bool(renamed)


def _without_owner(name: str) -> str:
    return name.strip().rstrip("/").rpartition("/")[2]


def _comparable(name: str) -> str:
    """Tiny-Llama-1.5B and Tiny Llama 1_5b are both tinyllama1.5b. Only a break between digits counts."""
    return re.sub(r"(?<!\d)\.|\.(?!\d)", "", re.sub(r"[\W_]+", ".", name.casefold()))
