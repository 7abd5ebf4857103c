"""A report of one model. Its public attributes are those that the manual shows, and no others."""

import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import Adapter
from tensordoc.analysis.identity.hyperparameters import Hyperparameters
from tensordoc.analysis.identity.titles import folders_above
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.special_tokens import Token, special_tokens
from tensordoc.analysis.metadata.training import About, Training, describe_about
from tensordoc.analysis.sizes.totals import Share, Totals
from tensordoc.analysis.structure.english import uncapitalised
from tensordoc.analysis.structure.landmarks import Landmark, landmarks
from tensordoc.distinct import distinct
from tensordoc.documents.report.configuration import Sidecar
from tensordoc.documents.report.container import FileContainer, describe_container
from tensordoc.documents.report.design import TowerFacts, tower_facts
from tensordoc.documents.report.glossary import Definition, glossary
from tensordoc.documents.report.headlines import architecture_name
from tensordoc.documents.report.metadata import MetadataRow
from tensordoc.documents.report.notebook import ShownInNotebooks
from tensordoc.documents.report.page import Page
from tensordoc.documents.report.trainable_rows import TrainableRow, trainable_rows
from tensordoc.errors import TensordocError
from tensordoc.facts import Fact
from tensordoc.model import Finding, Kind
from tensordoc.options import Detail
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.examination import Examination
from tensordoc.verdicts.memory.estimate import Memory

if TYPE_CHECKING:
    from tensordoc.documents.report.drawing import Drawing
    from tensordoc.documents.report.sections import Section
    from tensordoc.verdicts.fit.result import Fit
    from tensordoc.verdicts.memory.budget import Budget
    from tensordoc.verdicts.prompt.render import Prompt

Path = str | os.PathLike[str]
_MOST_FOLDERS = 3


