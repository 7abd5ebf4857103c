"""The options that several commands share."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, Literal, NoReturn

from tensordoc.commands import console
from tensordoc.errors import TensordocError
from tensordoc.options import Options
from tensordoc.reading.formats.ggml_types import CACHE_TYPES
from tensordoc.reading.sources.locate import expand_wildcards
from tensordoc.verdicts.memory.typed_sizes import budget_bytes
from tensordoc.version import VERSION

Output = Literal["markdown", "html", "json", "text", "svg", "recipe", "csv"]
SOURCE_HELP = (
    "a file, shard, index or folder, hf://owner/repo[:quant][@revision][/path], ollama://name[:tag], or a URL"
)
_OUTPUTS: dict[Output, str] = {
    "markdown": "Markdown; the default in a pipe",
    "html": "one standalone HTML page",
    "json": "JSON, one line for each model",
    "text": "a short summary; the default on a terminal",
    "svg": "the diagram alone, as a picture",
    "recipe": "a GGUF model's tensor types, for llama-quantize --tensor-type-file",
    "csv": "each model's error, for card --columns; implies --values",
}
OF_ONE_MODEL = ("svg", "recipe")
_BY_EXTENSION: dict[str, Output] = {
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".jsonl": "json",
    ".txt": "text",
    ".svg": "svg",
}


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=30, width=100)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, usage: str, description: str, epilog: str) -> None:
        # Abbreviations would break whenever a new option shared their letters.
        name = f"tensordoc {command}".strip()
        super().__init__(name, usage, description, epilog, formatter_class=_Formatter, allow_abbrev=False)
        self.add_argument("--version", action="version", version=f"tensordoc {VERSION}")
        self.add_argument("--no-redact", action="store_true", help="show secrets and absolute paths in metadata")
        self.add_argument("--templates", metavar="DIR", help="a folder of templates that override ours")

    def error(self, message: str) -> NoReturn:
        raise TensordocError(f"{message}. See {self.prog} --help.")

    def parse(self, command_line: Sequence[str]) -> argparse.Namespace:
        """Takes options and sources in any order.

        After `--` all are sources, which argparse forgets when they mix.
        """
        end = command_line.index("--") if "--" in command_line else len(command_line)
        arguments = self.parse_intermixed_args(command_line[:end])
        typed = [*arguments.sources, *command_line[end + 1 :]]
        arguments.sources = [source for each in typed for source in expand_wildcards(each)]
        return arguments

    def add_outputs(self, own: Sequence[str] = ()) -> None:
        """`own` are the outputs that only this command has."""
        section = self.add_argument_group("output")
        formats = section.add_mutually_exclusive_group()
        for name, description in _OUTPUTS.items():
            if name in own or name not in (*OF_ONE_MODEL, "csv"):
                formats.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=description)
        section.add_argument(
            "-o", "--output", metavar="FILE", help="write to FILE; its extension can pick the format"
        )
        section.add_argument("--open", action="store_true", help="write HTML and open it in the browser")
        section.add_argument("--no-anchors", action="store_true", help="no inline HTML in Markdown, for pagers")

    def add_memory(self) -> None:
        self.add_argument("--context", type=int, metavar="N", help="tokens, for the memory estimate")
        self.add_argument(
            "--cache-type",
            type=str.lower,
            choices=CACHE_TYPES,
            default="f16",
            metavar="TYPE",
            help=f"of the KV cache: {', '.join(CACHE_TYPES)} (default f16)",
        )

    def add_hash(self) -> None:
        self.add_argument("--hash", action="store_true", help="read the files whole, and give each one's SHA-256")

    def add_strict(self) -> None:
        self.add_argument("--strict", action="store_true", help="exit 1 if there is any warning")


def chosen_options(arguments: argparse.Namespace, **settled: Any) -> Options:
    """Each flag sets the option of the same name. `settled` holds those that the command decides itself."""
    flags = {name: value for name, value in vars(arguments).items() if name in Options._fields}
    flags |= {"budget": budget_bytes(flags.get("budget")), "redact": not arguments.no_redact}
    options = Options(**flags, **settled)
    options.check()
    return options


def chosen_output(arguments: argparse.Namespace) -> Output:
    asked: Output | None = arguments.format
    if arguments.open:
        if asked not in (None, "html"):
            raise TensordocError(f"--open shows HTML, so it cannot go with --{asked}. Leave one of them out.")
        return "html"
    if asked:
        return asked
    if arguments.output not in (None, "-"):
        return _BY_EXTENSION.get(os.path.splitext(arguments.output)[1].lower(), "markdown")
    return "text" if console.is_terminal(sys.stdout) else "markdown"
