"""Names that differ only in their numbers are shown as one, such as blk.{0-29}.attn_q.weight."""

import re
from collections.abc import Sequence

from tensordoc import wording

_REPEAT = r"(.*(?:experts?|transformer_blocks|(?<![^._])(?:blocks|layers))[._])([0-9]{1,9})(?=[._])"
_NUMBER = re.compile(r"(?<![^._])[0-9]{1,9}(?![^._])")


def braced(numbers: Sequence[int]) -> str:
    return str(numbers[0]) if len(numbers) == 1 else f"{{{wording.ranges(numbers, ',')}}}"


def pattern_of(name: str) -> str:
    """Names that differ only in their numbers have the same pattern."""
    return _NUMBER.sub("\0", name)


def fold_names(names: list[str]) -> str:
    """Returns one name for several that differ only in their numbers: blk.{0-29}.attn_q.weight."""
    columns = iter(zip(*map(_NUMBER.findall, names), strict=False))

    def span(match: re.Match[str]) -> str:
        numbers = set(map(int, next(columns, ())))
        return f"{{{wording.ranges(numbers, ',')}}}" if len(numbers) > 1 else match[0]

    return _NUMBER.sub(span, names[0])


def repeat_in(ending: str) -> re.Match[str] | None:
    """The match's groups are the start of the name, and its last number that counts experts or inner blocks."""
    return re.match(_REPEAT, ending)
