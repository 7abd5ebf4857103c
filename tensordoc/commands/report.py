"""tensordoc [SOURCE ...]"""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast, get_args

from tensordoc.analysis.identity.trainer_run import trainer_run
from tensordoc.api import only
from tensordoc.commands import console, delivery, picture
from tensordoc.commands.arguments import OF_ONE_MODEL, SOURCE_HELP, Output, Parser, chosen_options, chosen_output
from tensordoc.documents.report.report import Report, examination_of, on_one_page, page_of
from tensordoc.errors import TensordocError
from tensordoc.options import Detail, GroupBy, Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats import table
from tensordoc.verdicts.examination import Examination, examine

if TYPE_CHECKING:
    from tensordoc.documents.overview.overview import Overview
    from tensordoc.render.environment import Language

_USAGE = """tensordoc [SOURCE ...] [--markdown | --html | --json | --text | --svg] [-o FILE] [options]
       tensordoc card [SOURCE ...] [--readme FILE] [--check]
       tensordoc diff A B [--values | --verify]
       tensordoc list [FOLDER ...] [--budget SIZE]
       tensordoc view [SOURCE ...]"""
_PURPOSE = f"Say what a {table.titles()} checkpoint is, whether it will run, and how it differs."
_EXAMPLES = """examples:
  tensordoc model.gguf                             a summary on one screen
  tensordoc model.gguf --markdown > MODEL.md       the whole report
  tensordoc model.gguf --no-anchors | mdless       the same in a pager
  tensordoc my_lora.safetensors --open             an HTML report, in the browser
  tensordoc hf://owner/repo --match 'blk.0.*'      one block of a model on the Hub
  tensordoc model.gguf --stats --strict            fail if any weight is NaN

exit codes: 0 done; 1 done, and the answer is no; 2 not done.
Each command has its own --help."""

_ALWAYS_SAID = ("no_match", "prompt_")  # Notes that explain why something that was asked for is not there.


def _parser() -> Parser:
    parser = Parser("", _USAGE, _PURPOSE, _EXAMPLES)
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=f"{SOURCE_HELP} (default: this folder)")
    parser.add_outputs(OF_ONE_MODEL)
    parser.add_argument("--diagram", metavar="FILE.svg", help=picture.HELP)
    parser.add_memory()
    parser.add_argument("--budget", metavar="SIZE", help="say what fits in this much memory, such as 8GB")
    parser.add_hash()
    parser.add_strict()
    add = parser.add_argument_group("contents").add_argument
    add(
        "--detail",
        choices=get_args(Detail),
        help="default: full, or folded where that would be too long to publish",
    )
    add("--group-by", choices=get_args(GroupBy), default="block", help="default: block")
    add(
        "--match",
        action="append",
        default=[],
        metavar="PATTERN",
        help="keep matching tensors: a substring or a glob",
    )
    add("--stats", action="store_true", help="read the weights: range, mean, deviation, NaN, infinities, zeros")
    add("--offsets", action="store_true", help="add the table of data offsets")
    add("--prompt-format", action="store_true", help="run the chat template on a sample conversation, in a sandbox")
    add("--base", metavar="SOURCE", help="check that an adapter, projector, draft or the like fits it, or exit 1")
    add("--title", metavar="TEXT", help="use this title instead of the model's name")
    add = parser.add_argument_group("as in gguf-dump").add_argument
    add("--no-tensors", action="store_true", help="leave out the tensors")
    add("--json-array", action="store_true", help="put whole arrays, such as the vocabulary, in the JSON")
    add("--data-offset", action="store_true", help="print only where the tensor data starts")
    add("--data-alignment", action="store_true", help="print only the alignment of the tensor data")
    add("--verbose", action="store_true", help="say on stderr which files were read, and every note")
    return parser


