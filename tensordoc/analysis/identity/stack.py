"""One stack of blocks, and the settings that its tensors show."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.blocks.layers import Counts, Layer, layers_of
from tensordoc.analysis.blocks.measured import measure, reconcile, width_of
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.structure.groups import Group, Series
from tensordoc.knowledge.styles import STYLES, Style
from tensordoc.reading.checkpoint import Checkpoint

Value = TypeVar("Value")
_DRAFT_SIGNS = ("eh_proj", "nextn")
_WEIGHTS = ("weight", "qweight", "weight_packed")
_OF_DRAFT_BLOCKS = {"eh_proj", "enorm", "hnorm", "embed_tokens", "norm", "head"}


class Stack:
    def __init__(
        self, checkpoint: Checkpoint, counts: Counts, groups: list[Group], series: list[Series], loose: list[Series]
    ) -> None:
        """`loose` are the model's tensors that are in no stack."""
        self._checkpoint, self._counts, self._loose = checkpoint, counts, loose
        self.groups, self.series = groups, series
        self.id = groups[0].stack_id
        self.path = groups[0].stack or ""  # model.layers
        self.half = next(iter(re.findall("encoder|decoder", self.path)), "")
        category = groups[0].component.category
        self.category = "main" if category == "part" else category
        self.areas = {each.name.area for each in series}
        self.elements = sum(batch[0].elements * len(batch) for each in series for batch in each.batches)
        self._layers: dict[int, list[Layer]] = {}

    @cached_property
    def _examples(self) -> dict[int, Group]:
        """Maps each variant to the first block that has the same names and shapes, whatever its types."""
        firsts: dict[object, Group] = {}
        examples = {}
        for group in self.groups:
            if group.variant not in examples:
                shapes = (group.form, *(tensor.shape for tensor in group.tensors))
                examples[group.variant] = firsts.setdefault(shapes, group)
        return examples

    def layers_in(self, group: Group) -> list[Layer]:
        """Blocks that have the same names and shapes share one list, which is the first one's."""
        example = self._examples[group.variant]
        if example.variant not in self._layers:
            self._layers[example.variant] = layers_of(example, self._checkpoint, self._counts)
        return self._layers[example.variant]

    def measured(self, heads: int | None = None, head_size: int | None = None) -> list[Block]:
        """Returns the stack's blocks as their tensors alone show them."""
        distinct = {group.variant: group for group in self._examples.values()}
        found = {variant: measure(self.layers_in(group), heads, head_size) for variant, group in distinct.items()}
        return [
            found[self._examples[group.variant].variant]._replace(number=group.number or 0) for group in self.groups
        ]

    def reconciled(self, declared: Sequence[Block], settings: Settings) -> list[Block]:
        """Returns the declared blocks, each with what its tensors show, if the file has it."""
        blocks = list(declared)
        for group, block in zip(self.groups, self.measured(), strict=True):
            if block.number < len(blocks):
                layers, attends = self.layers_in(group), "attention" in self.areas
                blocks[block.number] = reconcile(block, declared[block.number], layers, settings, attends)
        return blocks

    @cached_property
    def width(self) -> int | None:
        """Returns None where the blocks differ in width, as stages do."""
        ends = {width_of(self.layers_in(group)) for group in (self.groups[0], self.groups[-1])}
        return None if len(ends) > 1 or self.holds_stages else ends.pop()

    @cached_property
    def drafts(self) -> int:
        marked = [each for each in self.series if each.ending.startswith(_DRAFT_SIGNS)]
        return len(marked[0].tensors) if marked else 0

    @cached_property
    def style(self) -> Style | None:
        return style_of(self.series, self._loose, has_drafts=bool(self.drafts))

    @cached_property
    def layers(self) -> int | None:
        """Returns None where blocks are missing, run more than once, or each hold several layers."""
        numbers = sorted(group.number or 0 for group in self.groups)
        is_whole = not self._checkpoint.partial and numbers == list(range(len(numbers)))
        if not is_whole or self.holds_stages or (self.style and self.style.reuses_blocks):
            return None
        return len(numbers) - self.drafts

    @cached_property
    def holds_stages(self) -> bool:
        """Tells whether each block of the stack has numbered layers inside."""
        attention = (each for each in self.series if each.name.area == "attention")
        is_nested = any(re.search(r"(?:layers|blocks)\.\d+\.", each.ending) for each in attention)
        return is_nested or self.groups[0].terms[-1] == "stage"

    @property
    def has_norm_biases(self) -> bool:
        return any(each.name.area == "norm" and each.name.part == "bias" for each in self.series)

    def settings(self, heads: int | None, head_size: int | None) -> dict[str, Any]:
        """Returns the figures on which all the blocks agree, under the keys of Settings."""
        blocks = self.measured(heads, head_size)
        networks = [block.network.width for block in blocks if block.network and self.width]
        attention = _agreed((block.heads, block.kv_heads, block.key_length) for block in blocks if block.key_length)
        heads, kv_heads, head_size = attention or (None, None, None)
        return {
            "block_count": self.layers,
            "embedding_length": self.width,
            "feed_forward_length": _agreed(networks),
            "expert_count": _agreed(block.experts for block in blocks) if not self._checkpoint.partial else None,
            "attention.key_length": head_size,
            "attention.head_count": heads,
            "attention.head_count_kv": kv_heads,
            "layer_types": list(map(_layer_type, blocks)) if "recurrent" in self.areas and self.layers else None,
        }


def _agreed(values: Iterable[Value]) -> Value | None:
    known = set(filter(None, values))
    return known.pop() if len(known) == 1 else None


def _layer_type(block: Block) -> str:
    """Names the block's kind as a config's layer_types would."""
    if block.recurrent:
        return "hybrid" if block.attention else "recurrent"
    return "attention" if block.attention else "mlp"


def style_of(in_blocks: Sequence[Series], loose: Sequence[Series], has_drafts: bool) -> Style | None:
    words = {series.name.module.rpartition(".")[2] for series in in_blocks if series.name.part in _WEIGHTS}
    if has_drafts:
        words -= _OF_DRAFT_BLOCKS
    for style in STYLES:
        is_beside = not style.beside or any(series.tensors[0].path.endswith(style.beside) for series in loose)
        if words == set(style.modules.split()) and is_beside:
            return style
    return None
