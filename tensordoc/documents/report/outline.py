"""A model's stacks of blocks, in a few words each."""

from itertools import groupby

from tensordoc import wording
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.flow import is_bare, is_stage
from tensordoc.analysis.structure.groups import Group, Structure
from tensordoc.analysis.structure.vocabulary import Terms


def outline(structure: Structure) -> list[str]:
    """Lists the stacks in the order of flow, as in "19 Double-Stream Blocks" and "38 Single-Stream Blocks"."""
    stacks = [stack for stack in structure.stacks if stack[0].stack is not None]
    stacks = [stack for stack in stacks if not stack[0].component.is_training_state]
    blocks = [stack for stack in stacks if not is_bare(stack)] or stacks
    found = []
    for stem, run in groupby(blocks, _stem_of_stage):
        alike = list(run)
        if stem is None or len(alike) == 1:
            found += [wording.counted(len(stack), stack[0].noun) for stack in alike]
        else:
            depths = "+".join(str(len(stack)) for stack in alike)
            found.append(f"{wording.counted(len(alike), english((*stem, 'stage')))} of {depths} Blocks")
    return found


def _stem_of_stage(stack: list[Group]) -> Terms | None:
    """Returns what the numbered stages of one network share."""
    return stack[0].terms[: stack[0].terms.index("stage")][:1] if is_stage(stack) else None