class Report(ShownInNotebooks):
    """`tensordoc.describe` makes a report. Its attributes are what templates receive."""

    _page: Page

    def __init__(self, page: Page) -> None:
        object.__setattr__(self, "_page", page)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"a Report is frozen, so {name} cannot be set. Describe the model again with other options."
        )

    def to_markdown(self, *, anchors: bool = True, templates: Path | None = None) -> str:
        from tensordoc.render.documents import render_reports

        return render_reports("markdown", [self], anchors=anchors, templates=templates)

    def to_html(self, *, templates: Path | None = None) -> str:
        from tensordoc.render.documents import render_reports

        return render_reports("html", [self], templates=templates)

    def to_text(self, *, width: int = 100, templates: Path | None = None) -> str:
        """Returns what a terminal shows, without colour."""
        from tensordoc.render.documents import render_reports

        return render_reports("text", [self], width=width, templates=templates)

    def to_svg(self, *, templates: Path | None = None) -> str:
        """Returns the diagram alone."""
        from tensordoc.render.documents import render_diagram

        if self.no_diagram:
            raise TensordocError(f"{self.checkpoint.path}: {uncapitalised(self.no_diagram)}")
        if self.diagram is None:
            raise TensordocError(f"{self.checkpoint.path}: it has no layers of a model to draw. Leave out --svg.")
        return render_diagram(self, templates)

    def to_dict(self, *, arrays: bool = False) -> dict[str, Any]:
        """Returns what `--json` prints. With `arrays`, GGUF arrays are decoded whole, as with `--json-array`."""
        from tensordoc.documents.report import json

        page, model = self._page, self._page.model
        by_module = model.options.group_by == "module"
        nodes = self.diagram.node_of if self.diagram else {}
        groups, tensors = json.of_tensors(page.analysis, model.selected, by_module, model.measured, nodes)
        owner = model.attached or model
        return {
            "schema": json.SCHEMA,
            "filename": self.checkpoint.path,
            "format": self.checkpoint.format,
            "endian": self.checkpoint.endian,
            "title": self.title,
            "summary": self.summary,
            "facts": json.plain(page.headlines.all()),
            **json.of_analysis(page.analysis),
            "files": json.of_files(model),
            "metadata": dict(json.of_metadata(self.checkpoint, arrays, model.options.redact)),
            "diagram": self.diagram and self.diagram.to_dict(),
            "no_diagram": self.no_diagram or None,
            "groups": groups,
            "tensors": tensors,
            "adapter": self.adapter and json.of_adapter(self.adapter, owner),
            "container": self.container and json.of_container(self.container),
            "training": self.training and json.of_training(self.training),
            "memory": self.memory and json.of_memory(self.memory),
            "prompt_format": self.prompt and self.prompt.text,
            "chat": self.prompt and json.plain(self.prompt.chat),
            "ollama": json.plain(page.ollama),
            "selection": json.plain(model.selection),
            "special_tokens": json.plain(self.special_tokens),
            "fit": json.plain(self.fit),
            "budget": json.plain(self.budget),
            "warnings": json.plain(self.warnings),
            "notes": json.plain(model.notes),
        }

    @property
    def checkpoint(self) -> Checkpoint:
        return self._page.model.checkpoint

    @property
    def title(self) -> str:
        return self._page.title

    @property
    def summary(self) -> str:
        return f"{self._page.summary.model} {self._page.summary.storage}"

    @property
    def kind(self) -> Kind:
        return self._page.analysis.kind

    @property
    def quantisation(self) -> str | None:
        return self._page.analysis.quantisation.name

    @property
    def architecture_name(self) -> str | None:
        return architecture_name(self._page.analysis)

    @property
    def detail(self) -> Detail:
        return self._page.listing.detail

    @property
    def totals(self) -> Totals:
        return self._page.analysis.totals

    @property
    def types(self) -> list[Share]:
        return self._page.analysis.types

    @property
    def roles(self) -> list[Share]:
        return self._page.analysis.roles

    @property
    def components(self) -> list[Share]:
        return self._page.analysis.components

    @property
    def hyperparameters(self) -> Hyperparameters:
        return self._page.analysis.design.main.hyperparameters

    @property
    def glance(self) -> list[Fact]:
        return self._page.headlines.in_tables() + self._page.ollama_facts

    @property
    def key_facts(self) -> list[Fact]:
        return self._page.headlines.beside_summary(self._page.summary.said) + self._page.ollama_facts

    @property
    def architecture_facts(self) -> list[Fact]:
        return self._page.architecture_facts

    @property
    def adapter_facts(self) -> list[Fact]:
        return self._page.adapter_facts

    @property
    def adapter(self) -> Adapter | None:
        return (self._page.model.attached or self._page.model).analysis.adapter

    @property
    def training(self) -> Training | None:
        return self._page.training

    @property
    def warnings(self) -> list[Finding]:
        return self._page.model.warnings

    @property
    def notes(self) -> list[Finding]:
        return self._page.model.notes + self._page.listing.notes

    @property
    def memory(self) -> Memory | None:
        return self._page.model.memory

    @property
    def budget(self) -> "Budget | None":
        return self._page.model.budget

    @property
    def publishable_command(self) -> str:
        return self._page.model.publishable_command

    @property
    def prompt(self) -> "Prompt | None":
        return self._page.model.prompt

    @property
    def fit(self) -> "Fit | None":
        return self._page.model.fit

    @property
    def diagram(self) -> "Drawing | None":
        return self._page.diagram

    @property
    def no_diagram(self) -> str:
        return self._page.no_diagram

    @property
    def metadata(self) -> list[MetadataRow]:
        return self._page.metadata

    @property
    def sidecars(self) -> list[Sidecar]:
        return self._page.sidecars

    @property
    def sections(self) -> list["Section"]:
        return self._page.listing.sections

    @cached_property
    def tower_facts(self) -> list[TowerFacts]:
        return tower_facts(self._page.analysis.design)

    @cached_property
    def special_tokens(self) -> list[Token]:
        return special_tokens(self.checkpoint, self._page.analysis.settings)

    @cached_property
    def about(self) -> About | None:
        return describe_about(self.checkpoint)

    @cached_property
    def container(self) -> FileContainer | None:
        return describe_container(self.checkpoint)

    @cached_property
    def trainable_rows(self) -> list[TrainableRow]:
        analysis = self._page.analysis
        return trainable_rows(analysis.trainable, analysis.structure) if analysis.trainable else []

    @cached_property
    def landmarks(self) -> list[Landmark]:
        """llama.cpp's names are all standard, and an adapter's are its base's, so neither needs any."""
        needs_none = self._page.analysis.has_llama_cpp_names or self.kind == "adapter"
        return [] if needs_none else landmarks(self._page.model.selected)

    @cached_property
    def glossary(self) -> list[Definition]:
        all_series = self._page.model.selected.series
        return glossary(series.name.terms for series in all_series if series.group.component.id != "training_state")

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _in_notebook(self) -> tuple[str, dict[str, Any]]:
        """Unless a detail was asked for, a notebook shows blocks that are alike once."""
        model, report = self._page.model, self
        if not model.options.detail and self.detail != "summary":
            report = report_of(model._replace(options=model.options._replace(detail="folded")))
        return "report", {"report": report, "reports": [report]}

    def __repr__(self) -> str:
        return f"<Report of {self.title!r}: {wording.counted(self.totals.tensors, 'tensor')}>"


def report_of(model: Examination) -> Report:
    return Report(Page(model))


def page_of(report: Report) -> Page:
    return report._page


def examination_of(report: Report) -> Examination:
    return report._page.model


def with_image(report: Report, address: str) -> Report:
    """Returns a copy whose Markdown shows the picture at this address in place of the text drawing."""
    return Report(report._page._replace(image=address))


def on_one_page(reports: Sequence[Report]) -> list[Report]:
    """Returns copies of the reports that have different names, and that give a type the same colour.

    The heaviest types get the colours.
    """
    if len(reports) == 1:
        return list(reports)
    weights: Counter[str] = Counter()
    for row in (row for report in reports for row in report.types):
        weights[row.name] += row.weights
    types = [name for name, _ in weights.most_common()]
    names = page_names([report.checkpoint for report in reports])
    return [
        Report(report._page._replace(name_among_others=name, all_types=types))
        for report, name in zip(reports, names, strict=True)
    ]


def page_names(checkpoints: Sequence[Checkpoint]) -> list[str]:
    """Each model gets the shortest of its names that no other has. If it has none, its file's name is numbered."""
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