def run(command_line: Sequence[str]) -> int:
    arguments = _parser().parse(command_line)
    output, options = chosen_output(arguments), chosen_options(arguments)
    if arguments.no_tensors:
        options = options._replace(detail="summary", offsets=False)
    base_checkpoints, unreadable = delivery.load_each([] if arguments.base is None else [arguments.base])
    if unreadable:
        return console.NOT_DONE
    bases = [examine(checkpoint, Options(redact=options.redact)) for checkpoint in base_checkpoints]
    checkpoints, unreadable = delivery.load_each(arguments.sources or ["."])
    _check_outputs(arguments, output, [*checkpoints, *base_checkpoints])
    index = checkpoints[0].pipeline if checkpoints else None
    is_pipeline = index is not None and all(checkpoint.pipeline is index for checkpoint in checkpoints)
    if output in OF_ONE_MODEL and checkpoints and not (is_pipeline and output == "svg"):
        checkpoints = [only(checkpoints)]
    # With --stats or --hash each checkpoint has answers of its own, and so a report of its own.
    trained = [] if options.stats or options.hash or unreadable or is_pipeline else trainer_run(checkpoints)
    if trained:
        checkpoints = trained
    elif len(checkpoints) > 1 or is_pipeline:  # They share the document's room, and its title is the overview's.
        options = options._replace(room=options.room // len(checkpoints), title=None)
    reports = delivery.describe_all(checkpoints, options, bases)
    # Of files named one by one, a lone survivor keeps its plain report: stderr has told of the rest.
    listed = unreadable if len(reports) > 1 or len(arguments.sources) <= 1 else []
    shown = _deliver(reports, listed, bool(trained), output, arguments) if reports else []
    is_on_screen = output == "text" and not arguments.output and console.is_terminal(sys.stdout)
    seen = {id(examination_of(report)) for report in shown if is_on_screen and console.is_terminal(sys.stderr)}
    for report in reports:
        _say_findings(report, arguments.verbose, already_seen=id(examination_of(report)) in seen)

    if unreadable or len(reports) < len(checkpoints):
        return console.NOT_DONE
    return _status(reports, arguments)


def _check_outputs(arguments: argparse.Namespace, output: Output, checkpoints: Sequence[Checkpoint]) -> None:
    delivery.check_destination(arguments, checkpoints)
    if arguments.diagram is None:
        return
    if output != "markdown":
        raise TensordocError("--diagram goes with Markdown. Add --markdown, or use --svg for the picture alone.")
    picture.check_file(arguments, [arguments.output], checkpoints)


def _status(reports: Sequence[Report], arguments: argparse.Namespace) -> int:
    found_nothing = arguments.match and not any(page_of(report).tensors for report in reports)
    is_faulted = arguments.strict and any(report.warnings for report in reports)
    is_misfit = any(report.fit and report.fit.verdict != "fits" for report in reports)
    return console.ANSWER_IS_NO if found_nothing or is_faulted or is_misfit else console.DONE


def _deliver(
    reports: Sequence[Report],
    unreadable: Sequence[delivery.Unreadable],
    is_one_run: bool,
    output: Output,
    arguments: argparse.Namespace,
) -> Sequence[Report]:
    """Writes the document and any picture, and returns the reports that a terminal would show in full."""
    if (data := _data(reports, output, arguments)) is not None:
        delivery.deliver(data, arguments)
        return reports
    overview = None if is_one_run else _overview(reports, unreadable, arguments)
    pipeline = overview.pipeline if overview else None
    svg = None
    if arguments.diagram and pipeline:
        svg = pipeline.to_svg(templates=arguments.templates).encode()
    elif arguments.diagram:
        image = picture.of_first(reports, arguments, arguments.output)
        reports, svg = image.shown_in(reports), image.svg
        overview = overview and _overview(reports, unreadable, arguments)
    delivery.deliver(_document(reports, overview, is_one_run, output, arguments), arguments)
    if svg:
        picture.write_if_stale(arguments.diagram, svg)
    return overview.in_terminal if overview else reports


def _overview(
    reports: Sequence[Report], unreadable: Sequence[delivery.Unreadable], arguments: argparse.Namespace
) -> "Overview | None":
    if len(reports) == 1 and not unreadable and not reports[0].checkpoint.pipeline:
        return None
    from tensordoc.documents.overview.overview import Overview

    address = picture.address_from(arguments.output, arguments) if arguments.diagram else ""
    return Overview(reports, arguments.title, unreadable, address)


def _data(reports: Sequence[Report], output: Output, arguments: argparse.Namespace) -> str | None:
    """Returns an output that is for programs, or None if another was asked for."""
    if arguments.data_offset and not arguments.format:
        return "".join(f"{file.data_offset}\n" for report in reports for file in report.checkpoint.files)
    if arguments.data_alignment and not arguments.format:
        return "".join(f"{report.checkpoint.alignment}\n" for report in reports)
    if output == "json":
        from tensordoc.documents.report.json import dumps

        left_out: dict[str, object] = {"tensors": {}} if arguments.no_tensors else {}
        return "".join(dumps(report.to_dict(arrays=arguments.json_array) | left_out) for report in reports)
    return _recipe(examination_of(reports[0]), arguments.output) if output == "recipe" else None


def _document(
    reports: Sequence[Report],
    overview: "Overview | None",
    is_one_run: bool,
    output: Output,
    arguments: argparse.Namespace,
) -> str:
    from tensordoc.render.documents import render_document, render_reports  # JSON needs no Jinja.

    if output == "svg":
        drawn = overview.pipeline if overview and overview.pipeline else reports[0]
        return drawn.to_svg(templates=arguments.templates)
    language, settings = cast("Language", output), delivery.render_settings(arguments)
    if overview:
        return overview.render(language, **settings)
    if is_one_run:
        reports = on_one_page(reports)
        last = {"reports": reports[-1:], "run": reports, "title": reports[-1].title}
        return render_document(language, "document", last, **settings)
    return render_reports(language, reports, **settings)


def _recipe(model: Examination, destination: str | None) -> str:
    from tensordoc.verdicts.recipe import rebuilding_command, recipe_of

    recipe = recipe_of(model)
    if not model.selection:
        command = rebuilding_command(
            model.checkpoint, destination if destination and destination != "-" else "RECIPE.txt"
        )
        console.say(f"to rebuild it from the file that it was quantised from: {command}")
    return recipe


def _say_findings(report: Report, verbose: bool, already_seen: bool) -> None:
    path = report.checkpoint.path
    if verbose:
        for file in report.checkpoint.files:
            console.say(f"{path}: read {file.name}: {file.bytes:,} bytes, of which {file.data_offset:,} are header")
    if not already_seen:
        console.say_findings(path, "warning", report.warnings)
        console.say_findings(
            path,
            "note",
            (note for note in examination_of(report).notes if verbose or note.code.startswith(_ALWAYS_SAID)),
        )
