"""How wide the stream is after each of a row of blocks, where their shapes tell."""

from collections.abc import Sequence
from itertools import pairwise

from tensordoc.analysis.blocks.layers import Layer, in_area, kernels_in
from tensordoc.analysis.blocks.measured import width_of


def passes_vectors(layers: Sequence[Layer]) -> bool:
    """Such layers have a width, where convolutions have channels."""
    return bool(in_area(layers, "attention", "feed_forward")) and not kernels_in(layers)


def widths_after(
    stages: Sequence[Sequence[Sequence[Layer]]], readers: Sequence[Sequence[Layer]]
) -> list[list[int | None]]:
    """Each stage is a list of blocks, and has the layers that read it. The last block is settled first."""
    found: list[list[int | None]] = []
    later = None
    for blocks, following in zip(reversed(stages), reversed(readers), strict=True):
        widths: list[int | None] = []
        for layers, next_layers in reversed(list(pairwise([*blocks, following]))):
            later = width_of(layers) if passes_vectors(layers) else _channels_between(layers, next_layers, later)
            widths.insert(0, later)
        # The blocks of one stage give the same channels, so figures that differ include an inner one.
        is_sure = len(set(widths)) == 1 or all(map(passes_vectors, blocks))
        found.insert(0, widths if is_sure else [None])
        later = None if blocks[1:] else later  # A whole stage changes its channels, where a block may keep them.
    return found


def _channels_between(writers: Sequence[Layer], readers: Sequence[Layer], later: int | None) -> int | None:
    """Returns the one number of channels that some layers give and the next take. Those give `later` in turn."""
    given = {layer.shape[0] for layer in writers if len(layer.shape) > 1}
    mixing = [layer.shape for layer in readers if len(layer.shape) > 1 and layer.shape[1] > 1]  # not depthwise
    taken = {shape[1] for shape in mixing}
    from_outside = taken - {shape[0] for shape in mixing}
    candidates = given & from_outside
    if not candidates:
        candidates = given if len(given) == 1 and not from_outside else given & taken & {later}
    return min(candidates) if len(candidates) == 1 else None
