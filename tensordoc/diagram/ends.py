"""The layers outside any block: embeddings at one end, a norm and a head at the other."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, takewhile

from tensordoc import wording
from tensordoc.blocks.layers import Layer
from tensordoc.diagram import boxes
from tensordoc.diagram.boxes import Givens
from tensordoc.diagram.figure import Box, Tier
from tensordoc.structure.areas import AREAS
from tensordoc.structure.buffers import COPY
from tensordoc.structure.english import in_sentence_case, mid_sentence
from tensordoc.structure.flow import Phase
from tensordoc.structure.vocabulary import Terms

_MOST_BOXES, _LONGEST_CHAIN = 6, 4
_PROJECTIONS = ("linear", "projection", "patch_projection", "text_input_projection", "image_input_projection")
_PLACE_TERMS = {"encoder", "decoder", "backbone", "shared", "bert"}
# What the rows of each table are.
_ROWS = {"embedding.token": "token", "embedding.position": "position", "embedding.token_type": "type"}
TIED_HEAD = Box(title="Output", details=("uses the token embedding's matrix",), area="output")


def tier_of(phase: Phase, layers: Sequence[Layer], givens: Givens) -> Tier:
    if phase in (Phase.INPUT_NORM, Phase.OUTPUT_NORM):
        return Tier((boxes.norm(layers, givens),))
    if phase == Phase.FEATURES:
        kernels = [layer for layer in layers if len(layer.shape) > 2]
        if len(kernels) == 1:
            return Tier((boxes.convolution(kernels[0]),))
        return Tier((boxes.convolutions(f"{len(kernels)} convolutions" if kernels else "Convolution", layers),))
    if phase in (Phase.PROJECTED, Phase.PROJECTOR):
        return Tier((projector(layers),))
    draw = _embedding if phase == Phase.EMBEDDINGS else _head
    by_name: dict[Terms, list[Layer]] = defaultdict(list)
    for layer in layers:
        by_name[_embedding_name(layer) if phase == Phase.EMBEDDINGS else _head_name(layer)].append(layer)
    largest = sorted(by_name, key=lambda name: -sum(layer.parameters or 0 for layer in by_name[name]))
    shown = largest if len(largest) <= _MOST_BOXES else largest[: _MOST_BOXES - 1]
    found = [draw(name, by_name[name]) for name in shown]
    if rest := largest[len(shown) :]:
        names = wording.some([mid_sentence(name) for name in rest])
        found.append(boxes.box(f"{len(rest)} more", [names], [layer for name in rest for layer in by_name[name]]))
    return Tier(tuple(found))


def projector(layers: Sequence[Layer]) -> Box:
    title = "Merger" if any(layer.has("merger") for layer in layers) else "Projection"
    return boxes.box(title, [_widths(layers)], layers, "projector")


def chain(layers: Sequence[Layer], terms: Terms) -> Box:
    """Numbered layers with nothing inside them."""
    name = tuple(term for term in terms if term not in ("layer", "block"))
    matrices = [layer for layer in layers if len(layer.shape) == 2]
    count = wording.counted(len(matrices) or len(layers), "layer")
    if not name:
        return boxes.box(count, [_widths(layers)], layers)
    return boxes.box(in_sentence_case(name), [count, _widths(layers)], layers)


def _widths(layers: Sequence[Layer]) -> str:
    """256 → 256 → 4, where each linear layer takes what the one before gives."""
    matrices = [layer for layer in layers if len(layer.shape) == 2]
    if not 0 < len(matrices) <= _LONGEST_CHAIN or not all(layer.is_linear for layer in matrices):
        return ""
    if any(later.shape[1] != earlier.shape[0] for earlier, later in pairwise(matrices)):
        return ""
    return " → ".join(f"{width:,}" for width in (matrices[0].shape[1], *(layer.shape[0] for layer in matrices)))


def _embedding_name(layer: Layer) -> Terms:
    terms = tuple(term for term in layer.terms if term not in _PLACE_TERMS)
    openers = [position for position, term in enumerate(terms) if AREAS.get(term) == "embedding"]
    return terms[: openers[-1] + 1] if openers else terms


def _embedding(name: Terms, layers: list[Layer]) -> Box:
    largest = max(layers, key=lambda layer: layer.parameters or 0)
    shape, rows = largest.shape, _ROWS.get(largest.name.layer or "")
    is_one_table = len(shape) in (2, 3) and sum(layer.name.buffer != COPY for layer in layers) == 1
    detail = ""
    if rows and is_one_table and not largest.has("convolution", "convolutional"):
        detail = f"{wording.counted(shape[-2], rows)} \N{MULTIPLICATION SIGN} {shape[-1]:,}"
    elif largest.name.layer == "embedding.patch" and len(shape) > 3:
        detail = f"{boxes.kernel_of(largest)} patches → {shape[0]:,}"
    elif largest.has(*_PROJECTIONS):
        detail = _widths(layers)
    return boxes.box(in_sentence_case(name), [detail], layers, "embedding")


def _head_name(layer: Layer) -> Terms:
    terms = tuple(term for term in layer.terms if term not in _PLACE_TERMS)
    inner = ("transform", "linear", "normalization", "convolution", "attention", "feed_forward", "probe", "decoder")
    return tuple(takewhile(lambda term: term not in inner and not term.isdigit(), terms)) or ("output",)


def _head(name: Terms, layers: list[Layer]) -> Box:
    detail = _widths(layers)
    if any(layer.name.buffer == COPY for layer in layers):
        detail = TIED_HEAD.details[0]
    drawn = boxes.box(in_sentence_case(name), [detail], layers, "output")
    return drawn._replace(parameters=drawn.parameters or None)
