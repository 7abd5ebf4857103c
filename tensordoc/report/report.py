"""Runs the passes over a Checkpoint, and holds everything that any output shows."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tensordoc import wording
from tensordoc.adapters.adapter import describe_adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.checks.run import load_warnings
from tensordoc.errors import TensordocError
from tensordoc.identity import naming, titles
from tensordoc.identity.families import settle_family
from tensordoc.identity.kinds import kind_of
from tensordoc.identity.towers import describe_design
from tensordoc.metadata import redaction
from tensordoc.metadata.settings import Settings
from tensordoc.model import Finding, Tensor
from tensordoc.options import Detail, Options
from tensordoc.report import glance
from tensordoc.report.configuration import Sidecar, sidecars
from tensordoc.report.container import Container, describe_container
from tensordoc.report.contents import Part, parts_of
from tensordoc.report.design import TowerFacts, design_facts, special_tokens, tower_facts
from tensordoc.report.detail import Plan, Room, lay_out
from tensordoc.report.facts import Fact, fact
from tensordoc.report.glance import Figure
from tensordoc.report.glossary import Entry, glossary
from tensordoc.report.json import report_document
from tensordoc.report.landmarks import Landmark, has_conv1d, landmarks
from tensordoc.report.metadata import MetadataRow, metadata_rows
from tensordoc.report.pictures import Pictures, draw
from tensordoc.report.sections import ModuleListing, ModuleRow, Row, Section, Tables, row_anchors
from tensordoc.report.selection import Selection, select
from tensordoc.report.training import About, Training, describe_about, describe_training
from tensordoc.sizes import totals
from tensordoc.sizes.memory import estimate_memory
from tensordoc.sizes.packing import unpack
from tensordoc.sizes.parameters import leave_out_buffers
from tensordoc.structure.grouping import build_structure
from tensordoc.summary.sentences import Summary, summarise
from tensordoc.summary.subject import Subject
from tensordoc.weights import statistics
from tensordoc.weights.statistics import BlockMagnitude, Measurements
from tensordoc.weights.tiny import read_tiny

if TYPE_CHECKING:
    from tensordoc.fit.check import Fit
    from tensordoc.fit.sides import Side
    from tensordoc.prompt.render import Prompt
    from tensordoc.report.drawing import Drawing
    from tensordoc.report.ollama import Ollama

Path = str | os.PathLike[str]
_FIXED_MARKDOWN_BYTES = 20_000
_DRAWN_KINDS = ("model", "multimodal projector")
_LEAST_ROOM = 80_000
_STATS_ROW_BYTES, _MODULE_ROW_BYTES = 90, 80


class Report:
    """Made by `tensordoc.describe`. Its documented attributes are what templates receive."""

    def __init__(self, checkpoint: Checkpoint, options: Options, bases: Sequence["Report"] = ()) -> None:
        options.check()
        self.options = options
        self.original = checkpoint  # for comparing models, and never for showing
        masked, secrets = redaction.mask_secrets(checkpoint)
        self.with_paths = masked if options.redact else checkpoint  # for JSON's metadata alone
        # Every pass sees only the redacted checkpoint, so none can forget to redact.
        self.checkpoint = checkpoint = redaction.cut_paths(masked) if options.redact else checkpoint
        self.warnings = [*checkpoint.warnings, *secrets]
        self.tiny_values, tiny_notes = read_tiny(checkpoint, sparing=not options.stats or bool(options.match))
        notes = [*checkpoint.notes, *tiny_notes]

        self.settings = Settings(self.checkpoint)
        self.special_tokens = special_tokens(self.checkpoint, self.settings)
        self.structure = build_structure(checkpoint, self.settings)
        self.adapter = describe_adapter(self.checkpoint, self.structure, self.tiny_values)
        unpacked = unpack(checkpoint, self.structure, self.tiny_values)
        self.packing = leave_out_buffers(unpacked, self.structure, self.adapter is not None)
        self._cells = totals.tally(self.structure, self.packing)
        self.family, family_notes = settle_family(self.checkpoint, self.structure, self.adapter is not None)
        self.kind = kind_of(checkpoint, self.adapter is not None)
        self.design = describe_design(checkpoint, self.structure, self.settings, self.kind == "model")
        self.warnings += load_warnings(
            checkpoint, self.structure, self.settings, self.design, self.adapter, self.tiny_values
        )
        self.hyperparameters = self.design.main.hyperparameters
        self.totals, expert_notes = totals.totals(
            self._cells, self.structure, self.packing, self.settings, checkpoint.partial, self.kind
        )
        self.types, self.roles, self.components = (
            totals.shares(self._cells, by) for by in ("type", "role", "component")
        )
        self.page_types = [row.name for row in self.types]  # in the order in which they get colours
        self.quantisation = naming.quantisation(checkpoint, self.packing.scheme, self.types)
        loaded = self.totals._replace(bytes=totals.model_bytes(self._cells))
        self.memory = None
        if self.design.generates_text:
            rule = self.design.architecture.cache if self.design.architecture else None
            self.memory = estimate_memory(
                self.settings, rule, self.design.main.blocks, loaded, options, self.hyperparameters.vocabulary
            )
        self.budget = None
        if options.budget:
            from tensordoc.sizes.budget import judge_budget

            self.budget = judge_budget(
                options.budget, self.memory, loaded, self.structure, self.design.main.stack, self.kind
            )
        notes += [
            *self.design.notes,
            *naming.label_notes(checkpoint, self.types, self.totals),
            *self.packing.notes,
            *expert_notes,
            *family_notes,
        ]
        notes += [note for part in (self.adapter, self.memory) if part for note in part.notes]

        self.selected = self.structure
        self.selection: Selection | None = None
        if options.match:
            self.selected, self.selection, selection_notes = select(
                self.structure, checkpoint.tensors, options.match
            )
            notes += selection_notes
        self.measured: Measurements | None = None
        self.magnitudes: list[BlockMagnitude] = []
        self.update_norms: list[BlockMagnitude] = []
        self._measured_facts: list[Fact] = []
        self.model_notes = notes
        if options.stats:
            self._measure()
        self.prompt = self._render_prompt() if options.prompt_format else None
        self.fit = self._check_fit(bases) if bases else None

    def _render_prompt(self) -> "Prompt":
        from tensordoc.prompt.render import render_prompt

        prompt = render_prompt(self.original, redact=self.options.redact)
        self.model_notes += prompt.notes
        return prompt

    def _check_fit(self, bases: Sequence["Report"]) -> "Fit":
        from tensordoc.fit.check import check_fit

        if self.adapter is None:
            raise TensordocError("this is not an adapter, so it has no base to fit. Give the adapter first.")
        return check_fit(self._side(), [base._side() for base in bases])

    def _side(self) -> "Side":
        from tensordoc.fit.sides import Side

        return Side(self.checkpoint, self.structure, self.packing, self.adapter, self.family)

    def _measure(self) -> None:
        from tensordoc.checks.zeros import zeroed_matrices
        from tensordoc.weights.measure import measure  # It needs numpy.

        self.measured = measure(self.checkpoint, self.selected, self.packing, self.adapter, self.options.meter)
        warnings, notes = statistics.findings(self.checkpoint, self.measured, self.adapter)
        self.warnings += warnings + zeroed_matrices(self.selected, self.measured.stats, self.kind)
        self.model_notes += notes
        self.magnitudes = statistics.magnitudes(self.selected, self.measured)
        self.update_norms = statistics.update_norms(self.selected, self.measured)
        self._measured_facts = [fact("weights_read", statistics.overall(self.measured))]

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
        return report_document(self, arrays=arrays)

    def parts(self, language: str) -> list[Part]:
        """What the report has to show in "markdown" or "html", in order."""
        return parts_of(self, language)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __repr__(self) -> str:
        return f"<Report of {self.title!r}: {wording.counted(self.totals.tensors, 'tensor')}>"

    # The rest reads no file, and is worked out when an output first asks for it.

    @cached_property
    def title(self) -> str:
        name = self.family.name if self.family else naming.architecture_title(self.design, self.settings)
        return self.options.title or titles.title(self.checkpoint, name, self.kind, self.options.title_from_folder)

    @cached_property
    def _summary(self) -> Summary:
        return summarise(
            Subject(
                kind=self.kind,
                checkpoint=self.checkpoint,
                structure=self.structure,
                packing=self.packing,
                design=self.design,
                totals=self.totals,
                roles=self.roles,
                quantisation=self.quantisation,
                family=self.family,
                adapter=self.adapter,
                tags=[tag.text for tag in self.training.tags] if self.training else [],
            )
        )

    @property
    def summary(self) -> str:
        return f"{self._summary.model} {self._summary.storage}"

    @property
    def summary_of_any_quant(self) -> str:
        return self._summary.model

    @cached_property
    def diagram(self) -> "Drawing | None":
        from tensordoc.diagram.build import draw_model
        from tensordoc.report.drawing import Drawing

        if self.kind not in _DRAWN_KINDS:
            return None
        in_parallel = self.settings.get("use_parallel_residual") is True
        diagram = draw_model(self.checkpoint, self.structure, self.packing, self.design, in_parallel)
        return Drawing(diagram) if diagram.parts else None

    @cached_property
    def architecture_name(self) -> str | None:
        declared = "" if self.adapter and self.settings.from_config else self.settings.architecture
        if not self.family and self.design.layout:
            return f"not declared; its blocks are laid out like {self.design.layout}'s"
        if not self.family or self.family.name == declared:
            return declared or None
        if self.adapter:
            doubt = "" if self.family.is_confirmed else ", declared to be"
            return f"{self.adapter.algorithm}{doubt} for {self.family.name}"
        return f"{self.family.name} ({self.family.evidence})" + (f", {declared}" if declared else "")

    @property
    def only_type(self) -> str | None:
        """The type of every tensor, where they have but one."""
        return self.types[0].name if len(self.types) == 1 else None

    @property
    def _quantisation_row(self) -> str | None:
        """None where the summary has said all that there is to say."""
        if self.only_type and self.only_type == self.quantisation:
            return None
        return self.quantisation or "unknown"

    @cached_property
    def glance(self) -> list[Fact]:
        found = glance.glance_facts(
            self.checkpoint, self.totals, self.kind, self.architecture_name, self.outline, self._quantisation_row
        )
        return found + self._measured_facts + (self.ollama.facts if self.ollama else [])

    @cached_property
    def figures(self) -> list[Figure]:
        return glance.figures(
            self.checkpoint, self.totals, self.kind, self._quantisation_row, self.adapter, self.family, self.memory
        )

    @cached_property
    def adapter_facts(self) -> list[Fact]:
        return glance.adapter_facts(self.checkpoint, self.adapter, self.family) if self.adapter else []

    @cached_property
    def architecture(self) -> list[Fact]:
        """The facts of the Architecture section. The architecture itself is `settings.architecture`."""
        return design_facts(self.design)

    @cached_property
    def tower_facts(self) -> list[TowerFacts]:
        return tower_facts(self.design)

    @cached_property
    def outline(self) -> list[str]:
        return glance.outline(self.structure)

    @cached_property
    def about(self) -> About | None:
        return describe_about(self.checkpoint)

    @cached_property
    def training(self) -> Training | None:
        return describe_training(self.checkpoint)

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
        from tensordoc.report.ollama import describe_ollama

        return describe_ollama(self.checkpoint, self.options.redact)

    @cached_property
    def landmarks(self) -> list[Landmark]:
        return landmarks(self.selected)

    @property
    def has_conv1d(self) -> bool:
        return not self.checkpoint.traits.innermost_first and has_conv1d(self.structure)

    @cached_property
    def glossary(self) -> list[Entry]:
        return glossary(series.name.terms for series in self.selected.series)

    @cached_property
    def tensors(self) -> list[Tensor]:
        """The selected tensors, in the file's order."""
        if not self.selection:
            return list(self.checkpoint.tensors)
        return self.selected.tensors

    @cached_property
    def _plan(self) -> Plan:
        options = self.options
        whole = max(options.room, _LEAST_ROOM)  # Many models in one document still get a few pages each.
        extra_per_row = _STATS_ROW_BYTES if options.stats else 0
        if options.group_by == "module":
            extra_per_row += _MODULE_ROW_BYTES
        taken = sum(row.markdown_bytes for row in self.metadata) + sum(
            each.markdown_bytes for each in self.sidecars
        )
        room = Room(
            bytes=whole - _FIXED_MARKDOWN_BYTES - taken,
            extra_per_row=extra_per_row,
            modules_only=self._shows_modules and not self.lists_adapted_tensors,
        )
        return lay_out(self.selected, options.detail, room, sort_names=not self.checkpoint.traits.is_ordered)

    @property
    def detail(self) -> Detail:
        return self._plan.detail

    @property
    def _shows_modules(self) -> bool:
        return self.adapter is not None and self.options.group_by == "block"

    @property
    def lists_adapted_tensors(self) -> bool:
        return self.options.detail == "full" or self.options.stats or bool(self.selection)

    @cached_property
    def notes(self) -> list[Finding]:
        return self.model_notes + self._plan.notes

    @cached_property
    def _tables(self) -> Tables:
        return Tables(
            self.checkpoint, self.structure.groups, self.tiny_values, self.packing.parameters, self.measured
        )

    @property
    def group_anchors(self) -> dict[str, str]:
        return self._tables.group_anchors

    @cached_property
    def has_sections(self) -> bool:
        return self.detail != "summary" and self.options.group_by == "block"

    @cached_property
    def sections(self) -> list[Section]:
        modules = self.adapter.modules if self.adapter else []
        adapted = {tensor.id: module for module in modules for tensor in module.module.parts.values()}
        with_modules = self.has_sections and self._shows_modules
        with_rows = self.has_sections and (not with_modules or self.lists_adapted_tensors)
        return [
            self._tables.section(run, self.totals.elements, adapted, with_modules, with_rows)
            for run in self._plan.runs
        ]

    @cached_property
    def modules(self) -> list[ModuleListing]:
        is_wanted = self.options.group_by == "module" and self.detail != "summary"
        return self._tables.listing(self._plan.runs) if is_wanted else []

    @cached_property
    def _rows(self) -> list[Row | ModuleRow]:
        in_sections = [row for section in self.sections for rows in (section.modules, section.rows) for row in rows]
        return [*in_sections, *(row for module in self.modules for row in module.rows)]

    @property
    def row_count(self) -> int:
        return len(self._rows)

    @cached_property
    def _row_anchors(self) -> dict[int, str]:
        return row_anchors(self._rows)

    def anchor_of(self, tensor_id: int | None, group_id: str) -> str:
        """A tensor's row if it has one, or else its group's section, or "" if neither is shown."""
        if tensor_id in self._row_anchors:
            return self._row_anchors[tensor_id]
        anchor = self.group_anchors.get(group_id, "")
        return anchor if any(section.anchor == anchor for section in self.sections) else ""

    @cached_property
    def pictures(self) -> Pictures:
        return draw(self._cells, self.selected, self.adapter, self._row_anchors, self.page_types)


def share_colours(reports: Sequence[Report]) -> None:
    """For reports that go on one page. The types with the most weights get the colours."""
    weights: Counter[str] = Counter()
    for row in (row for report in reports for row in report.types):
        weights[row.name] += row.weights
    for report in reports:
        report.page_types = [name for name, _ in weights.most_common()]
