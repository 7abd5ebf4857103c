"""How two models differ: their tensors paired, and their metadata and values compared."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tensordoc import wording
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.difference.changes import Change, Distance, fold_changes
from tensordoc.verdicts.difference.crossings.conversion import Conversion, is_conversion
from tensordoc.verdicts.difference.crossings.crossing import Crossing
from tensordoc.verdicts.difference.metadata_difference import MetadataDifference, compare_metadata
from tensordoc.verdicts.difference.moves import moved_blocks
from tensordoc.verdicts.difference.regions import Placed, place
from tensordoc.verdicts.difference.tokenizers import has_tokenizer, tokenizer_changes
from tensordoc.verdicts.examination import Examination
from tensordoc.verdicts.matching.content import pair_by_content
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.verdicts.matching.tensors import Pairing
from tensordoc.verdicts.selection import matcher
from tensordoc.weights.codings import with_true_shapes

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.merge import Merge
    from tensordoc.verdicts.difference.values import Values


class Request(NamedTuple):
    """This is what a comparison is asked for, beyond its two models."""

    values: bool = False
    match: Sequence[str] = ()
    imatrix: Examination | None = None
    adapter: Examination | None = None  # that the second model should have merged into the first
    meter: Meter | None = None


class Difference:
    def __init__(self, before: Examination, after: Examination, request: Request) -> None:
        self.models = before, after
        self.is_weighted = request.imatrix is not None
        self.has_values = request.values or self.is_weighted or request.adapter is not None
        self.patterns = list(dict.fromkeys(request.match))
        raw = before.original, after.original
        self.across_formats = raw[0].traits.naming != raw[1].traits.naming

        is_wanted, self.unmatched = self._selection()
        packings = before.analysis.packing, after.analysis.packing
        layered = [with_true_shapes(*each, self.has_values) for each in zip(raw, packings, strict=True)]
        self.values = values = self._values(layered, request) if self.has_values else None
        self.crossing = self._crossing(layered)
        self.metadata, self.one_sided = self._metadata()
        self.changed_settings = [change for change in self.metadata if not change.is_bookkeeping]

        structures = before.analysis.structure, after.analysis.structure
        self.pairing = Pairing(layered[0], layered[1], structures, packings, self.crossing.given_pairs())
        self.in_doubt = pair_by_content(self.pairing, values, is_wanted) if values else 0
        self.crossing.derive(self.pairing)
        if self.patterns:
            self.pairing.keep_only(is_wanted)
        self.merge = self._merge(request.adapter) if request.adapter else None

        pairs = self.pairing.pairs
        found, not_compared = values.measure(pairs) if values else ([], {})
        turned = values.transposes(list(filter(self.crossing.may_turn, pairs)), found) if values else {}
        self.pairing.pairs = [turned[pair].pair if pair in turned else pair for pair in pairs]

        self.transposed = [distance.pair for distance in turned.values()]
        self.reshaped = [pair for pair in pairs if pair.is_reshaped and pair not in turned]
        # There is one for each tensor of B, however many of A it joins.
        self.retyped = list({p.after.id: p for p in self.pairing.pairs if p.before.type != p.after.type}.values())
        self.changes = self._changes()

        found = [distance for distance in found if distance.pair not in turned] + list(turned.values())
        self.distances = sorted(found, key=Distance.worst_first)
        self.crossing.review(self.distances)
        transposed_names = {pair.after.name for pair in self.transposed}
        self.not_compared = {name: why for name, why in not_compared.items() if name not in transposed_names}
        if values:  # Scales count as a part of their weight, unless they are all that differs.
            pairs = self.pairing.pairs
            self.pairing.pairs = [p for p in pairs if not values.is_of_scales(p) or p.after.name in not_compared]
        self.different_values = [distance for distance in self.distances if not distance.is_unchanged]
        self.identical = sum(distance.is_identical for distance in self.distances)
        unchanged = {distance.pair.after.id for distance in found if distance.is_unchanged}
        self.moves = moved_blocks(*structures, values, unchanged) if values and not self.patterns else []

    @property
    def is_same(self) -> bool:
        in_names = any(pair.basis not in ("name", "graph") for pair in self.pairing.pairs)
        in_format = (self.across_formats or self.pairing.is_repacked) and not self.patterns
        in_format = in_format or not (self.crossing.changes_nothing or self.patterns)
        in_headers = self.changed_settings or self.changes or in_names or in_format or self.matches_nothing
        return not (in_headers or self.identical < len(self.distances) or self.not_compared or self.merge)

    @property
    def matches_nothing(self) -> bool:
        return bool(self.patterns) and self.unmatched == self.patterns

    @property
    def has_other_names(self) -> bool:
        return any(pair.is_renamed for pair in self.pairing.pairs)

    @property
    def is_wholly_compared(self) -> bool:
        """Returns whether values were compared for every tensor of both models."""
        pairing = self.pairing
        unpaired = [
            (side, tensor.id) for side, own in enumerate((pairing.removed, pairing.added)) for tensor in own
        ]
        is_paired = all(self.crossing.accounts_for(*each) for each in unpaired)
        return is_paired and len(self.distances) == len(pairing.pairs) and not self.patterns

    @cached_property
    def placed(self) -> list[Placed]:
        return place(self.distances, self.models[1].analysis.structure)

    @cached_property
    def buffers_set_aside(self) -> set[Pair]:
        """Returns the changed buffers, if a weight changed too.

        The error of a batch counter would dwarf all others.
        """
        changed = [each for each in self.placed if not each.distance.is_unchanged]
        buffers = {each.distance.pair for each in changed if each.is_buffer and not each.distance.non_finite}
        return buffers if len(buffers) < len(changed) else set()

    @cached_property
    def charted(self) -> list[Distance]:
        """The errors by block are made of these distances, which leave out the buffers that were set aside."""
        return [distance for distance in self.distances if distance.pair not in self.buffers_set_aside]

    def _crossing(self, layered: Sequence[Checkpoint]) -> Crossing:
        analyses = [model.analysis for model in self.models]
        if is_conversion(analyses):
            return Conversion(analyses, layered)
        # Most models have no graph, and are spared the rules for one.
        if all(model.graph for model in layered):
            from tensordoc.verdicts.difference.crossings.graph_difference import GraphDifference

            return GraphDifference(analyses, layered, self.values, self.models[0].options.redact)
        if any(model.graph for model in layered):
            from tensordoc.verdicts.difference.crossings.export import Export

            return Export(analyses, layered, self.values)
        return Crossing()

    def _merge(self, adapter: Examination) -> "Merge":
        from tensordoc.verdicts.difference.merge import Merge  # Headers need no numpy.

        merge = Merge(adapter.analysis, self.models[0].analysis)
        self.pairing.pairs = list(map(merge.applied_to, self.pairing.pairs))
        return merge

    def _metadata(self) -> MetadataDifference:
        if self.patterns:
            return MetadataDifference([], {})
        own = self.crossing.changed_settings(self.values.sides if self.values else None)
        if not self.across_formats:
            changes, one_sided = compare_metadata(self.models)
            return MetadataDifference([*own, *changes], one_sided)
        # The formats have no keys in common, so the rest of their metadata would only be listed twice.
        raw = [model.original for model in self.models]
        tokenizers = tokenizer_changes(raw, self.models[0].options.redact) if all(map(has_tokenizer, raw)) else []
        return MetadataDifference([*own, *tokenizers], {})

    def _selection(self) -> tuple[Callable[[Tensor], bool], list[str]]:
        """Returns a test of whether a tensor is wanted, and the patterns that match nothing."""
        names = {tensor.name for model in self.models for tensor in model.original.tensors}
        found = {pattern: set(filter(matcher(pattern), names)) for pattern in self.patterns}
        wanted = set().union(*found.values()) if found else names
        return (lambda tensor: tensor.name in wanted), [pattern for pattern in found if not found[pattern]]

    def _values(self, models: Sequence[Checkpoint], request: Request) -> "Values":
        from tensordoc.verdicts.difference.values import Values  # Headers need no numpy.

        packings = [model.analysis.packing for model in self.models]
        return Values(models, packings, request.meter, request.imatrix.analysis if request.imatrix else None)

    def _changes(self) -> list[Change]:
        def described(tensor: Tensor) -> str:
            return f"{tensor.type}, {wording.shape(tensor.shape)}"

        def shape(model: Examination, tensor: Tensor) -> str:
            is_true = self.across_formats or tensor.details.packed_shape
            return wording.shape(model.checkpoint.torch_shape(tensor) if is_true else tensor.shape)

        def shapes(pairs: list[Pair]) -> list[tuple[Tensor, str, str]]:
            return [
                (pair.after, shape(self.models[0], pair.before), shape(self.models[1], pair.after))
                for pair in pairs
            ]

        old, new = self.models[0].analysis.structure, self.models[1].analysis.structure
        return [
            *fold_changes("removed", ((tensor, described(tensor), "") for tensor in self.pairing.removed), old),
            *fold_changes("added", ((tensor, "", described(tensor)) for tensor in self.pairing.added), new),
            *fold_changes("reshaped", shapes(self.reshaped), new),
            *fold_changes("transposed", shapes(self.transposed), new),
            *fold_changes(
                "retyped", ((pair.after, pair.before.type, pair.after.type) for pair in self.retyped), new
            ),
        ]
