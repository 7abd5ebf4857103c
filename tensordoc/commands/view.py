"""tensordoc view [SOURCE ...]"""

import contextlib
import gc
import webbrowser
from collections.abc import Sequence
from threading import Thread

from tensordoc.commands import console
from tensordoc.commands.arguments import SOURCE_HELP, Parser, chosen_options
from tensordoc.commands.delivery import load_each
from tensordoc.commands.viewer.server import Viewer
from tensordoc.errors import TensordocError

_EXAMPLES = """examples:
  tensordoc view                           open an empty page, and drop a model on it
  tensordoc view model.gguf --port 8123    start with a model, on a port of your choice"""


def run(command_line: Sequence[str]) -> int:
    parser = Parser(
        "view", "tensordoc view [SOURCE ...] [options]", "Open a local page to drop models on.", _EXAMPLES
    )
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=f"what to show first: {SOURCE_HELP}")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_memory()
    arguments = parser.parse(command_line)
    options = chosen_options(arguments)
    gc.enable()  # Unlike the other commands, this one lives long.

    checkpoints, _ = load_each(arguments.sources)
    if arguments.sources and not checkpoints:
        return console.NOT_DONE
    try:
        viewer = Viewer(arguments.port, options, arguments.templates)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or "it is not a port number"
        raise TensordocError(f"cannot listen on port {arguments.port}: {cause}. Choose another --port.") from error
    with viewer, contextlib.suppress(KeyboardInterrupt):
        if checkpoints:
            viewer.session.start_with(checkpoints)
        console.write(f"{viewer.url}\n")
        console.say("drop a model on that page. Ctrl-C stops the server.")
        if not arguments.no_browser:
            Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()  # A text browser would block.
        viewer.serve_forever()
    return console.DONE
