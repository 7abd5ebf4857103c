"""tensordoc card [SOURCE ...]"""

import argparse
from collections.abc import Sequence

from tensordoc import wording
from tensordoc.commands import console, delivery, picture
from tensordoc.commands.arguments import SOURCE_HELP, Parser, chosen_options
from tensordoc.commands.protection import refuse_to_replace_a_model
from tensordoc.commands.readme import check_readme, options_in, update_readme
from tensordoc.documents.card.card import Card
from tensordoc.documents.card.downloads import Repositories
from tensordoc.documents.card.entries import CardEntry, entry_of, with_usable_cache
from tensordoc.documents.card.links import links_to, publishable_base
from tensordoc.documents.report.report import Report
from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.render.documents import render_document

_EXAMPLES = """examples:
  tensordoc card                                        print a section on the models in this folder
  tensordoc card --readme README.md                     put it between the markers in README.md
  tensordoc card hf://owner/repo --readme README.md --check    fail if it is stale
  tensordoc card --repo owner/repo --columns ppl.csv    with download commands and your own columns

exit codes: 0 done; 1 the card is stale, or --strict met a warning; 2 not done."""


def _parser() -> Parser:
    usage = "tensordoc card [SOURCE ...] [--readme FILE] [--check] [options]"
    parser = Parser(
        "card", usage, "Write a model card's section: which file to take, and how to run it.", _EXAMPLES
    )
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=f"{SOURCE_HELP} (default: this folder)")
    parser.add_argument("--readme", metavar="FILE", help="update the section between tensordoc's markers in FILE")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 with a diff if FILE is stale")
    parser.add_argument("--link-base", metavar="URL", help="put URL before each link, for a card kept elsewhere")
    parser.add_argument("--repo", metavar="OWNER/NAME", help="the repository on the Hub, for download commands")
    parser.add_argument("--columns", metavar="FILE.csv", help="more columns, a row for each file name or label")
    parser.add_argument("--prompt-format", action="store_true", help="show a prompt made by the chat template")
    parser.add_argument(
        "--stats", action="store_true", help="also read the weights, and warn of NaN and infinities"
    )
    parser.add_argument("--summary", metavar="FILE", help="also append the section to FILE, such as a job summary")
    parser.add_argument("--diagram", metavar="FILE.svg", help=picture.HELP)
    parser.add_memory()
    parser.add_strict()
    return parser


def run(command_line: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse(command_line)
    readme = arguments.readme or ("README.md" if arguments.check else None)
    if readme:
        check_readme(readme, _inputs(arguments), [])
        parser.set_defaults(**options_in(readme, arguments))  # What is typed wins over what the card remembers.
        arguments = parser.parse(command_line)
    arguments.link_base = publishable_base(arguments.link_base)
    # A card must be the same wherever the repository is checked out, so no folder gives it a title.
    options = chosen_options(arguments, detail="folded", title_from_folder=False)
    repositories = Repositories(arguments.repo, arguments.sources)
    checkpoints, unreadable = delivery.load_each(arguments.sources or ["."])
    _check_outputs(arguments, readme, checkpoints)

    reports = delivery.describe_all(checkpoints, options)
    complete = not unreadable and len(reports) == len(checkpoints)
    if not reports or (readme and not complete):  # A card must not lose a row because a file was unreadable.
        return console.NOT_DONE
    if readme and not all(_is_wholly_read(report, readme) for report in reports):
        return console.NOT_DONE
    links = links_to([report.checkpoint for report in reports], readme, arguments.sources)
    usable = map(with_usable_cache, reports)
    entries = [entry_of(report, link, arguments.link_base) for report, link in zip(usable, links, strict=True)]
    card = Card(entries, repositories, arguments.columns, options.redact)
    has_warnings = _say_all_findings(card, reports, readme, arguments.columns)
    is_stale = _deliver(card, entries, readme, arguments)
    if not complete:
        return console.NOT_DONE
    return console.ANSWER_IS_NO if is_stale or (arguments.strict and has_warnings) else console.DONE


def _check_outputs(arguments: argparse.Namespace, readme: str | None, checkpoints: Sequence[Checkpoint]) -> None:
    inputs = _inputs(arguments)
    if readme:
        check_readme(readme, inputs, checkpoints)
    if arguments.summary:
        refuse_to_replace_a_model(arguments.summary, [*inputs, *filter(None, [readme])], checkpoints)
    if arguments.diagram is not None:
        picture.check_file(arguments, [readme, arguments.summary, arguments.columns], checkpoints)


def _say_all_findings(card: Card, reports: Sequence[Report], readme: str | None, columns: str) -> bool:
    """Prints the findings, and returns whether any of them is a warning."""
    for report in reports:
        _say_findings(report)
        if report.memory and report.memory.refusal:
            console.say(f"{report.checkpoint.path}: {report.memory.refusal} The card is for an f16 cache.")
    console.say_findings(readme or "card", "warning", card.warnings)
    console.say_findings(columns, "warning", card.columns.warnings)
    for quants in card.quant_sets:
        if prompt := quants.example.report.prompt:
            console.say_findings(quants.example.report.checkpoint.path, "note", prompt.notes)
    return bool(card.warnings or card.columns.warnings or any(report.warnings for report in reports))


def _deliver(card: Card, entries: Sequence[CardEntry], readme: str | None, arguments: argparse.Namespace) -> bool:
    """Returns whether --check found anything stale."""
    section = with_text_drawing = _render(card, arguments.templates)
    image = None
    if arguments.diagram:
        reports = [quants.report for quants in card.quant_sets] or [entry.report for entry in entries]
        image = picture.of_first(reports, arguments, readme)
        section = _render(card.showing(image.report, image.address), arguments.templates)
    if arguments.summary:
        _append(arguments.summary, with_text_drawing)  # A job summary cannot reach the picture.
    is_stale = False
    if readme:
        is_stale = update_readme(readme, section, arguments) and arguments.check
    else:
        console.write(section)
    if image and not arguments.check:
        image.write()
    elif image and image.is_stale():
        console.say(f"{image.path} is stale. Run the same command without --check.")
        is_stale = True
    return is_stale


def _render(card: Card, templates: str | None) -> str:
    return render_document("markdown", "card", {"card": card}, templates=templates, folder="card")


def _inputs(arguments: argparse.Namespace) -> list[str]:
    return [*delivery.input_files(arguments), *filter(None, [arguments.columns])]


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
