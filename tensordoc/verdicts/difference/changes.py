"""What differs between two models, folded so that one change across many blocks is one line."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tensordoc import wording
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.secrets import MASK, is_data_uri
from tensordoc.analysis.structure.groups import Structure
from tensordoc.model import MetadataEntry, Tensor
from tensordoc.numbering import fold_names, pattern_of
from tensordoc.reading.formats.gguf_values import read_array
from tensordoc.reading.stored import Array
from tensordoc.verdicts.difference.lines import line_diff
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.wording import scalar_text

if TYPE_CHECKING:
    from tensordoc.weights.differences import Sums

_SHORT_VALUE = 60


# What explains the error of a pair. Only the last two leave it unexplained.
Explanation = Literal[
    "identical",
    "rounding",  # of floating-point numbers
    "quantisation",  # to the nearest code
    "compensation",  # It is more than that, but no more than its quantiser is known to trade for a better result.
    "in doubt",  # It is as much, and the quantiser is not known. Or both models are quantised about as coarsely.
    "nothing",
]


class Distance(NamedTuple):
    pair: Pair
    relative_error: float  # |after - before| / |before|
    cosine: float | None
    explanation: Explanation
    sums: "Sums"
    weighted_error: float | None = None  # the same, with each column counted by its importance
    non_finite: str = ""  # "NaN" or "infinite", where one model has such a value and the other does not
    is_non_finite_before: bool = False
    is_non_finite_after: bool = False

    @property
    def error(self) -> float:
        """Answers, maps and lists go by this figure: the weighted error if there is one, or else the relative
        error.
        """
        return self.relative_error if self.weighted_error is None else self.weighted_error

    @property
    def is_identical(self) -> bool:
        return self.relative_error == 0

    @property
    def is_unchanged(self) -> bool:
        return self.explanation in ("identical", "rounding")

    @property
    def has_nan_in_both(self) -> bool:
        """It is at the same places, so it adds nothing to the error."""
        return bool(self.sums.nans_in_both)

    @property
    def was_zero(self) -> bool:
        """A tensor that was all zeros in A has no relative error to give."""
        return math.isinf(self.error) and not self.non_finite

    @property
    def non_finite_in(self) -> str:
        """Names the models that have NaN or infinity here: "A", "B" or "A and B"."""
        sides = {"A": self.is_non_finite_before, "B": self.is_non_finite_after}
        return " and ".join(letter for letter, has_some in sides.items() if has_some)

    def worst_first(self) -> tuple[int, float]:
        """This sort key puts tensors with NaN or infinity first, and then the largest errors."""
        if self.non_finite:
            return (0 if math.isnan(self.error) else 1), 0.0
        return 2, -self.error

    def describe(self, digits: int = 3) -> str:
        return "was zero" if self.was_zero else error_text(self.error, digits)


def error_text(error: float, digits: int = 3) -> str:
    if math.isfinite(error):
        return wording.number(error, digits)
    return "NaN" if math.isnan(error) else "infinite"


class Cause(NamedTuple):
    """A cause is one way in which B is not A."""

    code: str
    names: Sequence[str]  # of the tensors in both models, or of the settings
    clause: str  # It begins in lower case, and has names between backticks.


class MetadataChange(NamedTuple):
    key: str
    before: str | None  # None where the key is absent
    after: str | None
    remark: str = ""
    text_diff: Sequence[str] = ()
    is_bookkeeping: bool = False  # It says only what saved the file, so alone it makes no difference.
    is_inert: bool = False  # It is a setting of the model, but it changes no result.

    @property
    def description(self) -> str:
        if self.is_bookkeeping:
            return "says only what saved the file"
        return "added" if self.before is None else "removed" if self.after is None else self.remark or "changed"


class GraphChange(MetadataChange):
    """Its key names an operator, an input or an output. Its clause says the whole of it."""

    clause = ""


class Change(NamedTuple):
    """This is one change to tensors whose names differ only in their numbers."""

    action: str  # added, removed, reshaped, transposed or retyped
    layer: str  # ffn_down
    name: str  # blk.{0-2}.ffn_down.weight
    before: str
    after: str
    extent: str  # 14 blocks (0-2, 5-15)
    tensors: int

    @property
    def description(self) -> str:
        """Describes the change, as in "F16 to Q6_K in 14 blocks"."""
        return " to ".join(filter(None, (self.before, self.after))) + (f" in {self.extent}" if self.extent else "")


def entry_changes(
    raw: Sequence[Mapping[str, MetadataEntry]], shown: Sequence[Mapping[str, MetadataEntry]], is_redacted: bool
) -> list[MetadataChange]:
    """Each model's entries are given by key, both as they are and as they may be published."""
    (old, new), (shown_old, shown_new) = raw, shown
    changes = []
    for key in {**old, **new}:
        remark = _how_it_differs(old[key], new[key], is_redacted) if key in old and key in new else ""
        if remark is None:
            continue
        first, second = shown_old.get(key), shown_new.get(key)
        if not (first or second):  # The key itself was redacted.
            changes.append(
                MetadataChange(key=MASK, before=MASK if key in old else None, after=MASK if key in new else None)
            )
            continue
        lines = _text_diff(first.value, second.value) if first and second else []
        changes.append(
            MetadataChange(key=key, before=_summary(first), after=_summary(second), remark=remark, text_diff=lines)
        )
    return changes


