"""How much an adapter changes its model: the size and the rank of each update, and of them all."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.groups import Structure
from tensordoc.model import Finding
from tensordoc.options import Meter
from tensordoc.verdicts.base_updates import BaseUpdate, pair_with_base
from tensordoc.weights.module_updates import NEEDS_BASE, UpdateLabel, other_tensors, updates_of
from tensordoc.weights.spectra import size_of, squared_norm

_UNTRAINED_DORA = 1e-6  # Its first magnitudes are the base's own norms, rounded to float32.


class MeasuredUpdate(NamedTuple):
    update: UpdateLabel
    norm: float
    effective_rank: int | None
    base_norm: float | None  # of the weights that it targets

    @property
    def relative_norm(self) -> float | None:
        return self.norm / self.base_norm if self.base_norm else None

    @property
    def is_zero(self) -> bool:
        return self.norm <= (_UNTRAINED_DORA * (self.base_norm or 0) if self.update.has_magnitudes else 0)


class Strength(NamedTuple):
    """A figure for the whole is None unless every update has its share in it."""

    measured: list[MeasuredUpdate]
    unknown: dict[str, str]  # why, by the update's name
    without_base: dict[str, str]  # why an update that was measured is not set beside the base
    others: list[str]  # the tensors that are in no update
    is_selection: bool

    @property
    def is_whole(self) -> bool:
        return bool(self.measured) and not self.unknown

    @property
    def norm(self) -> float | None:
        return norm_of(self.measured) if self.is_whole else None

    @property
    def effective_rank(self) -> int | None:
        ranks = [each.effective_rank for each in self.measured]
        return max(filter(None, ranks), default=0) if self.is_whole and None not in ranks else None

    @property
    def relative_norm(self) -> float | None:
        return relative_norm_of(self.measured) if self.is_whole else None

    @property
    def is_zero(self) -> bool:
        return self.is_whole and all(each.is_zero for each in self.measured)

    @property
    def changes_nothing(self) -> bool:
        return self.is_zero and not (self.others or self.is_selection)

    @property
    def norms_by_group(self) -> dict[str, float]:
        groups = defaultdict(list)
        for each in self.measured:
            groups[each.update.module.group.id].append(each)
        return {group: norm for group, own in groups.items() if math.isfinite(norm := norm_of(own))}

    @property
    def notes(self) -> Iterator[Finding]:
        if self.changes_nothing:
            advice = "It was saved before it was trained, or its weights got no gradients."
            yield Finding("empty_adapter", f"This adapter changes nothing: every update is zero. {advice}")
        for reason, names in by_reason(self.unknown):
            advice = " Add --base." if reason == NEEDS_BASE else ""
            yield Finding("no_update_norm", f"The update of {names} is unknown: {reason}.{advice}")
        for reason, names in by_reason(self.without_base):
            yield Finding("no_update_norm", f"The update of {names} is not set beside the base: {reason}.")


def by_reason(reasons: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yields each reason, with words for the modules that have it."""
    for reason in dict.fromkeys(reasons.values()):
        names = [wording.shorten(name, 200) for name, own in reasons.items() if own == reason]
        yield reason, wording.some(names) if len(names) < 3 else wording.counted(len(names), "module")


def norm_of(updates: Iterable[MeasuredUpdate]) -> float:
    return math.hypot(*(each.norm for each in updates))


def relative_norm_of(updates: Sequence[MeasuredUpdate]) -> float | None:
    norms = [each.base_norm for each in updates]
    base = 0 if None in norms else math.hypot(*filter(None, norms))
    return norm_of(updates) / base if base else None


def measure_strength(
    adapter: Analysis, selected: Structure, bases: Sequence[Analysis], meter: Meter | None
) -> Strength:
    everything = updates_of(adapter)
    updates = [update for update in everything if update.module.name in selected.module_names]
    paired = pair_with_base(adapter, updates, bases) if bases else {}
    work = {update.name: update.bytes + _base_bytes(paired.get(update.name)) for update in updates}
    is_remote = any(model.checkpoint.files[0].source.remote for model in (adapter, *bases))
    advance = meter(sum(work.values()), is_remote) if meter and updates else lambda _: None
    others = [tensor.name for tensor in other_tensors(adapter, everything)]
    strength = Strength([], {}, {}, others, is_selection=len(updates) < len(everything))
    for update in updates:
        place = paired.get(update.name)
        matrix = place.change if isinstance(place, BaseUpdate) else update.matrix()
        if isinstance(matrix, str):
            strength.unknown[update.name] = place if matrix == NEEDS_BASE and isinstance(place, str) else matrix
        else:
            base_norm = math.sqrt(squared_norm(place.weights)) if isinstance(place, BaseUpdate) else None
            strength.measured.append(MeasuredUpdate(update.label, *size_of(matrix), base_norm))
            if isinstance(place, str):
                strength.without_base[update.name] = place
        advance(work[update.name])
    return strength


def _base_bytes(place: BaseUpdate | str | None) -> int:
    return sum(addition.tensor.bytes for addition in place.additions) if isinstance(place, BaseUpdate) else 0
