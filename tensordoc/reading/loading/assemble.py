"""Joining the headers of a model's files into one Checkpoint."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tensordoc import limits, wording
from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.header import Header
from tensordoc.reading.formats.table import FORMATS, Format
from tensordoc.reading.loading.configs import Configs
from tensordoc.reading.loading.external import open_data
from tensordoc.reading.loading.parsed_files import Failures, ParsedFiles, stop_if_server_failed
from tensordoc.reading.loading.shards import ShardSet
from tensordoc.reading.sources.base import Folder
from tensordoc.reading.stored import File

_PARTIAL = "The totals are partial."


def assemble(files: ParsedFiles, shards: ShardSet, path: str) -> Checkpoint:
    files.prefetch(shards.names)
    parts, headers, failures = _readable_parts(files, shards)
    warnings = _lacking_shards(files.folder, shards, headers, failures)
    partial = bool(warnings) or _is_joined(headers[0]) or any(header.partial for header in headers)
    warnings += shards.warnings
    for part, header in zip(parts, headers, strict=True):
        where = f"{part.name}: " if len(shards.names) > 1 else ""
        warnings += [warning._replace(message=where + warning.message) for warning in header.warnings]

    first = headers[0]
    traits = FORMATS[first.format]
    limits.TENSORS.check(sum(len(header.tensors) for header in headers))
    tensors = list(headers[0].tensors)
    for position, header in enumerate(headers[1:], 1):
        tensors += [
            tensor._replace(id=tensor_id, file=position)
            for tensor_id, tensor in enumerate(header.tensors, len(tensors))
        ]
    metadata = _merge_metadata(headers, warnings)
    parts = _with_own_metadata(parts, headers, metadata)
    warnings += _disagreements(traits, shards, parts, tensors, metadata, partial)
    for position, name in _rename_repeats([tensor.name for tensor in tensors], "tensor", warnings):
        tensors[position] = tensors[position]._replace(name=name)

    if first.data_files:
        data_files, faults = open_data(files.folder, parts[0].name, first)
        parts += data_files
        warnings += faults
    configs = Configs(files.folder)
    if traits.uses_configs:
        configs.read_for(shards.index_name or parts[0].name, shards.names, traits)
    return Checkpoint(
        path=path,
        format=first.format,
        files=tuple(parts),
        metadata=tuple(metadata),
        tensors=tuple(tensors),
        warnings=(*warnings, *configs.warnings),
        notes=(*dict.fromkeys(note for header in headers for note in header.notes), *configs.notes),
        version=first.version,
        endian=first.endian,
        alignment=first.alignment,
        partial=partial,
        unread=(*failures.broken(), *shards.unread, *configs.unread),
        repository=files.folder.repository,
        imports=tuple(sorted({each for header in headers for each in header.imports})),
        graph=first.graph,
        computation=first.computation,
        **configs.by_field,
    )


def _is_joined(header: Header) -> bool:
    return any(warning.code == "joined_files" for warning in header.warnings)


def _readable_parts(files: ParsedFiles, shards: ShardSet) -> tuple[list[File], list[Header], Failures]:
    parts: list[File] = []
    headers: list[Header] = []
    failures = Failures()
    for name in shards.names:
        outcome = files.get(name)
        if isinstance(outcome, TensordocError):
            stop_if_server_failed(files.folder, name, outcome)
            failures[name] = outcome
        elif not isinstance(header := outcome.content, Header) or (headers and header.format != headers[0].format):
            failures[name] = TensordocError("it is not in the format of the other shards. Download it again.")
        elif header.data_files and len(shards.names) > 1:
            failures[name] = TensordocError("a shard cannot keep its weights in other files. Rename it.")
        else:
            source = outcome.source
            parts.append(File(name=name, bytes=source.size, data_offset=header.data_offset, source=source))
            headers.append(header)
    return parts, headers, failures


def _lacking_shards(folder: Folder, shards: ShardSet, headers: list[Header], failures: Failures) -> list[Finding]:
    """Warns of the shards that are lacking, and raises an error if no shard could be read."""
    absent, broken, remedies = failures.absent(), failures.broken(), folder.remedies
    if not headers:
        if broken:
            raise TensordocError(f"none of its shards can be read. {broken[0]}: {failures[broken[0]]}")
        raise MissingFileError(f"all of its shards are missing ({wording.some(absent)}). {remedies['all_shards']}")
    messages = []
    if absent:
        messages.append(
            f"Missing {len(absent)} of {len(shards.names)} shards: {wording.some(absent)}. "
            f"{_PARTIAL} {remedies['some_shards']}"
        )
    if broken:
        messages.append(f"Cannot read {wording.some(broken)}: {failures[broken[0]]} {_PARTIAL}")
    if shards.unnamed and not _is_joined(headers[0]):
        count = shards.unnamed + 1
        first_name = FORMATS[headers[0].format].shard_pattern.format(name="NAME", number=1, count=count)
        messages.append(
            f"This is one of {count} shards, and its name does not lead to the others. {_PARTIAL} "
            f"Name them {first_name} and so on."
        )
    return [Finding("missing_shard", message) for message in messages]


def _merge_metadata(headers: Sequence[Header], warnings: list[Finding]) -> list[MetadataEntry]:
    """Shards repeat keys on purpose, so a later shard adds only the keys that are new."""
    merged: dict[str, MetadataEntry] = {}
    for header in headers:
        renamed = dict(_rename_repeats([entry.key for entry in header.metadata], "key", warnings))
        for position, entry in enumerate(header.metadata):
            if position in renamed:
                entry = entry._replace(key=renamed[position])
            merged.setdefault(entry.key, entry)
    limits.METADATA_KEYS.check(len(merged))
    return list(merged.values())


def _with_own_metadata(parts: list[File], headers: list[Header], merged: list[MetadataEntry]) -> list[File]:
    """Ollama, for one, says in each shard how that shard is quantised."""
    values = {entry.key: entry.value for entry in merged}
    return parts[:1] + [
        part._replace(own_metadata=tuple(entry for entry in header.metadata if entry.value != values[entry.key]))
        for part, header in zip(parts[1:], headers[1:], strict=True)
    ]


def _rename_repeats(names: list[str], noun: str, warnings: list[Finding]) -> list[tuple[int, str]]:
    """Returns new names for the repeats, by position, so that nothing is lost where names are keys."""
    taken = set(names)
    if len(taken) == len(names):
        return []
    uses: Counter[str] = Counter()
    renamed = []
    for position, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            while (new_name := f"{name} (duplicate {uses[name] - 1})") in taken:
                uses[name] += 1
            renamed.append((position, new_name))
    repeated = wording.some([name for name, count in uses.items() if count > 1])
    message = (
        f"Duplicate {noun}: {repeated}. Every copy is listed, but loaders keep one or refuse the file. "
        "Write it again with each name once."
    )
    warnings.append(Finding(f"duplicate_{noun}", message))
    return renamed


def _disagreements(
    traits: Format,
    shards: ShardSet,
    parts: list[File],
    tensors: list[Tensor],
    metadata: list[MetadataEntry],
    partial: bool,
) -> Iterator[Finding]:
    """Warns where the shards are not what their index, or their own metadata, says they are."""
    faults = []
    if shards.listing:
        faults = _wrongly_listed(shards.listing.files, parts, tensors)
        # Writers differ on whether headers count.
        totals = (sum(tensor.bytes for tensor in tensors), sum(part.bytes for part in parts))
        declared = shards.listing.total_bytes
        if declared and not partial and not faults and not 0.99 * min(totals) <= declared <= 1.01 * max(totals):
            faults.append(f"gives a total_size of {declared:,} bytes where the tensors have {totals[0]:,}")
    elif len(parts) > 1 and not partial:
        declared = next((entry.value for entry in metadata if entry.key == traits.tensor_count_key), None)
        if type(declared) is int and declared != len(tensors):
            faults.append(f"is {declared:,} where the shards hold {len(tensors):,} tensors")
    if faults:
        yield Finding(
            "index_mismatch",
            f"{shards.index_name or traits.tensor_count_key} disagrees with the shards: it {'; it '.join(faults)}. "
            "They may come from different revisions: download them together.",
        )


def _wrongly_listed(listed: dict[str, str], parts: list[File], tensors: list[Tensor]) -> list[str]:
    found = {tensor.name: parts[tensor.file].name for tensor in tensors}
    if found == listed:
        return []
    present = {part.name for part in parts}
    lacking = [name for name, file in listed.items() if name not in found and file in present]
    unlisted = [name for name in found if name not in listed]
    moved = [name for name, file in found.items() if listed.get(name, file) != file]
    cases = {
        "lists {}, which no shard holds": lacking,
        "leaves out {}": unlisted,
        "puts {} in the wrong shard": moved,
    }
    return [fault.format(wording.some(names)) for fault, names in cases.items() if names]
