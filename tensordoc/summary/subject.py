"""What the summary is written from."""

from typing import NamedTuple

from tensordoc.adapters.adapter import Adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.identity.anatomy import Layer, layers_of
from tensordoc.identity.families import Family
from tensordoc.identity.towers import Design
from tensordoc.model import Kind
from tensordoc.sizes.packing import Packing
from tensordoc.sizes.totals import Totals
from tensordoc.structure.groups import Group, Structure


class Subject(NamedTuple):
    kind: Kind
    checkpoint: Checkpoint
    structure: Structure
    packing: Packing
    design: Design
    totals: Totals
    model_bytes: int  # without what only training needs
    quantisation: str | None
    family: Family | None
    adapter: Adapter | None
    tags: list[str]  # the commonest in its training captions

    def layers_of(self, group: Group) -> list[Layer]:
        return layers_of(group, self.checkpoint, self.packing)
