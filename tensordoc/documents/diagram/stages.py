"""A network of stages, as a box for each with its channels."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.blocks.conventions import convention_of
from tensordoc.analysis.blocks.layers import Layer, tensors_of
from tensordoc.analysis.network.tree import Submodule, inner_blocks, layers_in
from tensordoc.analysis.network.widths import passes_vectors, widths_after
from tensordoc.documents.diagram import boxes
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.documents.diagram.typical import typical_block
from tensordoc.render.drawing.graph import Flow, chain

_MOST_STAGES = 9


class _Stage(NamedTuple):
    title: str
    modules: list[Submodule]
    blocks: list[Submodule]  # those that it repeats
    widths: list[int | None]  # of what each block gives, or the whole stage where it has none


def draw_stages(
    sheet: Sheet,
    members: Sequence[Submodule],
    extras: Sequence[Submodule],
    following: Sequence[Layer],
    noun: str = "",
) -> Flow:
    """`extras` are stage parts, and `following` is what reads the last stage. Named levels get no typical block."""
    stages = _stages(members, extras, following, noun)
    largest = max(
        stages, key=lambda stage: (min(len(stage.blocks), 2), sum(each.size for each in stage.blocks[1:]))
    )
    convention = convention_of(sheet.analysis.settings, members[0].layers[0].path)
    typical = None if noun or sheet.insets else typical_block(largest.blocks, largest.title, convention)
    if typical:
        sheet.insets.append(typical.figure)
    nodes = []
    for stage in stages:
        layers = layers_in(stage.modules)
        opened_in = f"see the {typical.name}" if typical and stage is largest else ""
        node = boxes.box(stage.title, [_size(stage), opened_in or _contents(layers)], layers)
        if typical and stage is largest:
            opened = {tensor for layer in typical.layers for tensor in tensors_of(layer)}
            node.tensors = [tensor for tensor in node.tensors if tensor not in opened]
        nodes.append(node)
    return chain(*nodes)


def _stages(
    members: Sequence[Submodule], extras: Sequence[Submodule], following: Sequence[Layer], noun: str
) -> list[_Stage]:
    stages = []
    for position, member in enumerate(members):
        own = [extra.children[position] for extra in extras if extra.is_list and extra.number is None]
        own += [extra for extra in extras if extra.number == member.number]
        blocks = inner_blocks(member)
        is_layer = len(member.layers) == 1
        title = f"{noun or ('Stage' if blocks else 'Layer' if is_layer else 'Block')} {member.number}"
        stages.append(_Stage(title if member.is_numbered else member.name, [member, *own], blocks, []))
    contents = [[block.layers for block in stage.blocks] or [layers_in(stage.modules)] for stage in stages]
    readers = [*(layers_in(stage.modules) for stage in stages[1:]), following]
    stages = [
        stage._replace(widths=own) for stage, own in zip(stages, widths_after(contents, readers), strict=True)
    ]
    if len(stages) <= _MOST_STAGES and 2 * sum(bool(stage.blocks) for stage in stages) > len(stages):
        return stages
    # A flat list of blocks falls into stages where its width changes.
    runs = [list(run) for _, run in groupby(stages, lambda stage: stage.widths[-1])]
    if len(runs) > _MOST_STAGES:
        step = -(-len(stages) // (_MOST_STAGES // 2))
        runs = [stages[start : start + step] for start in range(0, len(stages), step)]
    return [_joined(run) for run in runs]


def _joined(run: list[_Stage]) -> _Stage:
    if len(run) == 1:
        return run[0]
    members = [stage.modules[0] for stage in run]
    are_layers = all(len(member.layers) == 1 for member in members)
    noun = "Layers" if are_layers else "Stages" if all(stage.blocks for stage in run) else "Blocks"
    blocks = [block for stage in run for block in stage.blocks] if noun == "Stages" else members
    title = f"{noun} {members[0].number}-{members[-1].number}"
    if not members[0].is_numbered:
        title = f"{members[0].name} to {members[-1].name}"
    modules, widths = (
        [each for stage in run for each in stage.modules],
        [each for stage in run for each in stage.widths],
    )
    return _Stage(title, modules, [] if are_layers else blocks, widths)


def _size(stage: _Stage) -> str:
    """Describes a stage's size, as in "3 blocks, 256 channels"."""
    count = wording.counted(len(stage.blocks), "block") if stage.blocks else ""
    size = boxes.channels(stage.widths)
    if size and passes_vectors((stage.blocks or stage.modules)[-1].layers):
        size = f"width {boxes.span(stage.widths)}"
    return ", ".join(filter(None, (count, size)))


def _contents(layers: Sequence[Layer]) -> str:
    """A stage's channels say enough of plain convolutions, and of a short chain of layers."""
    is_plain = all(layer.area not in boxes.CONTENTS or layer.area == "convolution" for layer in layers)
    return "" if is_plain or boxes.chained_widths(layers) else boxes.contents(layers)
