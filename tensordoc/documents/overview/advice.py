"""Which of a model's quants to take for a budget. A card chooses by the same rule."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.documents.card.choice import largest_that_fits
from tensordoc.documents.card.entries import CardEntry, entry_of
from tensordoc.documents.card.siblings import by_model
from tensordoc.documents.report.report import Report, examination_of, page_of


class Advice(NamedTuple):
    quants: list[Report]  # of one model
    verdict: str
    remarks: str = ""
    report: Report | None = None  # of the file that the verdict names


def advise(reports: Sequence[Report]) -> list[Advice]:
    """There is advice for each model that has several quants, if a budget was given."""
    budget = examination_of(reports[0]).options.budget
    if not budget:
        return []
    entries = [entry_of(report, page_of(report).name, "") for report in reports if report.kind == "model"]
    entries.sort(key=lambda entry: (entry.file_bytes, entry.name))
    has_projector = any(report.kind == "multimodal projector" for report in reports)
    return [_advice(quants, budget, has_projector) for quants in by_model(entries) if len(quants) > 1]


def _advice(entries: list[CardEntry], budget: int, has_projector: bool) -> Advice:
    quants, size = [entry.report for entry in entries], wording.size(budget)
    sound = [entry for entry in entries if entry.is_sound]
    if not sound:
        return Advice(quants, f"Take none of {wording.some([entry.link for entry in entries])}: each may not load.")
    fitting = [entry for entry in sound if entry.report.budget and entry.report.budget.fits]
    pick = largest_that_fits(fitting, budget)
    taken = pick or sound[0]
    larger = [entry for entry in entries if entry.report.totals.bytes > taken.report.totals.bytes]
    remarks = [taken.report.budget.answer] if taken.report.budget else []
    if pick:
        verdict = f"Take {pick.link}, the largest file that fits in {size} with room to spare."
        remarks.append("The choice goes by size alone, and is no measure of quality.")
    elif taken in fitting:
        verdict = f"Take {taken.link}, the smallest file. It fits in {size}, but with little to spare."
    else:
        verdict = f"No file is known to fit in {size}. The nearest is {taken.link}."
    if tight := [entry.link for entry in larger if entry in fitting]:
        remarks.append(f"{wording.some(tight)} would fit too, with less to spare.")
    if doubtful := [entry.link for entry in entries if not entry.is_sound]:
        remarks.append(f"The choice leaves out {wording.some(doubtful)}, which may not load.")
    if has_projector:
        remarks.append("A projector needs memory on top of this.")
    return Advice(quants, verdict, " ".join(remarks), taken.report)
