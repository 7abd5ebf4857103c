"""The simplest shape that a section can have."""

from collections.abc import Mapping
from typing import NamedTuple


class Fact(NamedTuple):
    name: str
    value: str


def facts(values: Mapping[str, object]) -> list[Fact]:
    """A Fact for each value that is known."""
    return [Fact(name, str(value)) for name, value in values.items() if value is not None and value != ""]
