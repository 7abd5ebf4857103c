"""What went wrong, in one line and in a table, and what else a reader should know."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.components import MAIN
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.vocabulary import Terms
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.verdicts.fit.model_class import other_class
from tensordoc.verdicts.fit.result import Fit, Mismatch, Problem, Verdict, plain_fit
from tensordoc.verdicts.fit.targets import Match, Target

_WIDTH = "made for width {}, and this model has {}"
# Each row has a pattern for layer ids, one of their lengths, and what a difference in it means.
# The first row that differs is given.
_REASONS = (
    (r"attention\.(?:query|key|value|query_key_value)|cross_attention\.query", "inputs", _WIDTH),
    (r"feed_forward\.(?:up|gate|gate_up)|embedding\.token", "inputs", _WIDTH),
    (r"attention\.output|feed_forward\.down", "outputs", _WIDTH),
    (r"cross_attention\.(?:key|value)", "inputs", "made for text of width {}, and this model reads {}"),
    (r"embedding\.token", "outputs", "made for a vocabulary of {:,} tokens, and this model has {:,}"),
    (r"expert\.(?:up|gate|gate_up|down)", "experts", "made for {} experts, and this model has {}"),
)
_PLURALS = {"query": "queries", "key": "keys", "value": "values", "output": "outputs"}
_MOST_LAYERS = 3
_TO_LLAMA_CPP = (
    "The names need converting, because the base has llama.cpp's. Its convert_lora_to_gguf.py converts a PEFT LoRA."
)
_FROM_LLAMA_CPP = "The names need converting, because the adapter has llama.cpp's. Use a GGUF file of this base."


def fit_of_matches(verdict: Verdict, reason: str, matches: Sequence[Match], caveat: str) -> Fit:
    return plain_fit(verdict, reason, [caveat] if verdict in ("fits", "partial") else [])._replace(
        modules=len(matches),
        matched=sum(match.agrees for match in matches),
        mismatched=[
            mismatch(match.layer.name, match.layer.shapes[0], match.target.weights[0].name, match.target.shape)
            for match in matches
            if match.target and not match.agrees
        ],
        missing=[match.layer.name for match in matches if not match.target],
        problems=_problems_of(matches),
    )


def mismatch(module: str, needed: Shape, target: str, actual: Shape) -> Mismatch:
    return Mismatch(module=module, target=target, adapter_shape=str(needed), base_shape=str(actual))


def share(count: int, total: int, singular: str, plural: str) -> str:
    """Begins a sentence with a count and its verb, as in "80 of 480 modules have"."""
    return f"{count:,} of {wording.counted(total, 'module')} {singular if count == 1 else plural}"


def why_mismatched(mismatches: Sequence[tuple[Match, Target]], total: int) -> str:
    # The model's own width says more than its text encoder's.
    own = [(match, target) for match, target in mismatches if match.layer.address.component is MAIN] or mismatches
    for layers, length, sentence in _REASONS:
        sizes = Counter(
            (getattr(match.layer.shapes[0], length), getattr(target.shape, length))
            for match, target in own
            if re.fullmatch(layers, target.weights[0].meaning.layer or "")
        )
        for (needed, actual), _ in sizes.most_common():
            if needed and actual and needed != actual:
                return sentence.format(needed, actual)
    match, target = own[0]
    return (
        f"{share(len(mismatches), total, 'has', 'have')} another shape: {_layers([match])} were made for "
        f"{match.layer.shapes[0]}, and this model has {target.shape}"
    )


def what_is_missing(missing: Sequence[Match]) -> str:
    components = dict.fromkeys(_component(match) for match in missing if match.base is None)
    in_absent_blocks = [match for match in missing if match.base and match.base.lacks_block_of(match.layer)]
    others = [match for match in missing if match.base and not match.base.lacks_block_of(match.layer)]
    phrases = [title if title[-1].isdigit() else f"the {title}" for title in components]
    if numbers := {number for match in in_absent_blocks if (number := match.layer.group.number) is not None}:
        phrases.append(f"{'block' if len(numbers) == 1 else 'blocks'} {wording.ranges(numbers)}")
    if others:
        phrases.append(_layers(others))
    return wording.shorten(wording.some(phrases, 4), 200)


def _component(match: Match) -> str:
    return match.layer.group.component.title.lower()


def _layers(matches: Sequence[Match]) -> str:
    """Names the layers for a sentence, as in "the cross-attention image keys and values"."""
    layers: list[Terms] = sorted({match.layer.meaning.general_terms for match in matches})
    if all(terms and terms[-1] in _PLURALS for terms in layers) and len({terms[:-1] for terms in layers}) == 1:
        words = [english(layers[0][:-1]).lower(), wording.some([_PLURALS[terms[-1]] for terms in layers], 4)]
        return " ".join(filter(None, ["the", *words]))
    names = [english(terms).lower().replace('"', "") for terms in layers]
    return f"the {wording.some(names, _MOST_LAYERS)} layers"


def _problems_of(matches: Sequence[Match]) -> list[Problem]:
    grouped: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for match in matches:
        if not match.agrees:
            group, terms = match.layer.group, match.layer.meaning.general_terms
            grouped[f"{group.noun}: {english(terms)}".strip(": "), _problem(match)].append(group.number)
    return [
        Problem(
            layer=layer,
            blocks=wording.ranges(number for number in numbers if number is not None),
            modules=len(numbers),
            description=description,
        )
        for (layer, description), numbers in grouped.items()
    ]


def _problem(match: Match) -> str:
    if match.target:
        return f"made for {match.layer.shapes[0]}; the base has {match.target.shape}"
    return "no target found" if match.base else f"the base has no {_component(match)}"


def conversions(adapter: Analysis, matches: Sequence[Match]) -> Iterator[str]:
    """Yields what must be done to the names before a loader takes them."""
    found = [(match, match.target) for match in matches if match.target]
    bases = {match.base for match, _ in found if match.base}
    is_llama_cpp = adapter.has_llama_cpp_names
    if any(base.model.has_llama_cpp_names != is_llama_cpp for base in bases):
        yield _FROM_LLAMA_CPP if is_llama_cpp else _TO_LLAMA_CPP
    elif difference := other_class(matches):
        yield difference
    else:
        found = [(match, target) for match, target in found if match.was_renamed]
        for match, target in found[:1]:
            own, other = (wording.shorten(name, 120) for name in (match.layer.name, target.weights[0].name))
            yield f"The names need converting: {own} is {other} in the base. Some loaders do that themselves."
    if regrouped := sum(target.is_regrouped for _, target in found):
        yield (
            f"{share(regrouped, len(matches), 'needs', 'need')} splitting or joining, because one side has "
            "a fused layer, such as query, key and value in one, where the other has separate ones."
        )


def limits_of_comparison(matches: Sequence[Match]) -> Iterator[str]:
    agreeing = [match for match in matches if match.agrees]
    if any(match.layer.copy_of for match in matches):
        yield "It needs a loader that rearranges the base's blocks by its layer_replication, as PEFT does."
    if count := sum(not match.is_compared for match in agreeing):
        yield f"{share(count, len(matches), 'was', 'were')} matched by name alone, because a shape is unknown."
    if count := sum(match.target.shape.elements is not None for match in agreeing if match.target):
        yield (
            f"{share(count, len(matches), 'was', 'were')} compared by number of weights, "
            "because the base's packing hides its shapes."
        )
