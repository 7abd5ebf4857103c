"""What was measured in the weights: adding it up, and saying what is wrong."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.structure.groups import Structure
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.stats import Stats

_MOST_NAMES = 10
_MARKER_COMPONENTS = ("training_state", "graph_constants")


class Measurements(NamedTuple):
    stats: Mapping[int, Stats]  # by tensor id
    not_read: Mapping[int, str]  # the reason, by tensor id
    of_scales: Mapping[int, Stats] = {}  # of those that no decoder applied. They are no weights, and never shown.
    warnings: Sequence[Finding] = ()
    notes: Sequence[Finding] = ()


class BlockMagnitude(NamedTuple):
    group: str
    title: str
    value: float
    percent: float  # of the largest


def findings(
    checkpoint: Checkpoint, structure: Structure, measured: Measurements
) -> tuple[list[Finding], list[Finding]]:
    """Returns the warnings, and then the notes."""
    tensors = checkpoint.tensors
    warnings, notes = list(measured.warnings), list(measured.notes)
    checked = _without_markers(structure, measured)
    for code, noun, among in (("nan", "NaN", measured.stats), ("inf", "infinite values", checked)):
        counts = {
            tensors[n].name: getattr(stats, code)
            for n, stats in {**among, **measured.of_scales}.items()
            if getattr(stats, code)
        }
        if counts:
            names = wording.some([f"{name} ({count:,})" for name, count in counts.items()], _MOST_NAMES)
            message = f"Found {noun} in {names}. Convert, merge or train again, in a wider type if it overflowed."
            warnings.append(Finding(code, message))
    if measured.not_read and not measured.stats:
        warnings.append(
            Finding("nothing_read", "None of the weights could be read, so none was checked. See the notes.")
        )
    empty = [tensors[n].name for n, stats in checked.items() if stats.is_all_zero and len(tensors[n].shape) > 1]
    if empty:
        message = (
            f"All zero: {wording.some(empty, _MOST_NAMES)}. In a LoRA this means that the module is untrained."
        )
        notes.append(Finding("all_zero", message))
    by_reason: dict[str, list[str]] = defaultdict(list)
    for tensor_id, reason in measured.not_read.items():
        by_reason[reason].append(tensors[tensor_id].name)
    notes += [
        Finding("not_read", f"Not read, so not checked ({reason}): {wording.some(names, _MOST_NAMES)}.")
        for reason, names in by_reason.items()
    ]
    return warnings, notes


def _without_markers(structure: Structure, measured: Measurements) -> dict[int, Stats]:
    """A mask, a graph's constant and a trainer's best score so far may be infinite by design."""
    markers = {
        tensor.id
        for series in structure.series
        if series.group.component.id in _MARKER_COMPONENTS or series.name.layer == "attention.mask"
        for tensor in series.tensors
    }
    return {tensor_id: stats for tensor_id, stats in measured.stats.items() if tensor_id not in markers}


def overall(measured: Measurements, parameters: Mapping[int, int | None]) -> str:
    """Only the parameters count, if there are any, since one index or step count would set the range."""
    weights = [stats for tensor_id, stats in measured.stats.items() if parameters.get(tensor_id) != 0]
    weights = weights or list(measured.stats.values())
    whole = Stats.merge(weights)
    counts = f"{whole.nan:,} NaN, {whole.inf:,} infinite, {whole.zeros:,} zero"
    spread = f"from {whole.min:.4g} to {whole.max:.4g}, mean {whole.mean:.4g}, deviation {whole.std:.4g}; "
    clauses = [f"{wording.counted(len(weights), 'tensor')}: {spread if whole.finite else ''}{counts}"]
    if others := len(measured.stats) - len(weights):
        clauses.append(f"{others:,} more that are no parameters" if others > 1 else "1 more that is no parameter")
    if measured.not_read:
        clauses.append(f"{len(measured.not_read):,} not read")
    return "; ".join(clauses)


def magnitudes(structure: Structure, measured: Measurements) -> list[BlockMagnitude]:
    """Returns the root mean square of each block's matrices."""

    values = {}
    for group in structure.groups:
        whole = Stats.merge(
            measured.stats[t.id] for t in group.tensors if t.id in measured.stats and len(t.shape) > 1
        )
        if whole.finite:
            values[group.id] = math.hypot(whole.mean, whole.std)
    return _against_largest(values, structure)


def _against_largest(by_group: Mapping[str, float], structure: Structure) -> list[BlockMagnitude]:
    titles = {group.id: group.title for group in structure.groups}
    finite = {group: value for group, value in by_group.items() if math.isfinite(value)}
    largest = max(finite.values(), default=0.0)
    return [
        BlockMagnitude(
            group=group, title=titles[group], value=value, percent=100 * (value / largest) if largest else 0.0
        )
        for group, value in finite.items()
    ]
