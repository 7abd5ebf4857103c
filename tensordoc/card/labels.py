"""What a file's name says: which model it holds, and in which quantisation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.formats.table import without_extension
from tensordoc.identity import naming
from tensordoc.sources.base import without_shard_number

# What publishers write beside a label for a recipe of their own, or for an importance matrix.
_MARK = r"(?:UD|i1|imat|imatrix|static|pure)"


class FileName(NamedTuple):
    model: str  # what stands before the label; the whole name if it has none
    label: str | None  # with its marks: UD-Q3_K_XL


def read_file_name(checkpoint: Checkpoint) -> FileName:
    stem = naming.file_stem(checkpoint).rpartition("/")[2]
    bare = naming.file_label(checkpoint)
    if not bare or not (parts := re.fullmatch(rf"(.*){bare}(.*)", stem, re.IGNORECASE | re.DOTALL)):
        return FileName(model=stem, label=bare)
    before = re.search(rf"(?i)(?:(?<![a-z0-9]){_MARK}[-._])*\Z", parts[1])
    after = re.match(rf"(?i)(?:[-._]{_MARK}(?![a-z0-9]))*", parts[2])
    prefix, suffix = before[0] if before else "", after[0] if after else ""
    return FileName(model=parts[1].removesuffix(prefix).rstrip("-._ "), label=f"{prefix}{bare}{suffix}")


def told_apart(labels: Sequence[str], paths: Sequence[str]) -> list[str]:
    """A label that several files have gains the words of each one's path that they do not all share."""
    stems = [without_shard_number(without_extension(path)) for path in paths]
    words = [re.findall(r"[^-./ ()]+", stem) for stem in stems]
    shared: dict[str, set[str]] = {}
    for label, own in zip(labels, words, strict=True):
        folded = set(map(str.casefold, own))
        shared[label] = shared.get(label, folded) & folded
    distinct = []
    for label, own in zip(labels, words, strict=True):
        telling = [word for word in dict.fromkeys(own) if word.casefold() not in shared[label]]
        distinct.append(f"{label} ({' '.join(telling)})" if telling else label)
    return distinct
