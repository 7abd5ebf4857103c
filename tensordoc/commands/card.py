"""tensordoc card [SOURCE ...]"""

import argparse
import difflib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensordoc import wording
from tensordoc.card import remembered
from tensordoc.card.card import Card
from tensordoc.card.downloads import Repositories
from tensordoc.card.entries import entry_of
from tensordoc.card.links import links_to
from tensordoc.card.markers import section_of, with_section
from tensordoc.checkpoint import Checkpoint
from tensordoc.commands import console, delivery, picture
from tensordoc.commands.arguments import SOURCE_HELP, Parser, chosen_options
from tensordoc.commands.files import descriptor_named, is_special, write_atomically
from tensordoc.commands.protection import refuse_to_replace_a_model
from tensordoc.errors import TensordocError
from tensordoc.render.documents import render_document
from tensordoc.render.escaping import block
from tensordoc.report.report import Report
from tensordoc.sources.local import LocalFile

_EXAMPLES = """examples:
  tensordoc card                                        print a section on the models in this folder
  tensordoc card --readme README.md                     put it between the markers in README.md
  tensordoc card hf://owner/repo --readme README.md --check    fail if it is stale
  tensordoc card --repo owner/repo --columns ppl.csv    with download commands and your own columns

exit codes: 0 done; 1 the card is stale, or --strict met a warning; 2 not done."""


def run(command_line: Sequence[str]) -> int:
    usage = "tensordoc card [SOURCE ...] [--readme FILE] [--check] [options]"
    parser = Parser(
        "card", usage, "Write a model card's section: which file to take, and how to run it.", _EXAMPLES
    )
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=f"{SOURCE_HELP} (default: this folder)")
    parser.add_argument("--readme", metavar="FILE", help="update the section between tensordoc's markers in FILE")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 with a diff if FILE is stale")
    parser.add_argument("--link-base", metavar="URL", help="put URL before each link, for a card kept elsewhere")
    parser.add_argument("--repo", metavar="OWNER/NAME", help="the repository on the Hub, for download commands")
    parser.add_argument("--columns", metavar="FILE.csv", help="more columns, each row led by a file name or label")
    parser.add_argument("--prompt-format", action="store_true", help="show a prompt made by the chat template")
    parser.add_argument("--summary", metavar="FILE", help="also append the section to FILE, such as a job summary")
    parser.add_argument("--diagram", metavar="FILE.svg", help=picture.HELP)
    parser.add_memory()
    parser.add_strict()
    arguments = parser.parse(command_line)
    readme = arguments.readme or ("README.md" if arguments.check else None)
    if readme:
        _check_readme(readme, _inputs(arguments), [])
        with _naming(readme):  # What is typed wins over what the card remembers.
            parser.set_defaults(**remembered.recall(section_of(_read(readme)), vars(arguments), readme))
        arguments = parser.parse(command_line)
    # A card must be the same wherever the repository is checked out, so no folder gives it a title.
    options = chosen_options(arguments, detail="folded", title_from_folder=False)
    repositories = Repositories(arguments.repo, arguments.sources)
    checkpoints, unreadable = delivery.load_each(arguments.sources or ["."])
    inputs = _inputs(arguments)
    if readme:
        _check_readme(readme, inputs, checkpoints)
    if arguments.summary:
        refuse_to_replace_a_model(arguments.summary, [*inputs, *filter(None, [readme])], checkpoints)
    if arguments.diagram is not None:
        picture.check_file(arguments, [readme, arguments.summary, arguments.columns], checkpoints)

    reports = delivery.describe_all(checkpoints, options)
    complete = not unreadable and len(reports) == len(checkpoints)
    if not reports or (readme and not complete):  # A card must not lose a row because a file was unreadable.
        return console.NOT_DONE
    if readme and not all(_is_wholly_read(report, readme) for report in reports):
        return console.NOT_DONE
    links = links_to([report.checkpoint for report in reports], readme, arguments.sources)
    entries = [entry_of(report, link, arguments.link_base) for report, link in zip(reports, links, strict=True)]
    card = Card(entries, repositories, arguments.columns, arguments.templates)
    section = _render(card, arguments.templates)
    for report in reports:
        _say_findings(report)
        if report.memory and report.memory.refusal:
            console.say(f"{report.checkpoint.path}: {report.memory.refusal} The card is for an f16 cache.")
    console.say_findings(readme or "card", "warning", card.warnings)
    console.say_findings(arguments.columns, "warning", card.columns.warnings)
    for quants in card.quant_sets:
        if prompt := quants.example.report.prompt:
            console.say_findings(quants.example.report.checkpoint.path, "note", prompt.notes)
    if arguments.summary:
        _append(arguments.summary, section)  # It keeps the text drawing, since it cannot reach the picture.

    image = None
    if arguments.diagram:
        image = picture.of_first([quants.report for quants in card.quant_sets] or reports, arguments, readme)
        section = _render(card, arguments.templates)
    is_stale = False
    if readme:
        is_stale = _update(readme, section, arguments) and arguments.check
    else:
        console.write(section)
    if image and not arguments.check:
        image.write()
    elif image and image.is_stale():
        console.say(f"{image.path} is stale. Run the same command without --check.")
        is_stale = True
    is_faulted = arguments.strict and (
        card.warnings or card.columns.warnings or any(report.warnings for report in reports)
    )
    return console.NOT_DONE if not complete else console.ANSWER_IS_NO if is_stale or is_faulted else console.DONE


