"""What was measured in the weights: adding it up, and saying what is wrong."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tensordoc import wording
from tensordoc.adapters.adapter import Adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Finding
from tensordoc.structure.groups import Structure
from tensordoc.weights.stats import Stats

_MOST_NAMES = 10


class Measurements(NamedTuple):
    stats: Mapping[int, Stats]  # by tensor id
    not_read: Mapping[int, str]  # the reason, by tensor id
    update_norms: Mapping[str, float]  # by LoRA module


class BlockMagnitude(NamedTuple):
    group: str
    title: str
    value: float
    percent: float  # of the largest


def findings(
    checkpoint: Checkpoint, measured: Measurements, adapter: Adapter | None
) -> tuple[list[Finding], list[Finding]]:
    """Warnings and notes."""
    tensors = checkpoint.tensors
    warnings, notes = [], []
    for code, noun in (("nan", "NaN"), ("inf", "infinite values")):
        counts = {
            tensors[n].name: getattr(stats, code) for n, stats in measured.stats.items() if getattr(stats, code)
        }
        if counts:
            names = wording.some([f"{name} ({count:,})" for name, count in counts.items()], _MOST_NAMES)
            message = f"Found {noun} in {names}. Convert, merge or train again, in a wider type if it overflowed."
            warnings.append(Finding(code, message))
    if measured.not_read and not measured.stats:
        warnings.append(
            Finding("nothing_read", "None of the weights could be read, so none was checked. See the notes.")
        )
    empty = [
        tensors[n].name
        for n, stats in measured.stats.items()
        if stats.zeros == tensors[n].elements > 1 and len(tensors[n].shape) > 1
    ]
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
    modules = [each.module for each in adapter.modules] if adapter else []
    if lacking := [
        module.name
        for module in modules
        if module.name not in measured.update_norms and any(t.id in measured.stats for t in module.parts.values())
    ]:
        message = (
            f"No update norm for {wording.counted(len(lacking), 'module')}. It is worked out only for LoRA factors "
            "of a known scale that are both selected and of moderate size."
        )
        notes.append(Finding("no_update_norm", message))
    return warnings, notes


def overall(measured: Measurements) -> str:
    whole = Stats.merge(measured.stats.values())
    counts = f"{whole.nan:,} NaN, {whole.inf:,} infinite, {whole.zeros:,} zero"
    spread = f"from {whole.min:.4g} to {whole.max:.4g}, mean {whole.mean:.4g}, deviation {whole.std:.4g}; "
    unread = f"; {len(measured.not_read):,} not read" if measured.not_read else ""
    return f"{wording.counted(len(measured.stats), 'tensor')}: {spread if whole.finite else ''}{counts}{unread}"


def magnitudes(structure: Structure, measured: Measurements) -> list[BlockMagnitude]:
    """The root mean square of each block's matrices."""

    values = {}
    for group in structure.groups:
        whole = Stats.merge(
            measured.stats[t.id] for t in group.tensors if t.id in measured.stats and len(t.shape) > 1
        )
        if whole.finite:
            values[group.id] = math.hypot(whole.mean, whole.std)
    return _against_largest(values, structure)


def update_norms(structure: Structure, measured: Measurements) -> list[BlockMagnitude]:
    """The Frobenius norm of all of a block's LoRA updates together."""
    norms: dict[str, list[float]] = defaultdict(list)
    for module in structure.modules if measured.update_norms else ():
        if module.name in measured.update_norms:
            norms[module.group.id].append(measured.update_norms[module.name])
    return _against_largest({group: math.hypot(*values) for group, values in norms.items()}, structure)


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
