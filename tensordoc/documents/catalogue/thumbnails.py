"""The pictures that adapters carry in their metadata."""

import contextlib
from collections.abc import Sequence

from tensordoc.analysis.metadata.training import describe_about
from tensordoc.errors import TensordocError
from tensordoc.verdicts.inventory.row_names import ListedModel

_THUMBNAIL_BUDGET = 8 * 2**20  # characters, for the whole page


def read_thumbnails(entries: Sequence[ListedModel]) -> dict[str, str]:
    """By the row's path: the smallest, as many as the budget allows.

    Their files are read a second time, because keeping every picture from the first would fill the memory.
    """
    pictures, room = {}, _THUMBNAIL_BUDGET
    for entry in sorted(entries, key=lambda entry: entry.row.thumbnail_length):
        if 0 < entry.row.thumbnail_length <= room:
            with contextlib.suppress(TensordocError):
                if about := describe_about(entry.parts[0].candidate.load()):
                    pictures[entry.row.path] = about.thumbnail
                    room -= len(about.thumbnail)
    return pictures
