"""What is known of an adapter or a base before the two are compared."""

from typing import NamedTuple

from tensordoc.adapters.adapter import Adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.identity.families import Family
from tensordoc.sizes.packing import Packing
from tensordoc.structure.groups import Structure


class Side(NamedTuple):
    checkpoint: Checkpoint
    structure: Structure
    packing: Packing
    adapter: Adapter | None  # None for a base
    family: Family | None

    @property
    def file(self) -> str:
        """Relative to the folder that was given, so safe to publish."""
        return self.checkpoint.files[0].name

    @property
    def has_llama_cpp_names(self) -> bool:
        """A diffusion model keeps its own names in a GGUF file."""
        if self.checkpoint.traits.naming != "llama.cpp":
            return False
        return all(group.stack.endswith("blk") for group in self.structure.groups if group.stack)
