"""What the zip and legacy layouts both come down to."""

from typing import Any, NamedTuple

from tensordoc.model import Finding


class Stored(NamedTuple):
    """This says where a storage lies in the file."""

    start: int
    bytes: int
    is_compressed: bool = False


class Unpickled(NamedTuple):
    root: Any  # what was saved
    storages: dict[str, Stored] | None  # by key; None if the file ends before it says where they are
    is_big_endian: bool = False
    warnings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
