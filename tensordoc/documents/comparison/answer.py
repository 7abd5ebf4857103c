"""The few sentences that a comparison leads with. Names of layers stand between backticks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tensordoc import wording
from tensordoc.verdicts.difference.changes import GraphChange, error_text
from tensordoc.verdicts.difference.difference import Difference
from tensordoc.verdicts.difference.extent import listed, located, with_error
from tensordoc.verdicts.difference.setting_causes import cause_of

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.verdict import Verdict

_MOST_NAMED = 4


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def sentences_of_values(diff: Difference, verdict: "Verdict", of_updates: bool) -> Iterator[str]:
    """The first has the verdict and its cause. Nothing that follows says it again."""
    noun = _noun(diff)
    claim = f"a faithful {noun}" if noun else "the same model"
    causes = [cause.clause for cause in verdict.causes]
    if verdict.relation == "same":
        yield "The models are the same."
    elif verdict.relation == "equivalent":
        yield from _of_equivalents(diff, verdict, noun, of_updates)
    elif verdict.relation == "different":
        yield f"Not {claim}: {causes.pop(0)}."
    else:
        first, *others = verdict.doubts or [causes.pop(0)]
        yield f"Cannot tell whether {'this' if noun else 'B'} is {claim}: {first}."
        yield from map(sentence, others[:_MOST_NAMED])
        is_in_doubt = any(each.explanation == "in doubt" for each in diff.distances)
        if diff.distances and not (verdict.causes or of_updates or is_in_doubt):
            count = wording.counted(len(diff.distances), "tensor")
            yield f"The {count} compared {'agree' if diff.distances[1:] else 'agrees'}."
    yield from map(sentence, causes[:_MOST_NAMED])
    if more := len(causes[_MOST_NAMED:]):
        yield f"There {'are' if more > 1 else 'is'} {wording.counted(more, 'more cause')}, which --json has."
    if verdict.holds:
        yield from verdict.remarks
    # With nothing else to tell them apart, the first sentence would read as if nothing differed.
    if verdict.holds and diff.changed_settings and not (noun or of_updates or diff.changes or verdict.remarks):
        yield f"The metadata differs in {listed(change.key for change in diff.changed_settings)}."


def _noun(diff: Difference) -> str:
    """Says what B is meant to be, where the files show it."""
    if diff.merge or diff.crossing.noun:
        return "merge" if diff.merge else diff.crossing.noun
    quantised = [not model.analysis.quantisation.is_plain for model in diff.models]
    return "quant" if any(quantised) and diff.retyped and not diff.models[0].analysis.adapter else ""


def _of_equivalents(diff: Difference, verdict: "Verdict", noun: str, of_updates: bool) -> Iterator[str]:
    error = error_text(verdict.relative_error or 0.0)
    if of_updates:
        yield "The same updates" + (f", but for rounding: the error is {error}." if verdict.relative_error else ".")
        return
    names = " under other names" if diff.has_other_names else ""
    turned = f", with {len(diff.transposed):,} transposed" if diff.transposed else ""
    opening = f"A faithful {noun}" if noun else f"The same weights{names}{turned}"
    if hurt := [each for each in diff.placed if not each.distance.is_unchanged]:
        worst = min(hurt, key=lambda each: each.distance.worst_first())
        yield f"{opening}: the error of {error} is what its types explain."
        yield f"{located(worst)} is hurt most, {with_error(worst.distance)}."
    elif diff.identical < len(diff.distances):
        yield f"{opening}, to within the precision of {'its' if noun else 'their'} types."
    elif noun:
        yield f"{opening}, with every weight exact."
    elif diff.retyped and not names:
        yield f"{opening} in other types."
    else:
        yield f"{opening}."


def answer_of_headers(diff: Difference) -> str:
    pairing = diff.pairing
    if diff.is_same or diff.matches_nothing:
        first = counts_of(diff)
    elif not pairing.pairs and (pairing.added or pairing.removed):
        first = "No tensor of one model was found in the other."
    elif pairing.added or pairing.removed or diff.reshaped:
        alike = len(pairing.pairs) - len(diff.reshaped)
        first = f"The models have other tensors or shapes, and {wording.counted(alike, 'tensor')} in common."
    else:
        differences = {"under other names": diff.has_other_names, "in other types": diff.retyped}
        how = " and ".join(words for words, is_so in differences.items() if is_so)
        first = f"The same shapes {how}." if how else "The same names, shapes and types."
    answer = f"{first} No values were compared."
    if of_graphs := [change for change in diff.changed_settings if isinstance(change, GraphChange)]:
        answer += f" The graphs differ: {cause_of('graph', of_graphs).clause}."
    # Where the tensors are alike, that would read as if nothing differed.
    if (keys := _changed_keys(diff)) and (diff.across_formats or not diff.changes):
        answer += f" The settings differ in {listed(keys)}."
    return answer


def _changed_keys(diff: Difference) -> list[str]:
    return [change.key for change in diff.changed_settings if not isinstance(change, GraphChange)]


def counts_of(diff: Difference) -> str:
    """Counts the differences between two headers."""
    if diff.matches_nothing:
        return "No tensor of either model matches."
    if diff.is_same:
        return "The tensors that match have the same headers." if diff.patterns else "The headers are the same."
    pairs = diff.pairing.pairs
    joined = sum(pair.basis in ("fused", "stacked") for pair in pairs)
    renamed = sum(pair.is_renamed for pair in pairs) - joined
    counts = {
        "added": len(diff.pairing.added),
        "removed": len(diff.pairing.removed),
        # Across formats nearly every name differs, and that is no change.
        "renamed": sum(rename.tensors for rename in diff.pairing.renames) if diff.across_formats else renamed,
        "fused or split": sum(pair.basis == "fused" for pair in pairs) if diff.across_formats else joined,
        "reshaped": len(diff.reshaped),
        "retyped": len(diff.retyped),
    }
    parts = [f"{wording.counted(count, 'tensor')} {what}" for what, count in counts.items() if count]
    if keys := _changed_keys(diff):
        parts.append(f"{wording.counted(len(keys), 'metadata key')} changed")
    if len(keys) < len(diff.changed_settings):
        parts.append("the graph changed")
    return f"The models differ: {', '.join(parts or ['in format'])}."
