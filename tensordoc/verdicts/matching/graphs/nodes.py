"""The nodes of a plain graph, which point at what they read and so need no names."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc.analysis.graphs.shapes import Known
from tensordoc.knowledge.graph_forms import COMMUTATIVE, PRODUCTS
from tensordoc.reading.computation import Stored

# These kinds of node read nothing. No operator has a space in its name.
INPUT, STORED, ARGUMENT, NOTHING = "an input", "a stored tensor", "an argument", "no input"


class Node:
    def __init__(
        self,
        kind: str,
        name: str = "",
        inputs: Sequence["Value"] = (),
        attributes: Mapping[str, Any] | None = None,
        written: str = "",
    ) -> None:
        self.kind, self.name, self.inputs, self.attributes = kind, name, inputs, attributes or {}
        self.written = written or kind  # the operator that the file has
        self.stored: Stored | None = None
        self.step = 0.0  # between the values that a quantised constant can have
        self.known: Sequence[Known] = ()
        self.depth: int = 1 + max((each.node.depth for each in inputs), default=0)
        # This counts the products on the longest way here, which no activation or quantiser changes.
        self.level: int = max((each.node.level for each in inputs), default=0) + (kind in PRODUCTS)
        forms = [(each.node.form, each.port) for each in inputs]
        own = name if kind in (INPUT, ARGUMENT) else ""
        # Two nodes have one form if the same operators lead to them.
        self.form: int = hash((kind, own, *(sorted(forms) if kind in COMMUTATIVE else forms)))
        # It works out a shape, and reads no value of any input.
        self.is_size: bool = kind in ("Shape", "Size") or (
            bool(inputs) and all(each.node.is_size or each.node.stored for each in inputs)
        )


class Value(NamedTuple):
    node: Node
    port: int = 0  # which of the node's outputs it is
    is_turned: bool = False  # It is a stored tensor with its last two axes swapped.
    owed: Hashable = None  # It is held as codes, to which this scale has yet to be applied.
    bounds: tuple[float, float] | None = None  # to which quantising has clipped it

    @property
    def known(self) -> Known:
        known = self.node.known[self.port] if self.port < len(self.node.known) else Known(None)
        shape = known.shape
        return Known((*shape[:-2], *shape[:-3:-1])) if self.is_turned and shape else known

    @property
    def items(self) -> tuple[int | float, ...] | None:
        return self.node.stored.items if self.node.stored else None

    @property
    def tensor(self) -> str:
        """Returns its name among the checkpoint's tensors, if it is one of them."""
        return self.node.stored.tensor if self.node.stored else ""


ABSENT = Value(Node(NOTHING))


def leading_to(outputs: Iterable[Value]) -> list[Node]:
    """Returns the nodes on which the outputs depend, with each after those that it reads."""
    found = dict.fromkeys(each.node for each in outputs)
    waiting = list(found)
    while waiting:
        for each in waiting.pop().inputs:
            if each.node not in found:
                found[each.node] = None
                waiting.append(each.node)
    return sorted(found, key=lambda node: node.depth)
