"""How wide the stream is after each of a row of blocks, where their shapes tell."""

from collections.abc import Sequence

from tensordoc.analysis.blocks.layers import Layer, in_area, kernels_in
from tensordoc.analysis.blocks.measured import width_of


def passes_vectors(layers: Sequence[Layer]) -> bool:
    """Such layers have a width, where convolutions have channels."""
    return bool(in_area(layers, "attention", "feed_forward")) and not kernels_in(layers)


def widths_after(blocks: Sequence[tuple[Sequence[Layer], Sequence[Layer]]]) -> list[int | None]:
    """Each block comes as its own layers and those that read it. The last block is settled first."""
    widths: list[int | None] = []
    later = None
    for layers, readers in reversed(blocks):
        later = width_of(layers) if passes_vectors(layers) else _channels_between(layers, readers, later)
        widths.append(later)
    return widths[::-1]


def _channels_between(writers: Sequence[Layer], readers: Sequence[Layer], later: int | None) -> int | None:
    """Returns the one number of channels that some layers give and the next take. Those give `later` in turn."""
    given, taken = _sizes(writers, 0), _sizes(readers, 1)
    from_outside = taken - _sizes(readers, 0)
    for candidates in (given, given & from_outside, given & taken & {later}):
        if len(candidates) == 1:
            return min(candidates)
    return None


def _sizes(layers: Sequence[Layer], axis: int) -> set[int]:
    return {layer.shape[axis] for layer in layers if len(layer.shape) > 1}
