"""A stack of transformer blocks, opened: one panel for each way in which its blocks are wired."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import filterfalse, groupby
from typing import NamedTuple, TypeVar

from tensordoc import wording
from tensordoc.analysis.blocks.block import Block, Branch, Step
from tensordoc.analysis.blocks.layers import Layer, in_area, parameters_of, tensors_of
from tensordoc.analysis.blocks.measured import network_of
from tensordoc.analysis.identity.hyperparameters import Hyperparameters
from tensordoc.analysis.identity.towers import Tower
from tensordoc.analysis.network.mixing import Mixing, mixing_of
from tensordoc.analysis.network.tree import OpenBlock, Submodule, stack_of
from tensordoc.documents.diagram import boxes
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.knowledge import module_names as names
from tensordoc.render.drawing.graph import (
    Edge,
    Flow,
    Node,
    chain,
    fork_node,
    framed,
    residual,
    side_by_side,
    sum_node,
)

_Item = TypeVar("_Item")

_MOST_PANELS, _MOST_ALTERNATIVES = 3, 3
_LONGEST_LIST = 34  # characters of block numbers
_SHARED_AREAS = ("shared_expert", "feed_forward")
_PLAIN_TITLES = {
    "attention": "Self-attention",
    "recurrent": "Recurrent layer",
    "network": "Feed-forward network",
    "token_mixing": "Token-mixing network",
    "convolution": "Convolution module",
    "per_layer_input": "Per-layer input",
    "parallel": "Attention and feed-forward",
}


class _Use(NamedTuple):
    """A use is one sublayer of one block."""

    owner: OpenBlock
    branch: Branch

    @property
    def layers(self) -> list[Layer]:
        return self.owner.pick(self.branch.modules)


def blocks_in(sheet: Sheet, module: Submodule) -> list[OpenBlock]:
    """Leaves out draft blocks.

    The list is empty unless the module is a stack of one width, with every block understood.
    """
    stack = stack_of(sheet.analysis, module)
    if stack is None or stack.holds_stages:
        return []
    blocks = sheet.analysis.blocks_in(stack)
    tower = sheet.analysis.design.tower_of(stack)
    depth = tower.hyperparameters.layers if tower and (stack.drafts or tower.hyperparameters.draft_layers) else None
    opened = [
        OpenBlock(block, block.wiring, {layer.module: layer for layer in child.layers})
        for block, child in zip(blocks[:depth], module.children, strict=False)
        if block.wiring
    ]
    if len(opened) < len(blocks[:depth]) or len({each.block.width for each in opened} - {None}) > 1:
        return []
    return opened if _panels(opened) else []


def _tower_of(sheet: Sheet, module: Submodule) -> Tower | None:
    stack = stack_of(sheet.analysis, module)
    return sheet.analysis.design.tower_of(stack) if stack else None


def figures_of(sheet: Sheet, module: Submodule) -> Hyperparameters | None:
    tower = _tower_of(sheet, module)
    return tower.hyperparameters if tower else None


def draw_stack(sheet: Sheet, module: Submodule, blocks: list[OpenBlock], is_alone: bool = False) -> Flow:
    """`is_alone` is for a decoder whose encoder is not in the file."""
    panels = _panels(blocks)
    figures, mixing = figures_of(sheet, module), mixing_of(sheet.analysis, _tower_of(sheet, module))
    opening = [layer for layer in blocks[0].layers.values() if layer.is_named(names.OPENING_NORM)]
    flows: list[Flow | Node] = [boxes.norm(opening, figures)] if opening else []
    for panel in panels:
        title = "Block"
        if len({_has_experts(other[0]) for other in panels}) > 1:
            title = "Expert block" if _has_experts(panel[0]) else "Dense block"
        flows.append(
            frame_of(
                title, Panel(panel, figures, mixing, is_alone).draw(), panel, where(panel) if panels[1:] else ""
            )
        )
    return chain(*flows)


def frame_of(title: str, flow: Flow, blocks: Sequence[OpenBlock], remark: str = "") -> Flow:
    drawn = {tensor for node in flow.nodes for tensor in node.tensors}
    layers = (layer for each in blocks for layer in each.layers.values())
    parameters = parameters_of(layer for layer in layers if tensors_of(layer)[0] in drawn)
    return framed(title, flow, parameters, repeats=len(blocks), remark=remark)


def _panels(blocks: list[OpenBlock]) -> list[list[OpenBlock]]:
    """Groups the blocks by run if there are few runs, and otherwise by outline.

    Too many groups give an empty list.
    """
    runs = [list(run) for _, run in groupby(blocks, lambda each: (_outline(each), _has_experts(each)))]
    panels = runs if len(runs) <= 2 else _sorted_by(blocks, _outline)
    return panels if len(panels) <= _MOST_PANELS else []


def _outline(block: OpenBlock) -> Hashable:
    """An outline is a block's residual paths and norms, whatever its sublayers are."""
    return tuple(
        (
            bool(step.before),
            bool(step.after_sum),
            *((bool(each.before), bool(each.after)) for each in step.branches),
        )
        for step in block.wiring.steps
    )


