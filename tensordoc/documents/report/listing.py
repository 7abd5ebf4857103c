"""A report's tensor tables, and the anchors that lead into them."""

from functools import cached_property
from itertools import groupby

from tensordoc.documents.report.detail import lay_out, room_for_tables
from tensordoc.documents.report.sections import (
    ModuleListing,
    ModuleRow,
    Section,
    Tables,
    TensorRow,
    joined,
    row_anchors,
)
from tensordoc.verdicts.examination import Examination


class Listing:
    def __init__(self, model: Examination, taken_bytes: int) -> None:
        """`taken_bytes` are those of the metadata and the configs, which leave less room for the tables."""
        self._model, self._options, analysis = model, model.options, model.analysis
        self._shows_modules = analysis.adapter is not None and model.options.group_by == "block"
        self.lists_adapted_tensors = model.options.detail == "full" or model.options.stats or bool(model.selection)
        room = room_for_tables(model.options, taken_bytes, self._shows_modules and not self.lists_adapted_tensors)
        self._plan = lay_out(model.selected, model.options, room, sort_names=not model.checkpoint.traits.is_ordered)
        self.detail, self.notes = self._plan.detail, self._plan.notes
        self._tables = Tables(
            model.checkpoint,
            analysis.structure.groups,
            analysis.tiny_values,
            analysis.packing.parameters,
            model.measured,
        )

    @property
    def is_folded(self) -> bool:
        """Even in full detail, the state of training may be folded."""
        return self.detail == "folded" or (self.detail == "full" and any(run.groups[1:] for run in self._plan.runs))

    @property
    def group_anchors(self) -> dict[str, str]:
        return self._tables.group_anchors

    def parts_of(self, module: ModuleRow) -> list[tuple[object, ...]]:
        return self._tables.parts_of(module)

    @cached_property
    def has_sections(self) -> bool:
        return self.detail != "summary" and self._options.group_by == "block"

    @cached_property
    def sections(self) -> list[Section]:
        modules = self._model.analysis.adapter.modules if self._model.analysis.adapter else []
        adapted = {tensor.id: module for module in modules for tensor in module.module.parts.values()}
        with_modules = self.has_sections and self._shows_modules
        with_rows = self.has_sections and (not with_modules or self.lists_adapted_tensors)
        found: list[Section] = []
        for component, runs in groupby(self._plan.runs, lambda run: run.groups[0].component):
            own = [
                self._tables.section(run, self._model.analysis.totals.elements, adapted, with_modules, with_rows)
                for run in runs
            ]
            is_background = component.is_training_state and self._options.detail != "full"
            found += [joined(own, component)] if is_background else own
        return found

    @cached_property
    def modules(self) -> list[ModuleListing]:
        is_wanted = self._options.group_by == "module" and self.detail != "summary"
        return self._tables.listing(self._plan.runs) if is_wanted else []

    @property
    def loose_rows(self) -> list[TensorRow]:
        """Returns the rows of the tensors that belong to no module."""
        return [row for module in self.modules if not module.name for row in module.rows]

    @cached_property
    def _rows(self) -> list[TensorRow | ModuleRow]:
        in_sections = [row for section in self.sections for rows in (section.modules, section.rows) for row in rows]
        return [*in_sections, *(row for module in self.modules for row in module.rows)]

    @property
    def row_count(self) -> int:
        return len(self._rows)

    @cached_property
    def row_anchors(self) -> dict[int, str]:
        return row_anchors(self._rows)

    @cached_property
    def _group_ids(self) -> dict[int | None, str]:
        """Maps the id of each tensor that is shown to the id of its group."""
        return {tensor.id: group.id for group in self._model.selected.groups for tensor in group.tensors}

    def anchor_of(self, tensor_id: int | None) -> str:
        """Returns the anchor of a tensor's row, or else of its group's section, or "" if neither is shown."""
        if tensor_id in self.row_anchors:
            return self.row_anchors[tensor_id]
        anchor = self.group_anchors.get(self._group_ids.get(tensor_id, ""), "")
        return anchor if any(section.anchor == anchor for section in self.sections) else ""
