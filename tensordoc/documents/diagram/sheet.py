"""What is gathered while one model is drawn, besides its main figure."""

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.network.tree import Submodule, tree_of
from tensordoc.render.drawing.graph import Flow


class Sheet:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.root = tree_of(analysis)
        self.insets: list[Flow] = []  # figures of their own, such as a typical block

    def stack_of(self, module: Submodule) -> Stack | None:
        """The stack whose blocks are exactly this module's children."""
        stack = self.analysis.shapes.by_id[module.layers[0].group.stack_id]
        is_whole = module.is_list and len(module.children) == len(stack.groups)
        return stack if is_whole and stack.path.rpartition(".")[2] == module.name else None
