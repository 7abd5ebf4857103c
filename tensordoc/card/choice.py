"""Which file to take for a given amount of memory. Size alone decides, since quality was not measured."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.card.entries import CardEntry

_GIB = 2**30
_COMMON_GIBIBYTES = (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)


class Pick(NamedTuple):
    gibibytes: int
    entry: CardEntry
    needed_bytes: int


class Choice(NamedTuple):
    picks: list[Pick]  # one for each size that allows a larger file than the size before
    all_fit: bool  # in the first of them


def choose(entries: Sequence[CardEntry]) -> Choice:
    """As --budget does, it compares the weights alone where the model has no estimate of its memory."""
    has_estimate = entries[-1].report.memory is not None
    needs = [(entry.needed_bytes if has_estimate else entry.report.totals.bytes, entry) for entry in entries]
    known = [(needed, entry) for needed, entry in needs if needed and not entry.is_damaged]
    picks: list[Pick] = []
    for gibibytes in _COMMON_GIBIBYTES:
        fitting = [
            Pick(gibibytes=gibibytes, entry=entry, needed_bytes=needed)
            for needed, entry in known
            if needed <= gibibytes * _GIB
        ]
        largest = max(fitting, key=lambda pick: pick.entry.file_bytes, default=None)
        if largest and not (picks and picks[-1].entry is largest.entry):
            picks.append(largest)
    all_fit = len(picks) == 1 and all(needed and needed <= picks[0].gibibytes * _GIB for needed, _ in needs)
    return Choice(picks=picks, all_fit=all_fit)
