"""What a comparison says of two adapters' updates. Names of layers stand between backticks."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from tensordoc import wording
from tensordoc.documents.report.heat import Heat, Spot, heat_of
from tensordoc.documents.report.json import plain
from tensordoc.documents.report.update_rows import located, place_of, spot_of
from tensordoc.model import Finding
from tensordoc.options import Meter
from tensordoc.verdicts.difference.changes import error_text
from tensordoc.verdicts.difference.difference import Difference
from tensordoc.verdicts.difference.update_difference import UpdateDifference, UpdateDistance, difference_of_updates
from tensordoc.verdicts.strength import by_reason
from tensordoc.weights.spectra import Overlap

_MOST_ROWS = 10


def compare_updates(diff: Difference, meter: Meter | None) -> "UpdateAnswer | None":
    """Returns None where neither has updates, as with two learned prompts."""
    found = difference_of_updates(diff, meter)
    return UpdateAnswer(diff, found) if found.distances or found.not_compared else None


class UpdateAnswer:
    headings = ("Layer", "In", ">A", ">B", ">Distance", ">Cosine")
    caption = "A and B are the Frobenius norms of the scaled updates, and the distance is that of B - A."

    def __init__(self, diff: Difference, found: UpdateDifference) -> None:
        self._diff, self.found = diff, found
        self._places = sorted(((_spot(each), each) for each in found.distances), key=lambda p: p[0].worst_first())

    @cached_property
    def heat(self) -> Heat:
        return heat_of(list(map(_spot, self.found.distances)))

    @property
    def rows(self) -> list[list[str]]:
        changed = (each for each in self._places[:_MOST_ROWS] if not each[1].is_same)
        return [[spot.layer, place_of(spot), *_cells(spot, each)] for spot, each in changed]

    @property
    def all_rows(self) -> list[list[str]]:
        """Each begins with its module's whole name, to which the map's cells lead."""
        return [[spot.name, *_cells(spot, each)] for spot, each in self._places]

    @property
    def figures(self) -> list[str]:
        """Returns B's strength, the cosine and the error, for a table of several adapters."""
        total = self.found.total
        if not self.found.is_whole:
            return ["-"] * 3
        return [error_text(total.norms[1]), _cosine(total), error_text(total.relative_error)]

    def details(self) -> Iterator[str]:
        """Yields the sentences that follow the verdict."""
        found, total = self.found, self.found.total
        before, after = total.norms
        if not found.distances:
            yield "Their updates cannot be compared, so this is of the stored tensors."
        elif not math.isfinite(before + after) or all(each.is_same for each in found.distances):
            return
        elif not (before and after):
            zero, other = "BA" if before else "AB"
            yield f"{zero}'s updates are zero, and {other}'s have a norm of {error_text(before or after)}."
        elif found.multiple is None:
            yield (
                f"The error is {error_text(total.relative_error)} and the cosine {_cosine(total)}. "
                f"B is {error_text(after / before, 4)} times as strong as A."
            )
            if found.distances[1:]:
                yield f"They are furthest apart in {located(self._places[0][0])}."
        lacking = sum(not each.after for each in found.distances), sum(not each.before for each in found.distances)
        for letter, count in zip("AB", lacking, strict=True):
            if count:
                yield f"Only {letter} has {wording.counted(count, 'module')}."

    @property
    def notes(self) -> Iterator[Finding]:
        for reason, names in by_reason(self.found.not_compared) if not self._diff.is_same else ():
            yield Finding("not_compared", f"The update of {names} is not compared: {reason}.")

    def to_dict(self) -> dict[str, Any]:
        found = self.found
        total = _figures(found.total)
        if not found.distances:
            total = dict.fromkeys(total)
        modules = {
            spot.name: {"before": each.before and each.before.name, "after": each.after and each.after.name}
            | _figures(each.overlap)
            for spot, each in self._places
        }
        return total | {"modules": modules, "not_compared": found.not_compared}


def _spot(distance: UpdateDistance) -> Spot:
    """Rounding is not painted as a difference."""
    return spot_of(distance.shown, 0.0 if distance.is_same else math.sqrt(distance.overlap.change))


def _cells(spot: Spot, distance: UpdateDistance) -> list[str]:
    norms = zip(distance.overlap.norms, (distance.before, distance.after), strict=True)
    return [
        *(error_text(norm) if own else "absent" for norm, own in norms),
        error_text(spot.value),
        _cosine(distance.overlap),
    ]


def _cosine(overlap: Overlap) -> str:
    return "-" if overlap.cosine is None else wording.number(overlap.cosine, 4)


def _figures(overlap: Overlap) -> dict[str, Any]:
    keys = ("relative_error", "cosine_similarity", "norm_before", "norm_after")
    return dict(zip(keys, plain((overlap.relative_error, overlap.cosine, *overlap.norms)), strict=True))
