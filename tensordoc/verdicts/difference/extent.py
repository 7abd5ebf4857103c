"""Words for where in a model a change lies. Names stand between backticks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tensordoc import wording
from tensordoc.numbering import fold_names, pattern_of
from tensordoc.verdicts.difference.changes import Distance
from tensordoc.verdicts.difference.regions import Placed, in_sentence
from tensordoc.verdicts.matching.pairs import Pair

_MOST_NAMED, _LONGEST_NAME = 4, 200


def names_in_both(pairs: Iterable[Pair]) -> list[str]:
    return list(dict.fromkeys(name for pair in pairs for name in (pair.after.name, pair.before.name)))


def listed(names: Iterable[str]) -> str:
    """Names that differ only in their numbers become one."""
    alike: dict[str, dict[str, None]] = defaultdict(dict)
    for name in names:
        alike[pattern_of(name)][name] = None
    folded = (wording.shorten(fold_names(list(own)), _LONGEST_NAME) for own in alike.values())
    return wording.some([f"`{name}`" for name in folded], _MOST_NAMED)


def layers_and_blocks(members: Sequence[Placed], compared: Sequence[Placed]) -> tuple[str, str]:
    """Returns the two parts of "`attn_q` and `attn_k`" and ", in all 30 blocks"."""
    inside = [each for each in members if each.is_in_block]
    blocks: dict[str, set[str]] = defaultdict(set)
    for each in inside:
        blocks[pattern_of(each.name)].add(each.group.id)
    if len(inside) < len(members) or len({frozenset(own) for own in blocks.values()}) > 1:
        return listed(each.distance.pair.after.name for each in members), ""
    layers, own = listed(sorted(each.name for each in members)), {each.group.id for each in members}
    if len(own) > 1 and own == {each.group.id for each in compared if each.is_in_block}:
        return layers, ", in both blocks" if len(own) == 2 else f", in all {len(own):,} blocks"
    return layers, f", in {_regions(members)}"


def what_changed(changed: Sequence[Placed], compared: Sequence[Placed], is_whole: bool, are_all: bool) -> str:
    """`are_all` says that no other tensor differs for another cause."""
    # A weight says more than a buffer, and a tensor that was all zeros has no error to rank it by.
    worst = min(changed, key=lambda each: (each.is_buffer, each.distance.was_zero, -each.distance.error))
    most = _changed_most(changed, worst).removesuffix(".")
    if len(changed) == 1:
        return f"only {most}" if is_whole and are_all else most
    where = _where(changed, compared, is_whole) if are_all else f"{len(changed):,} more tensors changed"
    if are_all and not is_whole:
        where = f"of the {wording.counted(len(compared), 'tensor')} compared, {where}"
    return f"{where}. {most}"


def _changed_most(changed: Sequence[Placed], worst: Placed) -> str:
    from_zeros = sum(each.distance.was_zero and not each.is_buffer for each in changed)
    if worst.distance.was_zero and len(changed) > 1:
        return f"{wording.counted(from_zeros or len(changed), 'tensor')} changed from all zeros."
    most = f"{located(worst)} changed{' most' if len(changed) > 1 else ''}, {with_error(worst.distance)}."
    if from_zeros and not worst.distance.was_zero:
        return f"{wording.counted(from_zeros, 'tensor')} changed from all zeros. Of the rest, {most}"
    return most


def _where(changed: Sequence[Placed], placed: Sequence[Placed], is_whole: bool) -> str:
    """Says which blocks or layers changed, if only some did."""
    regions = {each.region for each in changed}
    spared = [each for each in placed if each.region not in regions]
    layers: dict[str, dict[str, None]] = defaultdict(dict)
    for each in changed:
        layers[pattern_of(each.layer)][each.layer] = None
    has_spared_layers = any(each.region in regions and pattern_of(each.layer) not in layers for each in placed)
    has_few_layers = has_spared_layers and len(layers) <= _MOST_NAMED and all(each.is_in_block for each in changed)

    if has_few_layers:
        names = wording.some([f"`{fold_names(list(names))}`" for names in layers.values()], _MOST_NAMED)
        return f"only {names} changed, in {_regions(changed)}"
    if word := _telling_word(changed, placed):
        return f"only the tensors with `{word}` in their names changed"
    if spared and _is_a_real_part(spared):
        return f"only {_regions(changed)} changed"
    if len(changed) == len(placed):
        return "every tensor changed" if is_whole else "all changed"
    total = f" of {wording.counted(len(placed), 'tensor')}" if is_whole else ""
    return f"{len(changed):,}{total} changed"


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
    return wording.some([*named, *(blocks_named(noun, own) for noun, own in numbers.items()), *others], 6)


def blocks_named(noun: str, numbers: set[int]) -> str:
    runs: list[str] = []
    for first, last in wording.runs(numbers):
        runs += [f"{first} to {last}"] if last > first + 1 else map(str, range(first, last + 1))
    return f"{noun}{'s' if len(numbers) > 1 else ''} {wording.some(runs, len(runs))}"


def located(placed: Placed) -> str:
    layer = f"`{placed.name}{placed.distance.pair.after_index}`"
    return f"{layer} in {placed.region}" if placed.is_in_block else layer


def with_error(distance: Distance) -> str:
    if distance.was_zero:
        return "from all zeros"
    return f"with {'an' if distance.weighted_error is None else 'a weighted'} error of {distance.describe()}"
