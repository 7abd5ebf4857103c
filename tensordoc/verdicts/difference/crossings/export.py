"""A model against its export to ONNX."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.knowledge.exporters import AFTER_A_POOLER, NEUTRAL_INPUTS, ONLY_IN_TRAINING, POOLER
from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import PLAIN_FLOATS
from tensordoc.verdicts.difference.crossings.crossing import Crossing
from tensordoc.verdicts.difference.crossings.export_sides import ExportSides
from tensordoc.verdicts.difference.crossings.folded_norms import FoldedNorms
from tensordoc.verdicts.difference.crossings.recurrent_gates import joined_pairs
from tensordoc.verdicts.difference.dispensable import dispensable
from tensordoc.verdicts.matching.content import module_of
from tensordoc.verdicts.matching.graphs.plain import WRONG_SCALE
from tensordoc.verdicts.matching.pairs import Pair, transposing
from tensordoc.verdicts.matching.tensors import Pairing

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.values import Values

_OPERATORS = "The operators were not checked, since a checkpoint has none."
_ALIKE, _FEWEST = 0.1, 8  # Samples of at least this many weights identify a tensor, if this share or less differs.
_DOTTED = r"\w+(?:\.\w+)+"  # as a module names its tensors
_MOST_TRIED = 8  # Each costs a full comparison.


class Export(Crossing):
    noun, maker = "export", "exporter"

    def __init__(self, models: Sequence[Analysis], layered: Sequence[Checkpoint], values: "Values | None") -> None:
        """The checkpoints give packed tensors their true shapes."""
        super().__init__()
        self.source = int(layered[0].graph is not None)
        self._original, self._result = models[self.source], models[1 - self.source]
        self._sides = sides = ExportSides(layered, self.source, values)
        self.remarks.append(_OPERATORS)
        if any(node.kind == WRONG_SCALE for node in sides.nodes):
            self.doubts.append("the graph reads some codes with a scale that is not theirs")
        resets_first = any(
            node.kind == "GRU" and not node.attributes.get("linear_before_reset") for node in sides.nodes
        )
        if resets_first and any("weight_hh" in name for name in sides.by_name):
            self.doubts.append("its `GRU` lacks `linear_before_reset`, without which it is not PyTorch's")

    def given_pairs(self) -> list[Pair]:
        """An exporter keeps one of several equal tensors, and may give the others' names to copies of it."""
        sides, pairs = self._sides, []
        copies = {
            name: kept for name, kept in sides.graph.copies.items() if name in sides.by_name and sides.uses[kept]
        }
        for name, kept in ({kept: kept for kept in copies.values()} | copies).items():
            original, exported = sides.by_name.get(name), sides.export.tensor(kept)
            if original and sides.original.torch_shape(original) == sides.export.torch_shape(exported):
                pairs.append(sides.pair(original, exported, "graph"))
        for pair, parts in joined_pairs(sides):
            pairs.append(pair)
            self.absorbed.update(part.id for part in parts)
        return pairs

    def derive(self, pairing: Pairing) -> None:
        sides = self._sides
        counters = {tensor.id for name, tensor in sides.by_name.items() if name.endswith("num_batches_tracked")}
        pairing.set_aside(self.source, self.absorbed | counters)
        pairing.pairs = list(map(self._oriented, pairing.pairs))
        pairing.share(list(self._renamed_layers(pairing)))
        folded = FoldedNorms(sides, pairing)
        pairing.overrule(folded.pairs, 1 - self.source)
        self.absorbed |= folded.absorbed
        self.doubts += folded.doubts
        self.remarks += folded.remarks
        pairing.set_aside(self.source, self.absorbed)
        pairing.share(list(self._biases_of_layers(pairing)))
        self.left_out = set(self._unused(pairing))
        if sides.values:
            pairing.share(list(self._found_by_values(pairing)))
            pairing.share(list(self._merged(pairing)))
            self._pass_over_neutral(pairing)
        self._pass_over_constants(pairing)
        self.changes_nothing = not self.absorbed and all(pair.is_as_stored for pair in pairing.pairs)
        idle = [
            each.name
            for _, each in map(sides.ends, pairing.pairs)
            if not (sides.uses[each.name] or each.details.buffer)
        ]
        if idle and sides.nodes:
            self.doubts.append(
                f"the export holds {wording.counted(len(idle), 'weight')} that none of its outputs uses"
            )

    def may_turn(self, pair: Pair) -> bool:
        """A square matrix that a product reads is known to be the right way round."""
        exported = self._sides.ends(pair)[1]
        return len(set(exported.shape)) > 1 or all(exported.id != each.weight.id for each in self._sides.layers)

    def _oriented(self, pair: Pair) -> Pair:
        """A product's matrix is read as a linear layer's, but GPT-2 and bare parameters have the inputs first."""
        sides = self._sides
        original, exported = sides.ends(pair)
        shape = sides.original.torch_shape(original)
        if len(shape) != 2 or pair.derivation or pair.before_index or pair.after_index:
            return pair
        is_linear = original.name.endswith(".weight") and not module_of(original).endswith(
            self._original.inputs_first
        )
        is_square = shape[0] == shape[1]
        if exported.details.is_transposed and shape[::-1] == sides.export.torch_shape(exported):
            is_kept = exported.name.startswith(original.name)
            if (
                not is_square
                or module_of(original).endswith(self._original.inputs_first)
                or (is_kept and not is_linear)
            ):
                turned = pair._replace(is_reshaped=False, derivation=transposing(self.source, shape))
                return pair if pair.rearranged else turned
        return pair._replace(rearranged="") if is_linear and is_square and not self.may_turn(pair) else pair

    def _renamed_layers(self, pairing: Pairing) -> Iterator[Pair]:
        """Finds the layers that have only numbers for names, by rows that are multiples of the checkpoint's."""
        sides = self._sides
        originals, exported = sides.unpaired(pairing)
        by_shape, wanted = self._by_shape(originals), {tensor.id for tensor in exported}
        samples = {}
        for weight, _, groups in sides.layers:
            shape, found = sides.export.torch_shape(weight), sides.read(weight, is_exported=True)
            if not (found and weight.id in wanted and weight.weights >= _FEWEST):
                continue
            from tensordoc.weights.exported import misfits, sample_of  # Headers need no numpy.

            rivals = by_shape[without_ones(shape)]
            for tensor in rivals:
                if (tensor.id, shape, groups) not in samples and (layer := sides.read(tensor)):
                    samples[tensor.id, shape, groups] = sample_of(layer, shape, groups)
            if readable := [tensor for tensor in rivals if (tensor.id, shape, groups) in samples]:
                candidates = [samples[tensor.id, shape, groups] for tensor in readable]
                errors = misfits(candidates, sample_of(found, shape, groups), may_scale_rows=True)
                if min(errors) < _ALIKE:
                    rivals.remove(best := readable[errors.index(min(errors))])
                    wanted.remove(weight.id)
                    yield sides.pair(best, weight, "values")

    def _biases_of_layers(self, pairing: Pairing) -> Iterator[Pair]:
        """A layer's bias goes with its weight, even where the export has one tensor for several layers."""
        sides = self._sides
        sources = {exported.id: original for original, exported in map(sides.ends, pairing.pairs)}
        unpaired = {tensor.name: tensor for tensor in sides.unpaired(pairing)[0]}
        for weight, bias, _ in sides.layers:
            own = (
                unpaired.pop(f"{module_of(sources[weight.id])}.bias", None)
                if bias and weight.id in sources
                else None
            )
            if own and bias and own.weights == bias.weights:
                yield sides.pair(own, bias, "graph")

    def _found_by_values(self, pairing: Pairing) -> Iterator[Pair]:
        """An exporter may quantise a tensor that it renamed, or store a tied one twice."""
        from tensordoc.weights.exported import misfits, sample_of

        sides = self._sides
        originals, exported = sides.unpaired(pairing)
        unpaired, every = {tensor.id for tensor in originals}, self._by_shape(sides.original.tensors)
        samples = {}
        for tensor in exported:
            shape = without_ones(sides.export.torch_shape(tensor))
            found = sides.read(tensor, is_exported=True) if tensor.weights >= _FEWEST else None
            if not found or self._result.use_of(tensor) == "scale":
                continue
            for each in every[shape]:
                if each.id not in samples and (layer := sides.read(each)):
                    samples[each.id] = sample_of(layer, shape)
            # A second copy is a tied table, or has its source's name. Any other may stand for a missing tensor.
            rivals = [
                each
                for each in every[shape]
                if each.id in samples
                and (each.id in unpaired or len(shape) == 2 or tensor.name.startswith(each.name))
            ]
            errors = (
                misfits([samples[each.id] for each in rivals], sample_of(found, shape), False) if rivals else []
            )
            ranked = sorted(
                zip(errors, rivals, strict=True), key=lambda each: (each[0], each[1].id not in unpaired)
            )
            if ranked and ranked[0][0] < _ALIKE and sides.agree(pair := sides.pair(ranked[0][1], tensor, "values")):
                unpaired.discard(ranked[0][1].id)
                yield pair

    def _merged(self, pairing: Pairing) -> Iterator[Pair]:
        """A tensor of the export stands for as many equal ones as it has uses."""
        sides = self._sides
        spare = sides.uses - Counter(sides.ends(pair)[1].name for pair in pairing.pairs)
        by_shape = defaultdict(list)
        for tensor in map(sides.export.tensor, spare):
            by_shape[without_ones(sides.export.torch_shape(tensor))].append(tensor)
        for original in sides.unpaired(pairing)[0]:
            if original.id in self.left_out:
                continue
            rivals = [
                each for each in by_shape[without_ones(sides.original.torch_shape(original))] if spare[each.name]
            ]
            pairs = (sides.pair(original, each, "values") for each in rivals[:_MOST_TRIED])
            if pair := next(filter(sides.agree, pairs), None):
                spare[sides.ends(pair)[1].name] -= 1
                yield pair

    def _pass_over_neutral(self, pairing: Pairing) -> None:
        """A bias of zeros and a gain of ones change nothing, so an exporter may drop or make them."""
        from tensordoc.weights.exported import is_all

        sides = self._sides
        modules = {module_of(sides.ends(pair)[0]) for pair in pairing.pairs}
        originals, exported = sides.unpaired(pairing)
        for tensor in originals:
            if tensor.name.endswith(".bias") and module_of(tensor) in modules and (layer := sides.read(tensor)):
                self.absorbed.update([tensor.id] * is_all(0, layer))
        neutral = {each.bias: 0 for each in sides.layers} | {
            sides.input_of(node, position): value
            for node in sides.nodes
            for position, value in NEUTRAL_INPUTS.get(node.kind, {}).items()
        }
        for tensor in exported:
            if tensor in neutral and (layer := sides.read(tensor, is_exported=True)):
                self.made.update([tensor.id] * is_all(neutral[tensor], layer))
        pairing.set_aside(self.source, self.absorbed)

    def _pass_over_constants(self, pairing: Pairing) -> None:
        """What the exporter worked out for itself has no source, unless it is made of a tensor that is missing."""
        sides = self._sides
        originals, exported = sides.unpaired(pairing)
        spare = dispensable(self._original) | self.left_out
        missing = [tensor.weights for tensor in originals if tensor.id not in spare]
        rest = [each for each in exported if each.id not in self.made and self._result.use_of(each) != "scale"]
        constants = [each for each in rest if each.details.buffer or (sides.nodes and not sides.uses[each.name])]
        self.made.update(each.id for each in constants)
        unnamed = [each for each in rest if each.id not in self.made and not re.fullmatch(_DOTTED, each.name)]
        if not missing:
            of_layers = {tensor.name for layer in sides.layers for tensor in layer[:2] if tensor}
            of_layers |= {
                each.tensor for node in sides.nodes if node.kind in NEUTRAL_INPUTS for each in node.inputs
            }
            self.made.update(each.id for each in unnamed if each.name not in of_layers)
        largest = max((each.weights for each in constants if each.type in PLAIN_FLOATS), default=1)
        self.may_have_computed = bool(unnamed) or (bool(missing) and max(missing) <= largest)
        pairing.set_aside(1 - self.source, self.made | self._result.packing.scales)

    def _unused(self, pairing: Pairing) -> Iterator[int]:
        """Yields the tensors of whole modules that no output needs. A head is never one of them."""
        sides = self._sides
        kept = [sides.ends(pair)[0].name for pair in pairing.pairs]
        is_read = "tags" not in self._original.class_traits and any(
            re.search(AFTER_A_POOLER, name) for name in kept
        )
        is_read = is_read or any("pooler" in name for name in sides.graph.outputs)
        pattern = ONLY_IN_TRAINING if is_read else f"{ONLY_IN_TRAINING}|{POOLER}"
        in_part = {found[0] for name in kept if (found := re.match(pattern, name))}
        for tensor in sides.unpaired(pairing)[0]:
            if (found := re.match(pattern, tensor.name)) and found[0] not in in_part:
                yield tensor.id

    def _by_shape(self, originals: Sequence[Tensor]) -> dict[tuple[int, ...], list[Tensor]]:
        found = defaultdict(list)
        for tensor in originals:
            found[without_ones(self._sides.original.torch_shape(tensor))].append(tensor)
        return found
