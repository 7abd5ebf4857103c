"""How much detail a report can have and still be published."""

from collections.abc import Iterable
from typing import NamedTuple

from tensordoc import limits
from tensordoc.analysis.structure.groups import Structure
from tensordoc.documents.report import folding
from tensordoc.documents.report.folding import Run
from tensordoc.model import Finding
from tensordoc.options import Detail, Options

_FIXED_BYTES = 20_000  # what any report takes
_LEAST_ROOM = 80_000  # Many models in one document still get a few pages each.
_LEAST_ROW_BYTES, _STATS_ROW_BYTES, _MODULE_ROW_BYTES = 130, 90, 80
_LEAST_NAME_BYTES, _LEAST_LABEL_BYTES = 17, 32
_TYPE_BYTES_PER_BLOCK = 4  # where a row's type varies between blocks
_TINY_VALUES_BYTES = 60
_OTHER_CELLS_BYTES = 90
_HEADER_ROWS = 2  # the headings and the rule under them
_SECTION_BYTES = 300  # what a section takes beside its table
_SECTION_BYTES_PER_NAME_CHARACTER = 6
_MOST_TENSORS_IN_A_MODULE = 6
_LOWERED = {"folded": "blocks that are alike are shown once", "summary": "the tensor tables are left out"}


class Plan(NamedTuple):
    detail: Detail
    runs: list[Run]
    notes: list[Finding]


class Room(NamedTuple):
    bytes: int  # of Markdown, for the tensor tables
    extra_per_row: int  # for columns that not every report has
    modules_only: bool  # an adapter's modules get a row each, and their tensors none


def room_for_tables(options: Options, taken: int, modules_only: bool) -> Room:
    """`taken` is the bytes of the metadata and the configs."""
    extra_per_row = _STATS_ROW_BYTES if options.stats else 0
    if options.group_by == "module":
        extra_per_row += _MODULE_ROW_BYTES
    left = max(options.room, _LEAST_ROOM) - _FIXED_BYTES - taken
    return Room(bytes=left, extra_per_row=extra_per_row, modules_only=modules_only)


def lay_out(structure: Structure, options: Options, room: Room, sort_names: bool) -> Plan:
    """Uses the detail that was asked for. If none was, it uses the most that fits."""
    asked = options.detail
    tensors = sum(len(group.tensors) for group in structure.groups if not group.component.is_training_state)
    least_rows = tensors // _MOST_TENSORS_IN_A_MODULE if room.modules_only else tensors
    if asked == "full" or (not asked and least_rows * _LEAST_ROW_BYTES <= max(room.bytes, 0)):
        runs = folding.unfolded(structure, sort_names) if asked else folding.unfolded_model(structure, sort_names)
        if asked or not runs or _markdown_bytes(runs, room) <= room.bytes:
            return Plan("full", runs, [])
    runs = folding.folded(structure, sort_names)
    if asked:
        return Plan(asked, runs, [])
    detail: Detail = "folded" if _markdown_bytes(runs, room) <= room.bytes else "summary"
    message = f"A full listing would be too long to publish, so {_LOWERED[detail]}."
    if options.suggests_flags:
        message += " --detail full lists every tensor."
    return Plan(detail, runs, [Finding(detail, message)])


def _markdown_bytes(runs: Iterable[Run], room: Room) -> int:
    """Slightly overestimates the size of these sections in Markdown, whose rows are padded to the widest."""
    total = 0
    for run in runs:
        name = max(len(fold.name.encode("utf-8", "replace")) for fold in run.folds)
        label = max(len(fold.label.encode("utf-8", "replace")) for fold in run.folds)
        varying = (
            _TYPE_BYTES_PER_BLOCK * len(run.groups)
            if any(len({t.type for t in f.columns[0]}) > 1 for f in run.folds)
            else 0
        )
        has_tiny = any(fold.first.elements < limits.TINY_BELOW for fold in run.folds)
        values = _TINY_VALUES_BYTES if has_tiny and not room.modules_only else 0
        row = (
            max(name, _LEAST_NAME_BYTES)
            + max(label, _LEAST_LABEL_BYTES)
            + varying
            + values
            + _OTHER_CELLS_BYTES
            + room.extra_per_row
        )
        rows = len({fold.module for fold in run.folds}) if room.modules_only else len(run.folds)
        total += (rows + _HEADER_ROWS) * row + _SECTION_BYTES + _SECTION_BYTES_PER_NAME_CHARACTER * len(run.name)
    return total
