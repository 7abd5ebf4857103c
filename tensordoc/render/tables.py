"""Padding a table's columns, so that the raw Markdown reads well too."""

import re
import unicodedata
from itertools import repeat

_CELL_BORDER = re.compile(r"(?<!\\)\|")
_WIDEST_PADDING = 160  # One very long cell must not widen every row.


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _columns(rows: list[list[str]], to_right: list[bool]) -> tuple[list[int], list[tuple[str, ...]]]:
    widths, columns = [], []
    for cells, right in zip(zip(*rows, strict=True), to_right, strict=True):
        is_ascii = "".join(cells).isascii()
        lengths = set(map(len if is_ascii else display_width, cells))
        width = max([2] + [length for length in lengths if length <= _WIDEST_PADDING])
        sizes = repeat(width) if is_ascii else (width + len(cell) - display_width(cell) for cell in cells)
        columns.append(list(map(str.rjust if right else str.ljust, cells, sizes)))
        widths.append(width)
    return widths, list(zip(*columns, strict=True))


def _cells(line: str) -> list[str]:
    cells = _CELL_BORDER.split(line) if "\\" in line else line.split("|")
    return [cell.strip(" ") for cell in cells[1:-1]]


def align(table: str) -> str:
    """Takes a Markdown table. Its second line says which columns go to the right."""
    header, rule, *body = (_cells(line) for line in table.split("\n") if line.strip())
    to_right = [mark.endswith(":") for mark in rule]
    widths, rows = _columns([header, *body], to_right)
    marks = (
        "-" * (n + 1) + ":" if right else ":" + "-" * (n + 1) for n, right in zip(widths, to_right, strict=True)
    )
    first, *others = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join((first, f"|{'|'.join(marks)}|", *others, ""))


def columns(table: str) -> str:
    """Lines up tab-separated cells for a terminal. A column whose heading begins with > goes to the right."""
    rows = [line.split("\t") for line in table.split("\n") if line]
    if not rows:
        return ""
    to_right = [cell.startswith(">") for cell in rows[0]]
    rows[0] = [cell.removeprefix(">") for cell in rows[0]]
    return "".join(f"  {'  '.join(row)}".rstrip() + "\n" for row in _columns(rows, to_right)[1])
