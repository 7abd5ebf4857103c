"""Whether an adapter stops short of a base's last blocks, as one made for a shallower model would."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.components import MAIN
from tensordoc.analysis.structure.english import mid_sentence
from tensordoc.verdicts.fit.base_components import BaseComponent
from tensordoc.verdicts.fit.targets import Match
from tensordoc.verdicts.fit.weights import Weight


class Shortfall(NamedTuple):
    changed: int
    blocks: int  # of the same stack, that have such layers
    is_doubtful: bool
    noun: str  # for one block of that stack: down block

    def __str__(self) -> str:
        return f"it changes only {self.changed:,} of the base's {self.blocks:,} {self.noun}s"


def shortfall_of(adapter: Analysis, matches: Sequence[Match]) -> Shortfall | None:
    """In the stack that it covers least. Text encoders do not count, since trainers often skip their last block."""
    stacks: dict[tuple[BaseComponent, str | None], list[Weight]] = defaultdict(list)
    for match in matches:
        if match.base and match.target and match.layer.address.component is MAIN:
            weight = match.target.weights[0]
            stacks[match.base, weight.group.stack].append(weight)
    shortfalls = [_in_stack(adapter, base, stack, targets) for (base, stack), targets in stacks.items() if stack]
    return min(filter(None, shortfalls), key=lambda each: each.changed / each.blocks, default=None)


def _in_stack(adapter: Analysis, base: BaseComponent, stack: str, targets: list[Weight]) -> Shortfall | None:
    layers = {target.meaning.terms for target in targets}
    alike = [weight for weight in base.layers if weight.group.stack == stack and weight.meaning.terms in layers]
    blocks, changed = _block_numbers(alike), _block_numbers(targets)
    if changed[-1:] == blocks[-1:]:
        return None
    is_few, has_gaps = 2 * len(changed) < len(blocks), changed != blocks[: len(changed)]
    if not is_few and has_gaps:  # Gaps show that its blocks were chosen.
        return None
    # Unrelated denoisers share their names and widths, as CogVideoX with 42 blocks and Mochi with 48 do.
    is_telling = is_few or base.embedding is None
    is_doubtful = is_telling and not _is_explained(adapter, base.model, has_gaps)
    return Shortfall(len(changed), len(blocks), is_doubtful, noun=mid_sentence(targets[0].group.terms))


def _block_numbers(weights: list[Weight]) -> list[int]:
    return sorted({weight.group.number for weight in weights if weight.group.number is not None})


def _is_explained(adapter: Analysis, base: Analysis, has_gaps: bool) -> bool:
    """Its config chose those blocks, or it is known to be of the base's own family."""
    if adapter.checkpoint.adapter_config.get("layers_to_transform") is not None:
        return True
    if not adapter.family or not base.family:
        return False
    # A run of blocks from the first may be the whole of a shallower model that copies them.
    return base.family.name == adapter.family.name or (has_gaps and base.family.name == adapter.family.possible[0])
