"""The comparison of two models: everything that `tensordoc diff` shows."""

import math
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tensordoc import wording
from tensordoc.documents.comparison.answer import answer_of_headers, counts_of, sentence, sentences_of_values
from tensordoc.documents.comparison.diff_json import of_difference
from tensordoc.documents.comparison.model_names import distinct_names
from tensordoc.documents.comparison.name_map import NameRow, map_of_names
from tensordoc.documents.comparison.notes import notes_of, warnings_of
from tensordoc.documents.report.heat import LEAST_DARKEST_ERROR, Heat, Spot, heat_of
from tensordoc.documents.report.json import plain
from tensordoc.documents.report.notebook import ShownInNotebooks
from tensordoc.documents.report.report import Path, Report, report_of
from tensordoc.model import Finding
from tensordoc.numbering import fold_names, pattern_of
from tensordoc.verdicts.difference.changes import Distance, error_text
from tensordoc.verdicts.difference.difference import Difference, Request
from tensordoc.verdicts.examination import Examination

if TYPE_CHECKING:
    from tensordoc.documents.comparison.update_answer import UpdateAnswer
    from tensordoc.render.environment import Language
    from tensordoc.verdicts.difference.verdict import Verdict


class LayerDistance(NamedTuple):
    name: str
    tensors: int
    mean_error: float
    worst: Distance

    @property
    def mean_text(self) -> str:
        return error_text(self.mean_error) if math.isfinite(self.mean_error) else self.worst.describe()


class Comparison(Difference, ShownInNotebooks):
    def __init__(self, before: Examination, after: Examination, request: Request) -> None:
        super().__init__(before, after, request)
        self.updates: UpdateAnswer | None = None
        self.judged: Verdict | None = None
        if self.values:  # Headers need no numpy.
            from tensordoc.documents.comparison import update_answer
            from tensordoc.verdicts.difference import verdict

            if before.analysis.adapter and after.analysis.adapter:
                self.updates = update_answer.compare_updates(self, request.meter)
            self.judged = verdict.Verdict(self, self.values.sides, self.updates.found if self.updates else None)

    @property
    def relation(self) -> str | None:
        """Returns "same", "equivalent", "different" or "unknown", or None if no values were read."""
        return self.judged.relation if self.judged else None

    @property
    def is_verified(self) -> bool:
        return bool(self.judged and self.judged.holds)

    @property
    def shows_updates(self) -> bool:
        """One update has many factorings, so the errors of the stored factors would only mislead."""
        return bool(self.updates and self.updates.found.distances) and not self.is_same

    @cached_property
    def reports(self) -> list[Report]:
        return [report_of(model) for model in self.models]

    @property
    def before(self) -> Report:
        return self.reports[0]

    @property
    def after(self) -> Report:
        return self.reports[1]

    @property
    def verdict(self) -> str:
        return self._sentences[0] if self.judged else counts_of(self)

    def to_markdown(self, *, anchors: bool = True, templates: Path | None = None) -> str:
        return self.render("markdown", anchors=anchors, templates=templates)

    def to_html(self, *, templates: Path | None = None) -> str:
        return self.render("html", templates=templates)

    def to_text(self, *, width: int = 100, templates: Path | None = None) -> str:
        return self.render("text", width=width, templates=templates)

    def to_dict(self) -> dict[str, Any]:
        words = {"answer": self.answer, "warnings": plain(self.warnings), "notes": plain(self.notes)}
        updates = {"updates": self.updates and self.updates.to_dict()}
        return of_difference(self) | self._verdict_as_dict() | updates | words

    def _verdict_as_dict(self) -> dict[str, Any]:
        figures = ("relation", "relative_error", "compared", "merged_strength")
        if self.judged is None:
            return dict.fromkeys((*figures, "causes"))
        causes = [
            {"code": cause.code, "names": list(cause.names), "message": sentence(cause.clause)}
            for cause in self.judged.causes
        ]
        return {key: plain(getattr(self.judged, key)) for key in figures} | {"causes": causes}

    def render(self, language: "Language", **settings: Any) -> str:
        from tensordoc.render.documents import render_document  # JSON needs no Jinja.

        return render_document(language, "diff", {"diff": self}, **settings)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _in_notebook(self) -> tuple[str, dict[str, Any]]:
        return "diff", {"diff": self}

    @property
    def names(self) -> list[str]:
        return distinct_names(self.reports, "AB")

    @cached_property
    def answer(self) -> str:
        return " ".join(self._sentences)

    @cached_property
    def _sentences(self) -> list[str]:
        if self.judged is None:
            return [answer_of_headers(self)]
        sentences = list(sentences_of_values(self, self.judged, self.shows_updates))
        return [*sentences, *self.updates.details()] if self.updates and not self.judged.holds else sentences

    @cached_property
    def own_warnings(self) -> list[Finding]:
        return list(warnings_of(self))

    @cached_property
    def warnings(self) -> list[Finding]:
        return self.own_warnings + [
            warning._replace(message=f"{letter}: {warning.message}")
            for letter, report in zip("AB", self.reports, strict=True)
            for warning in report.warnings
        ]

    @cached_property
    def notes(self) -> list[Finding]:
        # Factors of two ranks cannot be compared as tensors, which is no gap once their updates have been.
        own = [note for note in notes_of(self) if not (self.shows_updates and note.code == "not_compared")]
        return [*(self.updates.notes if self.updates else ()), *own]

    @cached_property
    def name_map(self) -> list[NameRow]:
        return map_of_names(self.pairing.pairs)

    @cached_property
    def heat(self) -> Heat:
        """Rounding is not painted as a difference."""
        spots = [
            Spot(
                group, meaning, layer, each.pair.after_name, each.error * (not each.is_unchanged), each.describe(2)
            )
            for each, group, meaning, layer, *_ in self.placed
            if each.pair not in self.buffers_set_aside
        ]
        return heat_of(spots, LEAST_DARKEST_ERROR)

    @cached_property
    def worst_values(self) -> list[Distance]:
        """Returns the differing tensors as documents list them: worst first, but weights before buffers."""
        return sorted(self.different_values, key=lambda distance: distance.pair in self.buffers_set_aside)

    @property
    def value_rows(self) -> list[list[str]]:
        """Returns a row for every pair that was compared, with the worst first."""
        unchanged = (each for each in self.distances if each.is_unchanged)
        return [
            [
                each.pair.after_name,
                each.pair.before.type,
                each.pair.after.type,
                each.describe(),
                wording.number(each.cosine),
            ]
            for each in (*self.worst_values, *unchanged)
        ]

    @cached_property
    def layer_distances(self) -> list[LayerDistance]:
        """Returns the differing tensors by kind of layer, worst first."""
        layers: dict[str, list[Distance]] = defaultdict(list)
        for distance in self.worst_values:
            layers[pattern_of(distance.pair.after.name)].append(distance)
        return [
            LayerDistance(
                name=fold_names([distance.pair.after.name for distance in members]),
                tensors=len(members),
                mean_error=sum(distance.error for distance in members) / len(members),
                worst=members[0],
            )
            for members in layers.values()
        ]
