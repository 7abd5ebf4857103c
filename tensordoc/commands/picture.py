"""--diagram FILE.svg: the diagram as a file of its own, which Markdown shows as an image."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensordoc.commands import console, delivery
from tensordoc.commands.files import is_special, refuse_if_read_only, write_atomically
from tensordoc.commands.protection import refuse_to_replace_a_model
from tensordoc.documents.report.report import Report, with_image
from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint

HELP = "write the diagram to FILE.svg, and show it in the Markdown as an image"


class Picture(NamedTuple):
    path: str
    svg: bytes
    report: Report  # whose diagram it is
    address: str  # as seen from the document

    def shown_in(self, reports: Sequence[Report]) -> list[Report]:
        return [with_image(each, self.address) if each is self.report else each for each in reports]

    def is_stale(self) -> bool:
        return _is_stale(self.path, self.svg)

    def write(self) -> None:
        write_if_stale(self.path, self.svg)


def _is_stale(path: str, svg: bytes) -> bool:
    """Git may have changed its line endings."""
    try:
        return Path(path).read_bytes().replace(b"\r\n", b"\n") != svg
    except OSError:
        return True


def write_if_stale(path: str, svg: bytes) -> None:
    if _is_stale(path, svg):
        write_atomically(path, svg)
        console.say(f"updated {path}")


def check_file(
    arguments: argparse.Namespace, documents: Sequence[str | None], checkpoints: Sequence[Checkpoint]
) -> None:
    """`documents` are the other files that its options name."""
    path = arguments.diagram
    if not path.lower().endswith(".svg"):
        raise TensordocError(f"--diagram writes SVG, so it cannot write {path!r}. Name a .svg file.")
    if os.path.realpath(path) in map(os.path.realpath, filter(None, documents)):
        raise TensordocError(f"{path}: another option names this file too. Give --diagram another name.")
    if is_special(path) or not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise TensordocError(f"{path}: --diagram needs a regular file, in a folder that exists.")
    refuse_to_replace_a_model(path, delivery.input_files(arguments), checkpoints)
    refuse_if_read_only(path)


def address_from(document: str | None, arguments: argparse.Namespace) -> str:
    try:
        address = os.path.relpath(arguments.diagram, os.path.dirname(document or "") or os.curdir)
    except ValueError as error:
        raise TensordocError(f"{arguments.diagram}: it must be on the same drive as the Markdown.") from error
    return address.replace(os.sep, "/")


def of_first(reports: Sequence[Report], arguments: argparse.Namespace, document: str | None) -> Picture:
    """The picture is that of the first report that has a diagram. Any others stay text."""
    address = address_from(document, arguments)
    for report in reports:
        if report.diagram:
            svg = report.to_svg(templates=arguments.templates).encode()
            return Picture(arguments.diagram, svg, report, address)
    if reason := reports[0].no_diagram:
        raise TensordocError(f"{reports[0].checkpoint.path}: {reason[0].lower()}{reason[1:]}")
    raise TensordocError(f"{reports[0].checkpoint.path}: it has no layers of a model to draw. Leave out --diagram.")
