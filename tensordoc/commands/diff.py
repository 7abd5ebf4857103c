"""tensordoc diff A B, and tensordoc diff BASE A B ..."""

import argparse
import os
from collections.abc import Sequence
from typing import Literal

from tensordoc import wording
from tensordoc.api import only
from tensordoc.commands import console, delivery, git
from tensordoc.commands.arguments import SOURCE_HELP, Parser, chosen_options, chosen_output
from tensordoc.commands.protection import refuse_to_replace_a_table
from tensordoc.documents.comparison.comparison import Comparison
from tensordoc.documents.comparison.error_table import HEADINGS, error_table
from tensordoc.documents.comparison.several import Several
from tensordoc.documents.report.json import dumps
from tensordoc.documents.report.report import Report, report_of
from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.render.escaping import one_line
from tensordoc.verdicts.difference.difference import Request
from tensordoc.verdicts.examination import Examination, examine

_Output = Literal["markdown", "html", "json", "text", "csv"]
_COMPANIONS = ("importance matrix", "multimodal projector")
_EXAMPLES = """examples:
  tensordoc diff old.gguf new.gguf                       what changed in the headers
  tensordoc diff F16.gguf Q4_K_M.gguf --values           quantisation damage, by layer
  tensordoc diff hf://owner/repo model.gguf --verify     is this conversion really that model?
  tensordoc diff base/ merged/ --adapter lora/           was the adapter merged, and just once?
  tensordoc diff source/ *.gguf --verify -o errors.csv   a gate for a release, and a card's column

to have git diff use it:
  git config diff.tensordoc.command "tensordoc diff --git --values"
  printf '*.%s diff=tensordoc\\n' gguf safetensors >> .git/info/attributes

exit codes: 0 the same; 1 they differ; 2 not done.
With --verify or --adapter, 0 is also for one model that is stored in another way."""


def _parser() -> Parser:
    usage = "tensordoc diff A B [options]\n       tensordoc diff BASE A B ... [options]"
    parser = Parser("diff", usage, "Show what differs between two models, or between several and one.", _EXAMPLES)
    parser.add_argument("sources", nargs="*", metavar="A B", help=f"each {SOURCE_HELP}")
    parser.add_argument("--values", action="store_true", help="read the weights, and say whether B is really A")
    parser.add_argument("--verify", action="store_true", help="make that verdict the exit code; implies --values")
    parser.add_argument("--adapter", metavar="SOURCE", help="compare B with A plus this adapter; implies --verify")
    parser.add_argument(
        "--match",
        action="append",
        default=[],
        metavar="PATTERN",
        help="compare only matching tensors: a substring or a glob",
    )
    parser.add_argument(
        "--imatrix", metavar="FILE", help="weight each column's error by this importance matrix; implies --values"
    )
    parser.add_argument("--git", action="store_true", help="be git's diff driver: take its arguments, and exit 0")
    parser.add_outputs(["csv"])
    return parser


def run(command_line: Sequence[str]) -> int:
    parser = _parser()
    own_arguments, change = git.split_arguments(command_line) if "--git" in command_line else (command_line, None)
    arguments = parser.parse(own_arguments)
    if not (arguments.format or arguments.open) and (arguments.output or "").lower().endswith(".csv"):
        arguments.format = "csv"
    output, sources = chosen_output(arguments), arguments.sources
    if output == "svg" or output == "recipe":
        parser.error("diff draws no picture, so it cannot write an SVG file")
    if arguments.git and (change is None or sources):
        parser.error("--git takes the arguments that git gives to a diff driver, so let git diff run it")
    if arguments.git and (arguments.output or arguments.open or output == "csv"):
        parser.error("git runs its diff driver once for each file, so redirect git's output instead")
    if not arguments.git and len(sources) < 2:
        parser.error(f"diff needs two sources, A and B, or more, and was given {len(sources)}")

    extras = {name: source for name in ("imatrix", "adapter") if (source := getattr(arguments, name)) is not None}
    loaded = [delivery.load_each([source]) for source in [*sources, *extras.values()]]
    if any(unreadable for _, unreadable in loaded):
        return console.NOT_DONE
    models = [only(checkpoints) for checkpoints, _ in loaded]
    delivery.check_destination(arguments, models)
    if output == "csv" and arguments.output not in (None, "-"):
        refuse_to_replace_a_table(arguments.output, HEADINGS)
    examined = {
        name: _examine(model, arguments) for name, model in zip(extras, models[len(sources) :], strict=True)
    }
    request = Request(
        arguments.values or arguments.verify or output == "csv",
        arguments.match,
        examined.get("imatrix"),
        examined.get("adapter"),
    )
    if change is None:
        return _compare(_without_base_again(models[: len(sources)]), request, output, arguments)
    _show_to_git(change, request, output if arguments.format else "text", arguments)
    return console.DONE  # Anything else would stop git before its next file.


