"""A line diff of two long texts, in bounded time."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable

_CONTEXT = 2  # lines
_LONGEST_LINE = 500
_MOST_SHOWN = 200  # lines
_MOST_STEPS = 8_000_000


def line_diff(old: str, new: str) -> list[str]:
    before, after = _lines(old), _lines(new)
    if before == after:
        return []
    skipped = max(_equal_run(before, after) - _CONTEXT, 0)
    before, after = before[skipped:], after[skipped:]
    same_ending = max(_equal_run(reversed(before[_CONTEXT:]), reversed(after[_CONTEXT:])) - _CONTEXT, 0)
    before, after = before[: len(before) - same_ending], after[: len(after) - same_ending]

    whole = compared = max(len(before), len(after))
    while _most_steps(before[:compared], after[:compared]) > _MOST_STEPS:
        compared //= 2
    lines = list(difflib.unified_diff(before[:compared], after[:compared], lineterm="", n=_CONTEXT))[2:]
    shown = [_renumbered(line, skipped) for line in lines[:_MOST_SHOWN]]
    if compared < whole:
        shown.append(f"... and more: the texts were compared only as far as line {skipped + compared:,}")
    elif len(lines) > _MOST_SHOWN:
        shown.append(f"... and {len(lines) - _MOST_SHOWN:,} more lines")
    return shown


def _lines(text: str) -> list[str]:
    """Chat templates and JSON often come on one line, so a long line is cut after each tag or item."""
    lines = (re.split(r"(?<=%\})|(?<=, )(?=\")", line) if len(line) > 120 else [line] for line in text.split("\n"))
    pieces = (piece for line in lines for piece in line)
    return [
        piece[start : start + _LONGEST_LINE]
        for piece in pieces
        for start in range(0, len(piece) or 1, _LONGEST_LINE)
    ]


def _equal_run(before: Iterable[str], after: Iterable[str]) -> int:
    """Counts the lines that are equal before the first difference."""
    count = 0
    for old, new in zip(before, after, strict=False):
        if old != new:
            break
        count += 1
    return count


def _most_steps(before: list[str], after: list[str]) -> int:
    """For each run of lines that it matches, difflib may look at every line and every pair of equal lines."""
    uses = Counter(after)
    partners = [uses[line] for line in before if line in uses]
    return len(partners) * (len(before) + sum(partners))


def _renumbered(line: str, skipped: int) -> str:
    if not line.startswith("@@"):
        return line
    return re.sub(r"(?<=[-+])\d+", lambda start: str(int(start[0]) + skipped), line)
