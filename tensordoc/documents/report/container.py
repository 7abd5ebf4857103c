"""What a file holds besides weights and metadata: a pickle's imports, or the outline of an ONNX graph."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.facts import Fact, fact
from tensordoc.model import Graph, Import, Port
from tensordoc.reading.checkpoint import Checkpoint

_MOST_ROWS = 100  # of one table
_MOST_IN_A_LINE = 4
_LONGEST_CELL, _LONGEST_NAME = 200, 60  # characters


class PortRow(NamedTuple):
    direction: str  # Input or Output
    name: str
    type: str
    shape: str


class FileContainer(NamedTuple):
    """The fields are whole, for JSON. The properties are cut to a length that a page can show."""

    imports: tuple[Import, ...]
    graph: Graph | None

    @property
    def title(self) -> str:
        return "Graph" if self.graph else "Imports"

    @property
    def import_rows(self) -> list[Import]:
        """Imports that can run code come first, so that none is cut for a harmless one."""
        return sorted(self.imports, key=lambda each: not each.can_run_code)[:_MOST_ROWS]

    @property
    def facts(self) -> list[Fact]:
        if self.graph is None:
            return []
        opsets = [f"{_cell(domain)} {version}" for domain, version in self.graph.opsets.items()]
        return [
            fact("producer", _cell(self.graph.producer) or "unknown"),
            Fact(name="IR version", value=str(self.graph.ir_version), key="ir_version"),
            fact("opsets", wording.some(opsets, 12) or "unknown"),
            fact("nodes", wording.exact(sum(count for _, count in self.graph.operators))),
        ]

    @property
    def port_rows(self) -> list[PortRow]:
        sides = {"Input": self.graph.inputs, "Output": self.graph.outputs} if self.graph else {}
        return [
            PortRow(direction=direction, name=_cell(port.name), type=port.type, shape=_shape(port.shape))
            for direction, ports in sides.items()
            for port in ports[:_MOST_ROWS]
        ]

    @property
    def operator_rows(self) -> list[tuple[str, int]]:
        return [(_cell(name), count) for name, count in self.graph.operators[:_MOST_ROWS]] if self.graph else []

    @property
    def rows_left_out(self) -> int:
        tables = (self.graph.inputs, self.graph.outputs, self.graph.operators) if self.graph else (self.imports,)
        return sum(max(len(table) - _MOST_ROWS, 0) for table in tables)


def describe_container(checkpoint: Checkpoint) -> FileContainer | None:
    if not checkpoint.imports and checkpoint.graph is None:
        return None
    return FileContainer(imports=checkpoint.imports, graph=checkpoint.graph)


def ports_in_a_line(ports: Sequence[Port]) -> str:
    described = [
        f"{wording.shorten(port.name, _LONGEST_NAME)} ({port.type}, {_shape(port.shape)})" for port in ports
    ]
    return wording.some(described, _MOST_IN_A_LINE)


def _cell(text: str) -> str:
    return wording.shorten(text, _LONGEST_CELL)


def _shape(shape: tuple[int | str, ...] | None) -> str:
    return "unknown" if shape is None else _cell(" x ".join(map(str, shape))) or "scalar"
