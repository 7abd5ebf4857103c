"""The filters that templates may use. Those that return Markup have escaped what needs it."""

import binascii
import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from tensordoc import wording
from tensordoc.render import escaping, hints, tables
from tensordoc.render.rendered import Markdown, TerminalText

Filters = dict[str, Callable[..., Any]]
_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_BAR_WIDTH = 20


def _elements(count: int, width: int = 0) -> str:
    """Writes a count as in "(~20M) 19660800". A width lines up the rows of a table."""
    return f"({wording.rounded(count):>{width}}) {count}"


def _elements_in_markdown(count: int, width: int = 0) -> Markup:
    return Markdown(_elements(count, width))


def _element_cells(rows: Sequence[Any]) -> list[Markup]:
    """Returns a table's column of elements, padded as gguf-dump pads it, so that the digits line up."""
    counts = [row.elements for row in rows]
    width, digits = max(len(wording.rounded(count)) for count in counts), len(str(max(counts)))
    return [Markdown(f"({wording.rounded(count):>{width}}) {count:>{digits}}") for count in counts]


def _shape_cells(rows: Sequence[Any]) -> list[str]:
    """Pads shapes so that their digits line up, in a column that is set to the right."""
    from_the_right = zip_longest(*(reversed(row.shape) for row in rows), fillvalue=0)
    widths = [len(str(max(lengths))) for lengths in from_the_right]
    cells = []
    for row in rows:
        padded = [f"{length:>{width}}" for length, width in zip(reversed(row.shape), widths, strict=False)]
        cells.append(_row_shape(row) if row.true_shape or not row.shape else " x ".join(reversed(padded)))
    return cells


def _types(row: Any) -> str:
    return "; ".join(f"{use.name} in {use.blocks}" if use.blocks else use.name for use in row.types)


def _row_bits(row: Any, decimals: int = 2) -> str:
    return "; ".join(wording.bits(use.bits, decimals) if use.bits or use.is_unknown else "-" for use in row.types)


def _row_shape(row: Any) -> str:
    return wording.shape(row.shape) + (f" (really {wording.shape(row.true_shape)})" if row.true_shape else "")


def _statistics(row: Any) -> list[str]:
    """Returns cells for the minimum, maximum, mean, standard deviation, NaNs, infinities and zeros."""
    stats = row.stats
    if stats is None:
        return ["not read", *"-" * 6]
    figures = [f"{value:.4g}" if stats.finite else "-" for value in (stats.min, stats.max, stats.mean, stats.std)]
    return [*figures, *map(str, (stats.nan, stats.inf, stats.zeros))]


def _first_few(items: Sequence[str], most: int) -> str:
    return "; ".join([*items[:most], "..."] if items[most:] else items)


def _code(text: object, in_table: bool = True) -> Markup:
    return Markdown(escaping.code_span(str(text), in_table))


def _for_reader(context: Context, message: str) -> str:
    return hints.for_python(message) if context["in_notebook"] else message


@pass_context
def _with_code_spans(context: Context, message: str) -> Markup:
    """Messages put names between backticks, as a terminal shows them."""
    parts = enumerate(re.split("`([^`]+)`", _for_reader(context, message)))
    return Markdown("").join(_code(part, in_table=False) if position % 2 else part for position, part in parts)


def _fenced(text: str, language: str = "") -> Markup:
    return Markdown(escaping.fenced(text, language))


def _pieces(pieces: Iterable[Any]) -> Markup:
    return Markdown("".join(escaping.code_span(piece.text) if piece.literal else piece.text for piece in pieces))


def _link_target(path: str) -> Markup:
    from urllib.parse import quote

    return Markdown(quote(path, safe="/:" if "://" in path else "/", errors="surrogateescape"))


def _description(text: str) -> Markup:
    from markdown_it import MarkdownIt

    class WebLinksOnly(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            """Other schemes, such as smb: and ms-msdt:, open a program on the reader's machine."""
            return re.match(r"(?i)https?://[^/]", url) is not None

    parser = WebLinksOnly("js-default", {"html": False}).disable("image")
    tokens = parser.parse(escaping.block(text))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h4"  # The page's outline stays the report's own.
    return Markup(parser.renderer.render(tokens, parser.options, {}))


@pass_context
def _with_code(context: Context, message: str) -> Markup:
    """Messages put commands between backticks, as a terminal shows them."""
    escaped = Markup.escape(escaping.block(_for_reader(context, message)))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escaped)))