def _has_experts(block: OpenBlock) -> bool:
    return block.block.expert is not None


def _sorted_by(items: Sequence[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def where(blocks: Sequence[OpenBlock]) -> str:
    """Names the blocks, as in "blocks 3-60" or "blocks 5, 11, … 29". A long irregular list is only counted."""
    numbers = [each.block.number for each in blocks]
    runs = wording.ranges(numbers).split(", ")
    if len(runs) > 3 and _is_regular(numbers):
        runs = [*runs[:2], f"… {runs[-1]}"]
    listed = ", ".join(runs)
    if len(listed) > _LONGEST_LIST:
        return f"{len(numbers):,} of the blocks"
    return f"{'blocks' if numbers[1:] else 'block'} {listed}"


def _is_regular(numbers: Sequence[int]) -> bool:
    """A series is regular if it repeats its first run at a fixed step until it ends."""
    (first, last), (second, _), *_ = wording.runs(numbers)
    series = [each for each in range(first, numbers[-1] + 1) if (each - first) % (second - first) <= last - first]
    return series == list(numbers)


class Panel:
    """A panel draws once the blocks that have one outline.

    Where their sublayers differ, those stand as alternatives.
    """

    def __init__(
        self,
        blocks: list[OpenBlock],
        figures: Hyperparameters | None,
        mixing: Mixing | None = None,
        is_alone: bool = False,
    ) -> None:
        self._blocks, self._figures, self._is_alone = blocks, figures, is_alone
        self._mixing = mixing or Mixing()
        self._has_windows = any(each.block.window for each in blocks)

    def draw(self) -> Flow:
        return chain(*map(self._step, range(len(self._blocks[0].wiring.steps))))

    def _step(self, position: int) -> Flow:
        steps = [each.wiring.steps[position] for each in self._blocks]
        branches = [self._branch(steps, number) for number in range(len(steps[0].branches))]
        inside = chain(self._norm([step.before for step in steps]), side_by_side(*branches))
        flow = chain(residual(inside), self._norm([step.after_sum for step in steps]))
        if self._is_alone and steps[0].after_sum and steps[0].branches[0].kind == "cross_attention":
            start, end = fork_node(), fork_node()  # With nothing to attend to, a block skips this norm too.
            return chain(start, flow, end).plus([Edge(start, end, "skip")])
        return flow

    def _norm(self, by_block: list[tuple[str, ...]]) -> Node | None:
        layers = [layer for each, own in zip(self._blocks, by_block, strict=True) for layer in each.pick(own)]
        return boxes.norm(layers, self._figures) if layers else None

    def _branch(self, steps: list[Step], number: int) -> Flow:
        uses = [_Use(each, step.branches[number]) for each, step in zip(self._blocks, steps, strict=True)]
        alternatives = _sorted_by(uses, _design)
        if len(alternatives) > _MOST_ALTERNATIVES:
            alternatives = _sorted_by(uses, _kind)
        options = [self._sublayer(alike, is_alone=len(alternatives) == 1) for alike in alternatives]
        inner = side_by_side(*options, word="or")
        after = self._norm([use.branch.after for use in uses])
        # A norm reads the sum of routed and shared experts, and not each of them.
        total = sum_node() if after and any(len(option.exits) > 1 for option in options) else None
        return chain(self._norm([use.branch.before for use in uses]), inner, total, after)

    def _sublayer(self, uses: list[_Use], is_alone: bool) -> Flow:
        block, kind = uses[0].owner.block, uses[0].branch.kind
        layers = [layer for use in uses for layer in use.layers]
        if len(set(map(_design, uses))) > 1:
            flow = chain(boxes.box(_PLAIN_TITLES[kind], ["of several sizes"], layers))
        elif kind == "network" and block.expert:
            flow = self._experts(block, layers)
        elif indexer := [layer for layer in layers if layer.has("indexer") and kind == "attention"]:
            picker = boxes.box("Indexer", ["picks the tokens to attend to"], indexer, "attention")
            attention = self.box(kind, block, [layer for layer in layers if not layer.has("indexer")], [])
            flow = side_by_side(picker, attention).plus([Edge(picker, attention)])._replace(exits=[attention])
        else:
            flow = chain(self.box(kind, block, layers, uses[0].layers))
        for node in flow.nodes:
            boxes.in_one_block(node, (use.layers for use in uses))
        if not is_alone:
            flow.exits[0].details.append(f"in {where([use.owner for use in uses])}")
        return flow

    def box(self, kind: str, block: Block, layers: list[Layer], in_first: list[Layer]) -> Node:
        """`in_first` are the layers that it has in one block."""
        if kind == "cross_attention":
            return boxes.box("Cross-attention", boxes.heads(block), layers, "cross_attention")
        if kind == "attention" and (block.attention or not block.recurrent):
            return boxes.attention(block, layers, self._mixing, self._has_windows)
        if kind in ("attention", "recurrent") or (kind == "convolution" and not block.attention):
            return boxes.recurrent(block.recurrent or "recurrent", layers, self._figures)
        if kind in ("convolution", "per_layer_input"):
            return boxes.box(_PLAIN_TITLES[kind], [], layers)
        if kind in ("parallel", "token_mixing"):
            detail = boxes.widths(in_first) if kind == "token_mixing" else "side by side, in fused layers"
            return boxes.box(_PLAIN_TITLES[kind], [detail], layers, "parallel" if kind == "parallel" else "")
        design = block.network if block.network and block.network.width else network_of(in_first, block.width)
        title = "Gated feed-forward" if design.is_gated else "Feed-forward network"
        return boxes.network(title, block, design, layers, self._figures)

    def _experts(self, block: Block, layers: list[Layer]) -> Flow:
        def take(is_wanted: Callable[[Layer], object]) -> list[Layer]:
            nonlocal layers
            taken, layers = list(filter(is_wanted, layers)), list(filterfalse(is_wanted, layers))
            return taken

        def around(pattern: str) -> Node | None:
            own = take(lambda layer: layer.is_named(pattern))
            if not own:
                return None
            return boxes.norm(own, self._figures) if in_area(own, "norm") else boxes.box("Projection", [], own)

        routers = take(lambda layer: layer.area == "router" or layer.is_named(names.ROUTER))
        narrowing, first_norm, last_norm, widening = map(around, names.AROUND_EXPERTS)
        has_shared = any(layer.has("down_projection") for layer in in_area(layers, *_SHARED_AREAS))
        shared = take(lambda layer: has_shared and (layer.area in _SHARED_AREAS or layer.has("shared_expert")))
        title = wording.counted(block.experts, "expert") if block.experts else "Experts"
        picks = f"picks {block.experts_used:,} for each token" if block.experts_used else ""
        router = boxes.box("Router", [picks], routers, "router") if routers else None
        inputs = side_by_side(router, chain(narrowing, first_norm)) if narrowing else router
        flow = chain(inputs, boxes.network(title, block, block.expert, layers, None, "expert"), last_norm, widening)
        if not shared:
            return flow
        always = boxes.network("Shared expert", block, network_of(shared, block.width), shared, None)
        always.details.append("runs for every token")
        return side_by_side(flow, always)


def _kind(use: _Use) -> Hashable:
    return use.branch.kind


def _design(use: _Use) -> Hashable:
    """Returns all that the block's description says of this sublayer."""
    block, kind = use.owner.block, use.branch.kind
    if kind == "attention":
        return (
            kind,
            block.attention,
            block.attention_design,
            block.window,
            block.heads,
            block.kv_heads,
            block.key_length,
        )
    if kind == "network":
        return kind, block.network, block.expert, block.experts
    return kind, block.recurrent if kind == "recurrent" else None
