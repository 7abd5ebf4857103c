"""Which config goes with which model, where a Downloads folder holds several of one name."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError
from tensordoc.formats import sidecars
from tensordoc.loading.configs import CONFIG_FIELDS
from tensordoc.model import Finding
from tensordoc.sources.base import Source
from tensordoc.sources.stream import Stream
from tensordoc.structure.suffixes import has_rank_first
from tensordoc.viewer.names import copy_mark, original, own_name


def pair_configs(
    checkpoints: Sequence[Checkpoint], files: Mapping[str, Source]
) -> tuple[list[Checkpoint], set[str]]:
    """The loader gave one config to every model that might own it. Also returns the configs that were weighed."""
    copies = defaultdict(list)
    for name in files:
        if own_name(name) in CONFIG_FIELDS:
            copies[original(name)].append(name)

    models = {checkpoint.files[0].name: checkpoint for checkpoint in checkpoints}
    considered: set[str] = set()
    for path, names in copies.items():
        field, folder = CONFIG_FIELDS[own_name(path)], posixpath.dirname(path)
        owners = {
            name: model
            for name, model in models.items()
            if posixpath.dirname(name) == folder and getattr(model, field)
        }
        if owners and (len(names) > 1 or _are_rivals(list(owners), field)):
            configs = {name: _content(name, files[name]) for name in names}
            models |= {name: _paired(name, owners, configs, field) for name in owners}
            considered.update(names)
    return list(models.values()), considered


def _are_rivals(owners: list[str], field: str) -> bool:
    """One model in two formats or precisions shares its config. Two downloads or two adapters do not."""
    if field == "adapter_config":
        return len({posixpath.splitext(name)[0] for name in owners}) > 1
    return len(set(map(copy_mark, owners))) > 1


def _content(name: str, source: Source) -> Any:
    """None for a damaged file, which still counts: it may be the right one."""
    try:
        return sidecars.read_json(Stream(source)) if name.endswith(".json") else sidecars.read_text(Stream(source))
    except TensordocError:
        return None


def _paired(name: str, owners: Mapping[str, Checkpoint], configs: Mapping[str, Any], field: str) -> Checkpoint:
    model = owners[name]
    chosen, reason = _choose(name, owners, configs)
    if chosen and configs[chosen]:
        config = configs[chosen]
        note = Finding("config_paired", f"{posixpath.basename(chosen)} was used for this model, because {reason}.")
    else:
        config = Checkpoint._field_defaults[field]
        candidates = " or ".join(posixpath.basename(each) for each in configs)
        note = Finding(
            "config_not_used",
            f"It cannot be told whether {candidates} belongs to this model, so it is described without one. "
            "Drop the model together with only its own config.",
        )
    changes: dict[str, Any] = {field: config, "notes": (*model.notes, note)}
    return model._replace(**changes)


def _choose(name: str, owners: Mapping[str, Checkpoint], configs: Mapping[str, Any]) -> tuple[str, str]:
    """The config's name and the reason for choosing it, or nothing."""
    fitting = [each for each, config in configs.items() if _fits(config, owners[name])]
    if not fitting:
        return "", ""
    first = fitting[0]
    if len(fitting) == 1 and sum(_fits(configs[first], owner) for owner in owners.values()) == 1:
        return first, "their ranks match and no other pair's do"
    if len(configs) >= len(owners) and all(config == configs[first] for config in configs.values()):
        return first, "all the files of that name say the same"
    if sorted(map(copy_mark, owners)) == sorted(map(copy_mark, configs)):
        for each in fitting:
            if copy_mark(each) == copy_mark(name):
                return each, "their names are numbered alike. That is right only if they were downloaded in pairs"
    return "", ""


def _fits(config: Any, model: Checkpoint) -> bool:
    """False only where a LoRA's config states a rank that none of its tensors has."""
    if not isinstance(config, dict) or type(config.get("r")) is not int or config.get("rank_pattern"):
        return True
    ranks = {tensor.shape[0] for tensor in model.tensors if has_rank_first(tensor.name) and tensor.shape}
    return not ranks or config["r"] in ranks
