"""A block is opened by laying its layers along its wiring."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.block import Block, Wiring
from tensordoc.analysis.blocks.layers import Layer
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.network.tree import Submodule


class OpenBlock(NamedTuple):
    block: Block
    wiring: Wiring
    layers: dict[str, Layer]  # by their names within it

    def pick(self, names: Sequence[str]) -> list[Layer]:
        return [self.layers[name] for name in names if name in self.layers]


def stack_of(analysis: Analysis, module: Submodule) -> Stack | None:
    """The stack whose blocks are exactly this module's children, if there is one."""
    stack = analysis.shapes.by_id[module.layers[0].group.stack_id]
    is_whole = module.is_list and len(module.children) == len(stack.groups)
    return stack if is_whole and stack.path.rpartition(".")[2] == module.name else None
