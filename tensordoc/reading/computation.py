"""What a model computes: its operators, the weights that they take, and the tensors between them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tensordoc.model import Port


class Stored(NamedTuple):
    """A tensor that the model holds, whether it is a weight or a small constant such as an axis."""

    type: str
    shape: tuple[int, ...]
    items: tuple[int | float, ...] | None = None  # Only a small tensor's are read.
    tensor: str = ""  # its name among the checkpoint's tensors, if it is listed there
    place: tuple[int, int] | None = None  # Otherwise this has the start and length of any unread values.


class Unread(NamedTuple):
    """This stands for an attribute that is too long to keep."""

    bytes: int
    start: int = 0  # in the graph's file


class Operator(NamedTuple):
    type: str
    domain: str  # empty for ONNX's own operators
    name: str
    inputs: tuple[str, ...]  # An optional input that is left out is an empty name.
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]  # a number, a string, a Stored, a Computation, a tuple of these, or Unread
    scopes: str = ""  # the modules that it came from, if the exporter recorded them

    @property
    def subgraphs(self) -> list["Computation"]:
        """Returns the branches of an If or the body of a Loop. They may use any name of the graphs around them."""
        return [value for value in self.attributes.values() if isinstance(value, Computation)]


class Computation(NamedTuple):
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    operators: tuple[Operator, ...]  # in the order in which they run
    stored: Mapping[str, Stored]  # A Constant operator's output is here too.
    functions: Mapping[tuple[str, str], "Computation"] = {}  # by the domain and type of the operator that calls it
    shapes: Mapping[str, tuple[int, ...]] = {}  # of the tensors between the operators, where a trace saw them
    defaults: Mapping[str, Any] = {}  # of a function's attributes

    def walk(self) -> Iterator["Computation"]:
        """Yields this graph, its subgraphs at any depth, and its functions."""
        yield self
        for inner in (
            *(each for operator in self.operators for each in operator.subgraphs),
            *self.functions.values(),
        ):
            yield from inner.walk()
