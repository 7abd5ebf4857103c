"""One row for each model, under the name that people know it by."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tensordoc.analysis.identity.titles import GENERIC_FILE, INNER_FOLDER
from tensordoc.reading.formats.table import FORMATS
from tensordoc.reading.loading import distcp
from tensordoc.reading.loading.shards import shard_number
from tensordoc.reading.sources.base import without_shard_number
from tensordoc.verdicts.inventory.rows import ModelRow
from tensordoc.verdicts.inventory.scanning import Examined
from tensordoc.verdicts.inventory.stores import public_parts, shortest_distinct

_IN_THE_CACHE = r"models--([^/]+)/snapshots/([^/]+)/?(.*)"
_CACHED_BLOBS = r"models--([^/]+)/blobs$"
_DENOISERS = ("unet", "transformer", "prior", "decoder")


class ListedModel(NamedTuple):
    row: ModelRow
    parts: list[Examined]  # the components of a pipeline, the layers of an Ollama model, or just the one


def listed_models(examined: Sequence[Examined], budget: int | None) -> list[ListedModel]:
    wholes: dict[Hashable, list[Examined]] = defaultdict(list)
    for part in _without_modules(examined):
        wholes[part.candidate.manifest or part.candidate.pipeline or part.row.path].append(part)
    entries = [ListedModel(_joined(parts, budget), parts) for parts in wholes.values()]

    named = zip(entries, shortest_distinct(list(map(_names, entries))), strict=True)
    return [entry._replace(row=entry.row._replace(name=name)) for entry, name in named]


def _without_modules(examined: Sequence[Examined]) -> list[Examined]:
    """A file in a model's subfolder, such as 2_Dense/model.safetensors, was also found on its own."""
    modules = {
        os.path.realpath(os.path.join(part.candidate.folder, name))
        for part in examined
        for name in part.candidate.names[1:]
        if "/" in name
    }
    return [part for part in examined if not modules or os.path.realpath(part.row.path) not in modules]


def _names(entry: ListedModel) -> list[str]:
    """Returns the names that the row could have, shortest first."""
    candidate = entry.parts[0].candidate
    if candidate.manifest:
        return [candidate.manifest.name, candidate.location + candidate.manifest.name]
    folder = os.path.abspath(candidate.pipeline or candidate.folder).replace(os.sep, "/")
    is_the_folder = candidate.pipeline or distcp.is_slice(candidate.names[0])
    file = "" if is_the_folder else re.sub(r"\.index(?=.*\.json$)|\.json$", "", candidate.names[0])
    if shard_number(file):
        file = without_shard_number(file)
    if cached := re.search(_IN_THE_CACHE, f"{folder}/{file}"):
        repository, revision, inner = cached[1].replace("--", "/"), cached[2][:7], cached[3].rstrip("/")
        exact = f"{repository}@{revision}/{inner}".rstrip("/")
        cache = candidate.location.partition("models--")[0]
        return [repository, f"{repository}/{inner}".rstrip("/"), exact, cache + exact]
    if candidate.fault and (cached := re.search(_CACHED_BLOBS, folder)):  # An unfinished download has no name yet.
        repository = cached[1].replace("--", "/")
        return [repository, f"{repository}/blobs/{file}", entry.row.location]
    above, parent = ["", "", *public_parts(folder)][-2:]
    if re.fullmatch(INNER_FOLDER, parent):
        parent = f"{above}/{parent}"
    if not file:
        return [parent, entry.row.location or parent]
    names = [f"{parent}/{file}", entry.row.location]
    if re.fullmatch(GENERIC_FILE, file) and parent != "~":
        return [parent, *names]
    return [file, candidate.location + file if candidate.location.count("/") < 2 else names[0], *names]


def _joined(parts: list[Examined], budget: int | None) -> ModelRow:
    candidate = parts[0].candidate
    if not candidate.pipeline and (len(parts) == 1 or not candidate.manifest):
        return parts[0].row
    loaded = _one_of_each_component(parts) if candidate.pipeline else [part.row for part in parts]
    main = loaded[0]
    drafts = [part.row for part in parts if part.candidate.is_draft]
    counts = [row.parameters for row in loaded if row not in drafts]
    faults = [f"{_part_name(part)}: {part.row.message}" for part in parts if part.row.message]
    row = main._replace(
        blobs=tuple(dict.fromkeys(blob for part in parts for blob in part.row.blobs)),
        parameters=None if None in counts else sum(filter(None, counts)),
        weight_bytes=sum(row.weight_bytes for row in loaded),
        status="warning" if faults and main.status == "ok" else main.status,
        message=" ".join(faults) or None,
        is_damaged=any(part.row.is_damaged or part.row.status == "unreadable" for part in parts),
    )
    if budget:
        needs = [each.needed_bytes for each in loaded]
        least = sum(each.needed_bytes or each.weight_bytes for each in loaded)
        is_known = None not in needs
        row = row._replace(
            needed_bytes=least if is_known else None,
            fits=least <= budget if is_known or least > budget else None,
            cpu_moe_layers=main.cpu_moe_layers if len(loaded) == 1 else None,
        )
    if not candidate.pipeline:
        return row
    location = candidate.location.rstrip("/").rpartition("/")[0]
    return row._replace(path=candidate.pipeline, location=location, kind="pipeline")


def _part_name(part: Examined) -> str:
    if part.candidate.manifest:
        return part.candidate.names[0][:19]
    return f"{os.path.basename(part.candidate.folder)}/{part.candidate.names[0]}"


def _one_of_each_component(parts: list[Examined]) -> list[ModelRow]:
    """Returns a row for each component, with the denoiser first.

    A component may be there in several precisions and formats, and only one is loaded.
    """

    def preference(part: Examined) -> tuple[bool, bool, bool, int]:
        row = part.row
        is_preferred = row.format is not None and FORMATS[row.format].is_preferred
        is_denoiser = os.path.basename(part.candidate.folder) in _DENOISERS
        return (not is_denoiser, row.status != "ok", not is_preferred, row.weight_bytes)

    chosen: dict[str, ModelRow] = {}
    for part in sorted(parts, key=preference):
        chosen.setdefault(part.candidate.folder, part.row)
    return list(chosen.values())
