"""One row of a card: a file, or all the parts of a split one."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.documents.report.report import Report, examination_of, report_of
from tensordoc.model import Finding
from tensordoc.verdicts.checks import gravity
from tensordoc.verdicts.loaders.llama_cpp import has_readable_types

_MAIN_TYPE_PERCENT = 5


class CardEntry(NamedTuple):
    report: Report
    name: str
    link: str
    path: str  # in its repository
    label: str
    file_bytes: int
    main_types: str
    memory_bytes: int | None  # the weights and the cache
    needed_bytes: int | None  # the same, with the compute buffer
    cells: Sequence[str] = ()  # the publisher's own

    @property
    def analysis(self) -> Analysis:
        return examination_of(self.report).analysis

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_damaged(self) -> bool:
        return gravity.is_damaged(self.report.warnings)

    @property
    def obstacles(self) -> list[Finding]:
        return gravity.obstacles(self.report.warnings)

    @property
    def may_not_load(self) -> bool:
        return gravity.may_not_load(self.report.warnings)

    @property
    def is_sound(self) -> bool:
        """Only a sound file is ever the one to take. A GGUF file must also be one that llama.cpp can read."""
        checkpoint = self.report.checkpoint
        is_readable = has_readable_types(self.analysis) and checkpoint.endian != "BIG"
        return not self.may_not_load and (is_readable or not checkpoint.traits.has_ggml_types)

    @property
    def has_importance_matrix(self) -> bool:
        return self.analysis.stated.was_calibrated

    def at_context(self, tokens: int) -> "CardEntry":
        memory = self.report.memory
        if memory is None:
            return self
        estimate = memory.demand.at(tokens, memory.cache_type)
        return self._replace(memory_bytes=estimate.total_bytes, needed_bytes=estimate.needed_bytes)


def with_usable_cache(report: Report) -> Report:
    """A card's figures are for commands that work, so a cache that llama.cpp refuses gives way to f16."""
    if report.memory and report.memory.refusal:
        return report_of(examination_of(report)._replace(memory=report.memory.with_cache("f16")))
    return report


def entry_of(report: Report, link: str, link_base: str) -> CardEntry:
    """The link is the way from the card to the report's first file."""
    checkpoint = report.checkpoint
    main_types = [row for row in report.types if row.percent >= _MAIN_TYPE_PERCENT][:4]
    is_url = "://" in link
    name = checkpoint.files[0].name if is_url else link
    return CardEntry(
        report=report,
        name=name,
        link=link if is_url or not link_base else f"{link_base.rstrip('/')}/{link}",
        path="/".join(step for step in name.split("/") if step != ".."),
        label=examination_of(report).analysis.quantisation.label or "unknown",
        file_bytes=sum(file.bytes for file in checkpoint.files),
        main_types=", ".join(f"{row.name} {row.percent:.0f}%" for row in main_types),
        memory_bytes=report.memory.chosen.total_bytes if report.memory else None,
        needed_bytes=report.memory.chosen.needed_bytes if report.memory else None,
    )
