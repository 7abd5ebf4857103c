"""Which file to take for a given amount of memory. Size alone decides, since quality was not measured."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.documents.card.entries import CardEntry
from tensordoc.verdicts.loaders.llama_cpp import runs_as_generator
from tensordoc.verdicts.memory.offload import Offload, Placement, headroom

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
    needs = [(_with_checkpoints(entry) if has_estimate else entry.report.totals.bytes, entry) for entry in entries]
    known = [(needed, entry) for needed, entry in needs if needed and not (entry.is_damaged or entry.is_refused)]
    picks: list[Pick] = []
    for gibibytes in _COMMON_GIBIBYTES:
        fitting = [
            Pick(gibibytes=gibibytes, entry=entry, needed_bytes=needed)
            for needed, entry in known
            if needed <= _room(gibibytes)
        ]
        largest = max(fitting, key=lambda pick: pick.entry.file_bytes, default=None)
        if largest and not (picks and picks[-1].entry is largest.entry):
            picks.append(largest)
    are_all_known = len(known) == len(entries)
    all_fit = len(picks) == 1 and are_all_known and all(needed <= _room(picks[0].gibibytes) for needed, _ in known)
    return Choice(picks=picks, all_fit=all_fit)


def with_experts_on_cpu(entry: CardEntry, context: int | None) -> dict[int, Placement]:
    """Returns a placement for each card size, in GiB, that runs a mixture of experts but cannot hold it whole."""
    memory, analysis = entry.report.memory, entry.analysis
    if (
        not memory
        or not context
        or entry.needed_bytes is None
        or entry.may_not_load
        or not runs_as_generator(analysis)
    ):
        return {}
    memory = memory._replace(chosen=memory.demand.at(context, memory.cache_type))
    offload = Offload(memory, analysis.structure, analysis.design.main.stack)
    placements = {gibibytes: offload.with_most_experts(gibibytes * _GIB) for gibibytes in _COMMON_GIBIBYTES}
    return {gibibytes: each for gibibytes, each in placements.items() if each and each.cpu_moe_layers}


def _with_checkpoints(entry: CardEntry) -> int | None:
    """The table is also for those who run on the CPU, where all is in one memory."""
    memory = entry.report.memory
    return entry.needed_bytes + memory.checkpoint_bytes if memory and entry.needed_bytes else None


def _room(gibibytes: int) -> int:
    return gibibytes * _GIB - headroom(gibibytes * _GIB)
