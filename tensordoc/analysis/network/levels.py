"""A U-Net's modules are sorted into the levels of its two arms."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.blocks.layers import usual_channels
from tensordoc.analysis.network.tree import Submodule, layers_in, named
from tensordoc.knowledge import module_names as names

_MOST_LEVELS = 7


Level = list[Submodule]


class Arms(NamedTuple):
    first: list[Submodule]  # before the top level
    left: list[Level]
    middle: Level
    right: list[Level]  # from the bottom


def arms_of(parts: Sequence[Submodule]) -> Arms | None:
    first, down, middle, up = (
        named(parts, pattern) for pattern in (names.UNET_FIRST, names.UNET_DOWN, names.UNET_MIDDLE, names.UNET_UP)
    )
    left, right = _levels(down), _levels(up)
    if not 0 < len(left) <= _MOST_LEVELS or len(right) not in (0, len(left)):
        return None
    if down[0].name == "input_blocks":  # Its first step is the input convolution.
        first, left[0] = left[0][:1], left[0][1:]
    if not all(left):
        return None
    if first and right and not middle:  # The first block is then the top level.
        left, middle, first = [first, *left[:-1]], left[-1], []
    # Some networks number these levels from the top, but all have the most channels at the bottom.
    right.sort(key=lambda level: -(usual_channels(layers_in(level)) or 0))
    return Arms(first, left, middle, right)


def _levels(modules: Sequence[Submodule]) -> list[Level]:
    """The original U-Net numbers its steps straight through, and a level ends where the size changes."""
    if len(modules) != 1 or not modules[0].is_list:
        numbers = dict.fromkeys(sorted(module.number or 0 for module in modules))
        return [[module for module in modules if (module.number or 0) == number] for number in numbers]
    if not modules[0].is_named("(?:in|out)put_blocks"):
        return [[child] for child in modules[0].children]
    levels: list[Level] = [[]]
    for step in modules[0].children:
        levels[-1].append(step)
        if any(named(part.children, "op|conv") for part in step.children):
            levels.append([])
    return [level for level in levels if level]
