"""How the tables of suffixes are written."""

from collections.abc import Mapping
from typing import NamedTuple


class Suffix(NamedTuple):
    part: str  # one name for what libraries spell in several ways
    label: str


Suffixes = Mapping[str, Suffix]  # by spelling


def spelled_as(part: str, label: str, *spellings: str) -> dict[str, Suffix]:
    return dict.fromkeys(spellings or (part,), Suffix(part, label))


def labelled(**labels: str) -> dict[str, Suffix]:
    return {spelling: Suffix(spelling, label) for spelling, label in labels.items()}
