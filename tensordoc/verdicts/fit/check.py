"""The verdict on an adapter and a base."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import Adapter
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.components import MAIN
from tensordoc.analysis.structure.english import mid_sentence
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.verdicts.fit import explain, missing_targets
from tensordoc.verdicts.fit.adapted_layers import adapted_layers, learned_vectors
from tensordoc.verdicts.fit.assignment import match_all
from tensordoc.verdicts.fit.base_components import BaseComponent, components_of
from tensordoc.verdicts.fit.family_difference import FamilyDifference, difference_between
from tensordoc.verdicts.fit.model_class import other_class
from tensordoc.verdicts.fit.result import NO_PROOF, Fit, Verdict
from tensordoc.verdicts.fit.targets import Match
from tensordoc.verdicts.fit.weights import Weight

_Judgement = tuple[Verdict, str]


class Shortfall(NamedTuple):
    changed: int
    blocks: int  # of the same stack, that have such layers
    is_doubtful: bool
    noun: str  # for one block of that stack: down block

    def __str__(self) -> str:
        return f"it changes only {self.changed:,} of the base's {self.blocks:,} {self.noun}s"


def fit_of_adapter(adapter: Analysis, facts: Adapter, bases: Sequence[Analysis]) -> Fit:
    """The models in a folder count as one base."""
    models = [base for base in bases if base.adapter is None]
    components = [base for model in models for base in components_of(model)]
    can_repeat_blocks = not any(model.has_llama_cpp_names for model in models)  # llama.cpp does not.
    if not components:
        reason = "the base has no weights" if models else "the base is an adapter too, and not a whole model"
    elif vectors := learned_vectors(adapter, facts):
        return _fit_of_vectors(adapter, vectors, components)
    elif matches := match_all(adapter, adapted_layers(adapter, facts, can_repeat_blocks), components):
        return _fit_of_modules(adapter, matches, models)
    else:
        reason = f"the tensors of {facts.algorithm} do not say which weights they change"
    return _fit(("unknown", reason), models or bases, [])._replace(modules=facts.module_count)


def _fit(judgement: _Judgement, bases: Sequence[Analysis], matches: list[Match]) -> Fit:
    fit = explain.fit_of_matches(*judgement, matches, NO_PROOF)
    return fit.against(bases)


def _fit_of_modules(adapter: Analysis, matches: list[Match], models: list[Analysis]) -> Fit:
    components = list(dict.fromkeys(match.base for match in matches if match.base))
    used = list(dict.fromkeys(base.model for base in components)) or models
    # The text encoders of a pipeline have no family, and its denoiser does.
    main = next((base.model for base in components if base.component is MAIN), None)
    difference = difference_between(adapter, main or next((model for model in models if model.family), used[0]))
    verdict, reason = _weigh(_judge(adapter, matches, used), difference)
    shortfall = shortfall_of(adapter, matches)
    if verdict == "fits" and shortfall and shortfall.is_doubtful:
        verdict, reason = "unknown", f"the shapes agree, but {shortfall}, so it may be made for another model"
    fit = _fit((verdict, reason), used, matches)
    if fit.verdict not in ("fits", "partial"):
        return fit
    conversions = list(explain.conversions(adapter, matches))
    declared = [f"The adapter's metadata says that it was {difference}."] if difference else []
    short = [f"Either by choice or because it was made for a shallower model, {shortfall}."] if shortfall else []
    remarks = [*conversions, *explain.limits_of_comparison(matches), *declared, *short, *fit.remarks]
    if other_class(matches) in conversions:
        fit = _fit(("no", "the shapes agree, but PEFT does not find its layers under these names"), used, matches)
    return fit._replace(needs_converting=bool(conversions), remarks=remarks)


def _judge(adapter: Analysis, matches: list[Match], bases: list[Analysis]) -> _Judgement:
    """Judges the fit by names and shapes alone."""
    total = len(matches)
    mismatches = [(match, match.target) for match in matches if match.target and not match.agrees]
    if mismatches:
        return "no", explain.why_mismatched(mismatches, total)
    missing = [match for match in matches if not match.target]
    if not missing:
        if not any(match.is_compared for match in matches):
            return "unknown", "every module has a target, but the shapes cannot be compared"
        if total == 1:
            return "fits", "its one module matches a weight of the base"
        return "fits", f"all {total:,} modules match a weight of the base"

    lost = explain.share(len(missing), total, "has", "have")
    if any(base.checkpoint.partial for base in bases):
        return "unknown", f"{lost} no target, but some of the base's shards are missing"
    if len(missing) == total:
        return _judge_without_targets(adapter, matches)
    if doubtful := missing_targets.maybe_misnamed(adapter, matches):
        count = explain.share(len(doubtful), total, "has a name", "have names")
        return "unknown", f"{count} that cannot be translated to the base's: {explain.what_is_missing(doubtful)}"
    return "partial", f"{lost} no target: {explain.what_is_missing(missing)}"


def _judge_without_targets(adapter: Analysis, matches: list[Match]) -> _Judgement:
    base = next((match.base for match in matches if match.base), None)
    if base is None:
        return "unknown", f"it changes only {explain.what_is_missing(matches)}, which the base does not include"
    if missing_targets.is_another_kind(adapter, matches, base) or missing_targets.are_all_understood(matches):
        return "no", "none of its modules has a target in this model"
    return "unknown", "its names cannot be translated to the base's"


def _weigh(judgement: _Judgement, difference: FamilyDifference | None) -> _Judgement:
    """Different families mean no, even where the shapes agree, unless the adapter's family is uncertain."""
    verdict, _ = judgement
    if difference is None or (not difference.is_certain and verdict == "fits"):
        return judgement
    return "no", str(difference)


