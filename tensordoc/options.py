"""The choices that shape a report."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Literal, NamedTuple, get_args

from tensordoc.errors import TensordocError
from tensordoc.reading.formats.ggml_types import CACHE_TYPES

Detail = Literal["summary", "folded", "full"]
GroupBy = Literal["block", "module"]
# It takes the bytes about to be read and whether they are remote, and returns what to call for each chunk.
Meter = Callable[[int, bool], Callable[[int], object]]

GITHUB_README_BYTES = 512_000
_LONGEST_CONTEXT = 2**32


class Options(NamedTuple):
    detail: Detail | None = None
    group_by: GroupBy = "block"
    match: Sequence[str] = ()
    context: int | None = None
    cache_type: str = "f16"
    budget: int | None = None  # bytes
    stats: bool = False
    hash: bool = False
    offsets: bool = False
    title: str | None = None
    redact: bool = True
    title_from_folder: bool = True
    prompt_format: bool = False
    room: int = GITHUB_README_BYTES  # for this model's Markdown, when the detail is left to us
    meter: Meter | None = None
    suggests_flags: bool = True  # False on the static site, whose readers have no command to run

    def check(self) -> None:
        choices = {
            "detail": (None, *get_args(Detail)),
            "group_by": get_args(GroupBy),
            "cache_type": tuple(CACHE_TYPES),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise TensordocError(f"{name} must be one of {', '.join(filter(None, allowed))}.")
        is_number = isinstance(self.context, Real)
        if self.context is not None and not (is_number and 0 < self.context <= _LONGEST_CONTEXT):
            raise TensordocError(f"the context must be from 1 to {_LONGEST_CONTEXT:,} tokens.")
