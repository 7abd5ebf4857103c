"""Which of a document's models could be copies of one another, as far as their headers tell."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.identity.stated_names import stated_names
from tensordoc.documents.report.report import Report, page_of

_MOST_GROUPS = 3


class _Build(NamedTuple):
    """A build is what a change of format or of quantisation leaves as it was."""

    parameters: int
    head: int  # A converter may store a tied output matrix, or leave it out.
    traits: dict[str, object]  # only those that are known

    def could_be(self, other: "_Build") -> bool:
        agree = all(other.traits.get(key, value) == value for key, value in self.traits.items())
        return agree and abs(self.parameters - other.parameters) in (0, min(self.head, other.head))


def remark_on_copies(reports: Sequence[Report]) -> str:
    groups: list[dict[str, _Build]] = []
    for report in reports:
        if build := _build_of(report):
            home = next((group for group in groups if all(map(build.could_be, group.values()))), {})
            if not home:
                groups.append(home)
            home[page_of(report).name] = build
    alike = [list(group) for group in groups if len(group) > 1]
    if alike and len(alike[0]) == len(reports):
        return "They may be copies of one another, so they are not added up."
    sentences = [f"{wording.some(names)} may be copies of one another." for names in alike[:_MOST_GROUPS]]
    if more := alike[_MOST_GROUPS:]:
        sentences.append(f"The same holds for {wording.counted(len(more), 'more group')}.")
    return " ".join(sentences)


def _build_of(report: Report) -> _Build | None:
    if not report.totals.parameters or report.totals.partial:
        return None
    figures, family = report.hyperparameters, page_of(report).analysis.family
    traits: dict[str, object] = {
        **stated_names(report.checkpoint),
        "kind": report.kind,
        "family": family and family.name,
        "layers": figures.layers,
        "width": figures.width,
    }
    head = (figures.vocabulary or 0) * (figures.width or 0)
    return _Build(report.totals.parameters, head, {key: value for key, value in traits.items() if value})
