"""A folded graph as one flowchart, with a caption that says what its figures mean."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.graphs.folding import Block, Box
from tensordoc.analysis.graphs.recorded import Recorded
from tensordoc.documents.diagram.recorded.arranging import arranged
from tensordoc.documents.diagram.recorded.words import Words
from tensordoc.render.drawing.graph import (
    Column,
    Edge,
    EdgeKind,
    Flow,
    Flowchart,
    Frame,
    Item,
    Node,
    fork_node,
    nodes_in,
)

_NAMED_SHARE = 0.001  # of the weights


def draw_recorded(analysis: Analysis, recorded: Recorded) -> tuple[Flowchart, str] | None:
    words, folded = Words(analysis, recorded.batch), recorded.folded
    nodes = {box: _nodes(box, words) for box in _boxes(folded.items)}
    if not folded.arrows:
        return None
    arrows = list(_worth_drawing(folded.arrows))
    edges = [Edge(nodes[source][-1], nodes[target][0], _kind(source, target, arrows)) for source, target in arrows]
    edges += [Edge(*pair) for each in nodes.values() for pair in pairwise(each)]
    item = _Arranger(nodes, edges, words).column(folded.items)
    graph = Flowchart(Flow(item, [], [], [_with_kind(edge, edges) for edge in edges]))

    read_from = "read from the file's graph" if analysis.checkpoint.traits.is_file else "that of one forward pass"
    sentences = [f"The wiring is {read_from}."]
    if any("MACs" in line or "→" in line for node in graph.nodes for line in node.details):
        sentences.append("After → comes the size of a box's output, and MACs are its multiply-adds for one sample.")
    if len(arrows) < len(folded.arrows):
        sentences.append("Some later uses of masks and indices have no arrow.")
    left_out = analysis.packing.parameters_in(
        each for each in analysis.checkpoint.tensors if each.id not in words.drawn
    )
    if left_out > _NAMED_SHARE * (whole := analysis.totals.parameters or analysis.totals.elements):
        sentences.append(f"Not drawn: {wording.percent(wording.percent_of(left_out, whole))} of the weights.")
    return graph, " ".join(sentences)


def _boxes(items: Sequence[Box | Block]) -> Iterator[Box]:
    for item in items:
        yield from _boxes(item.items) if isinstance(item, Block) else [item]


def _nodes(box: Box, words: Words) -> list[Node]:
    """The sign for a sum has no room for words, so its activation follows it."""
    node, activation = words.node(box), box.copies[0][-1].activation
    return [node, Node(activation, shape="pill")] if node.shape == "sum" and activation else [node]


def _worth_drawing(arrows: Sequence[tuple[Box, Box]]) -> Iterator[tuple[Box, Box]]:
    """A mask may be applied after every layer, and all those arrows would hide the model."""
    started: set[Box] = set()
    reached = {target for source, target in arrows if not source.copies[0][0].is_aside}
    for source, target in arrows:
        is_needed = target not in reached or any(unit.kind in ("attention", "lookup") for unit in target.copies[0])
        if is_needed or source not in started or not source.copies[0][0].is_aside:
            started.add(source)
            yield source, target


def _kind(source: Box, target: Box, arrows: Sequence[tuple[Box, Box]]) -> EdgeKind:
    """Masks, caches and the states that cross-attention looks at come in from the side."""
    unit, reader = source.copies[0][-1], target.copies[0][-1]
    if reader.ports:
        return "skip" if reader.is_aside else "flow"
    streams = [each for each, other in arrows if other is target and not each.copies[0][-1].is_aside]
    if unit.is_aside:
        return "side" if streams else "flow"
    return "side" if streams[1:] and reader.looks_at in source.copies[-1] else "flow"


def _with_kind(edge: Edge, edges: Sequence[Edge]) -> Edge:
    """An arrow is a residual path or a skip if its source also reaches its target by way of other boxes."""
    if edge.kind != "flow" or edge.target.shape == "fork":
        return edge
    reached, waiting = set(), [each.target for each in edges if each.source is edge.source and each is not edge]
    while waiting:
        if (node := waiting.pop()) not in reached:
            reached.add(node)
            waiting += [each.target for each in edges if each.source is node]
    return (
        edge._replace(kind="residual" if edge.target.shape == "sum" else "skip") if edge.target in reached else edge
    )


class _Arranger:
    def __init__(self, nodes: dict[Box, list[Node]], edges: list[Edge], words: Words) -> None:
        self._nodes, self._edges, self._words = nodes, edges, words

    def column(self, items: Sequence[Box | Block]) -> Column:
        placed: list[Item] = []
        for item in items:
            placed += [self._frame(item)] if isinstance(item, Block) else self._nodes[item]
        return arranged(placed, self._edges)

    def _frame(self, block: Block) -> Frame:
        column = self.column(block.items)
        inside = list(nodes_in(column))
        if fork := self._fork(inside):
            column = Column([fork, *column.items])
        title, remark = self._words.heading(block)
        lanes = int(any(node.shape == "sum" for node in inside))
        return Frame(title, column, self._words.parameters(block), block.copies, remark, lanes)

    def _fork(self, inside: list[Node]) -> Node | None:
        """A stream that parts as it enters a block parts inside the frame, since it does so in every copy."""
        entering = [edge for edge in self._edges if edge.target in inside and edge.source not in inside]
        entering = [edge for edge in entering if edge.kind == "flow"]
        for source in dict.fromkeys(edge.source for edge in entering):
            parting = [edge for edge in entering if edge.source is source]
            if len(parting) > 1 and any(edge.target is inside[0] or edge.target.shape == "sum" for edge in parting):
                fork = fork_node()
                self._edges[:] = [edge._replace(source=fork) if edge in parting else edge for edge in self._edges]
                self._edges.append(Edge(source, fork))
                return fork
        return None
