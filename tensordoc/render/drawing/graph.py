"""Nodes and edges, with a hint of where each node stands, and the ways to put them together."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

# A port is an input or an output. A fork is the bare point at which a residual path leaves.
Outline = Literal["box", "pill", "port", "sum", "fork"]
# Side and timing edges bring in something other than the main stream. A tie only marks shared weights.
EdgeKind = Literal["flow", "residual", "skip", "side", "timing", "tie"]


class Node:
    def __init__(
        self,
        title: str,
        details: Iterable[str] = (),
        style: str = "other",
        shape: Outline = "box",
        parameters: int | None = None,
        tensors: Sequence[int] = (),
    ) -> None:
        self.title, self.details = title, list(filter(None, details))
        self.style, self.shape = style, shape
        self.parameters, self.tensors = parameters, tensors
        self.borrowed: Sequence[int] = ()  # another node's tensors, which this one uses too

    @property
    def used(self) -> list[int]:
        return [*self.borrowed, *self.tensors]


class Edge(NamedTuple):
    source: Node
    target: Node
    kind: EdgeKind = "flow"
    label: str = ""  # what it carries. An arrow of a second colour has a general one anyway.


class Column(NamedTuple):
    items: Sequence["Item"]


class Abreast(NamedTuple):
    items: Sequence["Item"]
    word: str = ""  # stands between its items, such as "or"
    from_below: bool = False  # its items stand on one line at the bottom, and not at the top


class Space(NamedTuple):
    width: int | None = None  # None is as wide as a box
    is_channel: bool = False  # side and timing edges run down it


class Frame(NamedTuple):
    title: str
    item: "Item"
    parameters: int | None = None
    repeats: int = 0  # 0 for a frame that is no block
    remark: str = ""
    lanes: int = 0  # arrows that run along its side


Item = Node | Column | Abreast | Space | Frame


class Flow(NamedTuple):
    """A flow is a piece of a graph, with the nodes at which data enters and leaves it."""

    item: Item
    entries: Sequence[Node]
    exits: Sequence[Node]
    edges: Sequence[Edge] = ()

    @property
    def nodes(self) -> list[Node]:
        return list(nodes_in(self.item))

    def plus(self, edges: Iterable[Edge]) -> "Flow":
        return self._replace(edges=[*self.edges, *edges])


def nodes_in(item: Item) -> Iterator[Node]:
    if isinstance(item, Node):
        yield item
    elif isinstance(item, Frame):
        yield from nodes_in(item.item)
    elif not isinstance(item, Space):
        for each in item.items:
            yield from nodes_in(each)


def port(title: str) -> Node:
    return Node(title, shape="port")


def sum_node() -> Node:
    return Node("Sum", shape="sum")


def fork_node() -> Node:
    return Node("", shape="fork")


def as_flow(part: Flow | Node) -> Flow:
    return Flow(part, [part], [part]) if isinstance(part, Node) else part


def links(sources: Iterable[Node], targets: Sequence[Node], kind: EdgeKind = "flow", label: str = "") -> list[Edge]:
    return [Edge(source, target, kind, label) for source in sources for target in targets]


def chain(*parts: Flow | Node | None) -> Flow:
    """Each part reads the one before it. A part that is None is left out."""
    flows = [as_flow(part) for part in parts if part]
    edges = list(flows[0].edges)
    for earlier, later in pairwise(flows):
        edges += [*links(earlier.exits, later.entries), *later.edges]
    items = [each for flow in flows for each in (flow.item.items if isinstance(flow.item, Column) else [flow.item])]
    return Flow(Column(items) if items[1:] else items[0], flows[0].entries, flows[-1].exits, edges)


def side_by_side(*parts: Flow | Node | None, word: str = "") -> Flow:
    """All the parts read the same input, and all go on to what follows. A part that is None is left out."""
    flows = [as_flow(part) for part in parts if part]
    return Flow(
        item=Abreast([flow.item for flow in flows], word) if len(flows) > 1 else flows[0].item,
        entries=[node for flow in flows for node in flow.entries],
        exits=[node for flow in flows for node in flow.exits],
        edges=[edge for flow in flows for edge in flow.edges],
    )


def residual(branch: Flow | Node) -> Flow:
    fork, total = fork_node(), sum_node()
    return chain(fork, branch, total).plus([Edge(fork, total, "residual")])


def added(*extras: Node) -> Flow:
    """Draws a sum on the main stream, with one or two boxes beside it that it adds."""
    total = sum_node()
    left, right = extras[0], extras[1] if extras[1:] else Space()
    return Flow(Abreast([left, total, right]), [total], [total], links(extras, [total]))


def beside(aside: Node, main: Node) -> Flow:
    """Puts one node on the main stream, and another to its left."""
    return Flow(Abreast([aside, main, Space()]), [main], [main])


def framed(title: str, flow: Flow, parameters: int | None = None, repeats: int = 0, remark: str = "") -> Flow:
    lanes = len({edge.kind for edge in flow.edges} & {"residual", "skip", "timing"}) if repeats else 0
    return flow._replace(item=Frame(title, flow.item, parameters, repeats, remark, lanes))


class Flowchart:
    """A flowchart is a finished diagram.

    It has no forks, and its nodes are ordered so that every arrow points onward.
    """

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.ties = [edge for edge in flow.edges if edge.kind == "tie"]
        self.edges = _without_forks([edge for edge in flow.edges if edge.kind != "tie"])
        self.nodes = _in_order([node for node in flow.nodes if node.shape != "fork"], self.edges)
        self.ids = {node: f"n{number}" for number, node in enumerate(self.nodes, 1)}


def _without_forks(edges: Sequence[Edge]) -> list[Edge]:
    def sources_of(node: Node) -> list[Node]:
        if node.shape != "fork":
            return [node]
        return [source for edge in edges if edge.target is node for source in sources_of(edge.source)]

    onward = [edge for edge in edges if edge.target.shape != "fork"]
    return [edge._replace(source=source) for edge in onward for source in sources_of(edge.source)]


def _in_order(nodes: list[Node], edges: Sequence[Edge]) -> list[Node]:
    """Keeps the nodes as they are arranged, except that each comes after all that it reads."""
    ordered: dict[Node, None] = {}
    while waiting := [node for node in nodes if node not in ordered]:
        blocked = {edge.target for edge in edges if edge.source not in ordered}
        ordered[next(node for node in waiting if node not in blocked)] = None
    return list(ordered)
