"""Finding the weight that one module changes, and comparing the two shapes."""

import re
from dataclasses import replace
from typing import NamedTuple

from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.verdicts.fit.adapted_layers import AdaptedLayer
from tensordoc.verdicts.fit.base_components import BaseComponent
from tensordoc.verdicts.fit.weights import Weight
from tensordoc.verdicts.matching.finder import HALVES, Index, Strategy
from tensordoc.verdicts.matching.translations import AFTER_QUERY, pieces_of

# These are the names under which a tied token embedding is loaded, and the halves that a model must have for that.
_TIED_NAMES = {
    r"lm_head(?:_decoder)?|embed_out|(?:(?:en|de)coder_)?embed_tokens|cls_predictions_decoder": set(),
    "proj_out": HALVES,  # Whisper's head. A denoiser's last layer has that name too.
}


class Target(NamedTuple):
    weights: tuple[Weight, ...]
    shape: Shape  # of the rows that the module changes
    strategy: Strategy | None = None  # None where the names agree
    is_regrouped: bool = False  # fused in one of the two, and separate in the other


class Match(NamedTuple):
    layer: AdaptedLayer
    base: BaseComponent | None = None  # None where the base lacks the module's component
    target: Target | None = None

    @property
    def agrees(self) -> bool:
        if self.target is None:
            return False
        shapes, weight = list(self.layer.shapes), self.target.weights[0]
        # A whole layer is stored as the base stores it, and trainers differ on which way an embedding's factors go.
        if (self.layer.is_saved_whole and weight.is_transposed) or weight.meaning.area == "embedding":
            shapes += [shape.transposed() for shape in shapes]
        return any(shape.agrees_with(self.target.shape) for shape in shapes)

    @property
    def was_renamed(self) -> bool:
        """What transformers renames and fuses by itself as it loads a model does not count as renamed."""
        if self.target is None or self.target.strategy is None:
            return False
        return self.target.strategy == "translation" or self.layer.meaning.expert is not None

    @property
    def is_compared(self) -> bool:
        return self.target is not None and self.target.shape.is_known and self.layer.shapes[0].is_known


def find_target(layer: AdaptedLayer, base: BaseComponent, by_meaning: bool) -> Target | None:
    """Any two blocks have a query, so meaning counts only where the names are known to differ for one model."""
    if named := base.named_like(layer) or _tied(layer, base):
        return Target((named,), named.shape)
    strategies: list[Strategy] = ["translation"]
    # transformers fuses experts as it loads them, so an adapter's names may be in no file.
    if layer.meaning.area in ("expert", "router"):
        strategies += ["layer id"]
    elif by_meaning:
        strategies += ["terms", "layer id"]
    for strategy in strategies:
        if target := _assemble(layer, base, strategy):
            return target
    # With no experts beside it in the adapter, a router called mlp.gate reads as the gate of a dense network.
    if layer.meaning.layer == "feed_forward.gate" and layer.name.endswith(".gate"):
        return _assemble(replace(layer, meaning=layer.meaning._replace(layer="router")), base, "layer id")
    return None


def _tied(layer: AdaptedLayer, base: BaseComponent) -> Weight | None:
    """A file holds a tied matrix once, and PyTorch loads it under each name. llama.cpp does not."""
    is_tied = base.model.design.main.hyperparameters.tied_embeddings  # None in a model that has no head of its own
    if base.model.has_llama_cpp_names or False in (is_tied, base.model.settings.declares_tie):
        return None
    names = (pattern for pattern, halves in _TIED_NAMES.items() if halves <= base.halves)
    return base.embedding if re.fullmatch("|".join(names), layer.address.path) else None


def _assemble(layer: AdaptedLayer, base: BaseComponent, strategy: Strategy) -> Target | None:
    """Returns the rows of the base that a module changes: a whole weight, several of them, or a slice of one."""
    key, index = base.key(layer, strategy), base.index(strategy)
    holders = index.find(key)
    if not holders:
        return None
    weights = tuple(index.layers[holder][0] for holder in dict.fromkeys(holders))
    shape, inputs = weights[0].shape, layer.shapes[0].inputs
    is_regrouped = pieces_of(holders[0]) != pieces_of(key)
    if is_regrouped:
        rows = [rows_of(piece, index, inputs) for piece in pieces_of(key)]
        shape = shape.unfolded(inputs)._replace(outputs=None if None in rows else sum(filter(None, rows)))
        if shape.elements is not None and inputs is None:  # Nothing tells how large a piece of it is.
            shape = Shape(experts=shape.experts)
    if strategy == "layer id" and weights[0].meaning.expert is not None:  # Separate experts count as a stack.
        shape = shape._replace(experts=len(index.layers[holders[0]]))
    if strategy == "layer id" and layer.meaning.expert is not None and layer.meaning.expert >= (shape.experts or 0):
        return None
    return Target(weights, shape, strategy, is_regrouped)


def rows_of(piece: str, index: Index[Weight], inputs: int | None) -> int | None:
    """Returns how many rows of its weight a piece takes, such as the keys of a fused query, key and value."""
    holder = index.holders[piece]
    whole, pieces = index.layers[holder][0].shape.unfolded(inputs), pieces_of(holder)
    if len(pieces) == 1:
        return whole.outputs
    if whole.outputs is None or whole.inputs is None:
        return None
    if len(pieces) == 2:
        return whole.outputs // 2
    query = _query_rows(pieces[0], index, whole.inputs)
    if len(pieces) == 3:
        rows = [query, (whole.outputs - query) // 2, (whole.outputs - query) // 2]
    else:
        rows = [query, query, query, whole.outputs - 3 * query]
    return rows[pieces.index(piece)]


def _query_rows(key: str, index: Index[Weight], width: int) -> int:
    """Keys and values may have fewer heads, so the query need not be a third of a fused weight."""
    for query, output in AFTER_QUERY.items():
        if key.endswith(query) and (after := index.layers.get(key.removesuffix(query) + output)):
            return after[0].shape.inputs or after[0].shape.unfolded(width).outputs or width
    return width
