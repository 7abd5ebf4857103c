"""What the page shows for the models on its two sides: a report, an adapter's fit or a comparison."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tensordoc.commands.viewer.file_names import saved_name
from tensordoc.documents.comparison.comparison import Comparison
from tensordoc.documents.overview.overview import Overview
from tensordoc.documents.report.report import report_of
from tensordoc.errors import TensordocError
from tensordoc.render.documents import render_reports
from tensordoc.verdicts.difference.difference import Request
from tensordoc.verdicts.examination import Examination, examine
from tensordoc.verdicts.fit.judge import is_whole_model


class Answer(NamedTuple):
    name: str  # to save it under
    render: Callable[..., str]  # takes a language and `templates`


def answer_on(first: Sequence[Examination], second: Sequence[Examination]) -> Answer | None:
    """An adapter or the like is checked against a whole model, whichever side each is on."""
    if not (first and second):
        return _reports_on(first or second) if first or second else None
    is_base = [any(is_whole_model(model.analysis) for model in side) for side in (first, second)]
    if is_base[0] != is_base[1]:
        bases, adapters = (first, second) if is_base[0] else (second, first)
        return _reports_on([examine(each.original, each.options, bases) for each in adapters])
    for letter, side in zip("AB", (first, second), strict=True):
        if len(side) > 1:
            raise TensordocError(f"{letter} holds {len(side):,} models. Drop just one there to compare it.")
    comparison = Comparison(first[0], second[0], Request())
    return Answer("-against-".join(saved_name([report]) for report in comparison.reports), comparison.render)


def budget_lines(models: Sequence[Examination]) -> list[str]:
    """An answer on both sides says nothing of each model's memory, so the page does that beside its files."""
    names = [f"{model.analysis.file_name}: " if len(models) > 1 else "" for model in models]
    return [name + model.budget.answer for name, model in zip(names, models, strict=True) if model.budget]


def _reports_on(models: Sequence[Examination]) -> Answer:
    reports = [report_of(model) for model in models]
    render = Overview(reports).render if len(reports) > 1 else partial(render_reports, reports=reports)
    return Answer(saved_name(reports), render)
