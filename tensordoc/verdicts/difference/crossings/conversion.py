"""A model against its conversion to GGUF, by the converter that its architecture's row names."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.figures import FIGURE_ERRORS, figures_of
from tensordoc.knowledge.architectures import architecture_row
from tensordoc.knowledge.converters.converter import DRAFT_NAMES, OTHER_SENSES, ROPE_SCALINGS, Converter
from tensordoc.knowledge.steps import MOVES, Step, as_matrices, plan
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array
from tensordoc.verdicts.difference.changes import MetadataChange
from tensordoc.verdicts.difference.crossings.converted_settings import (
    compare_built_in,
    compare_listed,
    compare_made_tensors,
    compare_settings,
    ignored_window,
    metadata_of,
)
from tensordoc.verdicts.difference.crossings.crossing import Crossing
from tensordoc.verdicts.difference.extent import listed
from tensordoc.verdicts.matching.pairs import Basis, Derivation, Pair, after_steps
from tensordoc.verdicts.matching.tensors import Pairing, respelled
from tensordoc.verdicts.matching.views import Piece, split, unknown_piece, unreadable

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.sides import Sides

_OTHER_TOWERS = ("vision", "audio", "projector")  # They go into a file of their own.
_LARGEST_COUNT = 2**24
_MISFIT = "the converter's steps do not fit its shape and the config"


class _Source(NamedTuple):
    tensor: Tensor
    block: int | None  # its number in the GGUF file
    is_of_other_tower: bool


def is_conversion(models: Sequence[Analysis]) -> bool:
    """A diffusion model keeps its own names and layouts in GGUF, so it is only quantised."""
    names = [{tensor.name for tensor in model.checkpoint.tensors} for model in models]
    keeps_names = bool(names[0]) and names[0] == names[1]
    return models[0].has_llama_cpp_names != models[1].has_llama_cpp_names and not keeps_names


def _as_no_count(value: Any) -> Any:
    """A huge integer becomes a float, so that no row can make a list or a text of that length."""
    return float(min(value, 10**300)) if isinstance(value, int) and value > _LARGEST_COUNT else value


class Conversion(Crossing):
    noun, maker = "conversion", "converter"

    def __init__(self, models: Sequence[Analysis], layered: Sequence[Checkpoint]) -> None:
        """The checkpoints give packed tensors their true shapes."""
        super().__init__()
        self.source = int(models[0].has_llama_cpp_names)
        self._original, self._result = models[self.source], models[1 - self.source]
        self._layered, letter = layered, "AB"[self.source]
        has_config = bool(self._original.settings.model_type)
        converter = self._converter_of_source() if has_config else self._result.settings.row.converter
        self._converter = converter or Converter()
        figures = figures_of((self._original if has_config else self._result).design, self._converter.assumed)
        self._figures = {key: _as_no_count(value) for key, value in figures.items()}
        tokens = self._result.checkpoint.values.get("tokenizer.ggml.tokens")
        self._figures["tokens"] = tokens.length if isinstance(tokens, Array) else None
        self._figures["metadata"] = metadata_of(self._result.checkpoint)
        self.is_known = bool(converter and converter.only_if(self._figures))
        self.compares_settings = has_config and self.is_known
        if not self.is_known:
            written = self._result.settings.architecture or "GGUF"
            name = self._original.settings.model_type or letter
            self.doubts.append(f"tensordoc does not know how the converter makes `{written}` of `{name}`")
        elif not has_config:
            self.doubts.append(
                f"{letter} has no config.json that names its architecture, so no setting was compared"
            )
        elif (scaling := self._figures.get("rope.scaling.type", "default")) not in ROPE_SCALINGS:
            self.doubts.append(f"tensordoc does not know the RoPE scaling {listed([str(scaling)])}")
        if self._original.settings.has_own_code:
            self.remarks.append(f"{letter} comes with code of its own, which was not read.")
        self.left_out = set(self._left_out())
        self.made = {t.id for t in self._result.checkpoint.tensors if t.name in self._converter.made}

    def _converter_of_source(self) -> Converter | None:
        """A multimodal model may be converted under its own name, or under that of its language model."""
        settings, written = self._original.settings, self._result.settings.architecture
        for row in (settings.row, architecture_row(settings.architecture, is_from_config=True)):
            if row.converter and written in (row.gguf, *row.converter.other_names):
                return row.converter
        return None

    def _sources(self) -> Iterator[_Source]:
        main, layers = self._original.shapes.main, self._original.design.main.hyperparameters.layers or 0
        for group in self._original.structure.groups:
            is_of_tower = group.component.category in _OTHER_TOWERS
            block = group.number if main and group.stack_id == main.id else None
            for stored in group.tensors:
                tensor = self._layered[self.source].tensors[stored.id]
                draft = re.match(DRAFT_NAMES, tensor.path)
                is_other = (
                    bool(is_of_tower or re.search(OTHER_SENSES, tensor.path)) and self._result.kind == "model"
                )
                yield _Source(tensor, layers + int(draft[1] or 0) if draft else block, is_other)

    def _left_out(self) -> Iterator[int]:
        dropped = self._converter.dropped(self._figures)
        layers = self._original.design.main.hyperparameters.layers or math.inf
        kept = len(self._result.shapes.main.groups) if self._result.shapes.main else 0
        for tensor, block, is_of_other_tower in self._sources():
            is_draft = (block or 0) >= max(layers, kept)
            if is_draft or is_of_other_tower or (dropped and re.search(dropped, tensor.path)):
                yield tensor.id

    def _named(self, pattern: str) -> Iterator[_Source]:
        ending = re.compile(rf"(?:^|\.)(?:{pattern})$")
        for name, sources in self._by_name.items():
            if ending.search(name) or ending.search(respelled(name)):
                yield from sources

    @cached_property
    def _by_name(self) -> dict[str, list[_Source]]:
        """The numbers in a name are set to 0, so that a pattern is tried once for all blocks and experts."""
        found = defaultdict(list)
        for each in self._sources():
            if not each.is_of_other_tower:
                found[re.sub(r"\.\d+(?=\.)", ".0", each.tensor.path)].append(each)
        return found

    def given_pairs(self) -> list[Pair]:
        targets = {tensor.name: tensor for tensor in self._layered[1 - self.source].tensors}
        pairs: list[Pair] = []
        for origin in self._converter.origins:
            found = defaultdict(list)
            for tensor, block, _ in self._named(origin.source):
                name = origin.target if origin.target in targets else f"blk.{block}.{origin.target}"
                found[name].append(tensor)
            for name in [name for name in found if name in targets]:
                pairs += self._pairs_of(found[name], targets.pop(name), origin.steps)
        return pairs

    def _pairs_of(self, sources: list[Tensor], target: Tensor, steps: Sequence[Step]) -> Iterator[Pair]:
        """Several sources are stacked, in the order of the numbers in their names."""
        sources.sort(key=lambda tensor: (len(tensor.name), tensor.name))
        pieces = [Piece(target, "")]
        if len(sources) > 1:
            shapes = list(map(self._layered[self.source].torch_shape, sources))
            fits = all(len(sources) * each.weights == target.weights for each in sources)
            found = split(self._layered[1 - self.source], target, shapes, len(sources)) if fits else None
            pieces = found or [unknown_piece(target, position) for position in range(len(sources))]
        for source, (piece, where) in zip(sources, pieces, strict=True):
            basis: Basis = "stacked" if where else "meaning"
            if self.source:
                pair = Pair(piece, source, False, basis, before_index=where)
            else:
                pair = Pair(source, piece, False, basis, after_index=where)
            yield self._derived(pair, steps)

    def derive(self, pairing: Pairing) -> None:
        self.left_out -= {pair[:2][self.source].id for pair in pairing.pairs}
        for position, pair in enumerate(pairing.pairs if self._converter.treatments else ()):
            name = pair[:2][1 - self.source].name
            treatments = [each for each in self._converter.treatments if re.search(each.names, name)]
            steps = [step for each in treatments if each.only_if(self._figures) for step in each.steps]
            if steps and not pair.derivation:
                pairing.pairs[position] = self._derived(pair, steps)

    def _derived(self, pair: Pair, steps: Sequence[Step]) -> Pair:
        shapes = [model.torch_shape(tensor) for model, tensor in zip(self._layered, pair[:2], strict=True)]
        try:
            planned = plan(steps, shapes[self.source], self._figures)
        except FIGURE_ERRORS:
            return pair._replace(before=unreadable(pair.before, _MISFIT), is_reshaped=False)
        shape = planned[-1].after if planned else as_matrices(shapes[self.source])
        found = as_matrices(shapes[1 - self.source])
        # A stack of matrices may be written as one tall matrix.
        pair = pair._replace(is_reshaped=(math.prod(shape), shape[-1]) != (math.prod(found), found[-1]))
        if not planned:
            return pair
        derivation = Derivation(
            side=self.source,
            done=" and ".join(dict.fromkeys(step.done for step in planned)),
            operation=planned[-1].operation,
            shape=shape,
            apply=partial(after_steps, planned),
            computes=any(step.operation not in MOVES for step in planned),
        )
        return pair._replace(derivation=derivation)

    def may_turn(self, pair: Pair) -> bool:
        """A known converter's row says which matrices are transposed, so any other is a fault."""
        return not self.is_known

    def changed_settings(self, sides: "Sides | None") -> list[MetadataChange]:
        if not self.compares_settings:
            return []
        changes, unknown = compare_settings(self._converter, self._figures, self._result)
        changes += compare_built_in(self._converter, self._figures, self._original)
        if window := ignored_window(self._converter, self._figures):
            self.remarks.append(
                f"llama.cpp ignores the sliding window, so inputs over {window:,} tokens may give other results."
            )
        if sides:
            side = 1 - self.source
            more = compare_made_tensors(self._converter, self._figures, self._result, partial(sides.whole, side))
            changes, unknown = changes + more[0], unknown + more[1]
            changes += self._changes_in_lists(sides)
            self._leave_out_zeros(sides)
        if unknown:
            self.doubts.append(f"the config does not say what {listed(unknown)} should be")
        return [each._replace(before=each.after, after=each.before) for each in changes] if self.source else changes

    def _changes_in_lists(self, sides: "Sides") -> Iterator[MetadataChange]:
        for key, pattern in self._converter.listed.items():
            tensors = [each.tensor for each in sorted(self._named(pattern), key=lambda each: each.block or 0)]
            values = [sides.whole(self.source, tensor) or [] for tensor in tensors]
            if values and all(values):
                self.absorbed |= {tensor.id for tensor in tensors}
                yield from compare_listed(key, list(chain(*values)), self._result.checkpoint.values)

    def _leave_out_zeros(self, sides: "Sides") -> None:
        for tensor, *_ in self._named(self._converter.dropped_if_zero) if self._converter.dropped_if_zero else ():
            if set(sides.whole(self.source, tensor) or ()) == {0}:
                self.left_out.add(tensor.id)
