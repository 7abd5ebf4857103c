"""Picks the command, and turns whatever ends it into an exit code."""

import contextlib
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from tensordoc.commands import console
from tensordoc.errors import TensordocError, needing_the_working_folder

_COMMANDS = ("card", "diff", "list", "view")
_INTERRUPTED = 130


def main(arguments: Sequence[str]) -> int:
    name, rest = (arguments[0], arguments[1:]) if arguments and arguments[0] in _COMMANDS else ("report", arguments)
    try:
        with needing_the_working_folder():
            status: int = import_module(f"tensordoc.commands.{name}").run(rest)
    except TensordocError as error:
        console.say(str(error))
        return console.NOT_DONE
    except MemoryError:
        console.say("out of memory. Free some, or try --detail summary.")
        return console.NOT_DONE
    except SystemExit as stop:  # argparse, after --help or --version
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def run() -> None:
    # A header is up to millions of small objects and no cycles: collecting them, now or at exit, is pure cost.
    gc.disable()
    status = main(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError):  # The pipe is closed.
            stream.flush()
    os._exit(status)
