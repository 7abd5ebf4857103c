"""A comparison's warnings, and its notes on how tensors were paired and what was left out."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.model import Finding
from tensordoc.reading.live.as_loaded import LEFT_OUT
from tensordoc.verdicts.difference.difference import Difference
from tensordoc.verdicts.difference.tokenizers import has_tokenizer
from tensordoc.verdicts.matching.pairs import BY_CONTENT

_ACROSS_NAMINGS = "{} were matched by block and role, allowing for GGUF's reversed shapes. {}"
_ACROSS_FORMATS = (
    "The files' own metadata is not compared across formats, and a tied weight needs only one of its names."
)
_BY_BASIS = {
    "spelling": ("gamma_and_beta", "One model says gamma and beta where the other says weight and bias, in {}."),
    "translation": (
        "names_translated",
        "The models name their layers differently. Translating the names paired {}.",
    ),
}
_JOINED = {
    "stacked": ("experts_stacked", "{:,} expert tensors of one model are stacked into {:,} in the other."),
    "fused": ("layers_fused", "{:,} tensors of one model are fused into {:,} in the other."),
}
_CODES = {"NaN": "nan", "infinite": "inf"}  # as --stats has them
_CONVERTED = "As the {} does, {} of {} {} {} before the comparison."
_NOT_WEIGHTED = (
    "{} made with an importance matrix, which lowers the error that matters and can raise the plain one. "
    "Add --imatrix FILE to judge it fairly."
)
_BUFFERS = "{} changed too: {}. Buffers are listed after the weights, and left out of the errors by block."
_SWAPPED = (
    "diffusers swaps the shift and the scale in {}, on purpose. That is not damage, so each half is paired with "
    "its opposite."
)


def warnings_of(diff: Difference) -> Iterator[Finding]:
    """Yields the warnings of the comparison itself. Each model has its own too."""
    names = defaultdict(list)
    for distance in diff.distances:
        if distance.non_finite:
            names[distance.non_finite, distance.non_finite_in].append(distance.pair.after_name)
    for (kind, sides), own in names.items():
        tensors = f"{wording.counted(len(own), 'tensor')} of {sides}: {wording.some(own, 5)}"
        yield Finding(_CODES[kind], f"There are {kind} values in {tensors}. A report with --stats counts them.")
    if shared := [distance.pair.after_name for distance in diff.distances if distance.has_nan_in_both]:
        tensors = f"{wording.counted(len(shared), 'tensor')}: {wording.some(shared, 5)}"
        yield Finding(
            "nan", f"A and B have NaN at the same places in {tensors}. A report with --stats counts them."
        )


def notes_of(diff: Difference) -> Iterator[Finding]:
    yield from _on_formats(diff)
    yield from _on_pairing(diff)
    yield from _on_importance(diff)
    yield from _on_what_is_left_out(diff)


def _on_formats(diff: Difference) -> Iterator[Finding]:
    if diff.across_formats:
        count = wording.counted(sum(pair.basis not in BY_CONTENT for pair in diff.pairing.pairs), "tensor")
        yield Finding("across_formats", _ACROSS_NAMINGS.format(count, _on_tokenizers(diff)))
    elif diff.models[0].checkpoint.traits is not diff.models[1].checkpoint.traits:
        yield Finding("across_formats", _ACROSS_FORMATS)


def _on_tokenizers(diff: Difference) -> str:
    lacking = [letter for letter, model in zip("AB", diff.pairing.models, strict=True) if not has_tokenizer(model)]
    compared = [] if diff.patterns else ["the settings"] * diff.crossing.compares_settings
    if not (diff.patterns or lacking):
        compared += ["the vocabulary", "the special tokens", "the chat template"]
    if not compared:
        return "Metadata is not compared across formats."
    return f"Of the metadata, only {wording.some(compared, len(compared))} are compared."


def _on_pairing(diff: Difference) -> Iterator[Finding]:
    pairs = diff.pairing.pairs
    bases: Counter[str] = Counter(pair.basis for pair in pairs)
    for basis, (code, message) in _BY_BASIS.items():
        if bases[basis] and not diff.across_formats:
            yield Finding(code, message.format(wording.counted(bases[basis], "tensor")))
    for basis, (code, message) in _JOINED.items():
        pieces = [pair for pair in pairs if pair.basis == basis]
        if wholes := {(0, pair.before.id) if pair.before_index else (1, pair.after.id) for pair in pieces}:
            yield Finding(code, message.format(len(pieces), len(wholes)))
    if swapped := [pair.after.name for pair in pairs if pair.rearranged == "halves swapped"]:
        yield Finding("converted", _SWAPPED.format(wording.some(swapped, 4)))
    if by_values := bases["values"] + bases["rounded"]:
        message = f"No rule knows these names, so values paired {wording.counted(by_values, 'tensor')}."
        if bases["module"]:
            message += f" The modules that those are in decided {bases['module']:,} more."
        yield Finding("paired_by_values", message)
    if diff.in_doubt:
        count = wording.counted(diff.in_doubt, "tensor")
        yield Finding(
            "equal_candidates", f"Values cannot tell which partner is right for {count} of A, left unpaired."
        )


def _on_importance(diff: Difference) -> Iterator[Finding]:
    if diff.is_weighted:
        message = "Each column's error is weighted by its importance."
        if plain := [each.pair.after_name for each in diff.different_values if each.weighted_error is None]:
            message += f" The matrix has nothing for {wording.some(plain)}, whose error is plain."
        yield Finding("weighted", message)
        return
    sides = zip("AB", diff.models, strict=True)
    letters = [letter for letter, model in sides if model.analysis.stated.was_calibrated]
    if letters and diff.different_values:
        yield Finding("not_weighted", _NOT_WEIGHTED.format("A and B were" if letters[1:] else f"{letters[0]} was"))


def _on_what_is_left_out(diff: Difference) -> Iterator[Finding]:
    yield from (note for model in diff.models for note in model.checkpoint.notes if note.code == LEFT_OUT)
    for letter, files in diff.one_sided.items():
        if files:
            message = f"Not compared, because only {letter} has {'them' if files[1:] else 'it'}: "
            yield Finding("one_sided", f"{message}{wording.some(files, len(files))}.")
    for pattern in diff.unmatched:
        yield Finding("no_match", f"No tensor matches the pattern {pattern}")
    if diff.patterns and not diff.matches_nothing:
        patterns = " or ".join(pattern for pattern in diff.patterns if pattern not in diff.unmatched)
        yield Finding("selection", f"Only the tensors that match {patterns} are compared, and no metadata.")
    if buffers := sorted(pair.after_name for pair in diff.buffers_set_aside):
        count = wording.counted(len(buffers), "buffer")
        yield Finding("buffers_changed", _BUFFERS.format(count, wording.some(buffers)))
    done = Counter(each.pair.derivation.done for each in diff.distances if each.pair.derivation)
    for action, number in done.items():
        tensors, letter = wording.counted(number, "tensor"), "AB"[diff.crossing.source]
        verb = "were" if number > 1 else "was"
        yield Finding("converted", _CONVERTED.format(diff.crossing.maker, tensors, letter, verb, action))
    for reason in dict.fromkeys(diff.not_compared.values()):
        names = wording.some([name for name, why in diff.not_compared.items() if why == reason], 5)
        yield Finding("not_compared", f"Values not compared ({reason}): {names}.")
    if not diff.has_values:
        also = ", and to look for the added tensors among the removed ones"
        has_both = diff.pairing.added and diff.pairing.removed
        hint = (
            f" Add --values to read them{also if has_both else ''}."
            if diff.models[0].options.suggests_flags
            else ""
        )
        yield Finding("weights_not_compared", f"The weights were not compared.{hint}")
