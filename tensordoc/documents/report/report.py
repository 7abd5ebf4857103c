"""Everything that any output shows."""

import os
from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import Adapter
from tensordoc.analysis.analysis import analyse
from tensordoc.analysis.identity import naming, titles
from tensordoc.analysis.metadata import redaction
from tensordoc.analysis.metadata.special_tokens import special_tokens
from tensordoc.analysis.sizes.totals import Totals
from tensordoc.documents.report import glance
from tensordoc.documents.report.chapters import Chapter, chapters_of
from tensordoc.documents.report.configuration import Sidecar, sidecars
from tensordoc.documents.report.container import Container, describe_container
from tensordoc.documents.report.design import TowerFacts, design_facts, tower_facts
from tensordoc.documents.report.detail import Plan, lay_out, room_for_tables
from tensordoc.documents.report.facts import Fact, fact
from tensordoc.documents.report.glance import Figure
from tensordoc.documents.report.glossary import Definition, glossary
from tensordoc.documents.report.landmarks import Landmark, landmarks
from tensordoc.documents.report.metadata import MetadataRow, metadata_rows
from tensordoc.documents.report.notebook import ShownInNotebooks
from tensordoc.documents.report.page_names import page_names
from tensordoc.documents.report.sections import (
    ModuleListing,
    ModuleRow,
    Section,
    Tables,
    TensorRow,
    joined,
    row_anchors,
)
from tensordoc.documents.report.storage import Storage
from tensordoc.documents.report.trainable_rows import TrainableRow, trainable_rows
from tensordoc.documents.report.training import About, Training, describe_about, describe_training, records_triggers
from tensordoc.documents.summary.sentences import Summary, summarise
from tensordoc.errors import TensordocError
from tensordoc.model import Finding, Tensor
from tensordoc.options import Detail, Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.checks.gravity import is_damaged, may_not_load
from tensordoc.verdicts.checks.run import load_warnings
from tensordoc.verdicts.memory.estimate import Memory, estimate_memory
from tensordoc.weights.tiny import read_tiny

if TYPE_CHECKING:
    from tensordoc.documents.report.drawing import Drawing
    from tensordoc.documents.report.ollama_settings import Ollama
    from tensordoc.documents.report.pictures import Pictures
    from tensordoc.verdicts.fit.result import Fit
    from tensordoc.verdicts.memory.budget import Budget
    from tensordoc.verdicts.prompt.render import Prompt
    from tensordoc.verdicts.selection import Selection
    from tensordoc.weights.statistics import BlockMagnitude, Measurements

Path = str | os.PathLike[str]
_DRAWN_KINDS = ("model", "multimodal projector")


