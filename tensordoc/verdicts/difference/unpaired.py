"""The tensors that only one of two models has, and which of those its results depend on."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.knowledge.packings.coding import Coding
from tensordoc.model import Tensor
from tensordoc.verdicts.difference.difference import Difference
from tensordoc.verdicts.difference.dispensable import dispensable
from tensordoc.verdicts.difference.sides import Sides
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.weights.codings import coding_of


class Unpaired(NamedTuple):
    needed: tuple[list[Tensor], list[Tensor]]  # that only A has, and only B
    tied: list[Pair]  # a head that only one has, with the other's embedding, which serves in its place
    may_be_partners: bool  # Both have some of one shape, so these may be one tensor under two names.


def unpaired_in(diff: Difference) -> Unpaired:
    pairing, tied = diff.pairing, list(_tied_heads(diff))
    needed = []
    for side, tensors in enumerate((pairing.removed, pairing.added)):
        spare = dispensable(diff.models[side].analysis) | {pair[:2][side].id for pair in tied} if tensors else set()
        needed.append([t for t in tensors if t.id not in spare and not diff.crossing.accounts_for(side, t.id)])
    shapes = [
        {tuple(sorted(without_ones(model.torch_shape(tensor)))) for tensor in own}
        for model, own in zip(pairing.models, needed, strict=True)
    ]
    may_be_partners = bool(shapes[0] & shapes[1]) or diff.crossing.may_have_computed
    return Unpaired((needed[0], needed[1]), tied, may_be_partners and any(needed))


def unmeasured_with_nan(diff: Difference, sides: Sides, side: int) -> Iterator[str]:
    """Names the small tensors with NaN that are in no measured pair, such as the scale of a layer's input."""
    model, packing = sides.models[side], sides.packings[side]
    seen = {each.pair[:2][side].id for each in diff.distances} | set(packing.packed)
    for tensor_id in packing.packed:
        if isinstance(coding := coding_of(model, packing, model.tensors[tensor_id]), Coding):
            seen.update(part.id for part in coding.tensors())
    if side == diff.crossing.source:
        seen |= diff.crossing.left_out
    for tensor in () if diff.patterns else model.tensors:
        is_used = tensor.id not in seen and packing.use_of(tensor.id) not in ("copy", "optimizer")
        if is_used and math.isnan(sum(map(abs, sides.whole(side, tensor) or ()))):
            yield tensor.name


def _tied_heads(diff: Difference) -> Iterator[Pair]:
    shapes = [model.analysis.shapes for model in diff.models]
    unpaired: Sequence[Sequence[Tensor]] = diff.pairing.removed, diff.pairing.added
    for side, (own, other) in enumerate((shapes, shapes[::-1])):
        tables = other.outside_blocks("embedding.token")
        heads = [tensor for tensor in unpaired[side] if own.output and tensor.id == own.output.id]
        if not (heads and tables and diff.values) or other.has_output:
            continue
        embedding = max(
            (diff.pairing.models[1 - side].tensors[each.tensors[0].id] for each in tables), key=_weights
        )
        both = heads[0], embedding
        pair = Pair(both[side], both[1 - side], is_reshaped=heads[0].weights != embedding.weights)
        if any(distance.explanation != "nothing" for distance in diff.values.measure([pair])[0]):
            yield pair


def _weights(tensor: Tensor) -> int:
    return tensor.weights
