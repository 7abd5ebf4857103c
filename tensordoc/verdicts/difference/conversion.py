"""A model against its conversion to GGUF, by the converter that its architecture's row names."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.figures import FIGURE_ERRORS, figures_of
from tensordoc.knowledge.architectures import Architecture, architecture_row
from tensordoc.knowledge.converters.converter import Converter
from tensordoc.knowledge.steps import MOVES, Step, as_matrices, plan
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array
from tensordoc.verdicts.difference.changes import MetadataChange
from tensordoc.verdicts.difference.converted_settings import compare_made_tensors, compare_settings
from tensordoc.verdicts.difference.crossing import Crossing
from tensordoc.verdicts.difference.extent import listed
from tensordoc.verdicts.matching.pairs import Derivation, Pair, after_steps
from tensordoc.verdicts.matching.tensors import Pairing, respelled
from tensordoc.verdicts.matching.views import unreadable

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.sides import Sides

_OTHER_TOWERS = ("vision", "audio", "projector")  # They go into a file of their own.
_MISFIT = "the converter's steps do not fit its shape and the config"


def is_conversion(models: Sequence[Analysis]) -> bool:
    """A diffusion model keeps its own names and layouts in GGUF, so it is only quantised."""
    names = [{tensor.name for tensor in model.checkpoint.tensors} for model in models]
    keeps_names = bool(names[0]) and names[0] == names[1]
    return models[0].has_llama_cpp_names != models[1].has_llama_cpp_names and not keeps_names


class Conversion(Crossing):
    noun, maker = "conversion", "converter"

    def __init__(self, models: Sequence[Analysis], layered: Sequence[Checkpoint]) -> None:
        """The checkpoints give packed tensors their true shapes."""
        super().__init__()
        self.source = int(models[0].has_llama_cpp_names)
        self._original, self._result = models[self.source], models[1 - self.source]
        self._layered, letter = layered, "AB"[self.source]
        has_config = bool(self._original.settings.model_type)
        row = self._row() if has_config else self._result.settings.row
        self.is_known = row.converter is not None
        self._converter = row.converter or Converter()
        self._figures = figures_of((self._original if has_config else self._result).design, self._converter.assumed)
        if isinstance(tokens := self._result.checkpoint.values.get("tokenizer.ggml.tokens"), Array):
            self._figures["tokens"] = tokens.length
        self.compares_settings = has_config and self.is_known
        if not self.is_known:
            written = self._result.settings.architecture or "GGUF"
            name = self._original.settings.model_type or letter
            self.doubts.append(f"tensordoc does not know how the converter makes `{written}` of `{name}`")
        elif not has_config:
            self.doubts.append(
                f"{letter} has no config.json that names its architecture, so no setting was compared"
            )
        self.left_out = set(self._left_out())
        self.made = {t.id for t in self._result.checkpoint.tensors if t.name in self._converter.made}

    def _row(self) -> Architecture:
        """A multimodal model may be converted under its own name, or under that of its language model."""
        settings = self._original.settings
        rows = (settings.row, architecture_row(settings.architecture, is_from_config=True))
        return next((row for row in rows if row.gguf == self._result.settings.architecture), Architecture("", ""))

    def _left_out(self) -> Iterator[int]:
        dropped, main = self._converter.dropped, self._original.shapes.main
        layers = self._original.design.main.hyperparameters.layers or math.inf
        kept = len(self._result.shapes.main.groups) if self._result.shapes.main else 0
        for group in self._original.structure.groups:
            is_draft = main is not None and group.stack_id == main.id and (group.number or 0) >= max(layers, kept)
            is_other = group.component.category in _OTHER_TOWERS and self._result.kind == "model"
            for tensor in group.tensors:
                if is_draft or is_other or (dropped and re.search(dropped, tensor.path)):
                    yield tensor.id

    def given_pairs(self) -> list[Pair]:
        main, pairs = self._original.shapes.main, []
        sources, results = self._layered[self.source], self._layered[1 - self.source]
        targets = {tensor.name: tensor for tensor in results.tensors}
        for group in main.groups if main and self._converter.origins else ():
            for tensor, ending in zip(group.tensors, group.endings, strict=True):
                for origin in self._converter.origins:
                    name = f"blk.{group.number}.{origin.target}"
                    if name in targets and re.fullmatch(origin.source, respelled(ending).lstrip(".")):
                        both = sources.tensors[tensor.id], targets.pop(name)
                        pair = Pair(both[self.source], both[1 - self.source], False, "meaning")
                        pairs.append(self._derived(pair, origin.steps))
        return pairs

    def derive(self, pairing: Pairing) -> None:
        treatments = [each for each in self._converter.treatments if each.only_if(self._figures)]
        for position, pair in enumerate(pairing.pairs if treatments else ()):
            name = (pair.before, pair.after)[1 - self.source].name
            steps = [step for each in treatments if re.search(each.names, name) for step in each.steps]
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
        if not steps:
            return pair
        derivation = Derivation(
            side=self.source,
            done=" and ".join(dict.fromkeys(step.done for step in steps)),
            operation=steps[-1].operation,
            shape=shape,
            apply=partial(after_steps, planned),
            computes=any(step.operation not in MOVES for step in steps),
        )
        return pair._replace(derivation=derivation)

    def may_turn(self, pair: Pair) -> bool:
        """A known converter's row says which matrices are transposed, so any other is a fault."""
        return not self.is_known

    def changed_settings(self, sides: "Sides | None") -> list[MetadataChange]:
        if not self.compares_settings:
            return []
        changes, unknown = compare_settings(self._converter, self._figures, self._result)
        if sides:
            side = 1 - self.source
            more = compare_made_tensors(self._converter, self._figures, self._result, partial(sides.whole, side))
            changes, unknown = changes + more[0], unknown + more[1]
        if unknown:
            self.doubts.append(f"the config does not say what {listed(unknown)} should be")
        return [each._replace(before=each.after, after=each.before) for each in changes] if self.source else changes
