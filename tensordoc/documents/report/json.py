"""The parts of a report as JSON, which is a superset of `gguf-dump --json`."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from tensordoc.analysis.adapters.adapter import Adapter
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.towers import Tower
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.training import Training
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.groups import Structure, module_path
from tensordoc.documents.report import trainable_rows
from tensordoc.documents.report.container import FileContainer
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import read_array
from tensordoc.reading.stored import Array
from tensordoc.verdicts.examination import Examination
from tensordoc.verdicts.memory.estimate import Memory
from tensordoc.weights.stats import Stats
from tensordoc.wording import percent_of

if TYPE_CHECKING:
    from tensordoc.verdicts.strength import MeasuredUpdate, Strength
    from tensordoc.weights.statistics import Measurements

SCHEMA = 1
_NO_MODULE = "(no module)"


def dumps(document: dict[str, Any]) -> str:
    """Writes one line, in ASCII, so that no character of a file reaches a terminal raw."""
    return json.dumps(document, allow_nan=False, check_circular=False).replace("\x7f", "\\u007f") + "\n"


def plain(value: Any) -> Any:
    """Turns records into objects, and NaN and infinity into strings, since JSON has no word for them."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def of_analysis(analysis: Analysis) -> dict[str, Any]:
    """Returns the keys that no option changes."""
    checkpoint = analysis.checkpoint
    return {
        "kind": analysis.kind,
        "task": analysis.task,
        "labels": analysis.purpose and analysis.purpose.classes.labels,
        "architecture": analysis.settings.architecture or None,
        "family": plain(analysis.family),
        "quantisation": analysis.quantisation.name,
        "hyperparameters": plain(analysis.design.main.hyperparameters),
        "towers": [_tower(tower) for tower in analysis.design.towers],
        "totals": plain(analysis.totals),
        "trainable": analysis.trainable and trainable_rows.as_json(analysis.trainable),
        "types": plain(analysis.types),
        "roles": plain(analysis.roles),
        "components": plain(analysis.components),
        "config": plain(checkpoint.configs.get("config.json")),
        "adapter_config": plain((checkpoint.attached or checkpoint).configs.get("adapter_config.json")),
        "progress": plain(checkpoint.progress),
        "chat_templates": checkpoint.chat_templates,
    }


def of_files(model: Examination) -> list[dict[str, Any]]:
    return [
        {"name": file.name, "bytes": file.bytes, "data_offset": file.data_offset, "sha256": found and found.sha256}
        for file, found in zip_longest(model.checkpoint.files, model.hashes)
    ]


def _tower(tower: Tower) -> dict[str, Any]:
    return {
        "role": tower.role,
        "title": tower.title,
        "model_type": tower.model_type,
        "hyperparameters": plain(tower.hyperparameters),
    }


def of_container(container: FileContainer) -> dict[str, Any]:
    keys: dict[str, Any] = plain(container)
    if container.graph:
        del keys["graph"]["node_remarks"]  # They are only a sample, kept to look for private paths.
    return keys


def of_memory(memory: Memory) -> dict[str, Any]:
    return {
        **plain(memory.chosen),
        "cache_type": memory.cache_type,
        "upper_bound": memory.upper_bound,
        "accuracy": memory.accuracy,
        "partial": memory.partial,
    }


