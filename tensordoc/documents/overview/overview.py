"""A document of several models, or of a pipeline, with what it says of them together."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tensordoc.documents.overview.advice import advise
from tensordoc.documents.overview.copies import remark_on_copies
from tensordoc.documents.overview.pipeline import pipeline_of
from tensordoc.documents.report.report import Report, examination_of, on_one_page
from tensordoc.render.documents import render_document
from tensordoc.render.environment import Language


class Overview:
    def __init__(
        self,
        reports: Sequence[Report],
        title: str | None = None,
        unreadable: Sequence[object] = (),
        image: str = "",
    ) -> None:
        """Each of `unreadable` has a name and a cause. `image` is the address of a pipeline's picture."""
        self.reports, self._unreadable = on_one_page(reports), unreadable
        self.pipeline = pipeline_of(self.reports, title, image)
        self.title = self.pipeline.title if self.pipeline else title or f"{len(reports) + len(unreadable)} Models"
        self.advice = [] if self.pipeline else advise(self.reports)

    @cached_property
    def remark(self) -> str:
        return self.pipeline.remark if self.pipeline else remark_on_copies(self.reports)

    @cached_property
    def in_terminal(self) -> list[Report]:
        """Advice takes the place of the reports on quants and what goes with them, unless more was asked for."""
        options = examination_of(self.reports[0]).options
        asks_for_more = (
            options.stats or options.hash or options.match or options.prompt_format or self.reports[0].fit
        )
        if not self.advice or asks_for_more or options.detail in ("folded", "full") or options.group_by == "module":
            return self.reports
        quants = {report for advice in self.advice for report in advice.quants}
        return [report for report in self.reports if report not in quants and report.kind in ("model", "adapter")]

    def render(self, language: Language, **settings: Any) -> str:
        variables = {"reports": self.reports, "title": self.title, "overview": self}
        if self._unreadable:
            variables["unreadable"] = self._unreadable
        return render_document(language, "document", variables, **settings)
