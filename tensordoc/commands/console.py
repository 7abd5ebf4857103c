"""Standard output and standard error."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from tensordoc import wording
from tensordoc.commands.files import why_unwritten
from tensordoc.errors import TensordocError
from tensordoc.model import Finding
from tensordoc.options import Meter
from tensordoc.render.escaping import one_line

DONE, ANSWER_IS_NO, NOT_DONE = 0, 1, 2
_CLEAR_LINE = "\r\x1b[K"


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (is_terminal(sys.stdout) and os.environ.get("TERM") != "dumb")


def write(text: str) -> None:
    """Writes UTF-8 with bare line feeds, whatever the locale. A reader that has left is no error."""
    if sys.stdout is None:
        return
    try:
        sys.stdout.flush()
        rest = memoryview(text.encode())
        while rest:  # Unbuffered, one write may take only a part.
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        pass
    except OSError as error:
        raise TensordocError(f"cannot write the output: {why_unwritten(error, 'Check the disk.')}") from error


def say(message: str) -> None:
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(f"tensordoc: {one_line(message)}", file=sys.stderr, flush=True)


def say_findings(path: str, level: str, findings: Iterable[Finding]) -> None:
    for finding in findings:
        say(f"{path}: {level}: {finding.message} [{finding.code}]")


def show_progress(done: int, total: int) -> None:
    if is_terminal(sys.stderr):
        line = f"Reading headers: {done} of {total}" if done < total else ""
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)


def _plain_meter(total_bytes: int) -> Callable[[int], object]:
    done = 0

    def advance(length: int) -> None:
        nonlocal done
        done += length
        line = f"Reading weights: {100 * done // total_bytes}%" if done < total_bytes else ""
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    return advance


@contextlib.contextmanager
def weights_meter() -> Iterator[Meter]:
    """Announces downloads, and shows a progress bar on a terminal."""
    bars: list[Any] = []
    downloads: list[int] = []

    def start(total_bytes: int, is_remote: bool) -> Callable[[int], object]:
        if is_remote and total_bytes:
            say(f"reading the weights will download {wording.size(total_bytes)}{' more' if downloads else ''}")
            downloads.append(total_bytes)
        if not is_terminal(sys.stderr):
            return lambda _: None
        try:
            from tqdm import tqdm
        except ImportError:  # It comes with the stats extra, which --hash does not need.
            return _plain_meter(total_bytes)

        if bars:
            bars[-1].close()
        bars.append(tqdm(desc="Reading weights", total=total_bytes, unit="B", unit_scale=True, leave=False))
        advance: Callable[[int], object] = bars[-1].update
        return advance

    try:
        yield start
    finally:
        if bars:
            bars[-1].close()
