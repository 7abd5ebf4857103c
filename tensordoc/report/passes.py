"""Runs the passes over a Checkpoint. After them nothing reads the model's files.

What only one option needs is imported where that option is handled.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensordoc.adapters.adapter import describe_adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.checks.run import load_warnings
from tensordoc.errors import TensordocError
from tensordoc.identity import naming
from tensordoc.identity.families import settle_family
from tensordoc.identity.kinds import kind_of
from tensordoc.identity.towers import design_of
from tensordoc.metadata import redaction
from tensordoc.metadata.settings import Settings
from tensordoc.options import Options
from tensordoc.report.facts import Fact, fact
from tensordoc.report.tokens import special_tokens
from tensordoc.sizes import totals
from tensordoc.sizes.memory import estimate_memory
from tensordoc.sizes.packing import unpack
from tensordoc.sizes.parameters import leave_out_buffers
from tensordoc.structure.grouping import build_structure
from tensordoc.weights.tiny import read_tiny

if TYPE_CHECKING:
    from tensordoc.fit.check import Fit
    from tensordoc.fit.sides import Side
    from tensordoc.prompt.render import Prompt
    from tensordoc.report.selection import Selection
    from tensordoc.weights.statistics import BlockMagnitude, Measurements


class Passes:
    def __init__(self, checkpoint: Checkpoint, options: Options, bases: Sequence["Passes"] = ()) -> None:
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
        self.design = design_of(checkpoint, self.structure, self.settings, self.kind == "model")
        self.settings = self.design.settings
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
            from tensordoc.report.selection import select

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

    def _check_fit(self, bases: Sequence["Passes"]) -> "Fit":
        from tensordoc.fit.check import check_fit

        if self.adapter is None:
            raise TensordocError("this is not an adapter, so it has no base to fit. Give the adapter first.")
        return check_fit(self._side(), [base._side() for base in bases])

    def _side(self) -> "Side":
        from tensordoc.fit.sides import Side

        return Side(
            checkpoint=self.checkpoint,
            structure=self.structure,
            packing=self.packing,
            adapter=self.adapter,
            family=self.family,
        )

    def _measure(self) -> None:
        from tensordoc.checks.zeros import zeroed_matrices
        from tensordoc.weights import statistics
        from tensordoc.weights.measure import measure  # It needs numpy.

        self.measured = measure(self.checkpoint, self.selected, self.packing, self.adapter, self.options.meter)
        warnings, notes = statistics.findings(self.checkpoint, self.selected, self.measured, self.adapter)
        self.warnings += warnings + zeroed_matrices(self.selected, self.measured.stats, self.kind)
        self.model_notes += notes
        self.magnitudes = statistics.magnitudes(self.selected, self.measured)
        self.update_norms = statistics.update_norms(self.selected, self.measured)
        self._measured_facts = [fact("weights_read", statistics.overall(self.measured, self.packing.parameters))]
