"""tensordoc list [FOLDER ...]"""

import sys
from collections.abc import Sequence

from tensordoc.commands import console, delivery
from tensordoc.commands.arguments import Parser, chosen_options, chosen_output
from tensordoc.documents.catalogue.catalogue import Catalogue
from tensordoc.documents.report.json import dumps
from tensordoc.verdicts.inventory.workers import usable_cores

_DESCRIPTION = "List your models: what they are, which are copies, and which adapters go with which bases."
_EXAMPLES = """examples:
  tensordoc list                            this folder, Ollama, Hugging Face, llama.cpp and LM Studio
  tensordoc list ComfyUI/models --open      a page that sorts and filters
  tensordoc list --budget 8GB --match qwen  which of these fit
  tensordoc list --hash                     prove which are copies

exit codes: 0 done; 1 nothing matches, or --strict met a damaged model; 2 not done."""
_USUAL_WIDTH, _BAR_WIDTH = 80, 30


def _parser() -> Parser:
    parser = Parser("list", "tensordoc list [FOLDER ...] [options]", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("sources", nargs="*", metavar="FOLDER", help="default: this folder and the usual stores")
    add(
        "--match",
        action="append",
        default=[],
        metavar="PATTERN",
        help="keep rows by a substring, glob or hash",
    )
    add("--budget", metavar="SIZE", help="mark what fits in this much memory, such as 8GB")
    parser.add_memory()
    parser.add_hash()
    parser.add_strict()
    parser.add_outputs()
    return parser


def run(command_line: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse(command_line)
    output = chosen_output(arguments)
    if output == "svg":
        parser.error("list draws no picture, so it cannot write an SVG file")
    options = chosen_options(arguments)
    delivery.check_destination(arguments)
    progress = _show_progress if console.is_terminal(sys.stderr) else None
    with console.weights_meter() as meter:
        options = options._replace(meter=meter)
        catalogue = Catalogue(arguments.sources, options, usable_cores(), progress, for_page=output == "html")

    if output == "json":
        document = "".join(dumps(row.to_dict()) for row in catalogue)
        if not arguments.sources:
            looked = [place.path + ("" if place.exists else " (not there)") for place in catalogue.places]
            console.say(f"looked in {', '.join(looked)}")
    else:
        document = catalogue.render(output, **delivery.render_settings(arguments, _USUAL_WIDTH))
    delivery.deliver(document, arguments)
    is_faulted = arguments.strict and any(row.status != "ok" for row in catalogue)
    return console.ANSWER_IS_NO if is_faulted or (options.match and not catalogue.rows) else console.DONE


def _show_progress(stage: str, done: int, total: int) -> None:
    bar = "#" * (_BAR_WIDTH * done // total)
    line = f"{stage} [{bar:<{_BAR_WIDTH}}] {done:,} of {total:,}" if done < total else ""
    print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
