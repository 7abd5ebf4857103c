"""What to call each of the models that are compared."""

import re
from collections.abc import Sequence

from tensordoc.analysis.identity.naming import file_stem
from tensordoc.analysis.identity.titles import GENERIC_FILE
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.documents.report.report import Report


def distinct_names(reports: Sequence[Report], marks: Sequence[str]) -> list[str]:
    """Uses file names, titles or folders, whichever first tells the models apart, or else adds the marks."""
    files = list(map(_own_name, reports))
    paths = {report.checkpoint.path for report in reports}  # A wildcard may name the base again.
    for names in (files, [report.title for report in reports], _ends_of_paths(reports)):
        if len(set(names)) == max(len(paths), 2):
            return names
    return [f"{file} ({mark})" for file, mark in zip(files, marks, strict=True)]


def _own_name(report: Report) -> str:
    """A file such as model.safetensors goes by its model's title."""
    stem = file_stem(report.checkpoint).rpartition("/")[2]
    return (
        report.title
        if re.fullmatch(GENERIC_FILE, stem) and report.title != stem
        else report.checkpoint.files[0].name
    )


def shortened(names: Sequence[str]) -> list[str]:
    """Drops the words that all the names begin or end with."""
    words = [re.split(r"(?=[-./ ])", name) for name in names]
    while all(len(own) > 1 for own in words) and len({own[-1] for own in words}) == 1:
        words = [own[:-1] for own in words]
    while all(len(own) > 1 for own in words) and len({own[0] for own in words}) == 1:
        words = [own[1:] for own in words]
    return ["".join(own).strip("-./ ") for own in words]


def _ends_of_paths(reports: Sequence[Report]) -> list[str]:
    """Returns "folder/file" for each model, with the innermost folder that differs.

    A whole path could reveal private names.
    """
    paths = [re.split(r"[/\\]+", report.checkpoint.path.rstrip("/\\"))[::-1] for report in reports]
    differing = next((folders for folders in zip(*paths, strict=False) if len(set(folders)) > 1), [""] * len(paths))
    return [
        f"{redact_value('', folder)}/{report.checkpoint.files[0].name}" if folder else ""
        for folder, report in zip(differing, reports, strict=True)
    ]
