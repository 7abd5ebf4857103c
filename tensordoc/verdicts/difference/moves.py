"""Blocks that have another number in the second model, because some were pruned or repeated."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tensordoc import wording
from tensordoc.analysis.structure.groups import Group, Structure
from tensordoc.model import Tensor
from tensordoc.verdicts.difference.changes import Cause
from tensordoc.verdicts.difference.extent import blocks_named
from tensordoc.verdicts.difference.regions import in_sentence
from tensordoc.verdicts.matching.content import Rivals
from tensordoc.verdicts.matching.pairs import Pair

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.values import Values


class Move(NamedTuple):
    before: Group
    after: Group


def moved_blocks(before: Structure, after: Structure, values: "Values", unchanged: Collection[int]) -> list[Move]:
    """Only a stack whose depth changed is searched. `unchanged` has ids of the second model's tensors."""
    originals = {stack[0].stack_id: stack for stack in before.stacks}
    moves: list[Move] = []
    for stack in after.stacks:
        original = originals.get(stack[0].stack_id, stack)
        if len(original) != len(stack):
            changed = [block for block in stack if any(tensor.id not in unchanged for tensor in block.tensors)]
            moves += (move for move in _look_alike(original, changed, values) if _is_a_copy(move, values))
    return moves


def cause_of_moves(moves: Sequence[Move]) -> Cause:
    """Blocks that moved by the same distance are named together."""
    runs: dict[tuple[str, int], set[int]] = defaultdict(set)
    for before, after in moves:
        runs[in_sentence(after.noun), (after.number or 0) - (before.number or 0)].add(before.number or 0)
    clauses = [
        f"A's {blocks_named(noun, numbers)} as {blocks_named(noun, {number + step for number in numbers})}"
        for (noun, step), numbers in runs.items()
    ]
    names = [tensor.name for move in moves for tensor in move.after.tensors]
    return Cause("rearranged", names, f"B has {wording.some(clauses, 4)}")


def _look_alike(before: Sequence[Group], after: Sequence[Group], values: "Values") -> Iterator[Move]:
    """Matches blocks by samples of their largest tensors. A block that looks like several is left out."""
    firsts, seconds = ({_largest(block): block for block in blocks} for blocks in (before, after))
    rivals = Rivals(list(firsts), list(seconds))
    values.sample(*rivals)
    sources: dict[Tensor, list[Group]] = defaultdict(list)
    for originals, copies in values.look_alike(rivals):
        for copy in copies:
            sources[copy] += [firsts[source] for source in originals]
    for tensor, block in seconds.items():
        if len(sources[tensor]) == 1 and sources[tensor][0].number != block.number:
            yield Move(sources[tensor][0], block)


def _largest(block: Group) -> Tensor:
    return max(block.tensors, key=lambda tensor: (tensor.elements, tensor.name))


def _is_a_copy(move: Move, values: "Values") -> bool:
    first, second = (dict(zip(block.endings, block.tensors, strict=True)) for block in move)
    if first.keys() != second.keys():
        return False
    pairs = [Pair(first[end], second[end], is_reshaped=first[end].shape != second[end].shape) for end in first]
    distances, not_compared = values.measure(pairs)
    return not not_compared and all(distance.is_unchanged for distance in distances)
