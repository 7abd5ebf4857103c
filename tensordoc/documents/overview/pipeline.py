"""A diffusers pipeline as one thing: what it makes, the sum of its parts and how they connect."""

import os
from collections.abc import Sequence
from functools import cached_property

from tensordoc import wording
from tensordoc.analysis.identity.titles import folders_above
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.pipeline import assemble_pipeline
from tensordoc.analysis.sizes.totals import Totals
from tensordoc.documents.diagram.pipeline import draw_assembly, title_of
from tensordoc.documents.report.drawing import Drawing
from tensordoc.documents.report.report import Report, examination_of
from tensordoc.reading.checkpoint import PipelineIndex
from tensordoc.render.documents import render_diagram
from tensordoc.verdicts.checks import gravity
from tensordoc.verdicts.memory.budget import judge_budget


class Pipeline:
    """It has a report's `title`, `summary`, `totals` and `diagram`, so that the same templates draw both."""

    def __init__(self, index: PipelineIndex, reports: Sequence[Report], title: str | None, image: str) -> None:
        self._index, self._reports, self._image = index, reports, image
        self._models = [examination_of(report).analysis for report in reports]
        self._assembly = assemble_pipeline(index, self._models)
        self._counted = [part.model for part in self._assembly.parts if part.model]
        self._lacking = [part.name for part in self._assembly.parts if not part.model]
        self.title = title or self._name() or index.class_name or "Pipeline"

    @cached_property
    def totals(self) -> Totals:
        each = [model.totals for model in self._counted]
        counts = [totals.parameters for totals in each]
        return Totals(
            tensors=sum(totals.tensors for totals in each),
            elements=sum(totals.elements for totals in each),
            parameters=None if None in counts else sum(filter(None, counts)),
            active_parameters=None,
            bytes=sum(totals.bytes for totals in each),
            bits_per_weight=None,
            expert_bytes=None,
            partial=bool(self._lacking) or any(totals.partial for totals in each),
            buffers=sum(totals.buffers for totals in each),
        )

    @property
    def summary(self) -> str:
        declared = {"class": self._index.class_name, "scheduler": self._index.components.get("scheduler")}
        classes = wording.clauses([f"its {key} is {name}" for key, name in declared.items() if name])
        return " ".join(filter(None, (self._purpose(), self._sum(), classes and f"I{classes[1:]}.")))

    @property
    def warning(self) -> str:
        if not self._lacking:
            return ""
        names = wording.some(self._lacking, len(self._lacking))
        return f"model_index.json names {names}, of which no weights were read. The totals are partial."

    @property
    def remark(self) -> str:
        if len(self._counted) == len(self._reports):
            return ""
        return "A file is not counted if it is another variant of a part, or if model_index.json does not name it."

    @property
    def budget(self) -> str:
        """Every part may fit where the whole does not."""
        budget = examination_of(self._reports[0]).options.budget
        if not budget:
            return ""
        pairs = zip(self._reports, self._models, strict=True)
        warnings = [warning for report, model in pairs if model in self._counted for warning in report.warnings]
        loaded = self.totals._replace(bytes=sum(model.weight_bytes for model in self._counted))
        if loaded.partial or gravity.is_damaged(warnings):
            verdict = "It does not fit in {}" if loaded.bytes > budget else "Whether it fits in {} is unknown"
            return f"{verdict.format(wording.size(budget))}, and some of its weights are missing or damaged."
        answer = judge_budget(budget, None, loaded, "model", False, gravity.is_refused(warnings)).answer
        return f"With all its parts in memory at once, {answer[0].lower()}{answer[1:]}"

    @cached_property
    def diagram(self) -> Drawing:
        return Drawing(draw_assembly(self._assembly), (), self._image)

    def to_svg(self, *, templates: str | os.PathLike[str] | None = None) -> str:
        return render_diagram(self, templates)

    def part_of(self, report: Report) -> str:
        model = examination_of(report).analysis
        return next((title_of(part) for part in self._assembly.parts if part.model is model), "not counted")

    def anchor_of(self, position: int) -> str:
        """Returns the anchor of the report on the part at this position."""
        number = [*self._models, None].index(self._assembly.parts[position].model) + 1
        return f"m{number}-top" if self._reports[1:] else "top"

    def _name(self) -> str:
        checkpoint = self._reports[0].checkpoint
        below = checkpoint.files[0].name.count("/") - self._index.depth
        folders = folders_above(checkpoint)[::-1]
        return checkpoint.repository or redact_value("", "".join(folders[below : below + 1]))

    def _purpose(self) -> str:
        assembly = self._assembly
        if assembly.product:
            return f"This pipeline generates {assembly.product}{', guided by a prompt' * assembly.takes_prompt}."
        if assembly.likely_product:
            return f"To judge by its denoiser, this pipeline probably generates {assembly.likely_product}."
        return "This is a pipeline, but neither its class nor its parts tell what it makes."

    def _sum(self) -> str:
        totals, least = self.totals, "at least " if self.totals.partial else ""
        count = "an unknown number of" if totals.parameters is None else least + wording.short(totals.parameters)
        parts = wording.counted(len(self._assembly.parts), "part")
        return f"It has {count} parameters in {parts}, and takes {least}{wording.size(totals.bytes)}."


def pipeline_of(reports: Sequence[Report], title: str | None = None, image: str = "") -> Pipeline | None:
    """Returns None unless all the reports are from one pipeline's folder. `image` is the address of its picture."""
    indexes = [examination_of(report).original.pipeline for report in reports]
    redacted = reports[0].checkpoint.pipeline
    if not redacted or any(index is not indexes[0] for index in indexes):
        return None
    return Pipeline(redacted, reports, title, image)
