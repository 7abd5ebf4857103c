"""Putting a generated section between the markers of a model card, and leaving every other byte alone."""

import re

from markdown_it import MarkdownIt

from tensordoc.errors import TensordocError

START, END = "<!-- tensordoc:start -->", "<!-- tensordoc:end -->"
_MARKER = re.compile(r"<!--\s*tensordoc:(start|end)\s*-->", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"\ufeff?\s*---[ \t]*(?:\r\n|\r|\n).*?(?<=[\r\n])---[ \t]*(?=[\r\n]|\Z)", re.DOTALL)
_VERBATIM_HTML = re.compile(r"\s*<(?:pre|code|textarea|script|style)\b", re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def _find_markers(card: str) -> list[re.Match[str]]:
    """Finds the markers that Markdown reads as HTML, and not those in code or in the front matter."""
    front = _FRONT_MATTER.match(card)
    body_start = front.end() if front else int(card.startswith("\ufeff"))
    lines = list(_LINE.finditer(card, body_start))
    markers: list[re.Match[str]] = []
    for token in MarkdownIt("commonmark").parse(card[body_start:]):
        if token.type == "html_block" and token.map and not _VERBATIM_HTML.match(token.content):
            found = list(_MARKER.finditer(card, lines[token.map[0]].start(), lines[token.map[1] - 1].end()))
            if found and token.level:
                raise TensordocError("a marker is inside a list or a quotation. Move it to a line of its own.")
            markers += found
        elif any(
            child.type == "html_inline" and _MARKER.fullmatch(child.content) for child in token.children or ()
        ):
            raise TensordocError("a marker is in the middle of a paragraph. Move it to a line of its own.")
    return markers


def _kinds(markers: list[re.Match[str]]) -> list[str]:
    return [marker[1].lower() for marker in markers]


def signs_of_a_card(text: str) -> set[str]:
    """Returns what the text has that a model card has and a report lacks."""
    signs = {"front matter"} if _FRONT_MATTER.match(text) else set()
    try:
        has_markers = bool(_MARKER.search(text) and _find_markers(text))
    except TensordocError:  # A marker in the wrong place is a marker still.
        has_markers = True
    return signs | {"tensordoc's markers"} if has_markers else signs


def _gap_after(card: str, newline: str) -> str:
    """Returns the line breaks that make the card end with a blank line."""
    if not card.lstrip("\ufeff") or card.endswith(newline + newline):
        return ""
    if card.endswith(("\n", "\r")):
        return newline
    return newline + newline


def section_of(card: str) -> str:
    """Returns the text between the card's markers, or "" unless it has exactly one pair."""
    markers = _find_markers(card)
    is_paired = _kinds(markers) == ["start", "end"]
    return card[markers[0].end() : markers[1].start()] if is_paired else ""


def with_section(card: str, section: str) -> str:
    """Returns the card with this section between its markers, which are added at the end if it has none."""
    line_ends = re.findall(r"\r\n|\r|\n", card)
    newline = max(dict.fromkeys(line_ends), key=line_ends.count, default="\n")
    inner = f"\n\n{section.strip()}\n\n".replace("\r\n", "\n").replace("\n", newline)
    markers = _find_markers(card)
    kinds = _kinds(markers)
    if kinds == ["start", "end"]:
        updated = card[: markers[0].end()] + inner + card[markers[1].start() :]
    elif kinds:
        raise TensordocError(
            f"its markers are unpaired or repeated (found: {', '.join(kinds)}). "
            f"Keep one {START} and, after it, one {END}."
        )
    else:
        updated = f"{card}{_gap_after(card, newline)}{START}{inner}{END}{newline}"
    if _kinds(_find_markers(updated)) != ["start", "end"]:
        raise TensordocError(
            "the markers could not be found again after the update: an unclosed code fence hides them, "
            "or a template prints one. Correct that first."
        )
    return updated
