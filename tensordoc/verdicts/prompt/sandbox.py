"""The child process that runs a chat template, with the settings, globals and filters that transformers gives it.

It is run as a script and imports nothing of tensordoc's. It reads one JSON request and writes one JSON answer.
"""

import contextlib
import json
import os
import random
import signal
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _TooLongError(Exception):
    pass


class _Generation(Extension):
    """{% generation %} marks the assistant's words for training, and prints them unchanged."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_unchanged"), [], [], body, lineno=line)

    def _unchanged(self, caller: Callable[[], str]) -> str:
        return caller()


class _Clock:
    """This clock stands still, so that a report is the same on any day."""

    def __init__(self, moment: str) -> None:
        self._moment = datetime.fromisoformat(moment)
        self.was_read = False

    def strftime_now(self, format: str) -> str:
        self.was_read = True
        return self._moment.strftime(format)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    x: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter escapes HTML and sorts keys. Templates may give these arguments by position."""
    return json.dumps(x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _compile(source: str, clock: _Clock) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": _raise_exception, "strftime_now": clock.strftime_now}
    return environment.from_string(source)


def _render(template: Template, variables: dict[str, Any], most_characters: int) -> str:
    pieces, length = [], 0
    for piece in template.generate(variables):
        length += len(piece)
        if length > most_characters:
            raise _TooLongError
        pieces.append(piece)
    return "".join(pieces)


def _message(error: Exception, most_characters: int) -> str:
    message = f"{error.message} (line {error.lineno})" if isinstance(error, TemplateSyntaxError) else str(error)
    # Half a secret would no longer be recognised, so a long message is dropped and not cut.
    return message if 0 < len(message) <= most_characters else type(error).__name__


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    clock, most = _Clock(request["moment"]), request["most_characters"]
    template: Template | None = None
    attempts: list[dict[str, Any]] = []
    for variables in request["attempts"]:
        random.seed(0)  # for the `random` filter and lipsum()
        try:
            template = template or _compile(request["template"], clock)
            attempts.append({"text": _render(template, variables, most)})
        except (MemoryError, _TooLongError):
            raise
        except Exception as error:  # A template can cause any.
            # An unknown filter raises a subclass, and another program may have that filter.
            attempts.append({"error": _message(error, most), "is_syntax_error": type(error) is TemplateSyntaxError})
    return {"attempts": attempts, "read_clock": clock.was_read}


def _limit(seconds: int, memory_bytes: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: seconds, resource.RLIMIT_AS: memory_bytes}
    for kind, most in limits.items():
        # A limit is refused where a lower limit is in force already, and by macOS for memory.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, (most, most))


@contextlib.contextmanager
def _ending_with_the_parent() -> Iterator[None]:
    """Writes a space, which JSON ignores, ten times a second. Once nobody reads them, SIGPIPE ends this process."""
    if sys.platform == "win32":
        yield
        return
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, lambda number, frame: os.write(sys.stdout.fileno(), b" "))
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_IGN)


def main() -> None:
    _limit(seconds=int(sys.argv[1]), memory_bytes=int(sys.argv[2]))
    try:
        with _ending_with_the_parent():
            answer = _answer(json.load(sys.stdin))
    except MemoryError:
        answer = {"exceeded": "memory"}
    except _TooLongError:
        answer = {"exceeded": "output"}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
