"""What the static site's worker calls, inside Pyodide. Its arguments and results are plain text and numbers."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from tensordoc.commands.viewer.listing import parse_request
from tensordoc.commands.viewer.session import Session
from tensordoc.options import Options
from tensordoc.reading.sources.base import Range

_session = Session(Options(suggests_flags=False))


def read(request: str, read_range: Callable[[int, float, float], Any]) -> str:
    """`read_range` takes a file's position, an offset and a length, and returns an ArrayBuffer."""

    def ask(position: int, ranges: Sequence[Range]) -> bytes:
        # Floats are sent, because a large integer would arrive as a BigInt, which cannot slice a file.
        return b"".join(read_range(position, float(offset), float(length)).to_bytes() for offset, length in ranges)

    parsed = parse_request(request)
    return json.dumps(_session.read(parsed, ask) if parsed else {"errors": ["That is too many files."]})


def document(report: str, extension: str) -> str:
    return json.dumps(_session.document(report, extension))
