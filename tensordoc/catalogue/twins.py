"""Adapters from one trainer at one rank differ only in their metadata, so their table of tensors is parsed once."""

from typing import NamedTuple

from tensordoc.catalogue.analysis import TELLING_KEYS
from tensordoc.catalogue.digests import first_few
from tensordoc.catalogue.finds import Find
from tensordoc.catalogue.rows import ModelRow
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError
from tensordoc.formats import recognise
from tensordoc.loading.shards import shard_number
from tensordoc.model import File, MetadataEntry


class Glance(NamedTuple):
    """A header whose metadata alone has been parsed."""

    file: File
    metadata: tuple[MetadataEntry, ...]
    key: int  # Twins share it.


class Twin(NamedTuple):
    row: ModelRow
    checkpoint: Checkpoint  # with only the tensors that the first digest samples


class Twins:
    def __init__(self) -> None:
        self._known: dict[int, Twin] = {}

    def remember(self, glance: Glance, row: ModelRow, checkpoint: Checkpoint) -> None:
        if row.kind == "adapter" and row.status == "ok" and glance.metadata == checkpoint.metadata:
            self._known[glance.key] = Twin(row, checkpoint._replace(metadata=(), tensors=first_few(checkpoint)))

    def recall(self, glance: Glance) -> Twin | None:
        """An earlier twin's row, and a checkpoint of this file."""
        if glance.key not in self._known:
            return None
        row, earlier = self._known[glance.key]
        shift = glance.file.data_offset - earlier.files[0].data_offset
        tensors = tuple(tensor._replace(data_offset=tensor.data_offset + shift) for tensor in earlier.tensors)
        return Twin(row, earlier._replace(files=(glance.file,), metadata=glance.metadata, tensors=tensors))


def glance_at(find: Find) -> Glance | None:
    """None for anything unusual, which the whole reader then judges."""
    name = find.names[0]
    has_sidecars = any(other.endswith((".json", ".jinja")) for other in find.neighbours)
    if find.manifest or find.fault or find.names[1:] or has_sidecars or shard_number(name):
        return None
    try:
        source = find.open_folder().open(name)
        traits = recognise.format_of(source)
        skim = traits.skim(source) if traits and traits.skim else None
    except TensordocError:
        return None
    if skim is None:
        return None
    values = {entry.key: entry.value for entry in skim.metadata}
    return Glance(
        file=File(name=name, bytes=source.size, data_offset=skim.data_offset, source=source),
        metadata=skim.metadata,
        key=hash((skim.table, source.size - skim.data_offset, *map(values.get, TELLING_KEYS))),
    )
