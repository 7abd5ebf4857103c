"""A block is opened by laying its layers along its wiring."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.blocks.block import Block, Wiring
from tensordoc.analysis.blocks.layers import Layer


class OpenBlock(NamedTuple):
    block: Block
    wiring: Wiring
    layers: dict[str, Layer]  # by their names within it

    def pick(self, names: Sequence[str]) -> list[Layer]:
        return [self.layers[name] for name in names if name in self.layers]
