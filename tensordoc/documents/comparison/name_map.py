"""The map from one model's names to the other's, folded so that it loses nothing.

Two lines become one only where a number in A's name and a number in B's go up in step. So in
`layer{1-4}` to `stages.{0-3}`, the first of one range is the first of the other.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from tensordoc.numbering import braced
from tensordoc.verdicts.matching.pairs import Basis, Pair
from tensordoc.wording import natural_key

RESTS_ON: dict[Basis, str] = {
    "name": "the same name",
    "graph": "its place in the graph",
    "prefix": "a changed prefix",
    "spelling": "an old spelling",
    "translation": "a known naming",
    "meaning": "block and role",
    "fused": "a known fusion",
    "stacked": "stacked experts",
    "values": "equal values",
    "rounded": "values equal but for rounding",
    "module": "the rest of its module",
}
_NUMBER = re.compile(r"(?<![0-9])(0|[1-9][0-9]{0,8})(?![0-9])")
_MOST_NUMBERS = 6  # in one name, that are tried
_Words = tuple[str | int, ...]  # a name, with its numbers apart


class NameRow(NamedTuple):
    before: str  # layer{1-4}.0.conv1.weight
    after: str
    rests_on: str
    tensors: int


class _Line(NamedTuple):
    before: _Words
    after: _Words
    tensors: int


def map_of_names(pairs: Iterable[Pair]) -> list[NameRow]:
    """A changed prefix is left out, since one rename says it all."""
    alike: dict[tuple[str, str, str], list[_Line]] = defaultdict(list)
    for pair in pairs:
        if pair.is_renamed and pair.basis != "prefix":
            rests_on = ", ".join(filter(None, (RESTS_ON[pair.basis], pair.rearranged)))
            key = _NUMBER.sub("0", pair.before_name), _NUMBER.sub("0", pair.after_name), rests_on
            alike[key].append(_Line(_words(pair.before_name), _words(pair.after_name), tensors=1))
    rows = [
        NameRow("".join(map(str, line.before)), "".join(map(str, line.after)), rests_on, line.tensors)
        for (_, _, rests_on), lines in alike.items()
        for line in _fold_numbers(lines)
    ]
    return sorted(_fold_last_words(rows), key=lambda row: natural_key(row.before.replace("{", "")))


def _words(name: str) -> _Words:
    return tuple(int(word) if position % 2 else word for position, word in enumerate(_NUMBER.split(name)))


def _fold_numbers(lines: list[_Line]) -> list[_Line]:
    places = (range(1, len(words), 2)[:_MOST_NUMBERS] for words in (lines[0].before, lines[0].after))
    for first, second in product(*places):
        lines = list(_fold_in_step(lines, first, second))
    return lines


def _fold_in_step(lines: list[_Line], first: int, second: int) -> Iterator[_Line]:
    """Joins the lines that differ only in these two numbers, by the same amount in each."""
    runs: dict[tuple[_Words, _Words, int], list[tuple[int, _Line]]] = defaultdict(list)
    for line in lines:
        old, new = line.before[first], line.after[second]
        if isinstance(old, int) and isinstance(new, int):
            runs[_with(line.before, first, ""), _with(line.after, second, ""), new - old].append((old, line))
        else:
            yield line
    for (before, after, step), run in runs.items():
        numbers = [number for number, _ in run]
        if len(run) == 1:
            yield run[0][1]
        else:
            yield _Line(
                before=_with(before, first, braced(numbers)),
                after=_with(after, second, braced([number + step for number in numbers])),
                tensors=sum(line.tensors for _, line in run),
            )


def _with(words: _Words, position: int, word: str) -> _Words:
    return (*words[:position], word, *words[position + 1 :])


def _fold_last_words(rows: list[NameRow]) -> Iterator[NameRow]:
    """A module whose tensors end alike in both models gets one row: fc.{bias,weight}."""
    modules: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for row in rows:
        old, new = (re.fullmatch(r"(.+\.)(\w+)(\[.*\])?", name) for name in (row.before, row.after))
        if old and new and old[2] == new[2]:
            modules[old[1], old[3] or "", new[1], new[3] or "", row.rests_on][old[2]] = row.tensors
        else:
            yield row
    for (before, before_index, after, after_index, rests_on), tensors in modules.items():
        words = ",".join(sorted(tensors))
        words = f"{{{words}}}" if len(tensors) > 1 else words
        yield NameRow(before + words + before_index, after + words + after_index, rests_on, sum(tensors.values()))