def text_change(key: str, before: str | None, after: str | None) -> MetadataChange:
    first, second = (text and _summary(MetadataEntry(key, "STRING", text)) for text in (before, after))
    return MetadataChange(key=key, before=first, after=second, text_diff=_text_diff(before, after))


def _how_it_differs(old: MetadataEntry, new: MetadataEntry, is_redacted: bool) -> str | None:
    """Describes how the two values differ, or returns None if they do not."""
    if not (isinstance(old.value, Array) and isinstance(new.value, Array)):
        retyped = f"{old.type} to {new.type}" if old.type != new.type else ""
        differs = repr(old.value) != repr(new.value)  # As text, so that NaN equals NaN.
        return retyped if retyped or differs else None
    before, after = read_array(old.value), read_array(new.value)
    places = [n for n, (a, b) in enumerate(zip(before, after, strict=False)) if a != b and repr(a) != repr(b)]
    remarks = []
    if old.value.item_types != new.value.item_types:
        remarks.append(f"{old.value.item_types[-1]} to {new.value.item_types[-1]}")
    if len(before) != len(after):
        difference = wording.counted(abs(len(after) - len(before)), "item")
        remarks.append(f"{difference} {'more' if len(after) > len(before) else 'fewer'}")
    if places:
        remark = f"{wording.counted(len(places), 'item')} changed, the first at {places[0]:,}"
        if old.key.startswith("tokenizer."):
            items = [array[places[0]] for array in (before, after)]
            shown = redact_value(old.key, items) if is_redacted else items
            remark += ": " + " to ".join(wording.shorten(repr(item), 40) for item in shown)
        remarks.append(remark)
    return "; ".join(remarks) or None


def _summary(entry: MetadataEntry | None) -> str | None:
    if entry is None:
        return None
    if isinstance(entry.value, Array):
        return f"[{wording.counted(entry.value.length, 'item')}]"
    return wording.shorten(scalar_text(entry.value, entry.type), _SHORT_VALUE)


def _text_diff(old: Any, new: Any) -> list[str]:
    if not (isinstance(old, str) and isinstance(new, str)) or is_data_uri(old):
        return []
    if max(len(old), len(new)) <= _SHORT_VALUE and "\n" not in old + new:
        return []
    return line_diff(old, new)


def fold_changes(action: str, changes: Iterable[tuple[Tensor, str, str]], structure: Structure) -> list[Change]:
    """Each change is a tensor of this structure, with what it was and what it is."""
    alike: dict[tuple[str, str, str], list[Tensor]] = defaultdict(list)
    for tensor, before, after in changes:
        alike[pattern_of(tensor.name), before, after].append(tensor)
    places = {t.id: group for group in structure.groups for t in group.tensors} if alike else {}
    has_one_stack = sum(stack[0].stack is not None for stack in structure.stacks) == 1
    folded = []
    for (_, before, after), tensors in alike.items():
        group = places[tensors[0].id]
        name, blocks = fold_names([tensor.name for tensor in tensors]), {places[t.id].id for t in tensors}
        # An alias may have put it in a block that its own name does not begin with.
        is_in_block = group.stack is not None and tensors[0].name.startswith(group.id)
        is_simple = has_one_stack and is_in_block and len(blocks) == len(tensors) > 1
        ending = tensors[0].name[len(group.id) + 1 :]
        layer = (ending.removesuffix(".weight") or name) if is_simple else name
        extent = wording.counted(len(tensors), "block" if len(blocks) == len(tensors) else "tensor")
        if is_simple:  # Otherwise its name holds the numbers.
            extent += f" ({wording.ranges(places[tensor.id].number or 0 for tensor in tensors)})"
        folded.append(
            Change(
                action=action,
                layer=layer,
                name=name,
                before=before,
                after=after,
                extent=extent if len(tensors) > 1 else "",
                tensors=len(tensors),
            )
        )
    return sorted(folded, key=lambda change: (wording.natural_key(change.layer), change.after))
