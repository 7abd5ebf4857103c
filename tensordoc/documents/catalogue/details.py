"""What a row of the page unfolds to."""

import os
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.documents.catalogue.report_commands import ReportCommand, ReportCommands
from tensordoc.verdicts.inventory.row_names import ListedModel


class Details(NamedTuple):
    summaries: dict[str, str]  # by caption. A pipeline has one for each component.
    command: ReportCommand | None


def summary_of(analysis: Analysis) -> str:
    """Adapters that are built alike share a summary, so it leaves the trigger words to each one's row."""
    from tensordoc.documents.summary.sentences import summarise

    summary = summarise(analysis, tags=None)
    return f"{summary.model} {summary.storage}"


def details_of(entry: ListedModel, commands: ReportCommands) -> Details:
    summaries: dict[str, str] = {}
    for part in entry.parts:
        caption = os.path.basename(part.candidate.folder) if part.candidate.pipeline else "Summary"
        if part.row.summary:
            summaries.setdefault(caption, part.row.summary)
    return Details(summaries, None if entry.row.status == "unreadable" else commands.of(entry))
