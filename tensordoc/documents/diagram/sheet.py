"""What is gathered while one model is drawn, besides its main figure."""

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.network.tree import tree_of
from tensordoc.render.drawing.graph import Flow


class Sheet:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.root = tree_of(analysis)
        self.insets: list[Flow] = []  # figures of their own, such as a typical block
