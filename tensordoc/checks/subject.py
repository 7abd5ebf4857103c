"""What the checks look at, and how far its layout is known."""

from collections.abc import Iterator
from typing import NamedTuple

from tensordoc.adapters.adapter import Adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.identity.shapes import Shapes
from tensordoc.identity.towers import Design
from tensordoc.metadata.settings import Settings
from tensordoc.model import Tensor, TinyValues
from tensordoc.sizes.schemes.clues import INTEGER_TYPES
from tensordoc.structure.groups import Series, Structure

# A draft model for speculative decoding takes in another model's states, and borrows its head.
_DRAFT_INPUTS = ("fc.weight", "model.fc.weight", "d2t")


class CheckSubject(NamedTuple):
    checkpoint: Checkpoint
    structure: Structure
    settings: Settings
    design: Design
    shapes: Shapes
    adapter: Adapter | None
    tiny_values: TinyValues

    @property
    def is_regular(self) -> bool:
        """Whether its main stack is of a known architecture, with the usual layout."""
        architecture = self.design.architecture
        if architecture is None or architecture.cache.is_rough or architecture.is_irregular:
            return False
        return not self.is_draft

    @property
    def is_draft(self) -> bool:
        return any(series.tensors[0].path in _DRAFT_INPUTS for series in self.shapes.loose)

    @property
    def source(self) -> str:
        """Where its settings are declared."""
        return "config.json" if self.settings.from_config else "the metadata"

    def declared(self, key: str) -> int | None:
        """A setting that the file gives, with one value for all its layers."""
        values = set(self.settings.numbers(key))
        return values.pop() if len(values) == 1 and key not in self.settings.from_shapes else None

    def outside_blocks(self, layer: str) -> Iterator[Series]:
        loose = (series for series in self.shapes.loose if series.group.component.category != "optimizer")
        return (series for series in loose if series.name.layer == layer)

    @property
    def embeddings(self) -> list[Tensor]:
        """The token embeddings whose rows are tokens. bitsandbytes flattens a matrix to one column."""
        tensors = (each.tensors[0] for each in self.outside_blocks("embedding.token") if each.name.part == "weight")
        return [tensor for tensor in tensors if len(tensor.shape) == 2 and min(tensor.shape) > 1]

    def rows(self, tensor: Tensor) -> int:
        return self.checkpoint.torch_shape(tensor)[0]

    def has_dimension(self, length: int) -> bool:
        return any(length in series.tensors[0].shape for series in self.structure.series)


def is_packed(tensor: Tensor) -> bool:
    """Integers may each hold several weights, and a single column may be a flattened matrix."""
    return tensor.type in INTEGER_TYPES or tensor.type.startswith("F4") or 1 in tensor.shape[1:]
