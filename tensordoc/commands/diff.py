"""tensordoc diff A B, and tensordoc diff BASE A B ..."""

from collections.abc import Sequence

from tensordoc.api import only
from tensordoc.commands import console, delivery
from tensordoc.commands.arguments import SOURCE_HELP, Parser, chosen_options, chosen_output
from tensordoc.comparison.comparison import Comparison
from tensordoc.comparison.several import Several
from tensordoc.report.json import dumps
from tensordoc.report.report import Report

_EXAMPLES = """examples:
  tensordoc diff old.gguf new.gguf                       what changed in the headers
  tensordoc diff F16.gguf Q4_K_M.gguf --values           quantisation damage, by layer
  tensordoc diff hf://owner/repo model.gguf --markdown   a model against its conversion
  tensordoc diff F16.gguf Q8_0.gguf Q4_0.gguf --values   several against the first

exit codes: 0 the same; 1 they differ; 2 not done."""


def run(command_line: Sequence[str]) -> int:
    usage = "tensordoc diff A B [options]\n       tensordoc diff BASE A B ... [options]"
    parser = Parser("diff", usage, "Show what differs between two models, or between several and one.", _EXAMPLES)
    parser.add_argument("sources", nargs="*", metavar="A B", help=f"each {SOURCE_HELP}")
    parser.add_argument(
        "--values", action="store_true", help="read the weights: relative error and cosine similarity"
    )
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
    parser.add_outputs()
    arguments = parser.parse(command_line)
    output, sources = chosen_output(arguments), arguments.sources
    if output == "svg" or output == "recipe":
        parser.error("diff draws no picture, so it cannot write an SVG file")
    if len(sources) < 2:
        parser.error(f"diff needs two sources, A and B, or more, and was given {len(sources)}")

    matrices = [] if arguments.imatrix is None else [arguments.imatrix]
    loaded = [delivery.load_each([source]) for source in [*sources, *matrices]]
    if any(unreadable for _, unreadable in loaded):
        return console.NOT_DONE
    delivery.check_destination(arguments, [each for checkpoints, _ in loaded for each in checkpoints])
    options = chosen_options(arguments)._replace(match=())  # Pairing needs the whole of each model.
    base, *others = (Report(only(checkpoints), options) for checkpoints, _ in loaded)
    imatrix = others.pop() if matrices else None
    with console.weights_meter() as meter:
        comparisons = [Comparison(base, each, arguments.values, meter, arguments.match, imatrix) for each in others]
    if output == "json":
        document = "".join(dumps(comparison.to_dict()) for comparison in comparisons)
    else:
        shown = Several(comparisons) if len(comparisons) > 1 else comparisons[0]
        document = shown.render(output, **delivery.render_settings(arguments))
    delivery.deliver(document, arguments)
    console.say_findings(base.checkpoint.path, "warning", base.warnings)
    for comparison in comparisons:
        warnings = [*comparison.after.warnings, *comparison.own_warnings]
        console.say_findings(comparison.after.checkpoint.path, "warning", warnings)
    return console.DONE if all(comparison.is_same for comparison in comparisons) else console.ANSWER_IS_NO
