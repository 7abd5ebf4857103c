"""What the name of a dropped file says about it, and the name that a report is saved under."""

import posixpath
import re
from collections.abc import Sequence

from tensordoc.analysis.identity.naming import file_stem
from tensordoc.analysis.identity.titles import GENERIC_FILE
from tensordoc.documents.report.report import Report

# This is what browsers and file managers add to a name that is taken.
_COPY_MARK = r"(?: ?\(\d+\)| (?:- )?[Cc]opy(?: \d+)?| \d{1,2}|(?<=config)-\d{1,2})(?=(?:\.\w+)+$)"
# This matches a name that says nothing of the model, such as pytorch_model, model.fp16 or an Ollama blob's name.
_GENERIC_STEM = rf"(?:\w+[_-])?{GENERIC_FILE}(?![a-z])|sha256"
_LONGEST_STEM = 120


def original(name: str) -> str:
    """Returns the name without its copy mark: a/config.json for "a/config (1).json"."""
    return re.sub(_COPY_MARK, "", name)


def copy_mark(name: str) -> str:
    found = re.search(_COPY_MARK, name)
    return found[0].strip() if found else ""


def own_name(name: str) -> str:
    """The name is in lower case, since it is only ever compared with the names of configs."""
    return posixpath.basename(original(name)).lower()


def saved_name(reports: Sequence[Report]) -> str:
    """Returns a name without an extension. The quants of a model share a title, so the file's name is preferred."""
    folder, stem = posixpath.split(file_stem(reports[0].checkpoint))
    parts = [stem]
    if re.match(_GENERIC_STEM, stem):
        parts = [reports[0].title, posixpath.basename(folder), stem]
    if len(reports) > 1:
        parts.append(f"and-{len(reports) - 1}-more")
    name = "-".join(dict.fromkeys(part for part in parts if part))
    return re.sub(r"[^\w.-]+", "_", name)[-_LONGEST_STEM:].strip("._-") or "report"
