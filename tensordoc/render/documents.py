"""Whole documents: which template makes each, and what every template receives."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

from tensordoc.render.environment import Language, render
from tensordoc.render.signature import signed
from tensordoc.version import VERSION

_EXTENSIONS = {"markdown": "md", "html": "html", "text": "txt"}


class Titled(Protocol):
    @property
    def title(self) -> str: ...


def render_document(
    language: Language,
    name: str,
    variables: dict[str, Any],
    anchors: bool = True,
    templates: str | os.PathLike[str] | None = None,
    colour: bool = False,
    width: int = 100,
    folder: str = "",
) -> str:
    variables = {"anchors": anchors, "colour": colour, "width": width, "version": VERSION, **variables}
    text = render(language, f"{folder or language}/{name}.{_EXTENSIONS[language]}", variables, templates)
    return text.strip("\n") + "\n"


def render_diagram(report: Titled, templates: str | os.PathLike[str] | None) -> str:
    variables = {"report": report, "anchors": True, "version": VERSION}
    return signed(render("html", "svg/document.svg", variables, templates))


def render_reports(language: Language, reports: Sequence[Titled], **settings: Any) -> str:
    heading = reports[0].title if len(reports) == 1 else f"{len(reports)} Models"
    return render_document(language, "document", {"reports": reports, "title": heading}, **settings)
