"""tensordoc diff A B"""

from collections.abc import Sequence

from tensordoc.api import only
from tensordoc.commands import console, delivery
from tensordoc.commands.arguments import SOURCE_HELP, Parser, chosen_options, chosen_output
from tensordoc.comparison.comparison import Comparison
from tensordoc.report.json import dumps
from tensordoc.report.report import Report

_EXAMPLES = """examples:
  tensordoc diff old.gguf new.gguf                       what changed in the headers
  tensordoc diff F16.gguf Q4_K_M.gguf --values           quantisation damage, by layer
  tensordoc diff hf://owner/repo model.gguf --markdown   a model against its conversion

exit codes: 0 the same; 1 they differ; 2 not done."""


def run(command_line: Sequence[str]) -> int:
    parser = Parser("diff", "tensordoc diff A B [options]", "Show what differs between two models.", _EXAMPLES)
    parser.add_argument("sources", nargs="*", metavar="A B", help=f"each {SOURCE_HELP}")
    parser.add_argument(
        "--values", action="store_true", help="read the weights: relative error and cosine similarity"
    )
    parser.add_outputs()
    arguments = parser.parse(command_line)
    output, sources = chosen_output(arguments), arguments.sources
    if output == "svg" or output == "recipe":
        parser.error("diff draws no picture, so it cannot write an SVG file")
    if len(sources) != 2:
        parser.error(f"diff needs two sources, A and B, and was given {len(sources)}")

    loaded = [delivery.load_each([source]) for source in sources]
    if any(unreadable for _, unreadable in loaded):
        return console.NOT_DONE
    delivery.check_destination(arguments, [each for checkpoints, _ in loaded for each in checkpoints])
    before, after = (Report(only(checkpoints), chosen_options(arguments)) for checkpoints, _ in loaded)
    with console.weights_meter() as meter:
        comparison = Comparison(before, after, arguments.values, meter)
    if output == "json":
        document = dumps(comparison.to_dict())
    else:
        document = comparison.render(output, **delivery.render_settings(arguments))
    delivery.deliver(document, arguments)
    for report in comparison.sides:
        console.say_findings(report.checkpoint.path, "warning", report.warnings)
    return console.DONE if comparison.is_same else console.ANSWER_IS_NO
