"""How two models differ: their tensors paired, and their metadata and values compared."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tensordoc import wording
from tensordoc.knowledge.architectures import conversions_of
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.difference.changes import Change, Distance, fold_changes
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
    from tensordoc.verdicts.difference.values import Values


def _elements(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.weights for tensor in tensors)


class Difference:
    def __init__(
        self,
        before: Examination,
        after: Examination,
        reads_weights: bool = False,
        meter: Meter | None = None,
        match: Sequence[str] = (),
        imatrix: Examination | None = None,
    ) -> None:
        self.models = before, after
        self.is_weighted = imatrix is not None
        self.has_values, self.patterns = reads_weights or self.is_weighted, list(dict.fromkeys(match))
        raw = before.original, after.original
        self.across_formats = raw[0].traits.naming != raw[1].traits.naming
        self.metadata, self.one_sided = self._metadata()
        self.changed_settings = [change for change in self.metadata if not change.is_bookkeeping]

        is_wanted, self.unmatched = self._selection()
        packings = before.analysis.packing, after.analysis.packing
        layered = [with_true_shapes(*each, self.has_values) for each in zip(raw, packings, strict=True)]
        values = self._values(layered, meter, imatrix) if self.has_values else None
        structures = before.analysis.structure, after.analysis.structure
        self.pairing = Pairing(layered[0], layered[1], structures, packings)
        self.in_doubt = pair_by_content(self.pairing, values, is_wanted) if values else 0
        if match:
            self.pairing.keep_only(is_wanted)

        self.on_purpose = self._conversions() if self.across_formats else {}
        pairs = [pair for pair in self.pairing.pairs if pair.after.name not in self.on_purpose]
        found, not_compared = values.measure(pairs) if values else ([], {})
        turned = values.transposes(pairs, found) if values else {}
        self.pairing.pairs = [turned[pair].pair if pair in turned else pair for pair in self.pairing.pairs]

        self.transposed = [distance.pair for distance in turned.values()]
        self.reshaped = [pair for pair in pairs if pair.is_reshaped and pair not in turned]
        # There is one for each tensor of B, however many of A it joins.
        self.retyped = list({p.after.id: p for p in self.pairing.pairs if p.before.type != p.after.type}.values())
        self.changes = self._changes()

        found = [distance for distance in found if distance.pair not in turned] + list(turned.values())
        self.distances = sorted(found, key=Distance.worst_first)
        transposed_names = {pair.after.name for pair in self.transposed}
        self.not_compared = {name: why for name, why in not_compared.items() if name not in transposed_names}
        if values:  # Scales count as a part of their weight, unless they are all that differs.
            pairs = self.pairing.pairs
            self.pairing.pairs = [p for p in pairs if not values.is_of_scales(p) or p.after.name in not_compared]
        self.different_values = [distance for distance in self.distances if not distance.is_identical]
        self.identical = len(self.distances) - len(self.different_values)
        unchanged = {distance.pair.after.id for distance in found if distance.is_unchanged}
        self.moves = moved_blocks(*structures, values, unchanged) if values and not match else []

    @property
    def is_same(self) -> bool:
        in_names = any(pair.basis not in ("name", "graph") for pair in self.pairing.pairs)
        in_format = (self.across_formats or self.pairing.is_repacked) and not self.patterns
        in_headers = self.changed_settings or self.changes or in_names or in_format or self.matches_nothing
        return not (in_headers or self.different_values or self.not_compared)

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
        return len(self.distances) == len(pairing.pairs) and not (pairing.added or pairing.removed or self.patterns)

    @property
    def share_compared(self) -> float:
        """Returns the share of the tensors or of their elements, whichever is less.

        An extra head on one side does not lower it.
        """
        pairing, shares = self.pairing, []
        compared, paired = [each.pair.after for each in self.distances], [pair.after for pair in pairing.pairs]
        for size in (len, _elements):
            total = size(paired) + min(size(pairing.added), size(pairing.removed))
            shares.append(size(compared) / total if total else 1.0)
        return min(shares)

    @property
    def share_decoded(self) -> float:
        """Returns the share of the first model's paired weights that have a figure or were changed on purpose."""
        pairs = [pair for pair in self.pairing.pairs if not pair.is_reshaped]
        total = _elements([pair.before for pair in pairs])
        unread = _elements([pair.before for pair in pairs if pair.after.name in self.not_compared])
        return 1 - unread / total if total else 1.0

    @cached_property
    def placed(self) -> list[Placed]:
        return place(self.distances, self.models[1].analysis.structure)

    @cached_property
    def buffers_set_aside(self) -> set[Pair]:
        """Returns the changed buffers, if a weight changed too.

        The error of a batch counter would dwarf all others.
        """
        changed = [each for each in self.placed if not each.distance.is_identical]
        buffers = {each.distance.pair for each in changed if each.is_buffer and not each.distance.non_finite}
        return buffers if len(buffers) < len(changed) else set()

    @cached_property
    def charted(self) -> list[Distance]:
        """The errors by block are made of these distances, which leave out the buffers that were set aside."""
        return [distance for distance in self.distances if distance.pair not in self.buffers_set_aside]

    def _metadata(self) -> MetadataDifference:
        if not (self.patterns or self.across_formats):
            return compare_metadata(self.models)
        # The formats have no keys in common, so the rest of their metadata would only be listed twice.
        raw = [model.original for model in self.models]
        is_comparable = not self.patterns and all(map(has_tokenizer, raw))
        return MetadataDifference(
            tokenizer_changes(raw, self.models[0].options.redact) if is_comparable else [], {}
        )

    def _selection(self) -> tuple[Callable[[Tensor], bool], list[str]]:
        """Returns a test of whether a tensor is wanted, and the patterns that match nothing."""
        names = {tensor.name for model in self.models for tensor in model.original.tensors}
        found = {pattern: set(filter(matcher(pattern), names)) for pattern in self.patterns}
        wanted = set().union(*found.values()) if found else names
        return (lambda tensor: tensor.name in wanted), [pattern for pattern in found if not found[pattern]]

    def _values(self, models: Sequence[Checkpoint], meter: Meter | None, imatrix: Examination | None) -> "Values":
        from tensordoc.verdicts.difference.values import Values  # Headers need no numpy.

        packings = [model.analysis.packing for model in self.models]
        return Values(models, packings, meter, imatrix.analysis if imatrix else None)

    def _conversions(self) -> dict[str, str]:
        """Returns what the converter did on purpose, by the tensor's name in the second model."""
        gguf_first = self.models[0].checkpoint.traits.naming == "llama.cpp"
        architecture = self.models[0 if gguf_first else 1].analysis.design.architecture
        done: dict[str, str] = {}
        for conversion in conversions_of(architecture):
            for pair in self.pairing.pairs:
                name = (pair.before if gguf_first else pair.after).name
                if pair.before.weights == pair.after.weights and re.search(conversion.names, name):
                    done[pair.after.name] = conversion.action
        return done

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
