"""An importance matrix, which has a sum for each input of each weight that it measured."""

import math
from collections.abc import Iterator, Mapping, Sequence

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.verdicts.fit import explain
from tensordoc.verdicts.fit.adapted_layers import AdaptedLayer
from tensordoc.verdicts.fit.assignment import match_all
from tensordoc.verdicts.fit.base_components import components_of
from tensordoc.verdicts.fit.result import Fit, Verdict
from tensordoc.verdicts.fit.targets import Match

# The converter cuts these out of one weight, head by head, so their inputs are not those of that weight.
_BY_HEAD = ("attn_k_b", "attn_v_b")
_NO_PROOF = "Matching shapes do not prove that it was measured on this model, since fine-tunes share their shapes."


def fit_of_importance(matrix: Analysis, base: Analysis) -> Fit:
    matches = match_all(matrix, list(_measured_layers(matrix)), components_of(base))
    stored = {tensor.name: tensor.shape for tensor in base.checkpoint.tensors} if base.has_llama_cpp_names else {}
    matches = [_with_all_inputs(match, stored) for match in matches]
    verdict, reason = _judge(matches, base)
    return explain.fit_of_matches(verdict, reason, matches, _NO_PROOF)


def _measured_layers(matrix: Analysis) -> Iterator[AdaptedLayer]:
    for module in matrix.structure.modules:
        for tensor in module.parts.values():
            if tensor.name.endswith(".in_sum2") and tensor.shape:
                inputs, rows = (*tensor.shape, 1)[:2]
                is_by_expert = module.meaning.area == "expert" and rows > 1
                shape = Shape(inputs=inputs, experts=rows) if is_by_expert else Shape(inputs=tensor.elements)
                yield AdaptedLayer(module.name, module.group, module.meaning, shapes=(shape,))


def _with_all_inputs(match: Match, stored: Mapping[str, Sequence[int]]) -> Match:
    """One row of sums covers every matrix of a stack: latent attention's heads, or a converted file's experts."""
    if not match.target or match.layer.shapes[0].experts:
        return match
    if match.target.is_regrouped and match.layer.name.endswith(_BY_HEAD):
        return match._replace(target=None)
    shape, lengths = match.target.shape, stored.get(f"{match.target.weights[0].name}.weight", ())
    if len(lengths) > 2:
        shape = Shape(inputs=lengths[0] * math.prod(lengths[2:]))
    elif shape.experts:
        shape = Shape(inputs=shape.inputs and shape.inputs * shape.experts)
    return match._replace(target=match.target._replace(shape=shape))


def _judge(matches: list[Match], base: Analysis) -> tuple[Verdict, str]:
    if not matches:
        return "unknown", "it holds no sums"
    if mismatches := [(match, match.target) for match in matches if match.target and not match.agrees]:
        return "no", explain.why_mismatched(mismatches, len(matches))
    if missing := [match for match in matches if not match.target]:
        lost = f"{explain.share(len(missing), len(matches), 'has', 'have')} no target"
        if base.checkpoint.partial:
            return "unknown", f"{lost}, but some of the base's shards are missing"
        if not base.has_llama_cpp_names:
            return "unknown", f"{lost} under these names, so compare it with a GGUF file of this model"
        return "no" if missing == matches else "partial", f"{lost}: {explain.what_is_missing(missing)}"
    # Layers for multi-token prediction are not run while a matrix is measured, and are not among these blocks.
    measured = {match.layer.group.number for match in matches}
    if unmeasured := set(range(base.design.main.hyperparameters.layers or 0)) - measured:
        blocks = f"{'block' if len(unmeasured) == 1 else 'blocks'} {wording.ranges(unmeasured)}"
        return "partial", f"it has nothing for {blocks} of this model"
    return "fits", f"it has the right number of inputs for {wording.counted(len(matches), 'weight')} of this model"