class Report(ShownInNotebooks):
    """Made by `tensordoc.describe`. Its documented attributes are what templates receive."""

    page_types: Sequence[str] = ()  # of all the models on its page, in the order in which they get colours
    page_name: str  # its file's name, with as much more as tells it from the other models on its page
    publishable_command = ""  # the budget's, without the folders of this machine

    def __init__(self, checkpoint: Checkpoint, options: Options, bases: Sequence["Report"] = ()) -> None:
        """After this, nothing reads the model's files. What one option needs is imported where it is handled."""
        options.check()
        if options.offsets and not checkpoint.traits.is_file:
            raise TensordocError("a model in memory has no data offsets. Leave out `offsets`.")
        for file in checkpoint.files:
            file.source.check_unchanged()
        self.options = options
        self.original = checkpoint  # for comparing models, and never for showing
        # Of the adapter that a model in memory carries. Its facts are shown as those of a saved adapter are.
        self._attached = checkpoint.attached and Report(checkpoint.attached, Options(redact=options.redact))
        if self._attached:
            checkpoint = checkpoint._replace(attached=self._attached.checkpoint)
        redacted = redaction.redact(checkpoint)
        # The analysis sees only the redacted checkpoint, so no part of it can forget to redact.
        checkpoint = redacted.checkpoint if options.redact else checkpoint
        checkpoint = checkpoint._replace(notes=(*checkpoint.notes, *redacted.notes))
        self.checkpoint: Checkpoint = checkpoint
        self.page_name = checkpoint.files[0].name
        tiny_values, tiny_notes = read_tiny(checkpoint, sparing=not options.stats or bool(options.match))
        self.analysis = analysis = analyse(checkpoint, tiny_values)

        self.kind, self.family = analysis.kind, analysis.family
        self.adapter: Adapter | None = self._attached.adapter if self._attached else analysis.adapter
        self.totals, self.types, self.quantisation = analysis.totals, analysis.types, analysis.quantisation.name
        self.roles, self.components = analysis.roles, analysis.components
        self.hyperparameters = analysis.design.main.hyperparameters
        self.special_tokens = special_tokens(checkpoint, analysis.settings)
        self.warnings = [*checkpoint.warnings, *redacted.warnings, *load_warnings(analysis)]
        self.model_notes = [*checkpoint.notes, *tiny_notes, *analysis.notes]

        loaded = self.totals._replace(bytes=analysis.weight_bytes)
        self.memory = self._estimate_memory(loaded) if analysis.design.is_decoder else None
        self.budget = self._judge_budget(options.budget, loaded) if options.budget else None
        self.selected = analysis.structure
        self.selection = self._select() if options.match else None
        self.magnitudes: list[BlockMagnitude] = []
        self.update_norms: list[BlockMagnitude] = []
        self._measured_facts: list[Fact] = []
        self.measured = self._measure() if options.stats else None
        self.prompt = self._render_prompt() if options.prompt_format else None
        self.fit = self._check_fit(bases) if bases else None

    def to_markdown(self, *, anchors: bool = True, templates: Path | None = None) -> str:
        from tensordoc.render.documents import render_reports

        return render_reports("markdown", [self], anchors=anchors, templates=templates)

    def to_html(self, *, templates: Path | None = None) -> str:
        from tensordoc.render.documents import render_reports

        return render_reports("html", [self], templates=templates)

    def to_text(self, *, width: int = 100, templates: Path | None = None) -> str:
        """What a terminal shows, without colour."""
        from tensordoc.render.documents import render_reports

        return render_reports("text", [self], width=width, templates=templates)

    def to_svg(self, *, templates: Path | None = None) -> str:
        """The diagram alone."""
        from tensordoc.render.documents import render_diagram

        if self.diagram is None:
            raise TensordocError(f"{self.checkpoint.path}: it has no layers of a model to draw. Leave out --svg.")
        return render_diagram(self, templates)

    def to_dict(self, *, arrays: bool = False) -> dict[str, Any]:
        """What `--json` prints. With `arrays`, GGUF arrays are decoded whole, as with `--json-array`."""
        from tensordoc.documents.report import json

        by_module = self.options.group_by == "module"
        nodes = self.diagram.node_of if self.diagram else {}
        groups, tensors = json.of_tensors(self.analysis, self.selected, by_module, self.measured, nodes)
        owner = self._attached or self
        adapter = owner.adapter and json.of_adapter(
            owner.adapter, owner.family, owner.selected, owner.measured, owner.update_norms
        )
        as_they_are = ("ollama", "selection", "special_tokens", "fit", "budget", "warnings")
        return {
            "schema": json.SCHEMA,
            "filename": self.checkpoint.path,
            "format": self.checkpoint.format,
            "endian": self.checkpoint.endian,
            "title": self.title,
            "summary": self.summary,
            **json.of_analysis(self.analysis),
            "metadata": dict(json.of_metadata(self.checkpoint, arrays, self.options.redact)),
            "diagram": self.diagram and self.diagram.to_dict(),
            "groups": groups,
            "tensors": tensors,
            "adapter": adapter,
            "container": self.container and json.of_container(self.container),
            "training": self.training and json.of_training(self.training),
            "memory": self.memory and json.of_memory(self.memory),
            "prompt_format": self.prompt and self.prompt.text,
            "chat": self.prompt and json.plain(self.prompt.chat),
            **{key: json.plain(getattr(self, key)) for key in as_they_are},
            "notes": json.plain(self.model_notes),
        }

    def chapters(self, language: str) -> list[Chapter]:
        """What the report has to show in "markdown" or "html", in order."""
        return chapters_of(self, language)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _in_notebook(self) -> tuple[str, dict[str, Any]]:
        report = self if self.options.detail or self.detail == "summary" else _folded(self)
        return "report", {"report": report, "reports": [report]}

    def __repr__(self) -> str:
        return f"<Report of {self.title!r}: {wording.counted(self.totals.tensors, 'tensor')}>"

    def _estimate_memory(self, loaded: Totals) -> Memory | None:
        design = self.analysis.design
        rule = design.architecture.cache if design.architecture else None
        vocabulary = self.hyperparameters.vocabulary
        memory = estimate_memory(design.settings, rule, design.main.blocks, loaded, self.options, vocabulary)
        self.model_notes += memory.notes if memory else []
        return memory

    def _judge_budget(self, budget: int, loaded: Totals) -> "Budget":
        from tensordoc.verdicts.loaders.llama_cpp import runs_as_generator, server_command
        from tensordoc.verdicts.memory.budget import judge_budget, server_options
        from tensordoc.verdicts.memory.offload import Offload

        offload = self.memory and Offload(self.memory, self.analysis.structure, self.analysis.design.main.stack)
        judged = judge_budget(budget, offload, loaded, self.kind, is_damaged(self.warnings))
        is_runnable = runs_as_generator(self.analysis) and not may_not_load(self.warnings)
        if not offload or judged.system_bytes is None or not is_runnable:
            return judged
        command = server_command(self.checkpoint, server_options(budget, offload), self.options.redact)
        self.publishable_command = command.publishable
        return judged._replace(command=command.pasteable)

    def _select(self) -> "Selection":
        from tensordoc.verdicts.selection import select

        self.selected, selection, notes = select(self.selected, self.checkpoint.tensors, self.options.match)
        self.model_notes += notes
        return selection

    def _measure(self) -> "Measurements":
        from tensordoc.verdicts.checks.zeros import zeroed_matrices
        from tensordoc.weights import statistics
        from tensordoc.weights.measure import measure  # It needs numpy.

        packing = self.analysis.packing
        measured = measure(self.checkpoint, self.selected, packing, self.analysis.adapter, self.options.meter)
        warnings, notes = statistics.findings(self.checkpoint, self.selected, measured, self.analysis.adapter)
        self.warnings += warnings + zeroed_matrices(self.selected, measured.stats, self.kind)
        self.model_notes += notes
        self.magnitudes = statistics.magnitudes(self.selected, measured)
        self.update_norms = statistics.update_norms(self.selected, measured)
        self._measured_facts = [fact("weights_read", statistics.overall(measured, packing.parameters))]
        return measured

    def _render_prompt(self) -> "Prompt":
        from tensordoc.verdicts.prompt.render import render_prompt

        prompt = render_prompt(self.original, redact=self.options.redact)
        self.warnings += prompt.warnings
        self.model_notes += prompt.notes
        return prompt

    def _check_fit(self, bases: Sequence["Report"]) -> "Fit":
        from tensordoc.verdicts.fit.judge import check_fit

        return check_fit(self.analysis, [base.analysis for base in bases])

    # The rest is worked out when an output first asks for it. What only one output needs is imported then too.

    @cached_property
    def title(self) -> str:
        name = (
            self.family.name
            if self.family
            else naming.architecture_title(self.analysis.design, self.analysis.settings)
        )
        return self.options.title or titles.title(self.checkpoint, name, self.kind, self.options.title_from_folder)

    @cached_property
    def _summary(self) -> Summary:
        tags = [tag.text for tag in self.training.tags] if self.training else []
        return summarise(self.analysis, tags, self._attached.analysis if self._attached else None)

    @property
    def summary(self) -> str:
        return f"{self._summary.model} {self._summary.storage}"

    @property
    def summary_of_any_quant(self) -> str:
        return self._summary.model

    @cached_property
    def diagram(self) -> "Drawing | None":
        from tensordoc.documents.diagram.build import draw_model
        from tensordoc.documents.report.drawing import Drawing

        if self.kind not in _DRAWN_KINDS:
            return None
        diagram = draw_model(self.analysis)
        return Drawing(diagram, self.tensors) if diagram else None

    @cached_property
    def architecture_name(self) -> str | None:
        adapter = self.analysis.adapter
        declared = "" if adapter and self.analysis.settings.from_config else self.analysis.settings.architecture
        if not self.family and self.analysis.design.style:
            return f"not declared; its blocks are laid out like {self.analysis.design.style}'s"
        if not self.family or self.family.name == declared:
            return declared or None
        if adapter:
            doubt = "" if self.family.is_confirmed else ", declared to be"
            return f"{adapter.algorithm}{doubt} for {self.family.name}"
        return f"{self.family.name} ({self.family.evidence})" + (f", {declared}" if declared else "")

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.analysis, self.selected)

    @cached_property
    def glance(self) -> list[Fact]:
        found = glance.glance_facts(self.analysis, self.architecture_name, self.outline)
        return found + self._measured_facts + (self.ollama.facts if self.ollama else [])

    @property
    def said(self) -> frozenset[str]:
        """The keys of the facts that the summary gives."""
        return self._summary.said

    @property
    def key_facts(self) -> list[Fact]:
        return glance.key_facts(self.glance, self.analysis, self.said)

    @property
    def brief_facts(self) -> list[Fact]:
        """For a terminal, which has one screen."""
        left_out = {*self.said, "format", "active_parameters", "declared_base"}
        return [fact for fact in self.key_facts + self.adapter_facts if fact.key not in left_out]

    @property
    def progress_cells(self) -> list[str]:
        """Its step, loss and evaluation loss, in the table of a training run."""
        step, *losses = self.checkpoint.progress or (None, None, None)
        cells = ["-" if loss is None else wording.number(loss, 4) for loss in losses]
        return ["-" if step is None else f"{step:,}", *cells]

    @property
    def memory_fact(self) -> Fact | None:
        return glance.memory_fact(self.memory) if self.memory else None

    @property
    def needed_for_budget(self) -> str:
        """For the cell beside whether it fits."""
        needed, limit = self.budget.needed_bytes if self.budget else None, self.options.budget
        return self.memory.rounded(needed, limit) if self.memory else wording.size(needed)

    @property
    def subtitle(self) -> list[str]:
        """What stands under a page's title."""
        keys = ("format", "architecture", "files") if self.architecture_name else ("format", "files")
        return [fact.value for fact in self.glance if fact.key in keys]

    @cached_property
    def figures(self) -> list[Figure]:
        return glance.figures(self.analysis, self.memory)

    @cached_property
    def adapter_facts(self) -> list[Fact]:
        if self._attached:  # Its base is here, so there is nothing to work out about that.
            return [fact for fact in self._attached.adapter_facts if fact.key not in ("base_family", "key_dialect")]
        return glance.adapter_facts(self.checkpoint, self.adapter, self.family) if self.adapter else []

    @cached_property
    def trainable_rows(self) -> list[TrainableRow]:
        trainable = self.analysis.trainable
        return trainable_rows(trainable, self.analysis.structure) if trainable else []

    @cached_property
    def architecture_facts(self) -> list[Fact]:
        return design_facts(self.analysis.design)

    @property
    def architecture_rows(self) -> list[Fact]:
        """Without a bare number of layers, where the summary and the diagram have just given it."""
        is_said = "structure" in self.said and self.diagram and len(self.outline) == 1
        bare = fact("layers", wording.exact(self.hyperparameters.layers))
        return [each for each in self.architecture_facts if not (is_said and each == bare)]

    @cached_property
    def tower_facts(self) -> list[TowerFacts]:
        return tower_facts(self.analysis.design)

    @cached_property
    def outline(self) -> list[str]:
        return glance.outline(self.analysis.structure)

    @cached_property
    def about(self) -> About | None:
        return describe_about(self.checkpoint)

    @cached_property
    def training(self) -> Training | None:
        return describe_training(self.checkpoint)

    @property
    def lacks_trigger_words(self) -> bool:
        return self.kind == "adapter" and not records_triggers(self.checkpoint, self.training)

    @cached_property
    def metadata(self) -> list[MetadataRow]:
        return metadata_rows(self.checkpoint.metadata)

    @cached_property
    def container(self) -> Container | None:
        return describe_container(self.checkpoint)

    @cached_property
    def sidecars(self) -> list[Sidecar]:
        return sidecars(self.checkpoint) + (self.ollama.sidecars if self.ollama else [])

    @cached_property
    def ollama(self) -> "Ollama | None":
        if self.checkpoint.files[0].source.ollama is None:
            return None
        from tensordoc.documents.report.ollama_settings import describe_ollama

        return describe_ollama(self.checkpoint, self.options.redact)

    @cached_property
    def landmarks(self) -> list[Landmark]:
        return [] if self.analysis.has_llama_cpp_names else landmarks(self.selected)  # Those are all standard.

    @property
    def has_conv1d(self) -> bool:
        return bool(self.analysis.inputs_first)

    @cached_property
    def glossary(self) -> list[Definition]:
        return glossary(
            series.name.terms for series in self.selected.series if series.group.component.id != "training_state"
        )

    @cached_property
    def tensors(self) -> list[Tensor]:
        """The selected tensors, in the file's order."""
        if not self.selection:
            return list(self.checkpoint.tensors)
        return self.selected.tensors

    @cached_property
    def _plan(self) -> Plan:
        taken = sum(each.markdown_bytes for each in self.metadata + self.sidecars)
        room = room_for_tables(self.options, taken, self._shows_modules and not self.lists_adapted_tensors)
        return lay_out(self.selected, self.options, room, sort_names=not self.checkpoint.traits.is_ordered)

    @property
    def detail(self) -> Detail:
        return self._plan.detail

    @property
    def is_folded(self) -> bool:
        """Even in full detail, the state of training may be."""
        return self.detail == "folded" or (self.detail == "full" and any(run.groups[1:] for run in self._plan.runs))

    @property
    def _shows_modules(self) -> bool:
        return self.analysis.adapter is not None and self.options.group_by == "block"

    @property
    def lists_adapted_tensors(self) -> bool:
        return self.options.detail == "full" or self.options.stats or bool(self.selection)

    @cached_property
    def notes(self) -> list[Finding]:
        return self.model_notes + self._plan.notes

    @cached_property
    def _tables(self) -> Tables:
        return Tables(
            self.checkpoint,
            self.analysis.structure.groups,
            self.analysis.tiny_values,
            self.analysis.packing.parameters,
            self.measured,
        )

    @property
    def group_anchors(self) -> dict[str, str]:
        return self._tables.group_anchors

    def parts_of(self, module: ModuleRow) -> list[tuple[object, ...]]:
        return self._tables.parts_of(module)

    @cached_property
    def has_sections(self) -> bool:
        return self.detail != "summary" and self.options.group_by == "block"

    @cached_property
    def sections(self) -> list[Section]:
        modules = self.analysis.adapter.modules if self.analysis.adapter else []
        adapted = {tensor.id: module for module in modules for tensor in module.module.parts.values()}
        with_modules = self.has_sections and self._shows_modules
        with_rows = self.has_sections and (not with_modules or self.lists_adapted_tensors)
        found: list[Section] = []
        for component, runs in groupby(self._plan.runs, lambda run: run.groups[0].component):
            own = [
                self._tables.section(run, self.totals.elements, adapted, with_modules, with_rows) for run in runs
            ]
            is_background = component.is_training_state and self.options.detail != "full"
            found += [joined(own, component)] if is_background else own
        return found

    @cached_property
    def modules(self) -> list[ModuleListing]:
        is_wanted = self.options.group_by == "module" and self.detail != "summary"
        return self._tables.listing(self._plan.runs) if is_wanted else []

    @property
    def loose_rows(self) -> list[TensorRow]:
        """Those of `modules` that belong to no module."""
        return [row for module in self.modules if not module.name for row in module.rows]

    @cached_property
    def _rows(self) -> list[TensorRow | ModuleRow]:
        in_sections = [row for section in self.sections for rows in (section.modules, section.rows) for row in rows]
        return [*in_sections, *(row for module in self.modules for row in module.rows)]

    @property
    def row_count(self) -> int:
        return len(self._rows)

    @cached_property
    def _row_anchors(self) -> dict[int, str]:
        return row_anchors(self._rows)

    @cached_property
    def _group_ids(self) -> dict[int | None, str]:
        """By the id of each tensor that is shown."""
        return {tensor.id: group.id for group in self.selected.groups for tensor in group.tensors}

    def anchor_of(self, tensor_id: int | None) -> str:
        """A tensor's row if it has one, or else its group's section, or "" if neither is shown."""
        if tensor_id in self._row_anchors:
            return self._row_anchors[tensor_id]
        anchor = self.group_anchors.get(self._group_ids.get(tensor_id, ""), "")
        return anchor if any(section.anchor == anchor for section in self.sections) else ""

    @cached_property
    def pictures(self) -> "Pictures":
        from tensordoc.documents.report.pictures import draw

        types = self.page_types or [row.name for row in self.types]
        return draw(self.analysis.cells, self.selected, self.analysis.adapter, self._row_anchors, types)


def _folded(report: Report) -> Report:
    """A copy that shows blocks that are alike once. It works out anew whatever it is asked for."""
    folded = copy(report)
    folded.options = report.options._replace(detail="folded")
    for name, member in vars(Report).items():
        if isinstance(member, cached_property):
            vars(folded).pop(name, None)
    return folded


def on_one_page(reports: Sequence[Report]) -> list[Report]:
    """Copies that have different names, and give a type the same colour. The heaviest types get the colours."""
    weights: Counter[str] = Counter()
    for row in (row for report in reports for row in report.types):
        weights[row.name] += row.weights
    copies = list(map(copy, reports))
    for report, name in zip(copies, page_names([report.checkpoint for report in reports]), strict=True):
        report.page_name = name
        report.page_types = [name for name, _ in weights.most_common()]
        vars(report).pop("pictures", None)  # It may have been drawn for another page.
    return copies
