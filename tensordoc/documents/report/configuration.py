"""The files beside the weights that say how to build and prompt the model."""

from typing import NamedTuple

from tensordoc.documents.report.metadata import LongValue, json_details
from tensordoc.reading.checkpoint import Checkpoint

_LONGEST = 64_000  # characters of one config
_MOST_ITEMS = 200  # of a list or an object, such as a classifier's thousand labels


class Sidecar(NamedTuple):
    name: str
    details: LongValue

    @property
    def markdown_bytes(self) -> int:
        return 200 + len(self.details.text.encode("utf-8", "replace"))


def sidecars(checkpoint: Checkpoint) -> list[Sidecar]:
    """A chat template in the metadata is shown there."""
    found = [
        Sidecar(name, json_details(dict(config), _LONGEST, _MOST_ITEMS))
        for name, config in checkpoint.configs.items()
    ]
    for place, template in checkpoint.chat_templates.items():
        if all(entry.key != place for entry in checkpoint.metadata):
            found.append(Sidecar(place, LongValue(template, "jinja")))
    return found
