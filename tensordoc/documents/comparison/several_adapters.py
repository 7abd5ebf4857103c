"""Several adapters side by side, such as the epochs of one run, with the strength of each."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tensordoc import wording
from tensordoc.documents.report.heat import HeatRow, Scale
from tensordoc.verdicts.difference.changes import error_text
from tensordoc.verdicts.difference.regions import in_sentence

if TYPE_CHECKING:
    from tensordoc.documents.comparison.update_answer import UpdateAnswer


class SeveralAdapters:
    def __init__(self, base_name: str, updates: Mapping[str, "UpdateAnswer"]) -> None:
        """An adapter has a strength and a place in the ranking only if all of its updates were compared."""
        self._base_name = base_name
        self._whole = {name: each.found for name, each in updates.items() if each.found.is_whole}
        self._left_out = [name for name in updates if name not in self._whole]
        first = next(iter(self._whole.values()), None)
        self._norms = {base_name: first.total.norms[0]} if first else {}
        self._norms |= {name: found.total.norms[1] for name, found in self._whole.items()}
        self.names = [base_name, *self._whole]
        self.base_norm = error_text(self._norms[base_name]) if self._whole else "-"

    @property
    def answer(self) -> str:
        norms, sentences = {name: norm for name, norm in self._norms.items() if math.isfinite(norm)}, []
        if broken := [name for name in self._norms if name not in norms]:
            sentences.append(f"NaN or infinity spoils the updates of {wording.some(broken)}.")
        if norms:
            weakest, strongest = (pick(norms, key=norms.__getitem__) for pick in (min, max))
            low, high = error_text(norms[weakest]), error_text(norms[strongest])
            sentences.append(
                f"The strength is {low} in {wording.some(list(norms))}."
                if low == high
                else f"The strength runs from {low} in {weakest} to {high} in {strongest}."
            )
        errors = {name: found.total.relative_error for name, found in self._whole.items()}
        errors = {name: error for name, error in errors.items() if math.isfinite(error)}
        if len(set(map(error_text, errors.values()))) > 1:
            closest, furthest = (pick(errors, key=errors.__getitem__) for pick in (min, max))
            sentences.append(
                f"{closest} is closest to {self._base_name}, with an error of {error_text(errors[closest])}, and "
                f"{furthest} is furthest, with {error_text(errors[furthest])}."
            )
        if self._left_out:
            sentences.append(f"Too few updates of {wording.some(self._left_out)} could be compared for a ranking.")
        return " ".join(sentences)

    def by_block(self) -> tuple[Scale, list[HeatRow]]:
        """Returns a row for each block, with the norm of each adapter's updates in it."""
        squares: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for name, found in self._whole.items():
            for each in found.distances:
                own = squares[in_sentence(each.shown.module.group.title)]
                own[name] += each.overlap.after
                if name == self.names[1]:
                    own[self._base_name] += each.overlap.before
        scale = Scale.of(math.sqrt(square) for own in squares.values() for square in own.values())
        return scale, [
            HeatRow(title, [scale.cell(math.sqrt(own[name]), f"{name}, {title}") for name in self.names])
            for title, own in squares.items()
        ]
