"""Adapters from one trainer at one rank differ only in their metadata, so their table of tensors is parsed once."""

from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats import recognise
from tensordoc.reading.formats.skim import Skim
from tensordoc.reading.loading.shards import shard_number
from tensordoc.reading.sources.base import Source
from tensordoc.reading.stored import File
from tensordoc.verdicts.inventory.candidates import Candidate
from tensordoc.verdicts.inventory.digests import first_few
from tensordoc.verdicts.inventory.row_maker import IDENTIFYING_KEYS, RowMaker
from tensordoc.verdicts.inventory.rows import ModelRow


class HeaderCache:
    def __init__(self, row_maker: RowMaker) -> None:
        self._row_maker = row_maker
        self._known: dict[int, tuple[ModelRow, Checkpoint]] = {}

    def read(self, candidate: Candidate) -> tuple[ModelRow, Checkpoint]:
        """A checkpoint that comes from the cache has only the tensors that `first_digest` samples."""
        source = candidate.open_folder().open(candidate.names[0]) if _stands_alone(candidate) else None
        traits = source and recognise.format_of(source)
        if not (source and traits and traits.skim and (skim := traits.skim(source))):
            checkpoint = candidate.load()
            return self._row_maker.row_of(checkpoint), checkpoint

        values = {entry.key: entry.value for entry in skim.metadata}
        key = hash((skim.table, source.size - skim.data_offset, *map(values.get, IDENTIFYING_KEYS)))
        if key in self._known:
            row, earlier = self._known[key]
            checkpoint = _moved_to(earlier, candidate.names[0], source, skim)
            return self._row_maker.with_own_metadata(row, checkpoint), checkpoint
        checkpoint = candidate.load()
        row = self._row_maker.row_of(checkpoint)
        if row.kind == "adapter" and row.status == "ok" and skim.metadata == checkpoint.metadata:
            self._known[key] = row, checkpoint._replace(metadata=(), tensors=first_few(checkpoint))
        return row, checkpoint


def _stands_alone(candidate: Candidate) -> bool:
    """It is one file, and no other bears on what it is."""
    has_configs = any(other.endswith((".json", ".jinja")) for other in candidate.neighbours)
    has_shards = len(candidate.names) > 1 or shard_number(candidate.names[0])
    return not (candidate.manifest or candidate.fault or has_configs or has_shards)


def _moved_to(earlier: Checkpoint, name: str, source: Source, skim: Skim) -> Checkpoint:
    """The same tensors, in another file with other metadata."""
    file = File(name=name, bytes=source.size, data_offset=skim.data_offset, source=source)
    shift = file.data_offset - earlier.files[0].data_offset
    tensors = tuple(tensor._replace(data_offset=tensor.data_offset + shift) for tensor in earlier.tensors)
    return earlier._replace(files=(file,), metadata=skim.metadata, tensors=tensors)
