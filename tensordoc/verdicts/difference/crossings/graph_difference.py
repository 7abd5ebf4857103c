"""Two ONNX files: how their graphs differ, and which of their weights have the same place."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.knowledge.graph_forms import FLOATS, MAY_BE_FOLDED
from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.model import Port, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.computation import Stored, Unread
from tensordoc.reading.formats.onnx.meanings import module_names
from tensordoc.verdicts.difference.changes import Distance, GraphChange, MetadataChange
from tensordoc.verdicts.difference.crossings.crossing import Crossing
from tensordoc.verdicts.matching.graphs.literals import shown
from tensordoc.verdicts.matching.graphs.matcher import Matcher, Mismatch, Place, mismatch_of_constants
from tensordoc.verdicts.matching.graphs.nodes import Node, Value
from tensordoc.verdicts.matching.graphs.plain import WRONG_SCALE, PlainGraph
from tensordoc.verdicts.matching.pairs import Pair, transposing
from tensordoc.verdicts.matching.tensors import Pairing

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.sides import Sides
    from tensordoc.verdicts.difference.values import Values

_CALIBRATED = "The ranges of its quantised activations come from calibration, which no file can confirm."
_MOST_CHANGES, _LONGEST_NAME, _STEPS = 20, 200, 4
_OF_FOLDING = {"F32": 2**-20, "F16": 2**-8}  # the most error that folding batch norm in each type leaves
_NODE_PATH = r"/(?:.*/)?[A-Z]\w*"  # It ends in the name of an operator.
_ENOUGH = 4  # weights, for a change in all of them to tell


class GraphDifference(Crossing):
    maker = "quantiser"

    def __init__(
        self, models: Sequence[Analysis], layered: Sequence[Checkpoint], values: "Values | None", is_redacted: bool
    ) -> None:
        """The checkpoints give packed tensors their true shapes."""
        super().__init__()
        self._models, self._layered, self._values, self._is_redacted = models, layered, values, is_redacted
        self.source = int(bool(models[0].packing.packed) and not models[1].packing.packed)
        self._names = [{tensor.name for tensor in model.tensors} for model in layered]
        self._has_same_names = self._names[0] == self._names[1]
        self._found: list[Mismatch] = []
        self._pairs: dict[tuple[int, int, bool], Pair] = {}
        self._folding_errors: dict[Pair, float] = {}
        self._clashes = False  # No tensor could pass through a port of both.
        self._judged: list[set[int]] = [set(), set()]  # the ids of the tensors that were compared as constants

        first, second = (model.graph for model in layered)
        assert first and second
        inputs = self._partner_ports("input", first.inputs, second.inputs)
        outputs = self._partner_ports("output", first.outputs, second.outputs)
        graphs = PlainGraph(layered[0]), PlainGraph(layered[1], {new: old for old, new in inputs})
        if not (first.outputs or second.outputs):
            ends = [[Port(name, "", None) for name in graph.outputs] for graph in graphs]
            outputs = self._partner_ports("result", *ends)
        matcher = Matcher([(old, graphs[0].outputs[old], graphs[1].outputs[new]) for old, new in outputs])
        self._found += reversed(matcher.mismatches)
        for place in reversed(matcher.places):
            self._compare(place)
        for node, key, both in matcher.long_attributes:
            self._compare_bytes(node, f"`{key}`", both)
        self.changes_nothing = graphs[0].storage == graphs[1].storage
        self.remarks += [_CALIBRATED] * (not self.changes_nothing and any(each.is_calibrated for each in graphs))
        if not all(graph.is_whole for graph in graphs):
            self.changes_nothing = False
            self.doubts.append("their functions call each other too often to be compared")

        extras = [each for each in self._found if each.how == "extra"]
        self._may_be_folded = any(each.node.kind in MAY_BE_FOLDED for each in extras)
        # What one graph has more in one place may make up for a difference in another.
        has_others = len({(each.how, each.before is None) for each in self._found}) > 1
        has_moved = {each.before for each in extras} & {each.after for each in extras} - {None}
        may_cancel = bool(has_moved) or (self._may_be_folded and has_others)
        self._is_matched = all(each.is_proof for each in self._found) and not may_cancel
        self._has_like_norms = (
            len({dict(each.operators).get("BatchNormalization") for each in (first, second)}) == 1
        )
        if not self._is_matched:
            self._doubt("the graphs could not be matched, and may compute the same in different ways")

    def _doubt(self, clause: str) -> None:
        self.is_known = self._clashes
        self.doubts.append(clause)

    def _partner_ports(self, noun: str, firsts: Sequence[Port], seconds: Sequence[Port]) -> list[tuple[str, str]]:
        """Ports go together by name, and the rest in their order."""
        by_name, known = {port.name: port for port in seconds}, {port.name for port in firsts}
        spare = iter([port for port in seconds if port.name not in known])
        partners = []
        for port in firsts:
            node = Node(f"the {noun}", port.name)
            if (other := by_name.get(port.name) or next(spare, None)) is None:
                self._found.append(Mismatch("extra", node, node.kind, None))
                continue
            partners.append((port.name, other.name))
            self._clashes |= _clash(port, other)
            if noun != "result":
                self._found += (
                    Mismatch("part", node, *each) for each in _port_changes(port, other, noun == "input")
                )
        self._found += (Mismatch("extra", Node(f"the {noun}", port.name), None, f"the {noun}") for port in spare)
        return partners

    def _compare(self, place: Place) -> None:
        tensors = [
            m.tensor(each.tensor) if each.tensor else None
            for m, each in zip(self._layered, place.values, strict=True)
        ]
        first, second = tensors
        has_items = all(each.items is not None for each in place.values)
        if first and second and not (has_items and (first.details.buffer or second.details.buffer)):
            self._pair(place, first, second)
            return
        for judged, tensor in zip(self._judged, tensors, strict=True):
            judged.update([tensor.id] if tensor else ())
        if has_items:
            self._found += filter(None, [mismatch_of_constants(place)])
        else:
            self._compare_bytes(place.reader, "constant", [each.node.stored for each in place.values])

    def _compare_bytes(self, node: Node, part: str, both: Sequence[Stored | Unread | None]) -> None:
        """What is too long for a header to keep is read only along with the weights."""
        kinds = [each[:2] if isinstance(each, Stored) else each and each.bytes for each in both]
        places = [each.place if isinstance(each, Stored) else each and (each.start, each.bytes) for each in both]
        if kinds[0] != kinds[1]:
            self._found.append(Mismatch("part", node, shown(both[0]), shown(both[1]), part, is_proof=False))
        elif self._values:
            from tensordoc.weights.exported import hold_same_bytes  # Headers need no numpy.

            if not hold_same_bytes(self._layered, places):
                self._found.append(Mismatch("part", node, shown(both[0]), "other bytes", part, is_proof=False))

    def _pair(self, place: Place, first: Tensor, second: Tensor) -> None:
        turns = [
            value.is_turned != tensor.details.is_transposed
            for value, tensor in zip(place.values, (first, second), strict=True)
        ]
        if (key := (first.id, second.id, turns[0] != turns[1])) in self._pairs:
            return
        shapes = [model.torch_shape(tensor) for model, tensor in zip(self._layered, (first, second), strict=True)]
        derivation = (
            transposing(self.source, shapes[self.source]) if key[2] and len(shapes[self.source]) > 1 else None
        )
        shapes[self.source] = derivation.shape if derivation else shapes[self.source]
        is_reshaped = shapes[0] != shapes[1]
        if is_reshaped and without_ones(shapes[0]) == without_ones(shapes[1]):
            is_reshaped = False  # It holds the same weights, but it may broadcast along another axis.
            self._found.append(
                Mismatch("part", place.reader, shown(shapes[0]), shown(shapes[1]), "weight's shape", False)
            )
        pair = Pair(
            first, second, is_reshaped, "name" if first.name == second.name else "graph", derivation=derivation
        )
        if self._is_misplaced(place, pair):
            before, after = (
                f"`{each.tensor}`{' transposed' * _is_turned_alone(each, place)}" for each in place.values
            )
            self._found.append(Mismatch("part", place.reader, before, after, "weight"))
        else:
            self._pairs[key] = pair
            if place.reader.kind.startswith("Conv"):
                self._folding_errors[pair] = max(_OF_FOLDING.get(each.type, 0) for each in (first, second))

    def _is_misplaced(self, place: Place, pair: Pair) -> bool:
        """Both files have the weight, and use it otherwise. Values may show that it was only renamed."""
        first, second = pair.before, pair.after
        if first.name == second.name:
            is_suspect = first.shape == second.shape and place.values[0].is_turned != place.values[1].is_turned
        else:  # Exporters number unnamed weights differently each time.
            is_shared = first.name in self._names[1] and second.name in self._names[0]
            is_suspect = is_shared and (self._has_same_names or ("." in first.name and not first.details.alias))
        if not (is_suspect and self._values):
            return is_suspect
        return not any(each.explanation != "nothing" for each in self._values.measure([pair])[0])

    def given_pairs(self) -> list[Pair]:
        """Places prove nothing in graphs that could not be matched, so names and values pair their weights."""
        return list(self._pairs.values()) if self._is_matched else []

    def derive(self, pairing: Pairing) -> None:
        """Small constants are a part of the graph, and have been compared with it."""
        items = [_small_constants(model, judged) for model, judged in zip(self._layered, self._judged, strict=True)]
        placed = set(self._pairs.values())

        def stays(pair: Pair) -> bool:
            first, second = items[0].get(pair.before.id), items[1].get(pair.after.id)
            is_scale = self._models[0].use_of(pair.before) == "scale"
            return (
                is_scale or pair in placed or first is second is None or (first == second and not pair.is_renamed)
            )

        kept = list(filter(stays, pairing.pairs))
        self.changes_nothing &= len(kept) == len(pairing.pairs) or not self._has_same_names
        pairing.pairs = kept
        for side in (0, 1):
            pairing.set_aside(side, items[side].keys() | self._models[side].packing.scales)

    def may_turn(self, pair: Pair) -> bool:
        return not self._is_matched

    def review(self, distances: Sequence[Distance]) -> None:
        changed = [each for each in distances if each.explanation == "nothing" and not each.non_finite]
        if changed and not self._is_matched:
            # No way of writing a graph changes every weight, unless batch norm was folded into them.
            weights = [each for each in distances if self._models[0].use_of(each.pair.before) == "weight"]
            is_retrained = len(weights) >= _ENOUGH and not any(each.explanation != "nothing" for each in weights)
            self.is_known |= is_retrained and self._has_like_norms and not self._may_be_folded
        elif changed and self._may_be_folded:
            self._doubt("an operator of one graph may have been folded into the weights of the other")
        elif changed and all(each.relative_error < self._folding_errors.get(each.pair, 0) for each in changed):
            self._doubt(
                "their convolutions differ as slightly as when two exporters fold batch norm. "
                "Compare each with the checkpoint"
            )

    def changed_settings(self, sides: "Sides | None") -> list[MetadataChange]:
        alike: dict[tuple[str, ...], list[Mismatch]] = defaultdict(list)
        for each in dict.fromkeys(self._found):
            own_name = each.node.name if each.node.kind.startswith("the ") else ""
            alike[each.how, each.node.kind, own_name, each.part, str(each.before), str(each.after)].append(each)
        return list(map(self._change, list(alike.values())[:_MOST_CHANGES]))

    def _change(self, members: Sequence[Mismatch]) -> GraphChange:
        show = partial(_shown, self._is_redacted)
        how, node, before, after, part, _ = members[0]
        others = len({each.node for each in members}) - 1
        more = f" and {others:,} more like it" if others else ""
        # Redaction would take a node's path for a file's, and leave only its last step.
        is_path = self._is_redacted and re.fullmatch(_NODE_PATH, node.name)
        name, kind = show("/".join(module_names(node.name)[-_STEPS:]) if is_path else node.name), show(node.written)
        before, after = before and show(before), after and show(after)
        subject = f"{kind} `{name}`" if node.kind.startswith("the ") else f"the `{kind}` at `{name}`"
        if node.kind == WRONG_SCALE and how == "extra":
            clause = (
                f"{'B' if before is None else 'A'} gives the codes of `{name}`{more} a scale that is not theirs"
            )
        elif how == "extra":
            clause = f"only {'B' if before is None else 'A'} has {subject}{more}"
        elif part == "name":
            clause = f"{subject} is called {after} in B"
        elif how == "part":
            clause = f"the {show(part)} of {subject}{more} is {before} in A and {after} in B"
        else:
            one, other = (each if " " in str(each) else f"`{each}`" for each in (before, after))
            clause = f"A has {one} where B has {other}, at `{name}`{more}"
        old, new = (each and each.replace("`", "") for each in (before, after))
        change = GraphChange(f"graph: {kind} {name}", old, new, remark=show(part).replace("`", "") + more)
        change.clause = clause
        return change


def _shown(is_redacted: bool, text: str) -> str:
    return wording.shorten(redact_value("", text) if is_redacted else text, _LONGEST_NAME)


def _is_turned_alone(value: Value, place: Place) -> bool:
    return value.is_turned and not all(each.is_turned for each in place.values)


def _port_changes(first: Port, second: Port, is_input: bool) -> Iterator[tuple[str, str, str]]:
    """A runtime holds an input to its declared shape, while that of an output is only what a tool inferred."""
    if first.name != second.name:
        yield f"`{first.name}`", f"`{second.name}`", "name"
    if first.type != second.type and not {first.type, second.type} <= set(FLOATS.values()):
        yield first.type, second.type, "type"
    free = [port.shape and [type(length) is str for length in port.shape] for port in (first, second)]
    if _clash(first, second) or (is_input and free[0] != free[1]):
        yield shown(first.shape), shown(second.shape), "shape"


def _clash(first: Port, second: Port) -> bool:
    if first.shape is None or second.shape is None:
        return False
    fixed = (both for both in zip(first.shape, second.shape, strict=False) if str not in map(type, both))
    return len(first.shape) != len(second.shape) or any(one != other for one, other in fixed)


def _small_constants(model: Checkpoint, judged: set[int]) -> dict[int, str]:
    """Returns what each holds as text, so that NaN equals NaN, by its id."""
    graphs = model.computation.walk() if model.computation else ()
    listed = [
        (model.tensor(each.tensor), each) for graph in graphs for each in graph.stored.values() if each.tensor
    ]
    return {
        tensor.id: repr(stored[:3])
        for tensor, stored in listed
        if tensor.id in judged or (tensor.details.buffer and stored.items is not None)
    }
