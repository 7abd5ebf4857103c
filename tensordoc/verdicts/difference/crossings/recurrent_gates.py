"""PyTorch's recurrent layers as ONNX has them: other gates first, the directions stacked and the biases joined."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tensordoc import wording
from tensordoc.knowledge.exporters import GATES, RECURRENT_WEIGHT
from tensordoc.model import Tensor
from tensordoc.verdicts.difference.crossings.export_sides import ExportSides, shared_steps
from tensordoc.verdicts.matching.graphs.nodes import Node
from tensordoc.verdicts.matching.pairs import Derivation, Pair, transposing

if TYPE_CHECKING:
    from tensordoc.weights.layers import Layer

_INPUTS = {1: ("weight_ih",), 2: ("weight_hh",), 3: ("bias_ih", "bias_hh")}
_Joined = tuple[Pair, list[Tensor]]  # with all the tensors of the checkpoint that go into it


def joined_pairs(sides: ExportSides) -> Iterator[_Joined]:
    """A module's layers must come in their order. Names, and then values, tell the modules apart."""
    waiting: dict[str, list[str]] = defaultdict(list)
    for name in sorted(filter(partial(re.fullmatch, RECURRENT_WEIGHT), sides.by_name), key=wording.natural_key):
        module, _, ending = name.rpartition("weight_ih")
        waiting[module].append(ending)
    done = set()
    for node in (node for node in sides.nodes if node.kind in GATES):
        if (tensors := tuple(each.tensor for each in node.inputs[1:4])) in done:
            continue
        done.add(tensors)
        offers = {module: list(_pairs(sides, node, module, own[0])) for module, own in waiting.items() if own}
        if fitting := [module for module in offers if offers[module]]:
            most = max(len(offers[module]) for module in fitting)
            fitting = [module for module in fitting if len(offers[module]) == most]
            best = max(fitting, key=lambda module: _evidence(sides, offers[module][0][0], len(fitting) > 1))
            waiting[best].pop(0)
            yield from offers[best]


def _evidence(sides: ExportSides, pair: Pair, is_needed: bool) -> tuple[int, bool]:
    original, exported = sides.ends(pair)
    return shared_steps(original.path, exported.path), is_needed and sides.agree(pair)


def _pairs(sides: ExportSides, node: Node, module: str, ending: str) -> Iterator[_Joined]:
    directions = ("", "_reverse") if node.attributes.get("direction") == "bidirectional" else ("",)
    for position, words in _INPUTS.items():
        names = [f"{module}{word}{ending}{direction}" for direction in directions for word in words]
        parts, exported = (
            [sides.by_name[name] for name in names if name in sides.by_name],
            sides.input_of(node, position),
        )
        if not exported or len(parts) < len(names) or len({part.shape for part in parts}) > 1:
            continue
        own = sides.original.torch_shape(parts[0])
        if not own or 0 in own or own[0] % len(GATES[node.kind]):
            continue
        shape = (len(directions), len(words) * own[0], *own[1:])
        turn = transposing(sides.source, shape) if node.inputs[position].is_turned else None
        if sides.export.torch_shape(exported) != (turn.shape if turn else shape):
            continue
        if sides.values and not all(map(sides.read, parts)):
            continue
        apply = partial(_joined, sides, parts[1:], GATES[node.kind], shape, turn)
        derivation = Derivation(
            sides.source, "put in ONNX's order of gates", "rows", turn.shape if turn else shape, apply
        )
        yield sides.pair(parts[0], exported, "graph", derivation), parts


def _joined(
    sides: ExportSides,
    others: Sequence[Tensor],
    gates: Sequence[int],
    shape: tuple[int, ...],
    turn: Derivation | None,
    first: "Layer",
) -> "Layer":
    from tensordoc.weights.exported import joined  # Headers need no numpy.

    layer = joined([first, *filter(None, map(sides.read, others))], gates, shape)
    return turn.apply(layer) if turn else layer
