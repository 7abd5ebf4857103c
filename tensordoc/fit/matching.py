"""Finding the weight that one module changes, and comparing the two shapes."""

import re
from typing import Literal, NamedTuple

from tensordoc.fit.addresses import ModuleAddress
from tensordoc.fit.needs import Need
from tensordoc.fit.pools import Index, Pool, WeightPiece
from tensordoc.fit.translations import AFTER_QUERY, pieces_of
from tensordoc.fit.weights import Weight
from tensordoc.structure.layer_shapes import Shape
from tensordoc.structure.layers import area_of

Route = Literal["name", "translation", "meaning"]
_TIED = r"lm_head(?:_decoder)?|embed_out|(?:(?:en|de)coder_)?embed_tokens|cls_predictions_decoder"


class Target(NamedTuple):
    weights: tuple[Weight, ...]
    shape: Shape  # of the rows that the module changes
    route: Route
    is_regrouped: bool = False  # fused on one side, and separate on the other


class Match(NamedTuple):
    need: Need
    address: ModuleAddress
    pool: Pool | None  # None where the base lacks the module's component
    target: Target | None

    @property
    def agrees(self) -> bool:
        if self.target is None:
            return False
        shapes = list(self.need.shapes)
        # A layer that is saved whole is stored as the base stores it.
        if self.need.is_saved_whole and self.target.weights[0].is_transposed:
            shapes += [shape.transposed() for shape in shapes]
        # Trainers differ on which way round an embedding's factors go.
        if area_of(self.target.weights[0].meaning.layer) == "embedding":
            shapes += [shape.transposed() for shape in shapes]
        return any(shape.agrees_with(self.target.shape) for shape in shapes)

    @property
    def was_renamed(self) -> bool:
        """Not counting what transformers renames and fuses by itself as it loads a model."""
        if self.target is None or self.target.route == "name":
            return False
        return self.target.route == "translation" or self.need.module.meaning.expert is not None

    @property
    def is_compared(self) -> bool:
        return self.target is not None and self.target.shape.is_known and self.need.shapes[0].is_known


def find_target(need: Need, address: ModuleAddress, pool: Pool, by_meaning: bool) -> Target | None:
    """Any two blocks have a query, so meaning counts only where the names are known to differ for one model."""
    named = (
        pool.by_path.get(address.path)
        or pool.by_shorter_path.get(address.path)
        or pool.by_path.get(address.shorter)
        or _tied(address, pool)
    )
    if named:
        return Target(weights=(named,), shape=named.shape, route="name")
    if translated := _assemble(need, pool.translated(address.path), pool.by_translation, "translation"):
        return translated
    group, meaning = need.module.group, need.module.meaning
    # transformers fuses experts as it loads them, so an adapter's names may be in no file.
    if area_of(need.layer) in ("expert", "router"):
        found = _assemble(need, pool.layer_key(group, need.layer), pool.by_layer, "meaning")
        if found is None or meaning.expert is None:
            return found
        return found if meaning.expert < (found.shape.experts or 0) else None
    if not by_meaning:
        return None
    by_terms = _assemble(need, pool.terms_key(group, meaning), pool.by_terms, "meaning")
    if by_terms or not need.layer:
        return by_terms
    return _assemble(need, pool.layer_key(group, need.layer), pool.by_layer, "meaning")


def _tied(address: ModuleAddress, pool: Pool) -> Weight | None:
    """A file holds a tied matrix once, and PyTorch loads it under each name. llama.cpp does not."""
    is_whispers_head = address.path == "proj_out" and pool.has_both_halves
    if not (is_whispers_head or re.fullmatch(_TIED, address.path)):
        return None
    is_untied = pool.side.has_llama_cpp_names or pool.side.checkpoint.config.get("tie_word_embeddings") is False
    return None if is_untied else pool.embedding


def _assemble(need: Need, key: str, index: Index, route: Route) -> Target | None:
    """The rows that a key names: a whole weight, several of them, or a slice of one."""
    wanted = pieces_of(key)
    if not all(piece in index for piece in wanted):
        return None
    found = [index[piece] for piece in wanted]
    weights = tuple({piece.weight.name: piece.weight for piece in found}.values())
    if found[0].siblings == wanted:
        return Target(weights=weights, shape=weights[0].shape, route=route)
    inputs = need.shapes[0].inputs
    shapes = [_slice(name, piece, index, inputs) for name, piece in zip(wanted, found, strict=True)]
    rows = [shape.outputs for shape in shapes if shape.outputs is not None]
    shape = shapes[0]._replace(outputs=sum(rows) if len(rows) == len(shapes) else None)
    if shape.elements is not None and inputs is None:  # Nothing tells how large a piece of it is.
        shape = Shape(experts=shape.experts)
    return Target(weights=weights, shape=shape, route=route, is_regrouped=True)


def _slice(key: str, piece: WeightPiece, index: Index, inputs: int | None) -> Shape:
    whole = piece.weight.shape.unfolded(inputs)
    if len(piece.siblings) == 1 or whole.outputs is None or whole.inputs is None:
        return whole if len(piece.siblings) == 1 else whole._replace(outputs=None)
    if len(piece.siblings) == 2:
        return whole._replace(outputs=whole.outputs // 2)
    query = _query_rows(piece.siblings[0], index, whole.inputs)
    if len(piece.siblings) == 3:
        rows = [query, (whole.outputs - query) // 2, (whole.outputs - query) // 2]
    else:
        rows = [query, query, query, whole.outputs - 3 * query]
    return whole._replace(outputs=rows[piece.siblings.index(key)])


def _query_rows(key: str, index: Index, width: int) -> int:
    """Keys and values may have fewer heads, so the query need not be a third of a fused weight."""
    for query, output in AFTER_QUERY.items():
        if key.endswith(query) and (after := index.get(key.removesuffix(query) + output)):
            shape = after.weight.shape
            return shape.inputs or shape.unfolded(width).outputs or width
    return width
