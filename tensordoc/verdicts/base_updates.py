"""Each of an adapter's updates, paired with the rows of the base's tensors that it is added to."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple, cast

from tensordoc.analysis.analysis import Analysis
from tensordoc.knowledge.packings.table import WEIGHT_PARTS
from tensordoc.model import Tensor
from tensordoc.verdicts.fit.adapted_layers import adapted_layers
from tensordoc.verdicts.fit.assignment import match_all
from tensordoc.verdicts.fit.base_components import BaseComponent, components_of
from tensordoc.verdicts.fit.targets import Match, Target, rows_of
from tensordoc.verdicts.fit.weights import Weight
from tensordoc.verdicts.matching.translations import SWAPPED_BY_DIFFUSERS, pieces_of
from tensordoc.weights.layers import Layer, layer_of
from tensordoc.weights.matrices import Matrix, OfRows, Stacked
from tensordoc.weights.module_updates import Update

_HOLDERS = {"weight": (*sorted(WEIGHT_PARTS - {"weight"}), "weight", "scale"), "bias": ("bias",)}
_KEPT_READERS = 4  # A fused module changes at most this many layers.
_OTHER_SHAPE = "the base's layer has another shape"


class Addition(NamedTuple):
    """Merging adds `change` to a tensor of the base, as `layer_of` reads it. A vector counts as one column."""

    tensor: Tensor
    rows: slice  # Several modules may change one fused tensor.
    change: Matrix


class BaseUpdate(NamedTuple):
    model: Analysis  # the one of the base's models that holds the tensors
    change: Matrix  # outputs by inputs, with DoRA's magnitudes applied
    weights: Matrix  # what it is added to, in the same shape
    additions: list[Addition]
    is_rearranged: bool  # A converter stands between the two, and may have put the rows in another order.


class _Piece(NamedTuple):
    tensor: Tensor
    rows: slice
    weights: Matrix  # outputs by inputs
    is_transposed: bool


class _BaseModel:
    """Each reader has buffers of its own, so only the last few are kept."""

    def __init__(self, model: Analysis) -> None:
        self.modules = {module.name: module for module in model.structure.modules}
        self._layer = lru_cache(_KEPT_READERS)(partial(layer_of, model.checkpoint, model.packing))

    def matrix(self, tensor: Tensor) -> Matrix | str:
        layer = self._layer(tensor)
        if isinstance(layer, str):
            return layer
        if not (layer.rows and layer.columns):
            return "it is empty"
        if layer.shape[:1] != (layer.rows,):
            return "its rows are too long"
        return OfRows(layer.rows, layer.columns, lambda *rows: cast(Layer, self._layer(tensor)).read(*rows))


def pair_with_base(
    adapter: Analysis, updates: Sequence[Update], bases: Sequence[Analysis]
) -> dict[str, BaseUpdate | str]:
    """Returns, by each update's name, where it goes or why that is unknown. No layer is read."""
    models = [base for base in bases if base.adapter is None]
    components = [component for model in models for component in components_of(model)]
    layers = adapted_layers(adapter, adapter.adapter, can_repeat_blocks=True) if adapter.adapter else []
    matches = {match.layer.name: match for match in match_all(adapter, layers, components)}
    readers = {id(model): _BaseModel(model) for model in models}
    paired: dict[str, BaseUpdate | str] = {}
    for update in updates:
        match = matches.get(update.module.name)
        if match and match.base and match.target:
            pieces = _pieces(update, match, match.base, match.target, readers[id(match.base.model)])
            is_rearranged = _is_rearranged(adapter, match, match.base, match.target)
            paired[update.name] = (
                pieces if isinstance(pieces, str) else _joined(update, match.base.model, pieces, is_rearranged)
            )
        else:
            paired[update.name] = "no layer of the base was found for it"
    return paired


def has_swapped_halves(*names: str) -> bool:
    """Tells whether one name is of a layer whose halves diffusers swaps, and the other is diffusers' own for it."""
    flat = [name.replace(".", "_") for name in names]
    return any(
        all(any(name.endswith(ending.replace(".", "_")) for name in flat) for ending in endings)
        for endings in SWAPPED_BY_DIFFUSERS.items()
    )


def _is_rearranged(adapter: Analysis, match: Match, base: BaseComponent, target: Target) -> bool:
    is_converted = adapter.has_llama_cpp_names != base.model.has_llama_cpp_names
    return is_converted or has_swapped_halves(match.layer.name, target.weights[0].name)


def _rows_by_weight(match: Match, base: BaseComponent, target: Target) -> list[tuple[Weight, slice | None]]:
    """None stands for all of a weight's rows. The list is empty where a fused weight cannot be divided."""
    if not (target.is_regrouped and target.strategy):
        return [(target.weights[0], None)]
    index, inputs = base.index(target.strategy), match.layer.shapes[0].inputs
    found: list[tuple[Weight, slice | None]] = []
    for piece in pieces_of(base.key(match.layer, target.strategy)):
        holder = index.holders[piece]
        fused = pieces_of(holder)
        counts = [rows_of(each, index, inputs) or 0 for each in fused[: fused.index(piece) + 1]]
        if min(counts) <= 0:
            return []
        found.append((index.layers[holder][0], slice(sum(counts[:-1]), sum(counts))))
    return found


def _pieces(
    update: Update, match: Match, base: BaseComponent, target: Target, model: _BaseModel
) -> list[_Piece] | str:
    if target.shape.experts is not None:
        return "the base stacks its experts"
    pieces = []
    for weight, rows in _rows_by_weight(match, base, target):
        parts = model.modules[weight.name].parts if weight.name in model.modules else {}
        tensor = next((parts[part] for part in _HOLDERS[update.target] if part in parts), None)
        if tensor is None:
            return f"the base's layer has no {update.target}"
        stored = model.matrix(tensor)
        if isinstance(stored, str):
            return f"the base's layer cannot be read: {stored}"
        is_transposed = weight.is_transposed and update.target == "weight"
        weights = stored.transposed() if is_transposed else stored
        rows = rows or weights.all_rows
        if rows.stop > weights.rows or (is_transposed and rows != weights.all_rows):
            return _OTHER_SHAPE
        pieces.append(_Piece(tensor, stored.all_rows if is_transposed else rows, weights.part(rows), is_transposed))
    return pieces if len({piece.weights.columns for piece in pieces}) == 1 else _OTHER_SHAPE


def _joined(update: Update, model: Analysis, pieces: list[_Piece], is_rearranged: bool) -> BaseUpdate | str:
    if isinstance(update.formed, str):
        return update.formed
    weights = Stacked([piece.weights for piece in pieces]) if pieces[1:] else pieces[0].weights
    if update.formed.shape != weights.shape:
        return _OTHER_SHAPE
    if is_rearranged and update.magnitudes:
        return "DoRA needs the base that it was trained on, and not a conversion"
    change = update.matrix(weights)
    if isinstance(change, str):
        return change
    additions, start = [], 0
    for piece in pieces:
        own = change.part(slice(start, start + piece.weights.rows))
        additions.append(Addition(piece.tensor, piece.rows, own.transposed() if piece.is_transposed else own))
        start += piece.weights.rows
    return BaseUpdate(model, change, weights, additions, is_rearranged)
