"""Which file to take for a given amount of memory. Size alone decides, since quality was not measured."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.identity.quantisation import file_label
from tensordoc.documents.card.entries import CardEntry
from tensordoc.verdicts.loaders.llama_cpp import runs_as_generator
from tensordoc.verdicts.memory.offload import Offload, Placement, headroom

_GIB = 2**30
_USUAL_LABEL = "Q4_K_M"  # what llama.cpp and Ollama fetch when they are given no other
_COMMON_GIBIBYTES = (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)


class Pick(NamedTuple):
    gibibytes: int
    entry: CardEntry
    needed_bytes: int


class Choice(NamedTuple):
    picks: list[Pick]  # one for each size that allows a larger file than the size before
    all_fit: bool  # in the first of them
    recommended: Pick | None  # None if no file is known to load and to fit
    example: CardEntry  # the file that the commands name, which is the recommended one if there is one

    @property
    def depends_on_memory(self) -> bool:
        return any(pick.gibibytes > _COMMON_GIBIBYTES[0] for pick in self.picks)


def largest_that_fits(entries: Sequence[CardEntry], memory_bytes: int) -> CardEntry | None:
    """This is the one rule by which a card and --budget choose a file."""
    fitting = [entry for entry in entries if _fits(entry, memory_bytes)]
    return max(fitting, key=lambda entry: (entry.report.totals.bytes, *_usualness(entry)), default=None)


def choose(entries: Sequence[CardEntry]) -> Choice:
    """The recommended file is the pick for the least memory that holds the usual quant.

    So it is always a row of the table, and a large model's is not its smallest quant.
    """
    picks: list[Pick] = []
    for gibibytes in _COMMON_GIBIBYTES:
        largest = largest_that_fits(entries, gibibytes * _GIB)
        if largest and not (picks and picks[-1].entry is largest):
            picks.append(Pick(gibibytes=gibibytes, entry=largest, needed_bytes=_needed(largest) or 0))
    all_fit = len(picks) == 1 and all(_fits(entry, picks[0].gibibytes * _GIB) for entry in entries)
    usual = _usual([entry for entry in entries if entry.is_sound] or entries)
    enough = (pick for pick in picks if pick.entry.report.totals.bytes >= usual.report.totals.bytes)
    recommended = next(enough, picks[-1] if picks else None)
    return Choice(picks, all_fit, recommended, example=recommended.entry if recommended else usual)


def _usual(entries: Sequence[CardEntry]) -> CardEntry:
    best = max(entries, key=_usualness)
    return best if _usualness(best)[0] else entries[(len(entries) - 1) // 2]


def _usualness(entry: CardEntry) -> tuple[bool, int]:
    return file_label(entry.report.checkpoint) == _USUAL_LABEL, -len(entry.label)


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


def _needed(entry: CardEntry) -> int | None:
    """A choice also holds on the CPU, where all is in one memory. Without an estimate, the weights alone count."""
    memory = entry.report.memory
    if memory is None:
        return entry.analysis.weight_bytes
    return entry.needed_bytes + memory.checkpoint_bytes if entry.needed_bytes else None


def _fits(entry: CardEntry, memory_bytes: int) -> bool:
    return 0 < (_needed(entry) or 0) <= memory_bytes - headroom(memory_bytes) and entry.is_sound
