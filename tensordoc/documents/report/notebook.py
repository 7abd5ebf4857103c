"""How a report, a comparison and a catalogue show themselves in a notebook."""

import re
from typing import Any, NamedTuple

_TAG = r"<[a-z][^<>]*>"  # Text from a file has its < and > escaped.
_ATTRIBUTE = r"""\s+([\w-]+=(?:"[^"]*"|'[^']*'))"""
# Many outputs share one page, so none may have ids or links to them. Only a page's script reads the data.
_ONLY_FOR_A_PAGE = ("id=", 'href="#', "data-")
_PART = r'(?s)<(header|section) id="(?P<anchor>[^"]*)"[^>]*>\s*(?:<h2>(?P<title>.*?)</h2>)?.*?</\1>'


class _Part(NamedTuple):
    anchor: str
    title: str | None
    html: str


def _parts_of(page: str) -> list[_Part]:
    """Returns the header and the sections of a standalone page, so that a notebook can fold them."""
    return [_Part(found["anchor"], found["title"], found[0]) for found in re.finditer(_PART, page)]


def _kept(attribute: re.Match[str]) -> str:
    return "" if attribute[1].startswith(_ONLY_FOR_A_PAGE) else attribute[0]


def _as_guest(page: str) -> str:
    """Jupyter would give real headings anchors, and list them among the notebook's own."""
    page = re.sub(r"<h([1-6])\b", r'<div role="heading" aria-level="\1"', page)
    page = re.sub(r"</h[1-6]>", "</div>", page)
    page = page.replace("<small", " <small")  # An untrusted notebook drops the style that sets it apart.
    return re.sub(_TAG, lambda tag: re.sub(_ATTRIBUTE, _kept, tag[0]), page)


class ShownInNotebooks:
    def _in_notebook(self) -> tuple[str, dict[str, Any]]:
        """Returns the name of its templates in templates/notebook, and their variables."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from tensordoc.render.documents import render_document

        name, variables = self._in_notebook()
        variables |= {"prefix": "", "parts_of": _parts_of}
        return _as_guest(render_document("html", name, variables, folder="notebook"))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """A notebook stores every form, so its Markdown is a few lines and not the whole report."""
        from tensordoc.render.documents import render_document

        markdown = render_document("markdown", *self._in_notebook(), folder="notebook")
        return {"text/html": self._repr_html_(), "text/markdown": markdown}