def _fit_of_vectors(adapter: Analysis, widths: Mapping[str, int], components: Sequence[BaseComponent]) -> Fit:
    """A learned token fits any embedding of its width."""
    models = list(dict.fromkeys(base.model for base in components))
    embeddings = {base.embedding.shape.inputs: base.embedding for base in components if base.embedding}
    offered = {width: weight for width, weight in embeddings.items() if width}
    others = {name: width for name, width in widths.items() if width not in offered}
    judgement: _Judgement = ("fits", "its vectors are as wide as the base's token embeddings")
    mismatched = []
    if not offered:
        judgement = ("unknown", "the base has no token embedding of a known width")
    elif others:
        actual = wording.some([str(width) for width in offered])
        judgement = ("no", f"made for width {next(iter(others.values()))}, and this model has {actual}")
        width, target = next(iter(offered.items()))
        mismatched = [
            explain.mismatch(name, Shape(inputs=own), target.name, Shape(inputs=width))
            for name, own in others.items()
        ]
    main = next((model for model in models if model.family), models[0])
    fit = _fit(_weigh(judgement, difference_between(adapter, main)), models, [])
    missing = [] if offered else list(widths)
    return fit._replace(
        modules=len(widths), matched=len(widths) - len(others), mismatched=mismatched, missing=missing
    )


def shortfall_of(adapter: Analysis, matches: Sequence[Match]) -> Shortfall | None:
    """Returns the shortfall in the stack that the adapter covers least.

    Text encoders do not count, since trainers often skip their last block.
    """
    stacks: dict[tuple[BaseComponent, str | None], list[Weight]] = defaultdict(list)
    for match in matches:
        if match.base and match.target and match.layer.address.component is MAIN:
            weight = match.target.weights[0]
            stacks[match.base, weight.group.stack].append(weight)
    shortfalls = [_in_stack(adapter, base, stack, targets) for (base, stack), targets in stacks.items() if stack]
    return min(filter(None, shortfalls), key=lambda each: each.changed / each.blocks, default=None)


def _in_stack(adapter: Analysis, base: BaseComponent, stack: str, targets: list[Weight]) -> Shortfall | None:
    layers = {target.meaning.terms for target in targets}
    alike = [weight for weight in base.layers if weight.group.stack == stack and weight.meaning.terms in layers]
    blocks, changed = _block_numbers(alike), _block_numbers(targets)
    if changed[-1:] == blocks[-1:]:
        return None
    is_few, has_gaps = 2 * len(changed) < len(blocks), changed != blocks[: len(changed)]
    if not is_few and has_gaps:  # Gaps show that its blocks were chosen.
        return None
    # Unrelated denoisers share their names and widths, as CogVideoX with 42 blocks and Mochi with 48 do.
    is_telling = is_few or base.embedding is None
    is_doubtful = is_telling and not _is_explained(adapter, base.model, has_gaps)
    return Shortfall(len(changed), len(blocks), is_doubtful, noun=mid_sentence(targets[0].group.terms))


def _block_numbers(weights: list[Weight]) -> list[int]:
    return sorted({weight.group.number for weight in weights if weight.group.number is not None})


def _is_explained(adapter: Analysis, base: Analysis, has_gaps: bool) -> bool:
    """A shortfall is explained if the adapter's config chose its blocks, or if it is of the base's own family."""
    if adapter.checkpoint.adapter_config.get("layers_to_transform") is not None:
        return True
    if not adapter.family or not base.family:
        return False
    # A run of blocks from the first may be the whole of a shallower model that copies them.
    return base.family.name == adapter.family.name or (has_gaps and base.family.name == adapter.family.possible[0])
