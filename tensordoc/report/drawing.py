"""A model's diagram as templates receive it."""

from functools import cached_property
from typing import TYPE_CHECKING

from tensordoc.diagram.figure import Diagram
from tensordoc.diagram.text import as_text

if TYPE_CHECKING:
    from tensordoc.diagram.canvas import Canvas


class Drawing:
    def __init__(self, diagram: Diagram) -> None:
        self._diagram = diagram
        self.caption = diagram.caption

    @cached_property
    def text(self) -> str:
        return as_text(self._diagram)

    def canvas(self, most_columns: int = 3) -> "Canvas":
        from tensordoc.diagram.canvas import lay_out

        return lay_out(self._diagram, most_columns)