def _without_base_again(models: Sequence[Checkpoint]) -> Sequence[Checkpoint]:
    """A wildcard may name the base among the others."""
    base, *others = models
    return [base, *([each for each in others if _place_of(each) != _place_of(base)] or others[:1])]


def _without_companions(base: Examination, others: list[Examination]) -> list[Examination]:
    """A wildcard for a model's quants also names its importance matrix and its projector."""
    companions = [each for each in others if each.analysis.kind in _COMPANIONS and base.analysis.kind == "model"]
    if len(companions) == len(others):
        return others
    for each in companions:
        console.say(
            f"{each.checkpoint.path}: not compared, since it is {wording.with_article(each.analysis.kind)}."
        )
    return [each for each in others if each.analysis.kind not in _COMPANIONS]


def _place_of(model: Checkpoint) -> tuple[str, str]:
    return model.path if model.files[0].source.remote else os.path.realpath(model.path), model.files[0].name


def _examine(model: Checkpoint, arguments: argparse.Namespace) -> Examination:
    options = chosen_options(arguments, title_from_folder=not arguments.git)  # git's folders are temporary.
    return examine(model, options._replace(match=()))  # Pairing needs the whole of each model.


def _compare(models: Sequence[Checkpoint], request: Request, output: _Output, arguments: argparse.Namespace) -> int:
    base, *others = (_examine(model, arguments) for model in models)
    others = _without_companions(base, others)
    with console.weights_meter() as meter:
        comparisons = [Comparison(base, each, request._replace(meter=meter)) for each in others]
    if output == "json":
        document = "".join(dumps(comparison.to_dict()) for comparison in comparisons)
    elif output == "csv":
        document = error_table(comparisons)
    else:
        shown = Several(comparisons) if len(comparisons) > 1 else comparisons[0]
        document = shown.render(output, **delivery.render_settings(arguments))
    delivery.deliver(document, arguments)
    console.say_findings(base.checkpoint.path, "warning", base.warnings)
    for comparison in comparisons:
        warnings = [*comparison.after.warnings, *comparison.own_warnings]
        console.say_findings(comparison.after.checkpoint.path, "warning", warnings)
    is_gate = arguments.verify or request.adapter
    for comparison in comparisons if is_gate and (output == "csv" or arguments.output not in (None, "-")) else ():
        if not comparison.is_verified:  # A gate's log must say why it failed.
            console.say(f"{comparison.after.checkpoint.path}: {comparison.verdict}")
    holds = all(comparison.is_verified if is_gate else comparison.is_same for comparison in comparisons)
    return console.DONE if holds else console.ANSWER_IS_NO


def _show_to_git(change: git.GitChange, request: Request, output: _Output, arguments: argparse.Namespace) -> None:
    if output != "json":
        console.write(f"{one_line(change.heading)}\n")
    try:
        models = [version.read() for version in (change.before, change.after) if version]
        if len(models) == 2:
            _compare(models, request, output, arguments)
        elif models:
            console.write(_document_of(report_of(_examine(models[0], arguments)), output, arguments))
    except TensordocError as error:
        console.say(str(error))


def _document_of(report: Report, output: _Output, arguments: argparse.Namespace) -> str:
    if output == "json":
        return dumps(report.to_dict())
    assert output != "csv"
    from tensordoc.render.documents import render_reports  # JSON needs no Jinja.

    return render_reports(output, [report], **delivery.render_settings(arguments))
