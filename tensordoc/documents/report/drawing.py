"""A model's diagram as templates and JSON receive it."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tensordoc.documents.diagram.build import Diagram
from tensordoc.model import Tensor
from tensordoc.numbering import fold_names, pattern_of
from tensordoc.render.drawing.graph import Edge

if TYPE_CHECKING:
    from tensordoc.render.drawing.canvas import Canvas

_WIDE, _NARROW = 800, 340


class Drawing:
    def __init__(self, diagram: Diagram, listed: Sequence[Tensor], image: str) -> None:
        """`listed` are the tensors that the report shows."""
        self.graph, self.caption = diagram
        self._listed, self.image = listed, image

    @cached_property
    def text(self) -> str:
        from tensordoc.render.drawing.text import as_text

        return as_text(self.graph)

    def canvas(self, most_columns: int = 3) -> "Canvas":
        from tensordoc.render.drawing.canvas import draw

        return draw(self.graph, _WIDE if most_columns > 1 else _NARROW)

    @cached_property
    def node_of(self) -> dict[int, str]:
        """Maps each tensor's id to the id of the box that stands for it."""
        return {tensor: node_id for node, node_id in self.graph.ids.items() for tensor in node.tensors}

    @cached_property
    def contents(self) -> str:
        """Returns JSON for the page's script: each box's title and the folded names of its tensors, keyed by its
        id.
        """
        names = {tensor.id: tensor.name for tensor in self._listed}
        contents = {}
        for node, node_id in self.graph.ids.items():
            alike: dict[str, list[str]] = {}
            for name in (names[tensor] for tensor in node.used if tensor in names):
                alike.setdefault(pattern_of(name), []).append(name)
            contents[node_id] = {"title": node.title, "names": list(map(fold_names, alike.values()))}
        return json.dumps(contents)

    def to_dict(self) -> dict[str, Any]:
        ids = self.graph.ids

        def ends(edges: Sequence[Edge]) -> list[dict[str, str]]:
            return [{"from": ids[edge.source], "to": ids[edge.target]} for edge in edges]

        nodes = [{"id": ids[node], "title": node.title, "details": node.details} for node in self.graph.nodes]
        return {"nodes": nodes, "edges": ends(self.graph.edges), "ties": ends(self.graph.ties)}
