"""What the drop page asks of Python. `tensordoc view` carries it over HTTP, and the static site to a worker."""

import json
import posixpath
import secrets
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.commands.viewer.answers import Answer, answer_on, budget_lines
from tensordoc.commands.viewer.dropped_models import Verdict
from tensordoc.commands.viewer.file_names import own_name
from tensordoc.commands.viewer.listing import PageFile, Request, Side, join
from tensordoc.errors import TensordocError, UnreadableError
from tensordoc.options import Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.configs import CONFIG_FIELDS
from tensordoc.reading.sources.base import InMemory, Range, Source
from tensordoc.reading.sources.dropped import Ask, DroppedFile
from tensordoc.render.environment import Language
from tensordoc.verdicts.examination import examine
from tensordoc.verdicts.memory.typed_sizes import budget_bytes

Result = dict[str, Any]  # what the page is told of a request
KEPT = 4  # results, so that a few tabs can share one server
LANGUAGES: dict[str, Language] = {"html": "html", "md": "markdown"}


class _Published(NamedTuple):
    result: Result
    answer: Answer | None
    documents: dict[str, str]  # The page asks for its HTML twice: to show it, and to keep it for saving.


class Session:
    def __init__(self, options: Options, templates: str | None = None) -> None:
        self.options, self.templates = options, templates
        self.first = ""  # the id of what the command line gave
        self._held: Mapping[str, Source] = {}
        self._given = Side([], {})
        self._published: dict[str, _Published] = {}
        self._lock = Lock()

    def start_with(self, checkpoints: Sequence[Checkpoint]) -> None:
        self._held = held_files(checkpoints)
        verdicts = {name: Verdict("used", weights=own_name(name) not in CONFIG_FIELDS) for name in self._held}
        self._given = Side(checkpoints, verdicts)
        files = [PageFile(name, source.size, held=True, state="used") for name, source in self._held.items()]
        self.first = self._answer(Request(files), list(self._held.values()))["id"]

    def read(self, request: Request, ask: Ask) -> Result:
        def ask_if_readable(position: int, ranges: Sequence[Range]) -> bytes:
            if fault := request.files[position].fault:
                raise UnreadableError(fault)
            return ask(position, ranges)

        sources = [
            (file.held and self._held.get(file.name)) or DroppedFile(position, file.size, ask_if_readable)
            for position, file in enumerate(request.files)
        ]
        try:
            return self._answer(request, sources)
        except TensordocError as error:
            return {"report": None, "errors": [str(error)]}

    def result(self, result_id: str) -> Result | None:
        published = self._published.get(result_id)
        return published.result if published else None

    def document(self, result_id: str, extension: str) -> tuple[str, str] | None:
        """Returns the name to save the document under, and its text."""
        published = self._published.get(result_id)
        if not published or not published.answer:
            return None
        answer, language = published.answer, LANGUAGES[extension]
        with self._lock:  # Requests come on several threads, and markdown-it's first use is not safe for that.
            if extension not in published.documents:
                published.documents[extension] = answer.render(language, templates=self.templates)
        return f"{answer.name}.{extension}", published.documents[extension]

    def _read_side(self, files: Mapping[int, PageFile], sources: Sequence[Source]) -> Side:
        earlier = {file.name: sources[at] for at, file in files.items() if file.state}
        new = {file.name: sources[at] for at, file in files.items() if not file.state}
        if earlier == self._held and not new:
            return self._given  # It knows more than its files say, such as its folder and its repository.
        return join([file for file in files.values() if file.state], earlier, new)

    def _answer(self, request: Request, sources: Sequence[Source]) -> Result:
        options = self.options._replace(budget=budget_bytes(request.budget.strip() or None))
        entries, errors, sides = [], [], []
        for number in range(2):
            files = {at: file for at, file in enumerate(request.files) if file.side == number}
            side = self._read_side(files, sources)
            # Of two files with one name the later stays, unless it was refused.
            positions = {file.name: at for at, file in files.items() if file.state or file.name not in side.refused}
            for name in sorted(side.staying, key=wording.natural_key):
                at = positions[name]
                entries.append(files[at]._asdict() | side.staying[name]._asdict() | {"position": at})
            verdicts = [*side.staying.items(), *side.refused.items()]
            errors += [f"{name}: {verdict.note}" for name, verdict in verdicts if verdict.state == "refused"]
            sides.append([examine(model, options) for model in side.models])
        try:
            answer = answer_on(*sides)
        except TensordocError as error:
            answer = answer_on(sides[0], [])
            errors.append(str(error))
        result_id = secrets.token_hex(8)
        result: Result = {"id": result_id, "report": answer and result_id, "list": entries, "errors": errors}
        result |= {"budget": request.budget, "budgets": list(map(budget_lines, sides)) if all(sides) else []}
        with self._lock:
            self._published[result_id] = _Published(result, answer, documents={})
            for old in [key for key in self._published if key != self.first][:-KEPT]:
                del self._published[old]
        return result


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
