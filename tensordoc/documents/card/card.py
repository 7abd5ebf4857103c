"""Several reports as one model card: the quants of each model together, and everything else apart."""

import re
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from tensordoc.analysis.identity import naming
from tensordoc.analysis.identity.quantisation import read_file_name
from tensordoc.analysis.metadata.origin import Credit, credits_of
from tensordoc.documents.card import remarks
from tensordoc.documents.card.choice import Choice, choose, with_experts_on_cpu
from tensordoc.documents.card.columns import Columns, read_columns
from tensordoc.documents.card.downloads import Repositories, UsageStep
from tensordoc.documents.card.entries import CardEntry
from tensordoc.documents.card.layer_types import LayerTypes, TypeTable, layer_matrix, layer_tables
from tensordoc.documents.card.loading import steps_to_load
from tensordoc.documents.card.running import steps_to_run
from tensordoc.documents.card.siblings import by_model
from tensordoc.documents.report.report import Report, examination_of, page_of, with_image
from tensordoc.facts import Fact, facts
from tensordoc.reading.formats.table import without_extension
from tensordoc.reading.sources.base import without_shard_number
from tensordoc.verdicts.checks.quants import odd_ones_out
from tensordoc.verdicts.fit.projector import fit_of_projector
from tensordoc.verdicts.memory.offload import Placement


class QuantSet(NamedTuple):
    """A set is one model, in one or more quantisations."""

    title: str
    entries: list[CardEntry]  # smallest first
    facts: list[Fact]
    credits: list[Credit]
    choice: Choice
    remarks: list[str]
    example: CardEntry  # the file that the steps name
    projector: CardEntry | None
    steps: list[UsageStep]
    matrix: list[LayerTypes]
    layer_tables: list[TypeTable]
    experts_on_cpu: dict[int, Placement]  # for the example, by the gibibytes of a graphics card

    @property
    def report(self) -> Report:
        return self.entries[-1].report


class Card:
    def __init__(
        self,
        entries: Sequence[CardEntry],
        repositories: Repositories,
        columns_file: str | None,
        redact: bool,
    ) -> None:
        entries = sorted(entries, key=lambda entry: (entry.file_bytes, entry.name))
        is_alone = len(entries) == 1
        main = [entry for entry in entries if entry.report.kind == "model" or is_alone]
        models = [_with_distinct_labels(members) for members in reversed(by_model(main))]
        others = [entry for entry in entries if entry.report.kind != "model" and not is_alone]

        self._entries = [*(entry for members in models for entry in members), *others]
        self._repositories = repositories
        self.columns = Columns(headings=[], cells={}, warnings=[])
        if columns_file is not None:
            self.columns = read_columns(columns_file, self._entries, redact)

        self.others = sorted(map(self._with_cells, others), key=lambda entry: entry.report.kind)
        self.adapter = entries[0].report if is_alone and entries[0].report.adapter else None
        self.damaged = [entry for entry in entries if entry.is_damaged]
        self.faulty = [entry for entry in entries if entry.may_not_load and not entry.is_damaged]
        self.quant_sets = [
            self._quant_set(title, list(map(self._with_cells, members)), len(models) == 1)
            for title, members in zip(_titles(models), models, strict=True)
        ]
        self.warnings = [
            warning
            for quants in self.quant_sets
            for warning in odd_ones_out(
                {entry.name: examination_of(entry.report).original for entry in quants.entries}
            )
        ]
        adapters = [entry for entry in others if entry.report.adapter]
        self.example_adapter = adapters[0] if adapters else None
        self.adapter_credits = [] if models else credits_of(entry.report.checkpoint for entry in adapters)
        self.adapter_steps = steps_to_load(repositories.place(adapters[0])) if adapters else []

    def showing(self, report: Report, image: str) -> "Card":
        """Returns a copy in which this report's diagram is the picture at that address."""

        def shown(entry: CardEntry) -> CardEntry:
            return entry._replace(report=with_image(report, image)) if entry.report is report else entry

        card = copy(self)
        card.quant_sets = [quants._replace(entries=list(map(shown, quants.entries))) for quants in self.quant_sets]
        return card

    def _with_cells(self, entry: CardEntry) -> CardEntry:
        return entry._replace(cells=self.columns.cells.get(entry.link, [""] * len(self.columns.headings)))

    def _quant_set(self, title: str, entries: list[CardEntry], is_only_model: bool) -> QuantSet:
        if memory := entries[-1].report.memory:  # The card states one context, even if the files differ in theirs.
            entries = [entry.at_context(memory.chosen.context) for entry in entries]
        choice = choose(entries)
        example = choice.example
        projector = self._projector_of(example, is_only_model)
        if example.report.adapter:
            steps = steps_to_load(self._repositories.place(example))
        else:
            steps = list(steps_to_run(example, projector, self._entries, self._repositories))
        matrix = layer_matrix(entries) if len(entries) > 1 else []
        return QuantSet(
            title=title,
            entries=entries,
            facts=_shared_facts(entries),
            credits=credits_of(entry.report.checkpoint for entry in entries),
            choice=choice,
            remarks=list(filter(None, (remarks.importance_matrices(entries), remarks.surprising_sizes(entries)))),
            example=example,
            projector=projector,
            steps=steps,
            matrix=matrix,
            layer_tables=layer_tables([entry.label for entry in entries], matrix),
            experts_on_cpu=with_experts_on_cpu(example, memory.chosen.context if memory else None),
        )

    def _projector_of(self, model: CardEntry, is_only_model: bool) -> CardEntry | None:
        """Among several models, a projector goes with the one whose name it bears or whose subfolder it is in."""
        name = read_file_name(model.report.checkpoint).model.casefold()
        found = [
            entry
            for entry in self.others
            if entry.report.kind == "multimodal projector"
            and (is_only_model or name in entry.file_name.casefold() or entry.folder == model.folder != "")
            and fit_of_projector(entry.analysis, model.analysis).verdict != "no"
        ]
        if not found or not model.report.checkpoint.traits.has_ggml_types:
            return None
        return next((entry for entry in found if entry.label == "F16"), found[0])


