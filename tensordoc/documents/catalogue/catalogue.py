"""Runs the search, and holds everything that any output of the catalogue shows."""

import contextlib
import fnmatch
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.training import describe_about
from tensordoc.documents.catalogue import row_groups
from tensordoc.documents.catalogue.details import details_of, summary_of
from tensordoc.documents.catalogue.remarks import Remark, counts_of, remarks_on
from tensordoc.documents.catalogue.report_commands import ReportCommands
from tensordoc.documents.report.notebook import ShownInNotebooks
from tensordoc.errors import TensordocError
from tensordoc.options import Options
from tensordoc.verdicts.inventory.copies import mark_copies
from tensordoc.verdicts.inventory.file_hashes import hashes_among, with_hashes
from tensordoc.verdicts.inventory.row_maker import RowMaker
from tensordoc.verdicts.inventory.row_names import ListedModel, listed_models
from tensordoc.verdicts.inventory.rows import ModelRow
from tensordoc.verdicts.inventory.scanning import CandidateReader
from tensordoc.verdicts.inventory.search import Search
from tensordoc.verdicts.inventory.stores import places_for
from tensordoc.verdicts.inventory.workers import Progress, in_parallel

Path = str | os.PathLike[str]
_FEWEST_FOR_PROCESSES = 24
_THUMBNAIL_BUDGET = 8 * 2**20  # characters, for the whole page


class RowGroup(NamedTuple):
    title: str
    rows: list[ModelRow]

    @property
    def lacks_base(self) -> bool:
        return any(row.has_base is False for row in self.rows) and not any(row.is_base for row in self.rows)


class Catalogue(ShownInNotebooks):
    """`tensordoc.list_models` makes a catalogue. Iterating over it gives its rows. Once made, it reads no file."""

    def __init__(
        self,
        folders: Sequence[str],
        options: Options,
        workers: int = 1,
        progress: Progress | None = None,
        for_page: bool = True,
    ) -> None:
        options.check()
        self.options = options
        self.places = places_for(folders)
        search = Search(self.places)
        of_headers = options._replace(match=(), hash=False, meter=None)
        reader = CandidateReader(RowMaker(of_headers, summary_of if for_page else None))
        readers = workers if len(search.candidates) >= _FEWEST_FOR_PROCESSES else 1
        results = in_parallel(reader, search.candidates, readers, progress, "Reading")
        examined = list(chain.from_iterable(results))
        self._passed_over = search.passed_over + [each.row.location for each in examined if each.holds_no_model]
        self._unsearched = search.unsearched

        self.budget = options.budget
        entries = listed_models([each for each in examined if not each.holds_no_model], self.budget)
        self.found = len(entries)
        rows = map(self._redacted, row_groups.with_groups([entry.row for entry in entries]))
        entries = [entry._replace(row=row) for entry, row in zip(entries, rows, strict=True)]
        self._wanted_hashes = hashes_among(options.match)
        if options.hash:  # Rows that no hash could bring back are not worth reading whole.
            entries = [entry for entry in entries if self._wanted_hashes or self._is_wanted(entry.row)]
            entries = with_hashes(entries, options.meter)
        entries = [entry for entry in entries if self._is_wanted(entry.row)]
        entries.sort(key=lambda entry: row_groups.order(entry.row))
        self.rows = mark_copies(entries, workers, progress)
        self.thumbnails = read_thumbnails(entries) if for_page else {}
        commands = ReportCommands(self.places, are_stores=not folders, redact=options.redact)
        self.details = {entry.row.name: details_of(entry, commands) for entry in entries} if for_page else {}
        self.disk_bytes = sum(blob.bytes for blob in {blob for row in self.rows for blob in row.blobs})
        self.copied_bytes = sum(row.copied_bytes for row in self.rows)

    def _redacted(self, row: ModelRow) -> ModelRow:
        return row._replace(message=redact_value("", row.message)) if row.message and self.options.redact else row

    def _is_wanted(self, row: ModelRow) -> bool:
        if not self.options.match:
            return True
        if any(file.sha256 and file.sha256.startswith(self._wanted_hashes) for file in row.files):
            return True
        texts = row.keywords
        patterns = [pattern.lower() for pattern in self.options.match]
        return any(pattern in text or fnmatch.fnmatchcase(text, pattern) for pattern in patterns for text in texts)

    def __iter__(self) -> Iterator[ModelRow]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Catalogue of {wording.counted(len(self), 'model')}>"

    def to_markdown(self, *, templates: Path | None = None) -> str:
        return self.render("markdown", templates=templates)

    def to_html(self, *, templates: Path | None = None) -> str:
        return self.render("html", templates=templates)

    def to_text(self, *, width: int = 80, templates: Path | None = None) -> str:
        return self.render("text", width=width, templates=templates)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _in_notebook(self) -> tuple[str, dict[str, Any]]:
        from tensordoc.documents.catalogue import cells

        return "list", {"catalogue": self, "cells": cells}

    def render(self, language: Any, width: int = 80, **settings: Any) -> str:
        from tensordoc.documents.catalogue import cells
        from tensordoc.render.documents import render_document

        variables: dict[str, object] = {"catalogue": self, "cells": cells, "counts_of": counts_of}
        if language == "text":
            variables["table"] = cells.TextTable(self.rows, width, has_budget=self.budget is not None)
        return render_document(language, "list", variables, width=width, **settings)

    @cached_property
    def groups(self) -> list[RowGroup]:
        groups = groupby(self.rows, lambda row: row.group)
        return [RowGroup(title, row_groups.copies_after_originals(list(rows))) for title, rows in groups]

    @property
    def headline(self) -> str:
        count = wording.counted(self.found, "model")
        shown = f"{len(self):,} of {count}" if self.options.match else count
        return f"{shown}, {wording.size(self.disk_bytes)} on disk"

    def remarks(self, hashing: str = "tensordoc list --hash") -> Iterator[Remark]:
        """Yields sentences that sum up the rows, and that say what is not among them."""
        yield from remarks_on(self.rows, self.options, hashing)
        if self._wanted_hashes and not (self.options.hash or self.rows):
            yield Remark(f"To find a model by its hash, use `{hashing}`.")
        if self._passed_over:
            yield Remark(f"Not taken for models: {wording.some(self._passed_over)}.")
        if self._unsearched:
            yield Remark(f"Not searched unless named: {wording.some(self._unsearched)}.")

    @property
    def thumbnails_left_out(self) -> int:
        return sum(bool(row.thumbnail_length) and row.path not in self.thumbnails for row in self.rows)


def read_thumbnails(entries: Sequence[ListedModel]) -> dict[str, str]:
    """Returns the smallest thumbnails that fit the budget, keyed by the row's path.

    Their files are read a second time, because keeping every picture from the first would fill the memory.
    """
    pictures, room = {}, _THUMBNAIL_BUDGET
    for entry in sorted(entries, key=lambda entry: entry.row.thumbnail_length):
        if 0 < entry.row.thumbnail_length <= room:
            with contextlib.suppress(TensordocError):
                if about := describe_about(entry.parts[0].candidate.load()):
                    pictures[entry.row.path] = about.thumbnail
                    room -= len(about.thumbnail)
    return pictures
