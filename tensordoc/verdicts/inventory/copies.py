"""Which rows hold the same content, as links to one file or as copies. Only hashes prove a copy."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from tensordoc.errors import TensordocError
from tensordoc.reading.sources.base import Range
from tensordoc.verdicts.inventory.candidates import Candidate
from tensordoc.verdicts.inventory.config_digests import ConfigDigests
from tensordoc.verdicts.inventory.row_names import ListedModel
from tensordoc.verdicts.inventory.rows import Blob, ModelRow
from tensordoc.verdicts.inventory.scanning import Examined
from tensordoc.verdicts.inventory.workers import Progress, in_parallel
from tensordoc.weights.samples import sample_digest, sample_ranges

_BATCH = 32  # files that share one parse of their header


def mark_copies(entries: Sequence[ListedModel], workers: int, progress: Progress | None) -> list[ModelRow]:
    unhashed = [part for entry in entries for part in entry.parts if not part.row.files]
    samples = _samples(unhashed, workers, progress)

    def content(part: Examined) -> Hashable:
        if part.row.hashes and part.row.bytes:  # Empty files are all alike, and copies of nothing.
            return part.row.hashes
        sample = samples.get(part.row.blobs)
        return (part.digest, sample) if sample else part.row.blobs or part.candidate

    contents = [tuple(map(content, entry.parts)) for entry in entries]
    uses, digests = Counter(contents), ConfigDigests()
    rows = []
    by_blobs: dict[tuple[Blob, ...], tuple[ModelRow, Hashable]] = {}
    by_weights: dict[Hashable, dict[Hashable, ModelRow]] = defaultdict(dict)  # and then by configs
    counted: set[Blob] = set()
    for (row, parts), weights in zip(entries, contents, strict=True):
        configs = digests.of(parts[0].candidate) if uses[weights] > 1 else None
        alike = by_weights[weights]
        twin = alike.setdefault(configs, row)
        first = next(iter(alike.values()))
        target, target_configs = by_blobs.setdefault(row.blobs, (row, configs))
        if first is not row:
            own_bytes = sum(blob.bytes for blob in set(row.blobs) - counted)
            if target is not row:
                row = _marked(row, target, own_bytes, has_other_configs=configs != target_configs)
            else:
                row = _marked(row, first if twin is row else twin, own_bytes, has_other_configs=twin is row)
        counted.update(row.blobs)
        rows.append(row)
    return rows


def _marked(row: ModelRow, original: ModelRow, own_bytes: int, has_other_configs: bool) -> ModelRow:
    """Marks a row as a copy. A copy with other configs is another model, so its space is not said to be wasted."""
    if has_other_configs:
        row = row._replace(same_weights_as=original.name)
        if own_bytes:
            return row
    return row._replace(
        same_as=original.path, same_as_name=original.name, is_linked=not own_bytes, copied_bytes=own_bytes
    )


def _samples(parts: list[Examined], workers: int, progress: Progress | None) -> dict[tuple[Blob, ...], bytes]:
    """Every tensor is sampled only in files that agree so far, and only once in files that are linked."""
    alike: dict[bytes, dict[tuple[Blob, ...], Examined]] = defaultdict(dict)
    for part in parts:
        if part.digest:
            alike[part.digest].setdefault(part.row.blobs, part)
    groups = [list(group.values()) for group in alike.values() if len(group) > 1]
    batches = [group[start : start + _BATCH] for group in groups for start in range(0, len(group), _BATCH)]
    jobs = [[part.candidate for part in batch] for batch in batches]
    is_worth_processes = sum(map(len, jobs)) > _BATCH
    digests = in_parallel(_sample_all, jobs, workers if is_worth_processes else 1, progress, "Comparing")
    return {
        part.row.blobs: digest
        for batch, found in zip(batches, digests, strict=True)
        for part, digest in zip(batch, found, strict=True)
    }


def _sample_all(candidates: list[Candidate]) -> list[bytes]:
    """The candidates have the same headers, so their tensors lie in the same places."""
    try:
        checkpoint = candidates[0].load()
    except TensordocError:
        return [b""] * len(candidates)
    by_file = defaultdict(list)
    for tensor in checkpoint.tensors:
        by_file[tensor.file].append(tensor)
    ranges = [sample_ranges(by_file[position]) for position in range(len(checkpoint.files))]
    return [_sample(candidate, ranges) for candidate in candidates]


def _sample(candidate: Candidate, ranges_by_file: list[list[Range]]) -> bytes:
    """Returns no bytes where a file has gone or cannot be read."""
    try:
        is_one_file = len(candidate.names) == len(ranges_by_file) == 1
        names = list(candidate.names) if is_one_file else [file.name for file in candidate.load().files]
        sources = map(candidate.open_folder().open, names)
        return b"".join(map(sample_digest, sources, ranges_by_file))
    except TensordocError:
        return b""