def of_metadata(checkpoint: Checkpoint, arrays: bool, redact: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    pseudo_keys = checkpoint.traits.pseudo_keys(
        checkpoint.version, len(checkpoint.tensors), len(checkpoint.metadata)
    )
    for index, stored in enumerate([*pseudo_keys, *checkpoint.metadata]):
        key, value = stored.key, stored.value
        entry: dict[str, Any] = {"index": index, "type": stored.type, "offset": stored.offset}
        if not isinstance(value, Array):
            entry["value"] = plain(value)
        else:
            entry |= {"array_types": list(value.item_types) if value.length else [], "length": value.length}
            if arrays:
                rows = read_array(value)
                rows = redact_value(key, rows) if redact else rows
                entry["value"] = rows if value.item_types == ("STRING",) else plain(list(_flattened(rows)))
                if value.item_types[0] == "ARRAY":  # gguf-dump flattens them, and `value` must match it.
                    entry["nested_value"] = plain(rows)
        yield key, entry


def _flattened(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if isinstance(item, list) else (item,)


def of_tensors(
    analysis: Analysis,
    selected: Structure,
    by_module: bool,
    measured: "Measurements | None",
    nodes: Mapping[int, str],
) -> tuple[list[dict[str, Any]], dict[str, dict[str, Any]]]:
    """Returns the groups, and the tensors by name."""
    files = [file.name for file in analysis.checkpoint.files]
    groups: dict[str, dict[str, Any]] = {}
    entries: dict[int, dict[str, Any]] = {}
    for group in selected.groups:
        for (tensor, name), ending in zip(group.members(), group.endings, strict=True):
            group_id = (module_path(tensor, ending, name) or _NO_MODULE) if by_module else group.id
            if group_id not in groups:
                title = "No module" if group_id == _NO_MODULE else group.label_of(english(name.terms))
                place = (
                    {"title": title, "stack": None, "index": None}
                    if by_module
                    else {"title": group.title, "stack": group.stack, "index": group.number}
                )
                groups[group_id] = {"id": group_id, **place, "component": group.component.title, "elements": 0}
            groups[group_id]["elements"] += tensor.elements
            entries[tensor.id] = {
                "index": tensor.id,
                "label": group.label_of(name.label()),
                "group": group_id,
                "role": name.role,
                "layer": name.layer,
                "node": nodes.get(tensor.id),
                "type": tensor.type,
                "shape": list(tensor.shape),
                "elements": tensor.elements,
                "bytes": tensor.bytes,
                "file": files[tensor.file],
                "data_offset": tensor.data_offset,
                "offset": tensor.entry_offset,
            }
    for details in groups.values():
        details["percent"] = percent_of(details["elements"], analysis.totals.elements)
    for tensor_id, extras in _extras(analysis, measured).items():
        entries.get(tensor_id, {}).update(extras)
    ordered = sorted(groups.values(), key=lambda details: details["id"] == _NO_MODULE)
    return ordered, {tensor.name: entries[tensor.id] for tensor in selected.tensors}


def _extras(analysis: Analysis, measured: "Measurements | None") -> dict[int, dict[str, Any]]:
    """Returns the keys that only some tensors have."""
    extras: dict[int, dict[str, Any]] = defaultdict(dict)
    for tensor_id, values in analysis.tiny_values.items():
        extras[tensor_id]["values"] = plain(values)
    for tensor_id, parameters in analysis.packing.parameters.items():
        extras[tensor_id]["parameters"] = parameters
    if not analysis.checkpoint.traits.is_file:
        for tensor in analysis.checkpoint.tensors:
            details = tensor.details
            extras[tensor.id] |= {
                "data_offset": None,
                "trainable": details.is_trainable,
                "buffer": bool(details.buffer) if details.buffer or details.is_trainable is not None else None,
                "tied_to": details.tied_to or None,
            }
    if measured:
        for tensor_id, stats in measured.stats.items():
            extras[tensor_id]["stats"] = _stats(stats)
        for tensor_id, reason in measured.not_read.items():
            extras[tensor_id] |= {"stats": None, "not_read": reason}
    return extras


def _stats(stats: Stats) -> dict[str, Any]:
    figures = {key: plain(getattr(stats, key)) if stats.finite else None for key in ("min", "max", "mean", "std")}
    return {**figures, "nan": stats.nan, "inf": stats.inf, "zeros": stats.zeros}


def of_training(training: Training) -> dict[str, Any]:
    facts = [{"name": fact.name, "value": fact.value} for fact in training.facts]
    return {**plain(training), "facts": facts}


def of_adapter(adapter: Adapter, model: Examination) -> dict[str, Any]:
    family, strength, has_stats = model.analysis.family, model.strength, model.measured is not None
    updates = {each.update.name: each for each in strength.measured} if strength else {}
    return {
        "algorithm": adapter.algorithm,
        "ranks": list(adapter.ranks),
        "alphas": list(adapter.alphas),
        "scales": plain(adapter.scales),
        "modules": adapter.module_count,
        "base_family": family and family.name,
        "dialect": adapter.dialect,
        "mix": adapter.mix,
        "features": adapter.features,
        "targets": plain(adapter.targets),
        "by_module": {
            each.module.name: plain(
                {"algorithm": each.algorithm, "rank": each.rank, "alpha": each.alpha, "scale": each.scale}
                | (_of_update(updates.get(each.module.name), "update_norm") if has_stats else {})
            )
            for each in adapter.modules
            if each.module.name in model.selected.module_names
        },
        "update": plain(_of_update(strength, "norm")) if has_stats else None,
        "update_norms": (strength.norms_by_group if strength else {}) if has_stats else None,
    }


def _of_update(update: "Strength | MeasuredUpdate | None", key_of_norm: str) -> dict[str, float | None]:
    figures = (update.norm, update.effective_rank, update.relative_norm) if update else (None, None, None)
    return dict(zip((key_of_norm, "effective_rank", "relative_norm"), figures, strict=True))
