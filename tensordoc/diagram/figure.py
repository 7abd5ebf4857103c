"""What a diagram holds, before it is drawn as text or as SVG."""

from typing import Literal, NamedTuple

from tensordoc import wording

# How a thing relates to the one above it: it takes that one's output, stands beside it, or nothing is known.
Link = Literal["follows", "beside", ""]


class Box(NamedTuple):
    title: str
    details: tuple[str, ...]
    area: str  # the first half of a layer id, for its colour
    parameters: int | None = None  # in one block
    tensor: int | None = None  # the id of one of its tensors, to link to
    group: str = ""  # the id of that tensor's group
    layer: str | None = None  # the id of its largest
    letter: str = ""  # in its panel's pattern, where it is one of several alternatives


class Tier(NamedTuple):
    """Boxes side by side."""

    boxes: tuple[Box, ...]
    link: Link = "follows"


class Panel(NamedTuple):
    """Blocks that are alike, drawn once."""

    title: str
    blocks: int
    where: str  # blocks 3-60
    parameters: int | None  # of them all
    tiers: tuple[Tier, ...]
    group: str
    link: Link = "follows"
    letter: str = ""
    pattern: str = ""  # a letter for each block of the stack, where kinds of block take turns
    remark: str = ""
    numbers: str = ""  # 3-60, for where there is no room for `where`


class Region(NamedTuple):
    """A component. It has no title where it needs no frame."""

    title: str
    parameters: int | None
    items: tuple[Tier | Panel, ...]
    link: Link = "follows"


class Diagram(NamedTuple):
    parts: tuple[Region, ...]
    caption: str


def figure_of(parameters: int | None) -> str:
    return wording.short(parameters) if parameters else ""
