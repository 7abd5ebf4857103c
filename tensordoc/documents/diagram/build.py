"""A whole model as a diagram, with a caption that says what its arrows rest on."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.layers import tensors_of
from tensordoc.analysis.network.sorting import spread
from tensordoc.analysis.network.tree import Submodule, named, size_of, tree_of
from tensordoc.analysis.structure.components import COMPANIONS
from tensordoc.documents.diagram.boxes import enclosed
from tensordoc.documents.diagram.networks import apart, draw_network, draw_unplaced
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.knowledge import module_names as names
from tensordoc.render.drawing.graph import Flow, Flowchart

ORDER_NOT_KNOWN = (
    "Its names do not tell the order of its layers, but an ONNX export, or inputs= in Python, would give a picture."
)
_MOST_LEFT_OUT, _NAMED_SHARE = 0.5, 0.001  # of the weights
_MOST_NAMED, _MOST_UNPLACED = 8, 2


class Diagram(NamedTuple):
    graph: Flowchart
    caption: str


def draw_model(analysis: Analysis) -> Diagram | None:
    """Returns None for a model that has no layers, or whose names do not tell the order of most of them."""
    if analysis.recorded:
        from tensordoc.documents.diagram.recorded.flowchart import draw_recorded

        if drawn := draw_recorded(analysis, analysis.recorded):
            return Diagram(*drawn)
    return _inferred(analysis)


def _inferred(analysis: Analysis) -> Diagram | None:
    sheet = Sheet(analysis)
    root = sheet.root
    if not root.layers:
        return None
    denoises = analysis.denoises
    companions = [layer for layer in root.layers if denoises and layer.group.component.category in COMPANIONS]
    figures = []
    if 0 < len(companions) < len(root.layers):
        from tensordoc.documents.diagram.denoiser import draw_pipeline

        root = root.only(lambda layer: layer.group.component.category not in COMPANIONS)
        figures.append(draw_pipeline(companions, root.layers))
    main = _main_figure(sheet, root.parts, denoises)
    if main:
        figures.append(enclosed("Denoiser", main) if figures else main)
    elif figures:  # The pipeline's own box then stands for the denoiser.
        box = next(node for node in figures[0].nodes if node.title == "Denoiser")
        box.tensors = [tensor for layer in root.layers for tensor in tensors_of(layer)]
    else:
        return None
    unplaced = (draw_unplaced(sheet, module) for module in _left_out(sheet, figures))
    figures += list(islice(filter(None, unplaced), _MOST_UNPLACED))
    left_out = _left_out(sheet, figures)
    if size_of(left_out) > _MOST_LEFT_OUT * sheet.root.size:
        return None
    return Diagram(Flowchart(apart(*figures, *sheet.insets)), _caption(sheet, left_out))


def why_not_drawn(analysis: Analysis) -> str:
    """Returns the line that stands in for a model's diagram, or "" if it has no layers to draw."""
    return ORDER_NOT_KNOWN if tree_of(analysis).layers and not analysis.recorded else ""


def _left_out(sheet: Sheet, figures: Sequence[Flow]) -> list[Submodule]:
    drawn = {tensor for figure in (*figures, *sheet.insets) for node in figure.nodes for tensor in node.tensors}
    return sorted(_undrawn(sheet.root, drawn), key=lambda module: (not _is_major(module), -module.size))


def _is_major(module: Submodule) -> bool:
    """A network in its own right is named however small it is."""
    return module.is_named(names.NETWORKS) and not module.is_norm


def _undrawn(module: Submodule, drawn: set[int]) -> Iterator[Submodule]:
    """Yields the outermost modules that no box stands for."""
    is_drawn = [tensors_of(layer)[0] in drawn for layer in module.layers]
    if not any(is_drawn):
        yield module
    elif not all(is_drawn):
        for child in module.children:
            yield from _undrawn(child, drawn)


def _main_figure(sheet: Sheet, modules: Sequence[Submodule], denoises: bool) -> Flow | None:
    parts = spread(modules)
    reads_tokens = any(part.has_layer("embedding.token") for part in parts)
    if reads_tokens and not denoises:  # Most models are spared the code and the patterns of diffusion models.
        return draw_network(sheet, modules)
    from tensordoc.documents.diagram.denoiser import draw_transformer
    from tensordoc.documents.diagram.unet import draw_unet

    figure = draw_unet(sheet, parts)
    if not figure and not reads_tokens and (denoises or named(parts, names.TIME)):
        figure = draw_transformer(sheet, parts)
    return figure or draw_network(sheet, modules)


def _caption(sheet: Sheet, left_out: Sequence[Submodule]) -> str:
    is_declared = sheet.analysis.settings.architecture
    evidence = "names and shapes, and its declared architecture" if is_declared else "names and shapes alone"
    sentences = [f"The wiring is not read from the file: arrows are inferred from its {evidence}."]
    if any(module.is_norm and module.is_named(names.NORM) for module in left_out):
        sentences.append("Norms whose places these do not tell are left out.")
    others = [module for module in left_out if not module.is_norm]
    major = list(filter(_is_major, others))
    if major or size_of(others) >= _NAMED_SHARE * sheet.root.size:
        listed = wording.some(list(dict.fromkeys(map(_own_name, others))), min(max(len(major), 3), _MOST_NAMED))
        share = wording.percent(wording.percent_of(size_of(others), sheet.root.size))
        sentences.append(f"Not drawn: {listed}, with {share} of the weights.")
    return " ".join(sentences)


def _own_name(module: Submodule) -> str:
    name = f"{module.parent.name}.{module.name}" if module.name.isdecimal() and module.parent else module.name
    return wording.shorten(name, 40)
