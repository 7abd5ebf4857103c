"""Each model's error as CSV, in the form that `card --columns` reads."""

import csv
import io
import math
import re
from collections.abc import Sequence

from tensordoc.documents.comparison.comparison import Comparison
from tensordoc.documents.comparison.several import LEAST_SHARE
from tensordoc.render.escaping import one_line
from tensordoc.verdicts.difference.changes import error_text

HEADINGS = ("File", "Relative error")


def error_table(comparisons: Sequence[Comparison]) -> str:
    names = [each.after.checkpoint.files[0].name for each in comparisons]
    if len(set(names)) < len(names):
        names = [
            _with_folder(each.after.checkpoint.path, name) for each, name in zip(comparisons, names, strict=True)
        ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [HEADINGS, *zip(map(_as_text, names), map(_error, comparisons), strict=True)]
    )
    return text.getvalue()


def _with_folder(path: str, name: str) -> str:
    """Only the innermost folder is kept, since a whole path could reveal private names."""
    parts = [part for part in re.split(r"[/\\]+", path) if part not in ("", ".")]
    folders = parts[:-1] if parts[-1:] == [name.rpartition("/")[2]] else parts
    return "/".join([*folders[-1:], name])


def _as_text(name: str) -> str:
    """A spreadsheet takes a cell that begins with =, +, - or @ for a formula. After ./ it is the same path."""
    return one_line(name if name[:1].isalnum() else f"./{name}")


def _error(comparison: Comparison) -> str:
    """The error of a few tensors would pass for that of the model."""
    judged = comparison.judged
    error = judged.relative_error if judged and (judged.holds or judged.compared >= LEAST_SHARE) else None
    return error_text(error) if error is not None and math.isfinite(error) else "unknown"
