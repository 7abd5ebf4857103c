"""What a model's quantisation is called, in every output, and whether its tensors agree."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.identity.naming import file_stem
from tensordoc.analysis.sizes.totals import Share, Totals
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.ggml_types import GGML_TYPES_BY_NAME, RECIPES, GgmlType
from tensordoc.reading.formats.plain_types import PLAIN_FLOATS

# What publishers write beside a label for a recipe of their own, or for an importance matrix.
_MARK = r"(?:UD|i1|imat|imatrix|static|pure)"
_LABEL_IN_FILE_NAME = re.compile(
    r"(?<![A-Z0-9])(?:[IT]?Q\d(?:_[A-Z0-9]{1,3}(?![A-Z0-9]))+|B?F16|F32|MXFP4(?:_MOE)?|NVFP4)"
)
_GUESSED_FLAG = 1024
# Recipes whose main type is not the start of their name.
_MAIN_TYPES = {"IQ2_S": "IQ2_XS", "IQ2_M": "IQ2_S", "IQ3_XS": "IQ3_S", "IQ3_M": "IQ3_S"}
_NOTICEABLE_PERCENT = 20


class Quantisation(NamedTuple):
    name: str | None  # Q3_K_XL; GPTQ; BF16; mixed, 60% BF16
    label: str | None  # the name, with the marks that the file's name gives it: UD-Q3_K_XL
    is_mixed: bool = False  # No recipe, scheme or single type stands for the whole.
    is_plain: bool = False  # Every weight is an ordinary float, so nothing is quantised.


class FileName(NamedTuple):
    model: str  # what stands before the label; the whole name if it has none
    label: str | None  # with its marks: UD-Q3_K_XL


def read_file_name(checkpoint: Checkpoint) -> FileName:
    stem = file_stem(checkpoint).rpartition("/")[2]
    bare = file_label(checkpoint)
    if not bare or not (parts := re.fullmatch(rf"(.*){bare}(.*)", stem, re.IGNORECASE | re.DOTALL)):
        return FileName(model=stem, label=bare)
    before = re.search(rf"(?i)(?:(?<![a-z0-9]){_MARK}[-._])*\Z", parts[1])
    after = re.match(rf"(?i)(?:[-._]{_MARK}(?![a-z0-9]))*", parts[2])
    prefix, suffix = before[0] if before else "", after[0] if after else ""
    return FileName(model=parts[1].removesuffix(prefix).rstrip("-._ "), label=f"{prefix}{bare}{suffix}")


def recipe(checkpoint: Checkpoint) -> str | None:
    file_type = checkpoint.values.get("general.file_type")
    return (
        RECIPES.get(file_type & ~_GUESSED_FLAG) if type(file_type) is int and file_type != _GUESSED_FLAG else None
    )


def file_label(checkpoint: Checkpoint) -> str | None:
    """Returns the quantisation in a GGUF file's name. Some, like Q4_K_XL, exist nowhere else."""
    labels = _LABEL_IN_FILE_NAME.findall(file_stem(checkpoint).rpartition("/")[2].upper())
    return str(labels[-1]) if labels and checkpoint.traits.has_ggml_types else None


def quantisation_of(checkpoint: Checkpoint, scheme: str | None, types: Sequence[Share]) -> Quantisation:
    held = {row.name for row in types if row.weights}
    is_plain = not scheme and held <= PLAIN_FLOATS
    named, declared = file_label(checkpoint), recipe(checkpoint)
    if named and _is_believable(named, declared, held):
        return Quantisation(named, read_file_name(checkpoint).label, is_plain=is_plain)
    name = declared or scheme
    if not name and types and (types[0].percent >= 99 or len(types) == 1):
        name = types[0].name
    if name or not types:
        return Quantisation(name, name, is_plain=is_plain)
    mix = f"mixed, {types[0].percent:.0f}% {types[0].name}"
    return Quantisation(mix, mix, is_mixed=True, is_plain=is_plain)


def _is_believable(named: str, declared: str | None, held: set[str]) -> bool:
    """Tells whether the label in a file's name agrees with its metadata or, failing that, with its types."""
    if not declared:
        return named in held if named in PLAIN_FLOATS else not held <= PLAIN_FLOATS
    if named in RECIPES.values():
        return main_type(named) == main_type(declared)
    # GGUF has no number for a publisher's own label, such as Q8_K_XL, so the file declares one as wide: Q8_0.
    return re.findall(r"Q\d", named) == re.findall(r"Q\d", declared)


def label_notes(
    checkpoint: Checkpoint, own: Quantisation, types: Sequence[Share], totals: Totals
) -> Iterator[Finding]:
    if not totals.parameters or totals.partial:
        return
    declared, named = recipe(checkpoint), file_label(checkpoint)
    claimed = declared or named
    if claimed and (expected := main_type(claimed)) and expected != types[0].name:
        share = next((row.percent for row in types if row.name == expected), 0.0)
        is_for_experts = claimed.endswith("_MOE") and share
        if not is_for_experts:
            label = own.label if own.name == named else claimed
            amount = f"only {share:.1f}%" if share else "none"
            largest = f"the largest share, {types[0].percent:.1f}%, is {types[0].name}"
            cause = why_wider(checkpoint, GGML_TYPES_BY_NAME[expected]) or largest
            message = f"The label is {label}, but {amount} of the weights are {expected}: {cause}."
            yield Finding("label_mismatch", message)
    if declared and named and own.name != named:
        yield Finding("label_mismatch", f"The file's name says {named}, but its metadata says {declared}.")


def why_wider(checkpoint: Checkpoint, expected: GgmlType) -> str:
    """Returns a clause that explains it, if row lengths kept a noticeable share of the weights from this type."""
    weights: Counter[int] = Counter()
    for tensor in checkpoint.tensors if expected.block else ():
        if len(tensor.shape) > 1 and tensor.shape[0] % expected.block:
            weights[tensor.shape[0]] += tensor.elements
    percent = wording.percent_of(weights.total(), sum(tensor.elements for tensor in checkpoint.tensors))
    if percent < _NOTICEABLE_PERCENT:
        return ""
    lengths = wording.some([f"{length:,}" for length, _ in weights.most_common()])
    return (
        f"{percent:.0f}% of the weights are in rows of {lengths}, and such quants need rows that are a multiple "
        f"of {expected.block}, so those weights fall back to wider types"
    )


def main_type(label: str) -> str | None:
    starts = [name for name in GGML_TYPES_BY_NAME if label.startswith(name)]
    return _MAIN_TYPES.get(label) or max(starts, key=len, default=None)
