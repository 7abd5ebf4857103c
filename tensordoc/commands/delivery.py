"""Getting models in and a finished document out, for every command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.commands import console
from tensordoc.commands.files import descriptor_named, refuse_if_read_only, write_atomically
from tensordoc.commands.protection import WEIGHT_EXTENSIONS, refuse_to_replace_a_card, refuse_to_replace_a_model
from tensordoc.documents.report.report import Report, report_of
from tensordoc.errors import TensordocError
from tensordoc.options import Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.discover import load
from tensordoc.verdicts.examination import Examination, examine

_WIDEST_TEXT = 110
_TEMPLATE_FOLDERS = ("card", "html", "markdown", "svg", "text")
# The endings are listed, because an unknown ending may be part of a name, as in llama-3.1 or report.Q4_K_M.
_OTHER_FORMATS = """
    pdf ps eps doc docx odt rtf pages epub tex latex typ rst adoc asciidoc org xhtml mhtml ipynb ppt pptx odp
    csv tsv xls xlsx ods parquet sqlite db sql xml yaml yml toml ini ndjson json5 py js css
    png jpg jpeg gif webp avif heic bmp tif tiff ico svgz dot gv mmd drawio mp4 zip tar gz tgz bz2 xz zst 7z rar
"""
_CHOOSE_A_FORMAT = (
    "It writes Markdown (.md), HTML (.html), JSON (.json), text (.txt) and a report's diagram as SVG (.svg). "
    "Use one of those, or a flag such as --markdown."
)


class Unreadable(NamedTuple):
    name: str  # safe to publish
    cause: str


def load_each(sources: Sequence[str]) -> tuple[list[Checkpoint], list[Unreadable]]:
    """Returns the models that can be read, and those that cannot, whose errors are printed as they are met."""
    checkpoints, unreadable = [], []
    for outcome in load(sources, console.show_progress):
        if isinstance(outcome, TensordocError):
            console.say(str(outcome))
            unreadable.append(_unreadable(outcome, sources))
        else:
            checkpoints.append(outcome)
    return checkpoints, unreadable


def _unreadable(error: TensordocError, sources: Sequence[str]) -> Unreadable:
    path = error.path
    folders = (os.path.join(source, "") for source in sources)
    inside = next((path.removeprefix(folder) for folder in folders if path.startswith(folder)), "")
    return Unreadable(name=inside or os.path.basename(os.path.normpath(path)), cause=redact_value("", error.cause))


def describe_all(
    checkpoints: Sequence[Checkpoint], options: Options, bases: Sequence[Examination] = ()
) -> list[Report]:
    """Leaves out, with a message, any model whose weights can no longer be reached."""
    reports = []
    for checkpoint in checkpoints:
        try:
            with console.weights_meter() as meter:
                reports.append(report_of(examine(checkpoint, options._replace(meter=meter), bases)))
        except TensordocError as error:
            console.say(f"{checkpoint.path}: {error}")
    return reports


def render_settings(arguments: argparse.Namespace, usual_width: int = _WIDEST_TEXT) -> dict[str, Any]:
    on_screen = arguments.output in (None, "-")
    width = os.get_terminal_size().columns if on_screen and console.is_terminal(sys.stdout) else 0
    return {
        "anchors": not arguments.no_anchors,
        "templates": arguments.templates,
        "colour": on_screen and console.wants_colour(),
        "width": min(width or usual_width, _WIDEST_TEXT),
    }


def check_destination(arguments: argparse.Namespace, checkpoints: Sequence[Checkpoint] = ()) -> None:
    if arguments.output not in (None, "-") and descriptor_named(arguments.output) is None:
        refuse_to_replace_a_model(arguments.output, input_files(arguments), checkpoints)
        refuse_if_read_only(arguments.output)
        if not (arguments.format or arguments.open):
            refuse_another_format(arguments.output, _CHOOSE_A_FORMAT)


def refuse_another_format(path: str, remedy: str) -> None:
    """Markdown is the default, and a file called x.pdf should not get it."""
    extension = os.path.splitext(path)[1].lower()
    if extension[1:] in _OTHER_FORMATS.split() or extension in WEIGHT_EXTENSIONS:
        raise TensordocError(f"{path}: tensordoc writes no {extension} files. {remedy}")


def input_files(arguments: argparse.Namespace) -> list[str]:
    """Returns the sources as they were typed, and the user's templates."""
    if arguments.templates is None:
        return list(arguments.sources)
    folders = (Path(arguments.templates, name) for name in _TEMPLATE_FOLDERS)
    return [*arguments.sources, *(str(file) for folder in folders for file in folder.glob("*"))]


def deliver(document: str, arguments: argparse.Namespace) -> None:
    path = None if arguments.output == "-" else arguments.output
    if path is None and not arguments.open:
        console.write(document)
        return
    if path is None:
        import tempfile

        descriptor, path = tempfile.mkstemp(prefix="tensordoc-", suffix=".html")
        os.close(descriptor)
    elif descriptor_named(path) is None:
        refuse_to_replace_a_card(path, document)
    write_atomically(path, document.encode())
    if arguments.open:
        import webbrowser

        is_open = webbrowser.open(Path(path).absolute().as_uri())
        console.say(f"wrote {path}" + ("" if is_open else ", but found no browser to open it in"))
