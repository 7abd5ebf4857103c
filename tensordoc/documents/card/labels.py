"""Telling apart the files that have one label."""

import re
from collections.abc import Sequence

from tensordoc.reading.formats.table import without_extension
from tensordoc.reading.sources.base import without_shard_number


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
