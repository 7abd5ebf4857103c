"""What a report shows of the types that its weights are stored in."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.sizes.totals import Share
from tensordoc.analysis.structure.groups import Group, Structure
from tensordoc.model import Finding

_MOST_ROWS = 40
_FEW_BUFFERS = 0.001  # as a share of the elements


class LayerType(NamedTuple):
    layer: str
    type: str
    blocks: str  # 0-2, 5; or all


class StackTypes(NamedTuple):
    title: str
    rows: list[LayerType]
    more: int  # rows left out


class Storage:
    def __init__(self, analysis: Analysis, selected: Structure) -> None:
        self._analysis, self._selected = analysis, selected

    @property
    def only_type(self) -> str | None:
        """Returns the type of every tensor or, in a model of ordinary floats, of every one that is no buffer."""
        types = self._analysis.types
        if self._analysis.quantisation.is_plain:
            types = [row for row in types if row.weights] or types
        return types[0].name if len(types) == 1 else None

    @cached_property
    def shows_bits(self) -> bool:
        """Ordinary floats need no bits per weight, but a GGUF model's tables keep gguf-dump's."""
        analysis = self._analysis
        is_gguf_model = analysis.checkpoint.traits.has_ggml_types and analysis.kind != "importance matrix"
        return is_gguf_model or not analysis.quantisation.is_plain

    @property
    def bits(self) -> str:
        """Returns the bits per weight, or "-" where they are not shown, for a table of several models."""
        return wording.bits(self._analysis.totals.bits_per_weight) if self.shows_bits else "-"

    @cached_property
    def packed_types(self) -> list[str]:
        """Returns the types of which one element holds several weights."""
        packed = (cell.type for cell in self._analysis.cells if cell.amount.weights > cell.amount.elements)
        return list(dict.fromkeys(packed))

    @property
    def types(self) -> list[Share]:
        """A packed type says so in its name, as in "U8 (packed MXFP4)"."""
        scheme = self._analysis.packing.scheme or ""
        holding = f"packed {scheme}" if len(scheme.split()) == 1 else "packed"
        return [
            row._replace(name=f"{row.name} ({holding})") if row.name in self.packed_types else row
            for row in self._analysis.types
        ]

    @property
    def minor_note(self) -> Finding | None:
        """Returns the note on buffers, if they are few. It then stands only beside the number of elements."""
        totals = self._analysis.totals
        notes = (note for note in self._analysis.packing.notes if note.code == "buffers")
        return next(notes, None) if totals.buffers < _FEW_BUFFERS * totals.elements else None

    @property
    def on_elements(self) -> str:
        """This text follows the number of elements, to say why that is not the number of parameters."""
        minor = self.minor_note.message if self.minor_note else ""
        return " ".join(filter(None, (self._on_packing(), minor)))

    def _on_packing(self) -> str:
        totals = self._analysis.totals
        if not self.packed_types or not totals.parameters or totals.parameters <= totals.elements:
            return ""
        return (
            f"That is fewer than the {wording.short(totals.parameters)} parameters, because each packed element of "
            f"{wording.some(self.packed_types)} holds several."
        )

    @cached_property
    def by_block(self) -> list[StackTypes]:
        """Returns the quantisation map as tables: one for each stack whose weight matrices differ in type."""
        found = []
        for stack in () if self.only_type or self._analysis.adapter else self._selected.stacks:
            rows = self._layer_types(stack) if stack[1:] else []
            if len({row.type for row in rows}) > 1:
                found.append(StackTypes(f"{stack[0].noun}s", rows[:_MOST_ROWS], len(rows[_MOST_ROWS:])))
        return found

    def _layer_types(self, stack: list[Group]) -> list[LayerType]:
        blocks: dict[tuple[str, str], set[int]] = defaultdict(set)
        matrices: list[tuple[int, str]] = []
        for place, group in enumerate(stack):
            if not place or group.endings != stack[place - 1].endings:
                matrices = self._matrices(group)
            for position, layer in matrices:
                blocks[layer, group.tensors[position].type].add(group.number or 0)
        return [
            LayerType(layer, type_name, "all" if len(numbers) == len(stack) else wording.ranges(numbers))
            for (layer, type_name), numbers in sorted(blocks.items())
        ]

    def _matrices(self, group: Group) -> list[tuple[int, str]]:
        """Returns the position and the layer of each weight matrix in the group."""
        return [
            (position, name.label(name.general_terms).removesuffix(" (W)"))
            for position, (tensor, name) in enumerate(group.members())
            if len(tensor.shape) > 1 and name.part != "bias" and self._analysis.use_of(tensor) == "weight"
        ]
