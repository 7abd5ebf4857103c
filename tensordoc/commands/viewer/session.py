"""What the drop page asks of Python. `tensordoc view` carries it over HTTP, and the static site to a worker."""

import json
import posixpath
import secrets
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.commands.viewer.dropped_models import Verdict
from tensordoc.commands.viewer.file_names import own_name, saved_name
from tensordoc.commands.viewer.listing import Listing, PageFile, join
from tensordoc.documents.report.report import Report, on_one_page, report_of
from tensordoc.errors import TensordocError
from tensordoc.options import Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats import table
from tensordoc.reading.loading.configs import CONFIG_FIELDS
from tensordoc.reading.loading.file_kinds import is_companion
from tensordoc.reading.sources.base import InMemory, Source
from tensordoc.reading.sources.dropped import Ask, DroppedFile
from tensordoc.render.documents import render_reports
from tensordoc.render.environment import Language
from tensordoc.verdicts.examination import examine

Result = dict[str, Any]  # what the page is told of a list of files
KEPT = 4  # results, so that a few tabs can share one server
LANGUAGES: dict[str, Language] = {"html": "html", "md": "markdown"}


class _Published(NamedTuple):
    result: Result
    reports: list[Report]
    documents: dict[str, str]  # The page asks for its HTML twice: to show it, and to keep it for saving.


class Session:
    def __init__(self, options: Options, templates: str | None = None) -> None:
        self.options, self.templates = options, templates
        self.first = ""  # the id of what the command line gave
        self._held: Mapping[str, Source] = {}
        self._published: dict[str, _Published] = {}
        self._lock = Lock()

    def start_with(self, checkpoints: Sequence[Checkpoint]) -> None:
        self._held = held_files(checkpoints)
        entries = [
            _entry(position, name, PageFile(name, source.size, is_held=True), Verdict("used"))
            for position, (name, source) in enumerate(self._held.items())
        ]
        self.first = self._publish(checkpoints, entries)["id"]

    def read(self, files: Sequence[PageFile], ask: Ask, keep: bool = False) -> Result:
        """With `keep`, no model takes another's place."""
        sources = [
            (file.is_held and self._held.get(file.name)) or DroppedFile(position, file.size, ask)
            for position, file in enumerate(files)
        ]
        try:
            listing = join(files, sources, keep)
            return self._publish(listing.models, _entries(listing, files))
        except TensordocError as error:
            return {"report": None, "errors": [str(error)]}

    def result(self, result_id: str) -> Result | None:
        published = self._published.get(result_id)
        return published.result if published else None

    def document(self, result_id: str, extension: str) -> tuple[str, str] | None:
        """Returns the name to save the document under, and its text."""
        published = self._published.get(result_id)
        if not published or not published.reports:
            return None
        with self._lock:  # Requests come on several threads, and markdown-it's first use is not safe for that.
            if extension not in published.documents:
                language, reports = LANGUAGES[extension], on_one_page(published.reports)
                published.documents[extension] = render_reports(language, reports, templates=self.templates)
        return f"{saved_name(published.reports)}.{extension}", published.documents[extension]

    def _publish(self, checkpoints: Sequence[Checkpoint], entries: list[Result]) -> Result:
        reports = [report_of(examine(checkpoint, self.options)) for checkpoint in checkpoints]
        entries.sort(key=lambda entry: wording.natural_key(entry["label"]))
        result_id = secrets.token_hex(8)
        result = {
            "id": result_id,
            "report": result_id if reports else None,
            "list": entries,
            "files": [(entry["label"], entry["position"]) for entry in entries if not entry["held"]],
            **_messages(entries, has_report=bool(reports)),
        }
        with self._lock:
            self._published[result_id] = _Published(result, reports, documents={})
            for old in [key for key in self._published if key != self.first][:-KEPT]:
                del self._published[old]
        return result


def _entries(listing: Listing, files: Sequence[PageFile]) -> list[Result]:
    read = [files[at] for at in listing.with_state("used", "damaged")]
    brought_a_model = any(not file.is_earlier and not is_companion(file.name) for file in read)
    entries = []
    for label, position in listing.positions.items():
        file = files[position]
        if not file.is_earlier:
            file = file._replace(is_loose=not brought_a_model and "/" not in file.name)
        entries.append(_entry(position, label, file, listing.verdicts[label]))
    return entries


def _entry(position: int, label: str, file: PageFile, verdict: Verdict) -> Result:
    """The page sends `state` and `loose` back with its next list."""
    known = {"name": file.name, "size": file.size, "held": file.is_held, "loose": file.is_loose}
    return {"position": position, "label": label, **known, **verdict._asdict()}


def _messages(entries: list[Result], has_report: bool) -> Result:
    errors = [f"{entry['label']}: {entry['note']}" for entry in entries if entry["state"] == "refused"]
    configs = [entry for entry in entries if own_name(entry["label"]) in CONFIG_FIELDS]
    if applied := [entry["label"].rpartition("/")[2] for entry in configs if entry["state"] == "used"]:
        return {"errors": errors, "notice": f"Applied {wording.some(applied, 2)}."}
    if has_report or errors:
        return {"errors": errors, "notice": ""}
    if configs:
        return {"errors": [], "notice": "Now drop the model's weights."}
    return {"errors": [f"There is no {table.titles()} model in what you dropped."], "notice": ""}


def held_files(checkpoints: Sequence[Checkpoint]) -> dict[str, Source]:
    held: dict[str, Source] = {}
    for number, model in enumerate(checkpoints, 1):
        files = {file.name: file.source for file in model.files if file.source.size}
        for name, field in CONFIG_FIELDS.items():
            if config := getattr(model, field):
                text = config if isinstance(config, str) else json.dumps(config)
                files[posixpath.join(posixpath.dirname(model.files[0].name), name)] = InMemory(text.encode())
        # Several models' files may have the same names.
        folder = f"model {number}/" if len(checkpoints) > 1 else ""
        held |= {folder + name: source for name, source in files.items()}
    return held
