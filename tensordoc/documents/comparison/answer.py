"""The few sentences that a comparison leads with. Names of layers stand between backticks."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tensordoc import wording
from tensordoc.numbering import fold_names, pattern_of
from tensordoc.reading.formats.plain_types import PLAIN_FLOATS
from tensordoc.verdicts.difference.changes import Distance
from tensordoc.verdicts.difference.difference import Difference
from tensordoc.verdicts.difference.moves import Move
from tensordoc.verdicts.difference.regions import Placed, in_sentence

_MOST_NAMED = 4


def answer_of(diff: Difference) -> str:
    sentences = [_of_moves(diff.moves)] if diff.moves else []
    sentences.append(_of_values(diff) if diff.distances else _of_headers(diff))
    if any(distance.has_nan_in_both for distance in diff.distances):
        sentences.append("Both have NaN values.")
    # Where the tensors are alike, the sentences above would read as if nothing differed.
    if diff.changed_settings and (diff.across_formats or not (diff.changes or diff.different_values)):
        keys = wording.some([f"`{change.key}`" for change in diff.changed_settings], _MOST_NAMED)
        sentences.append(f"The {'tokenizers' if diff.across_formats else 'settings'} differ in {keys}.")
    return " ".join(sentences)


def _of_moves(moves: Sequence[Move]) -> str:
    """Blocks that moved by the same distance are named together."""
    runs: dict[tuple[str, int], set[int]] = defaultdict(set)
    for before, after in moves:
        runs[in_sentence(after.noun), (after.number or 0) - (before.number or 0)].add(before.number or 0)
    clauses = [
        f"A's {_blocks(noun, numbers)} as {_blocks(noun, {number + step for number in numbers})}"
        for (noun, step), numbers in runs.items()
    ]
    return f"B has {wording.some(clauses, _MOST_NAMED)}."


def _of_headers(diff: Difference) -> str:
    pairing = diff.pairing
    if diff.is_same and diff.has_values:  # Neither model has any tensors.
        return verdict_of(diff)
    if diff.is_same or diff.matches_nothing:
        sentence = verdict_of(diff)
    elif not pairing.pairs and (pairing.added or pairing.removed):
        sentence = "No tensor of one model was found in the other."
    elif pairing.added or pairing.removed or diff.reshaped:
        alike = len(pairing.pairs) - len(diff.reshaped)
        sentence = f"The models have other tensors or shapes, and {wording.counted(alike, 'tensor')} in common."
    else:
        differences = {"under other names": diff.has_other_names, "in other types": diff.retyped}
        how = " and ".join(words for words, is_so in differences.items() if is_so)
        sentence = f"The same shapes {how}." if how else "The same names, shapes and types."
    return f"{sentence} No values were compared."


def _of_values(diff: Difference) -> str:
    changed = [each for each in diff.placed if not each.distance.is_unchanged]
    if not changed:
        return _of_equal_weights(diff) + _rest(diff)
    where, is_only_a_part = _where(changed, diff.placed, diff.is_wholly_compared)
    if not diff.is_wholly_compared:
        where = f"of the {wording.counted(len(diff.distances), 'tensor')} compared, {where}"
    extent = f"{where[0].upper()}{where[1:]}."

    worst = min(changed, key=lambda each: each.distance.worst_first())
    if worst.distance.non_finite:
        return f"{_broken(changed, worst)} {extent}"
    # A weight says more than a buffer, and a tensor that was all zeros has no error to rank it by.
    worst = min(changed, key=lambda each: (each.is_buffer, each.distance.was_zero, -each.distance.error))
    types = {worst.distance.pair.before.type, worst.distance.pair.after.type}
    if len(types) == 2 and not types <= PLAIN_FLOATS:
        hurt = f"{_located(worst)} is hurt most, {_with_error(worst.distance)}."
        return f"{hurt} {extent}" if is_only_a_part else hurt + _rest(diff)
    if len(changed) == 1 and diff.is_wholly_compared:
        return f"Only {_changed_most(changed, worst)}"
    return f"{extent} {_changed_most(changed, worst)}"


def _changed_most(changed: Sequence[Placed], worst: Placed) -> str:
    from_zeros = sum(each.distance.was_zero and not each.is_buffer for each in changed)
    if worst.distance.was_zero and len(changed) > 1:
        return f"{wording.counted(from_zeros or len(changed), 'tensor')} changed from all zeros."
    most = f"{_located(worst)} changed{' most' if len(changed) > 1 else ''}, {_with_error(worst.distance)}."
    if from_zeros and not worst.distance.was_zero:
        return f"{wording.counted(from_zeros, 'tensor')} changed from all zeros. Of the rest, {most}"
    return most


def _of_equal_weights(diff: Difference) -> str:
    if diff.is_same:
        return verdict_of(diff)
    count = wording.counted(len(diff.distances), "tensor")
    rounding = ", to within the precision of their types" if diff.different_values else ""
    if diff.share_compared < 0.5:
        return f"Only {count} could be compared, with no difference{rounding}."
    names = " under other names" if any(each.pair.is_renamed for each in diff.distances) else ""
    turned = f", with {len(diff.transposed):,} transposed" if diff.transposed else ""
    if not diff.is_wholly_compared:
        return f"The same weights{names} in the {count} compared{turned}{rounding}."
    types = " in other types" if diff.retyped and not (rounding or names) else ""
    return f"The same weights{names}{types}{turned}{rounding}."


def _rest(diff: Difference) -> str:
    pairing = diff.pairing
    counts = {
        "reshaped": len(diff.reshaped),
        "not compared": len(pairing.pairs) - len(diff.distances) - len(diff.reshaped),
        "only in A": len(pairing.removed),
        "only in B": len(pairing.added),
    }
    parts = [f"{count:,} {'is' if count == 1 else 'are'} {what}" for what, count in counts.items() if count]
    return f" Of the others, {wording.some(parts, len(counts))}." if parts else ""


def _where(changed: Sequence[Placed], placed: Sequence[Placed], is_whole: bool) -> tuple[str, bool]:
    """Says which blocks or layers changed if only some did, and whether it could name such a part."""
    regions = {each.region for each in changed}
    spared = [each for each in placed if each.region not in regions]
    layers: dict[str, dict[str, None]] = defaultdict(dict)
    for each in changed:
        layers[pattern_of(each.layer)][each.layer] = None
    has_spared_layers = any(each.region in regions and pattern_of(each.layer) not in layers for each in placed)
    has_few_layers = has_spared_layers and len(layers) <= _MOST_NAMED and all(each.is_in_block for each in changed)

    if has_few_layers:
        names = wording.some([f"`{fold_names(list(names))}`" for names in layers.values()], _MOST_NAMED)
        clause = f"only {names} changed, in {_regions(changed)}"
    elif word := _telling_word(changed, placed):
        return f"only the tensors with `{word}` in their names changed", True
    elif spared and _is_a_real_part(spared):
        clause = f"only {_regions(changed)} changed"
    elif len(changed) == len(placed):
        return "every tensor changed" if is_whole else "all changed", False
    else:
        total = f" of {wording.counted(len(placed), 'tensor')}" if is_whole else ""
        return f"{len(changed):,}{total} changed", False
    if not spared:
        return clause, True
    verb = "is" if len({each.region for each in spared}) == 1 else "are"
    state = "identical" if all(each.distance.is_identical for each in spared) else "the same but for rounding"
    return f"{clause}; {_regions(spared)} {verb} {state}", True


def _telling_word(changed: Sequence[Placed], placed: Sequence[Placed]) -> str:
    """Returns a word that is in the name of every tensor that changed and of no other, such as attn2 or bias."""

    def words(each: Placed) -> set[str]:
        return set(each.distance.pair.after.name.split("."))

    # A word such as "layers", which comes before a block's number, says only that the blocks changed.
    shared = set.intersection(*map(words, changed)).difference(*(each.group.id.split(".") for each in changed))
    uses = Counter(word for each in placed for word in words(each) & shared)
    telling = [word for word, count in uses.items() if count == len(changed) and not word.isdigit()]
    return min(telling, default="") if 1 < len(changed) < len(placed) else ""


def _is_a_real_part(spared: Sequence[Placed]) -> bool:
    """Returns whether enough is unchanged to say that "only" the rest changed. A final norm alone is not enough."""
    return any(each.is_in_block or len(each.distance.pair.after.shape) > 1 for each in spared)


def _regions(placed: Sequence[Placed]) -> str:
    """Names the places for a sentence, as in "the embedding and blocks 1 to 3"."""
    numbers: dict[str, set[int]] = defaultdict(set)
    for each in placed:
        if each.is_in_block:
            numbers[in_sentence(each.group.noun)].add(each.group.number or 0)
    outside = list(dict.fromkeys(each.region for each in placed if not each.is_in_block))
    named = list(dict.fromkeys(each.region for each in placed if each.has_plain_name and not each.is_in_block))
    others = [region for region in outside if region not in named]
    if len(others) > 2:
        others = [f"{len(others):,} {'other ' if named or numbers else ''}layers outside the blocks"]
    return wording.some([*named, *(_blocks(noun, own) for noun, own in numbers.items()), *others], 6)


def _blocks(noun: str, numbers: set[int]) -> str:
    runs: list[str] = []
    for first, last in wording.runs(numbers):
        runs += [f"{first} to {last}"] if last > first + 1 else map(str, range(first, last + 1))
    return f"{noun}{'s' if len(numbers) > 1 else ''} {wording.some(runs, len(runs))}"


def _located(placed: Placed) -> str:
    layer = f"`{placed.name}{placed.distance.pair.after_index}`"
    return f"{layer} in {placed.region}" if placed.is_in_block else layer


def _with_error(distance: Distance) -> str:
    if distance.was_zero:
        return "from all zeros"
    return f"with {'an' if distance.weighted_error is None else 'a weighted'} error of {distance.describe()}"


def _broken(changed: Sequence[Placed], worst: Placed) -> str:
    kind, sides = worst.distance.non_finite, worst.distance.non_finite_in
    others = sum((each.distance.non_finite, each.distance.non_finite_in) == (kind, sides) for each in changed) - 1
    also = f" and {wording.counted(others, 'other tensor')}" if others else ""
    return f"{sides} {'has' if sides in ('A', 'B') else 'have'} {kind} values in {_located(worst)}{also}."


def verdict_of(diff: Difference) -> str:
    if diff.matches_nothing:
        return "No tensor of either model matches."
    if diff.is_same and diff.patterns:
        return f"The tensors that match {'are the same' if diff.has_values else 'have the same headers'}."
    if diff.is_same:
        return "The models are the same." if diff.has_values else "The headers are the same."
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
        "transposed": len(diff.transposed),
        "retyped": len(diff.retyped),
        "with different values": len(diff.different_values),
        "not shown to be equal": len(diff.not_compared),
    }
    parts = [f"{wording.counted(count, 'tensor')} {what}" for what, count in counts.items() if count]
    if diff.changed_settings:
        parts.append(f"{wording.counted(len(diff.changed_settings), 'metadata key')} changed")
    return f"The models differ: {', '.join(parts or ['in format'])}."
