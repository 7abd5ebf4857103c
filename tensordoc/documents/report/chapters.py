"""The one list of a report's chapters, in order: their templates, anchors and titles, and when each is there."""

from collections.abc import Callable
from typing import Any, NamedTuple

_MARKDOWN, _HTML = ("markdown",), ("html",)


class Chapter(NamedTuple):
    template: str  # its file, without folder or extension; "" where another chapter's template prints it
    anchor: str
    title: str  # in the table of contents; "" to stay out of it
    is_present: Callable[[Any], object]  # given the report
    languages: tuple[str, ...] = ("markdown", "html")
    is_narrow: bool = False  # on a wide page it stands beside the next narrow chapter


def _always(report: Any) -> bool:
    return True


def _has_map(report: Any) -> object:
    return _has_types(report) and (report._page.pictures.maps or report._page.pictures.maps_left_out)


def _has_weights(report: Any) -> object:
    return report.types and report.kind != "importance matrix"


def _has_types(report: Any) -> object:
    return _has_weights(report) and not report._page.storage.only_type


def _has_updates(report: Any) -> object:
    return report._page.updates and report._page.updates.places


def _has_magnitudes(report: Any) -> object:
    return report._page.magnitudes and not _has_updates(report)


def _has_architecture(report: Any) -> object:
    return report.architecture_facts or report.special_tokens


# Markdown keeps gguf-dump's order, and the page has its pictures early.
_CHAPTERS = (
    Chapter("glance", "top", "", _always),
    Chapter("findings", "findings", "", lambda report: report.warnings or report.notes, _MARKDOWN),
    Chapter("fit", "fit", "Fit", lambda report: report.fit),
    Chapter("budget", "budget", "Budget", lambda report: report.budget),
    Chapter("updates", "statistics", "What it changes", _has_updates),
    Chapter("diagram", "diagram", "Diagram", lambda report: report.diagram or report.no_diagram),
    Chapter("about", "about", "About", lambda report: report.about),
    Chapter("adapter", "adapter", "Adapter", lambda report: report.adapter),
    Chapter("trainable", "trainable", "Trainable parameters", lambda report: report.trainable_rows),
    Chapter("training", "training", "Training", lambda report: report.training),
    Chapter("shares", "structure", "Where the weights are", _has_weights, _HTML),
    Chapter("", "types", "Tensor types", _has_types, _HTML),
    Chapter("map", "map", "Quantisation map", _has_map, _HTML),
    Chapter("magnitudes", "statistics", "Magnitude by block", _has_magnitudes, _HTML),
    Chapter("architecture", "architecture", "Architecture", _has_architecture, is_narrow=True),
    Chapter("memory", "memory", "Memory", lambda report: report.memory, is_narrow=True),
    Chapter("shares", "structure", "", _has_weights, _MARKDOWN),
    Chapter("prompt", "prompt-format", "Prompt format", lambda report: report.prompt and report.prompt.text),
    Chapter("container", "container", "Imports", lambda report: report.checkpoint.imports),
    Chapter("container", "container", "Graph", lambda report: report.checkpoint.graph),
    Chapter("configuration", "configuration", "Configuration", lambda report: report.sidecars),
    Chapter("metadata", "metadata", "Metadata", lambda report: report.metadata),
    Chapter("landmarks", "landmarks", "Landmarks", lambda report: report.landmarks),
    Chapter("overview", "tensors", "", _always, _MARKDOWN),
    Chapter("offsets", "offsets", "Data offsets", lambda report: report._page.model.options.offsets),
    Chapter("groups", "tensors", "", lambda report: report._page.listing.has_sections, _MARKDOWN),
    Chapter("modules", "modules", "", lambda report: report._page.listing.modules, _MARKDOWN),
    Chapter("", "modules", "Modules", lambda report: report._page.listing.modules, _HTML),
    Chapter("tensors", "tensors", "Tensors", lambda report: report.sections, _HTML),
    Chapter("glossary", "glossary", "Glossary", lambda report: report.glossary),
)
ANCHORS = {chapter.anchor for chapter in _CHAPTERS}


def chapters_of(report: Any, language: str) -> list[Chapter]:
    return [chapter for chapter in _CHAPTERS if language in chapter.languages and chapter.is_present(report)]