def _exact_text(text: str) -> Markup:
    """Returns an attribute for the Copy button, where the page cannot show the text as it is."""
    is_shown_whole = escaping.block(text) == text
    return Markup("") if is_shown_whole else Markup(' data-exact="{}"').format(json.dumps(text))


def _script_hash(script: str) -> str:
    """Returns what a Content-Security-Policy calls one inline script."""
    import hashlib

    return "sha256-" + binascii.b2a_base64(hashlib.sha256(script.encode()).digest(), newline=False).decode()


def _checksum(text: str) -> str:
    return f"{binascii.crc32(text.encode()):08x}"


def _histogram_path(counts: Sequence[int]) -> str:
    """Draws bars one unit wide in a box ten high. A bin with anything in it stays visible."""
    tallest = max(counts)
    heights = (max(round(10 * count / tallest, 1), 0.4) if count else 0 for count in counts)
    return "M0 10" + "".join(f"V{10 - height:g}h1" for height in heights) + "V10z"


@pass_context  # Which also stops Jinja from compiling one run's colours into the cached template.
def _style(context: Context, text: object, name: str) -> Markup:
    safe = text if isinstance(text, Markup) else escaping.one_line(str(text))
    return TerminalText(f"\x1b[{_STYLES[name]}m{safe}\x1b[0m" if context["colour"] else safe)


def _wrap(text: str, indent: int, width: int) -> Markup:
    import textwrap

    lines = textwrap.wrap(
        escaping.one_line(text), max(width - indent, 20), break_long_words=False, break_on_hyphens=False
    )
    return TerminalText(("\n" + " " * indent).join(lines))


COMMON: Filters = {
    "spelled": wording.spelled,
    "size": wording.size,
    "estimate": wording.estimate,
    "short": wording.short,
    "fits": lambda judged: wording.fits(judged.fits, judged.cpu_moe_layers),
    "exact": wording.exact,
    "bits": wording.bits,
    "number": wording.number,
    "shape": wording.shape,
    "counted": wording.counted,
    "some": wording.some,
    "percent": wording.percent,
    "rounded": wording.rounded,
    "elements": _elements,
    "first_few": _first_few,
    "row_types": _types,
    "row_bits": _row_bits,
    "row_shape": _row_shape,
    "statistics": _statistics,
}
_MARKDOWN: Filters = {
    "table": lambda text: Markdown(tables.align(str(text))),
    # The marks in <0.01% and ~20M need no backslash.
    "percent": lambda share: Markdown(wording.percent(share)),
    "rounded": lambda count: Markdown(wording.rounded(count)),
    "elements": _elements_in_markdown,
    "element_cells": _element_cells,
    "shape_cells": _shape_cells,
    "code": _code,
    "with_code": _with_code_spans,
    "fenced": _fenced,
    "pieces": _pieces,
    "link_target": _link_target,
}
_HTML: Filters = {
    "checksum": _checksum,
    "exact_text": _exact_text,
    "with_code": _with_code,
    "children": lambda node: node.items() if isinstance(node, dict) else enumerate(node),
    "description": _description,
    "histogram_path": _histogram_path,
    "json": lambda value: json.dumps(value, ensure_ascii=False),
    "one_line": escaping.one_line,
    "script_hash": _script_hash,
}
_TEXT: Filters = {
    "style": _style,
    "cells": lambda cells: TerminalText("\t".join(map(TerminalText.escape, cells))),
    "columns": lambda text: TerminalText(tables.columns(str(text))),
    "bar": lambda percent: "█" * round(percent * _BAR_WIDTH / 100) or ("▏" if percent else ""),
    "wrap": _wrap,
}
BY_LANGUAGE = {"markdown": _MARKDOWN, "html": _HTML, "text": _TEXT}
