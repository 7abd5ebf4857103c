"""Several models, each against one base: a publisher's quants, or the checkpoints of a training run."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tensordoc import wording
from tensordoc.documents.comparison.comparison import Comparison
from tensordoc.documents.comparison.model_names import distinct_names, shortened
from tensordoc.documents.comparison.several_adapters import SeveralAdapters
from tensordoc.documents.report.heat import LEAST_DARKEST_ERROR, HeatRow, Scale
from tensordoc.documents.report.report import Report, examination_of
from tensordoc.model import Finding
from tensordoc.verdicts.difference.changes import error_text
from tensordoc.verdicts.difference.regions import mean_error, place

if TYPE_CHECKING:
    from tensordoc.render.environment import Language

_FIGURES = 3
_FAILURES = {"different": "{} {} not {}.", "unknown": "Whether {} {} {} cannot be told."}
LEAST_SHARE = 0.9  # A mean is ranked only if it covers this much of what the widest comparison does.


class Contender(NamedTuple):
    mark: str  # 1, 2, 3
    name: str
    diff: Comparison
    mean_error: float | None

    @property
    def report(self) -> Report:
        return self.diff.after

    @property
    def share_compared(self) -> float:
        return self.diff.judged.compared if self.diff.judged else 0.0

    @property
    def summary(self) -> str:
        diff = self.diff
        return diff.answer if diff.has_values else diff.verdict

    @property
    def figures(self) -> list[str]:
        """Returns identical pairs, the mean error and the worst error, or else the figures of an adapter."""
        diff = self.diff
        if diff.updates:
            return diff.updates.figures
        if self.mean_error is None:
            return ["-"] * _FIGURES if diff.has_values else []
        identical = f"{diff.identical:,} of {len(diff.pairing.pairs):,}"
        worst = (diff.worst_values or diff.distances)[0].describe()
        return [identical, error_text(self.mean_error), worst]


class BaseRow(NamedTuple):
    """This holds what a table shows for the base, under the names that an Entry has."""

    name: str
    report: Report
    figures: list[str]
    mark: str = "Base"
    summary: str = ""


class ByBlock(NamedTuple):
    scale: Scale
    rows: list[HeatRow]  # one for each block of the base, with a cell for each model


class Several:
    def __init__(self, comparisons: Sequence[Comparison]) -> None:
        """Each comparison has the base as its first model."""
        self.base, self.has_values = comparisons[0].before, comparisons[0].has_values
        reports = [self.base, *(diff.after for diff in comparisons)]
        self.base_name, *names = distinct_names(reports, ["base", *map(str, range(1, len(reports)))])
        self.entries = [
            Contender(mark=str(number), name=name, diff=diff, mean_error=mean_error(diff.charted))
            for number, (name, diff) in enumerate(zip(names, comparisons, strict=True), start=1)
        ]
        self.adapters = None
        if updates := {entry.name: entry.diff.updates for entry in self.entries if entry.diff.updates}:
            self.adapters = SeveralAdapters(self.base_name, updates)
            # What is no adapter has no update to set beside the others.
            self.entries = [entry._replace(mean_error=None) for entry in self.entries]

    def render(self, language: "Language", **settings: Any) -> str:
        from tensordoc.render.documents import render_document  # JSON needs no Jinja.

        return render_document(language, "several", {"several": self}, **settings)

    @property
    def rows(self) -> list[BaseRow | Contender]:
        figures = [self.adapters.base_norm, "", ""] if self.adapters else [""] * len(self.columns)
        return [BaseRow(self.base_name, self.base, figures), *self.entries]

    @property
    def columns(self) -> list[str]:
        """A heading that begins with > is that of a column of numbers."""
        if self.adapters:
            return [">Strength", ">Cosine", ">Error"]
        return [">Identical", ">Mean error", ">Worst"] if self.has_values else []

    @property
    def caption(self) -> tuple[str, str]:
        """Returns the title of the table by block, and what its figures are."""
        if self.adapters:
            return "Strength by block", "An adapter's strength is the Frobenius norm of its scaled updates."
        return (
            "Error by block",
            "A tensor's error is the norm of its change over its norm in the base. "
            "Means count each tensor by its size.",
        )

    @property
    def headings(self) -> list[str]:
        """Each heading is a model's name without what all the names begin and end with, as in Q8_0 and Q4_K_M."""
        return shortened(self.adapters.names if self.adapters else [entry.name for entry in self.entries])

    @property
    def answer(self) -> str:
        if not self.has_values:
            different = sum(not entry.diff.is_same for entry in self.entries)
            count = len(self.entries)
            return f"The headers differ from the base's in {different} of {count} models. No values were compared."
        return " ".join([*self._verdicts(), self.adapters.answer if self.adapters else self._ranking()]).strip()

    def _verdicts(self) -> Iterator[str]:
        failed = [entry for entry in self.entries if not entry.diff.is_verified]
        if not failed:
            yield f"{'Both' if len(self.entries) == 2 else f'All {len(self.entries)}'} are {self._expected}."
        for relation, words in _FAILURES.items():
            names = [entry.name for entry in failed if entry.diff.relation == relation]
            if names:
                yield words.format(wording.some(names), "are" if names[1:] else "is", self._expected)

    @property
    def _expected(self) -> str:
        return "the base with the adapter merged" if self.entries[0].diff.merge else "the base model"

    def _ranking(self) -> str:
        sentences = []
        measured = [entry for entry in self.entries if entry.mean_error is not None]
        widest = max(entry.share_compared for entry in self.entries)
        partial = [entry for entry in self.entries if entry.share_compared < LEAST_SHARE * widest]
        sound = [entry for entry in measured if entry not in partial and math.isfinite(entry.mean_error or 0)]
        sound.sort(key=lambda entry: entry.mean_error or 0)
        if len({entry.mean_error for entry in sound}) > 1:
            closest, furthest = sound[0], sound[-1]
            goal = "that" if closest.diff.merge else "the base"
            sentences.append(
                f"{closest.name} is closest to {goal}, with a mean error of {closest.figures[1]}, and "
                f"{furthest.name} is furthest, with {furthest.figures[1]}."
            )
        if partial:
            names = wording.some([entry.name for entry in partial])
            sentences.append(f"Too little of {names} could be compared for a place in the ranking.")
        return " ".join(sentences)

    @cached_property
    def by_block(self) -> ByBlock:
        if self.adapters:
            return ByBlock(*self.adapters.by_block())
        structure = examination_of(self.base).analysis.structure
        errors: list[dict[str, float | None]] = []
        for entry in self.entries:
            regions = defaultdict(list)
            for each in place(entry.diff.charted, structure, of_before=True):
                regions[each.region].append(each.distance)
            errors.append({region: mean_error(distances) for region, distances in regions.items()})
        scale = Scale.of((error for column in errors for error in column.values()), LEAST_DARKEST_ERROR)
        everything = [distance for entry in self.entries for distance in entry.diff.charted]
        rows = []
        for region in dict.fromkeys(each.region for each in place(everything, structure, of_before=True)):
            title = region.strip("`").removeprefix("the ")
            cells = [
                None if (error := column.get(region)) is None else scale.cell(error, f"{entry.name}, {title}")
                for entry, column in zip(self.entries, errors, strict=True)
            ]
            rows.append(HeatRow(title, cells))
        return ByBlock(scale, rows if any(entry.diff.different_values for entry in self.entries) else [])

    @property
    def warnings(self) -> list[Finding]:
        own = [[*entry.diff.after.warnings, *entry.diff.own_warnings] for entry in self.entries]
        of_base = [each._replace(message=f"{self.base_name}: {each.message}") for each in self.base.warnings]
        return of_base + self._once_each(own)

    @property
    def notes(self) -> list[Finding]:
        return self._once_each([entry.diff.notes for entry in self.entries])

    def _once_each(self, findings: Sequence[Sequence[Finding]]) -> list[Finding]:
        """Merges equal findings. One that only some models have begins with their names."""
        owners = defaultdict(list)
        for entry, own in zip(self.entries, findings, strict=True):
            for finding in dict.fromkeys(own):
                owners[finding].append(entry.name)
        return [
            finding
            if len(names) == len(self.entries)
            else finding._replace(message=f"{wording.some(names, len(names))}: {finding.message}")
            for finding, names in owners.items()
        ]