def _render(card: Card, templates: str | None) -> str:
    return render_document("markdown", "card", {"card": card}, templates=templates, folder="card")


def _inputs(arguments: argparse.Namespace) -> list[str]:
    return [*delivery.input_files(arguments), *filter(None, [arguments.columns])]


def _check_readme(readme: str, inputs: Sequence[str], checkpoints: Sequence[Checkpoint]) -> None:
    if descriptor_named(readme) is not None or is_special(readme):
        raise TensordocError(f"{readme}: a card must be a regular file. To print the section, leave out --readme.")
    refuse_to_replace_a_model(readme, inputs, checkpoints)
    delivery.refuse_another_format(readme, "A card is Markdown, so name a .md file.")


def _is_wholly_read(report: Report, readme: str) -> bool:
    """A report can say what it lacks. A card would only lose the figures that it had."""
    checkpoint = report.checkpoint
    if checkpoint.unread:
        _say_findings(report)
        console.say(
            f"{checkpoint.path}: {wording.some(checkpoint.unread)} could not be read, so {readme} is left alone."
        )
    return not checkpoint.unread


def _say_findings(report: Report) -> None:
    console.say_findings(report.checkpoint.path, "warning", report.warnings)
    console.say_findings(report.checkpoint.path, "note", report.checkpoint.notes)


def _append(path: str, section: str) -> None:
    try:
        with open(path, "a", encoding="utf-8", newline="") as file:
            file.write(section)
    except OSError as error:
        raise TensordocError(f"{path}: {(error.strerror or str(error)).lower()}. Choose another file.") from error


@contextmanager
def _naming(readme: str) -> Iterator[None]:
    try:
        yield
    except TensordocError as error:
        raise TensordocError(f"{readme}: {error}") from error


def _read(readme: str) -> str:
    stored = b""
    if os.path.exists(target := os.path.realpath(readme)):
        source = LocalFile(target)
        stored = source.read(0, source.size)
    if b"\0" in stored[:4096]:
        raise TensordocError("it is not UTF-8 text. Save it as UTF-8.")
    return stored.decode("utf-8", "surrogateescape")  # Bytes that are not UTF-8 survive as they are.


def _update(readme: str, section: str, arguments: argparse.Namespace) -> bool:
    """Whether the file was stale."""
    comment, left_out = remembered.comment_for(vars(arguments), readme)
    with _naming(readme):
        old = _read(readme)
        # --check judges what a reader sees, so a card that has no comment yet is not stale for that.
        if arguments.check:
            comment = remembered.comment_in(section_of(old))
        new = with_section(old, comment + section)
    if new != old and arguments.check:
        lines = difflib.unified_diff(
            old.splitlines(), new.splitlines(), readme, f"{readme} (up to date)", lineterm=""
        )
        console.write(block("\n".join(lines)) + "\n")
        console.say(f"{readme} is stale. Run the same command without --check.")
    elif new != old:
        write_atomically(readme, new.encode("utf-8", "surrogateescape"))
        console.say(f"updated {readme}")
        for sentence in left_out:
            console.say(sentence)
    return new != old
