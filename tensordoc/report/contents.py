"""The one list of a report's parts: their anchors, their titles, when each is there, and in which order."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Part(NamedTuple):
    template: str  # its file, without folder or extension; "" where another part's template prints it
    anchor: str
    title: str  # in the table of contents; "" to stay out of it
    is_present: Callable[[Any], object]  # given the report
    is_narrow: bool = False  # on a wide page it stands beside the next narrow part


def _always(report: Any) -> bool:
    return True


def _has_map(report: Any) -> object:
    return report.types[1:] and (report.pictures.maps or report.pictures.maps_left_out)


_PARTS = {
    "glance": Part("glance", "top", "", _always),
    "findings": Part("findings", "findings", "", lambda report: report.warnings or report.notes),
    "fit": Part("fit", "fit", "Fit", lambda report: report.fit),
    "diagram": Part("diagram", "diagram", "Diagram", lambda report: report.diagram),
    "budget": Part("budget", "budget", "Budget", lambda report: report.budget),
    "about": Part("about", "about", "About", lambda report: report.about),
    "adapter": Part("adapter", "adapter", "Adapter", lambda report: report.adapter),
    "training": Part("training", "training", "Training", lambda report: report.training),
    "shares": Part("shares", "structure", "Where the weights are", lambda report: report.types),
    "types": Part("", "types", "Tensor types", lambda report: report.types[1:]),
    "map": Part("map", "map", "Quantisation map", _has_map),
    "magnitudes": Part(
        "magnitudes", "statistics", "Magnitudes", lambda report: report.magnitudes or report.update_norms
    ),
    "updates": Part("updates", "statistics", "", lambda report: report.update_norms),
    "architecture": Part(
        "architecture",
        "architecture",
        "Architecture",
        lambda report: report.architecture or report.special_tokens,
        is_narrow=True,
    ),
    "memory": Part("memory", "memory", "Memory", lambda report: report.memory, is_narrow=True),
    "imports": Part("container", "container", "Imports", lambda report: report.checkpoint.imports),
    "graph": Part("container", "container", "Graph", lambda report: report.checkpoint.graph),
    "configuration": Part("configuration", "configuration", "Configuration", lambda report: report.sidecars),
    "prompt": Part("prompt", "prompt-format", "Prompt format", lambda report: report.prompt and report.prompt.text),
    "metadata": Part("metadata", "metadata", "Metadata", _always),
    "landmarks": Part("landmarks", "landmarks", "Landmarks", lambda report: report.landmarks),
    "overview": Part("overview", "tensors", "", _always),
    "offsets": Part("offsets", "offsets", "Data offsets", lambda report: report.options.offsets),
    "groups": Part("groups", "tensors", "", lambda report: report.has_sections),
    "tensors": Part("tensors", "tensors", "Tensors", lambda report: report.sections),
    "module_list": Part("", "modules", "Modules", lambda report: report.modules),
    "modules": Part("modules", "modules", "", lambda report: report.modules),
    "glossary": Part("glossary", "glossary", "Glossary", lambda report: report.glossary),
}
# Markdown keeps gguf-dump's order, and the page opens with its pictures.
_ORDERS = {
    "markdown": """
        glance findings fit budget diagram about adapter training architecture memory shares updates prompt imports
        graph configuration metadata landmarks overview offsets groups modules glossary
    """,
    "html": """
        glance fit budget diagram about adapter training shares types map magnitudes architecture memory prompt
        imports graph configuration metadata landmarks offsets module_list tensors glossary
    """,
}
ANCHORS = {part.anchor for part in _PARTS.values()}


def parts_of(report: Any, language: str) -> list[Part]:
    parts = (_PARTS[name] for name in _ORDERS[language].split())
    return [part for part in parts if part.is_present(report)]
