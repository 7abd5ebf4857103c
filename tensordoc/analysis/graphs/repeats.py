"""The blocks that repeat in a row of units, found from their shapes and wiring alone."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from operator import eq
from typing import NamedTuple

from tensordoc.analysis.graphs.motifs import kernel_of
from tensordoc.analysis.graphs.units import Unit

_MOST_PERIODS, _NEXT_FEW, _MOST_TRIES = 32, 4, 8
_WORTH_REORDERING = 0.7


class Repeat(NamedTuple):
    start: int
    period: int
    copies: int
    wiring: str  # `chain`, `dense` where a copy reads several before it, or `parallel` where it reads none

    @property
    def end(self) -> int:
        return self.start + self.period * self.copies


class Row:
    """These are a graph's units without its ports, each known by its position."""

    def __init__(self, units: Sequence[Unit], any_channels: bool) -> None:
        """With `any_channels`, convolutions that differ only in their channels count as alike."""
        self.units, self.sources = units, _sources_by_position(units)
        numbers: dict[Hashable, int] = {}
        self._tokens = [numbers.setdefault(_signature(unit, any_channels), len(numbers)) for unit in units]
        last_reads = {source: reader for reader, sources in enumerate(self.sources) for source in sources}
        changes = [0] * (len(units) + 2)
        for source, reader in last_reads.items():
            changes[source + 1] += 1
            changes[reader + 1] -= 1
        self.widths = list(itertools.accumulate(changes))  # how many streams pass just before each position

    def repeats(self, start: int, end: int) -> list[Repeat]:
        """Returns repeats that do not overlap. Those that save the most boxes choose first."""
        found, is_free = [], [True] * (end - start)
        for period, first, length in sorted(self._runs(start, end), key=lambda run: (run[0] - run[2], run[0])):
            for at, count in _stretches(is_free[first - start : first - start + length]):
                if count >= 2 * period and (repeat := self._best(first + at, count, period)):
                    found.append(repeat)
                    is_free[repeat.start - start : repeat.end - start] = [False] * (repeat.end - repeat.start)
        return sorted(found)

    def _runs(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Only the commonest distances between like units are tried as periods, so the time stays linear."""
        tokens, seen = self._tokens[start:end], defaultdict(list)
        for position, token in enumerate(tokens):
            seen[token].append(position)
        distances = Counter(
            later - earlier
            for places in seen.values()
            for skipped in range(1, _NEXT_FEW + 1)
            for earlier, later in zip(places, places[skipped:], strict=False)
        )
        for period, _ in distances.most_common(_MOST_PERIODS):
            for at, count in _stretches(list(map(eq, tokens, tokens[period:]))):
                if count >= period:
                    yield period, start + at, count + period

    def _best(self, first: int, length: int, period: int) -> Repeat | None:
        """A run can be cut into blocks at several places. The best is where the fewest streams pass."""

        def rank(start: int) -> tuple[int, int, int, int]:
            before, after = (module_of(self.units[start + period + side]) for side in (-1, 0))
            return self.widths[start + period], -((first + length - start) // period), shared(before, after), -start

        starts = sorted(range(first, min(first + period, first + length - 2 * period + 1)), key=rank)
        for start in starts[:_MOST_TRIES]:
            insides = [self._inside(at, period) for at in range(start, first + length - period + 1, period)]
            alike = [(len(list(group)), inside) for inside, group in itertools.groupby(insides)]
            copies, inside = max(alike, key=lambda each: each[0])
            start += period * sum(count for count, _ in alike[: alike.index((copies, inside))])
            is_worth = copies >= (3 if period == 1 else 2) and any(
                layer.weight for unit in self.units[start : start + period] for layer in unit.layers
            )
            if is_worth and _is_one_piece(inside) and (wiring := self._wiring(start, period, copies)):
                return Repeat(start, period, copies, wiring)
        return None

    def _inside(self, start: int, period: int) -> list[set[int]]:
        return [{at - start for at in sources if at >= start} for sources in self.sources[start : start + period]]

    def _wiring(self, start: int, period: int, copies: int) -> str:
        """Returns "" unless every copy is joined to those before it in the same way."""
        steps_back = [
            {
                copy - (source - start) // period
                for sources in self.sources[start + copy * period : start + (copy + 1) * period]
                for source in sources
                if start <= source < start + copy * period
            }
            for copy in range(1, copies)
        ]
        if all(each == {1} for each in steps_back):
            return "chain"
        if all(each == set(range(1, copy + 1)) for copy, each in enumerate(steps_back, 1)):
            return "dense"
        return "" if any(steps_back) else "parallel"


def _sources_by_position(units: Sequence[Unit]) -> list[list[int]]:
    places = {unit: position for position, unit in enumerate(units)}
    return [[places[source] for source in unit.sources if source in places] for unit in units]


def in_best_order(units: Sequence[Unit]) -> Sequence[Unit]:
    """An optimiser may have shuffled the operators. Then each unit is put off until something needs it."""
    sources, depths = _sources_by_position(units), [0] * len(units)
    for position, earlier in enumerate(sources):
        depths[position] = 1 + max((depths[source] for source in earlier), default=0)
    placed: dict[int, None] = {}
    waiting = sorted(set(range(len(units))).difference(*sources), key=depths.__getitem__)
    while waiting:
        if needed := [source for source in sources[waiting[-1]] if source not in placed]:
            waiting += sorted(needed, key=lambda source: (depths[source], -source))
        else:
            placed[waiting.pop()] = None
    put_off = [units[position] for position in placed]
    return put_off if _waiting(put_off) < _WORTH_REORDERING * _waiting(units) else units


def _waiting(units: Sequence[Unit]) -> int:
    """Adds up how long each unit's output has to be kept."""
    last_reads = {
        source: reader for reader, sources in enumerate(_sources_by_position(units)) for source in sources
    }
    return sum(reader - source for source, reader in last_reads.items())


def _is_one_piece(inside: Sequence[set[int]]) -> bool:
    """Every unit of a block leads on to another in it, or comes from one."""
    read = set().union(*inside)
    return len(inside) == 1 or all(sources or position in read for position, sources in enumerate(inside))


def _stretches(flags: Sequence[bool]) -> Iterator[tuple[int, int]]:
    """Yields the start and the length of each stretch of true flags."""
    position = 0
    for flag, group in itertools.groupby(flags):
        length = len(list(group))
        if flag:
            yield position, length
        position += length


def _signature(unit: Unit, any_channels: bool) -> Hashable:
    layers = [layer for layer in unit.layers if layer.weight or layer is unit]
    is_loose = any_channels and (unit.kind in ("convolution", "excitation") or unit.title == "batch norm")
    weights = [(kernel_of(layer), stride_of(layer), () if is_loose else layer.weight) for layer in layers]
    size = unit.shape[2:] if is_loose and unit.shape else None
    operator = unit.step and unit.kind == "other" and unit.step.operator.type
    return unit.kind, unit.title, operator, unit.activation, size, tuple(sorted(weights, key=repr))


def stride_of(layer: Unit) -> tuple[int, ...]:
    strides = layer.step.operator.attributes.get("strides") if layer.step else None
    return strides if type(strides) is tuple and set(strides) != {1} else ()


def module_of(unit: Unit) -> Sequence[str]:
    """Returns the modules around the unit, outermost first, where the exporter or the trace recorded them."""
    if unit.step is None:
        return ()
    operator = unit.step.operator
    return operator.scopes.split(", ")[1:-1] if operator.scopes else operator.name.split("/")[1:-1]


def shared(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(eq, first, second)))
