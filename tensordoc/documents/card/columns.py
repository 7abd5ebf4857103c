"""The publisher's own columns, from a CSV file as a spreadsheet saves it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.identity import naming
from tensordoc.analysis.identity.quantisation import file_label, read_file_name
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.documents.card.entries import CardEntry
from tensordoc.errors import TensordocError
from tensordoc.model import Finding
from tensordoc.reading.sources.base import without_shard_number

_DELIMITERS = ",;\t"
_HEADING_OF_NAMES = r"(?i)(?:file|file ?name|name|label|quant\w*|model|type)"
_UNUSED = "columns_row_unused"
_Names = dict[str, list[CardEntry]]  # by a name in lower case


class _Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at its end

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


class Columns(NamedTuple):
    headings: list[str]
    cells: dict[str, list[str]]  # by the entry's link
    warnings: list[Finding]


def read_columns(path: str, entries: Sequence[CardEntry], redact: bool) -> Columns:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            return _columns(file.read(), _by_name(entries), redact)
    except UnicodeDecodeError as error:
        raise TensordocError(f'{path}: it is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except OSError as error:
        raise TensordocError(f"{path}: {(error.strerror or str(error)).lower()}. Check the path.") from error
    except (csv.Error, TensordocError) as error:
        raise TensordocError(f"{path}: {error}") from error


def _columns(text: str, names: _Names, redact: bool) -> Columns:
    def shown(heading: str, cell: str) -> str:
        return str(redact_value(heading, cell)) if redact else cell

    rows = _table(text, names)
    named = _files_named(rows, names)
    if not rows:
        raise TensordocError("it is empty, with no header. Begin with one such as File,Perplexity.")
    if not named:  # A card may name any CSV file beside it, and this one need not be meant for us.
        message = "No row names a file of this card or its label, so none of it is used."
        return Columns(headings=[], cells={}, warnings=[Finding(_UNUSED, message)])
    name_column = min(named, key=lambda position: (-named[position], position))
    header = _header(rows, name_column, names)
    headings = {position: cell for position, cell in enumerate(header.cells) if position != name_column}
    cells: dict[str, list[str]] = {}
    warnings = []
    for row in rows[rows.index(header) + 1 :]:
        found = _matches(row.cell(name_column), names)
        if fault := _fault(found, cells):
            name = wording.shorten(shown(header.cell(name_column), row.cell(name_column)), 100)
            warnings.append(Finding(_UNUSED, f'Line {row.line}, "{name}", {fault}, so it is left out.'))
        elif len(row.cells) > max(len(header.cells), name_column + 1):
            raise TensordocError(
                f"line {row.line} has more cells than the header on line {header.line}. "
                "Give every column a heading, and put quotes around a cell that holds the separator."
            )
        else:
            cells[found[0].link] = [shown(heading, row.cell(position)) for position, heading in headings.items()]
    return Columns(headings=[shown("", heading) for heading in headings.values()], cells=cells, warnings=warnings)


def _table(text: str, names: _Names) -> list[_Row]:
    def merit(delimiter: str) -> tuple[int, int]:
        divided = [row for row in _rows(text, delimiter) if len(row.cells) > 1]
        return max(_files_named(divided, names).values(), default=0), len(divided)

    # Titles and decimal commas mislead csv.Sniffer. The right delimiter sets our files' names apart.
    delimiter = max(_DELIMITERS, key=merit)
    try:
        return _rows(text, delimiter, strict=True)
    except csv.Error as error:
        raise TensordocError("a quote is not closed at the end of its cell. Close it, or double it.") from error


def _files_named(rows: Sequence[_Row], names: _Names) -> Counter[int]:
    """Returns how many different names of our files each column holds, by its position."""
    found = {(position, cell) for row in rows for position, cell in enumerate(row.cells) if _matches(cell, names)}
    return Counter(position for position, _ in found)


def _fault(found: Sequence[CardEntry], taken: dict[str, list[str]]) -> str:
    if not found:
        return "matches no file"
    if len(found) > 1:
        return f"matches several files ({wording.some([entry.name for entry in found])})"
    return f"is a second row for {found[0].name}" if found[0].link in taken else ""


def _rows(text: str, delimiter: str, strict: bool = False) -> list[_Row]:
    """Reads the table, and drops its empty rows and columns."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows = [_Row(reader.line_num, [re.sub(r"[ \t\r\n]+", " ", cell.strip()) for cell in cells]) for cells in reader]
    used = {position for row in rows for position, cell in enumerate(row.cells) if cell}
    for row in rows:
        row.cells[:] = [cell for position, cell in enumerate(row.cells) if position in used]
        while row.cells and not row.cells[-1]:
            row.cells.pop()
    return [row for row in rows if row.cells]


def _header(rows: Sequence[_Row], name_column: int, names: _Names) -> _Row:
    """Among the rows above the first file's, a title is narrower than the header, or else names no column."""
    first = next(position for position, row in enumerate(rows) if _matches(row.cell(name_column), names))
    above = [row for row in rows[:first] if len(row.cells) > 1]
    if not above:
        raise TensordocError(
            "it has no header above its rows. Begin with one such as File,Perplexity, "
            "with commas, semicolons or tabs between the cells."
        )
    return max(
        above, key=lambda row: (bool(re.fullmatch(_HEADING_OF_NAMES, row.cell(name_column))), len(row.cells))
    )


def _by_name(entries: Sequence[CardEntry]) -> _Names:
    """A name stands for the files that it fits in the most exact way."""
    names: _Names = {}
    for ways in zip(*map(_ways_to_name, entries), strict=True):
        named: _Names = {}
        for entry, way in zip(entries, ways, strict=True):
            if way:
                named.setdefault(way.casefold(), []).append(entry)
        names = named | names
    return names


def _matches(typed: str, names: _Names) -> list[CardEntry]:
    return names.get(typed.replace("\\", "/").removeprefix("./").casefold(), [])


def _ways_to_name(entry: CardEntry) -> tuple[str | None, ...]:
    checkpoint = entry.report.checkpoint
    stem = naming.file_stem(checkpoint).rpartition("/")[2]
    unsplit = without_shard_number(entry.file_name)
    # A label that two files have names both, even if the card adds a word to only one of them.
    labels = (
        read_file_name(checkpoint).label,
        entry.label,
        file_label(checkpoint) or entry.report.quantisation,
    )
    return entry.name, entry.path, entry.file_name, unsplit, stem, *labels