def _with_distinct_labels(entries: list[CardEntry]) -> list[CardEntry]:
    labels = told_apart([entry.label for entry in entries], [entry.path for entry in entries])
    return [entry._replace(label=label) for entry, label in zip(entries, labels, strict=True)]


def _titles(models: Sequence[list[CardEntry]]) -> list[str]:
    """A fine-tune often keeps its base's name in the metadata, and then its files' names tell it apart."""
    titles, places = [], []
    for entries in models:
        report = entries[-1].report
        name = read_file_name(report.checkpoint).model
        is_from_file_name = report.title == naming.file_stem(report.checkpoint).rpartition("/")[2]
        titles.append(name if is_from_file_name and name else report.title)
        places.append(f"{entries[-1].folder}/{name}")
    return told_apart(titles, places)


def _shared_facts(entries: list[CardEntry]) -> list[Fact]:
    if len(entries) == 1:
        return [fact for fact in entries[0].report.glance if fact.key != "files"]
    everyone = [fact for entry in entries for fact in page_of(entry.report).headlines.of_any_quant()]
    keys = dict.fromkeys(fact.key for fact in everyone)
    return facts(
        {key: " or ".join(dict.fromkeys(fact.value for fact in everyone if fact.key == key)) for key in keys}
    )


def told_apart(labels: Sequence[str], paths: Sequence[str]) -> list[str]:
    """A label that several files have gains the words of each one's path that they do not all share."""
    stems = [without_shard_number(without_extension(path)) for path in paths]
    words = [re.findall(r"[^-./ ()]+", stem) for stem in stems]
    shared: dict[str, set[str]] = {}
    for label, own in zip(labels, words, strict=True):
        folded = set(map(str.casefold, own))
        shared[label] = shared.get(label, folded) & folded
    distinct = []
    for label, own in zip(labels, words, strict=True):
        telling = [word for word in dict.fromkeys(own) if word.casefold() not in shared[label]]
        distinct.append(f"{label} ({' '.join(telling)})" if telling else label)
    return distinct
