"""What each model of a document is called, where their files' names may be the same."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from tensordoc.analysis.identity.titles import folders_above
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.distinct import distinct
from tensordoc.reading.checkpoint import Checkpoint

_MOST_FOLDERS = 3


def page_names(checkpoints: Sequence[Checkpoint]) -> list[str]:
    """Each gets the shortest of its names that no other has. If it has none, its file's name is numbered."""
    choices = list(map(_names, checkpoints))
    uses = Counter(name for names in choices for name in set(names))
    return distinct(next((name for name in names if uses[name] == 1), names[0]) for names in choices)


def _names(checkpoint: Checkpoint) -> list[str]:
    file = checkpoint.files[0].name
    if checkpoint.repository:
        return [file, f"{checkpoint.repository}/{file}"]
    folders = [redact_value("", folder) for folder in folders_above(checkpoint)]
    depths = range(1, _MOST_FOLDERS + 1)
    return [file, *("/".join([*folders[-depth:], posixpath.basename(file)]) for depth in depths)]
