"""A module's configs, as they would be saved beside its weights."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from tensordoc.reading.live.arrays import is_torch


def configs_of(module: Any) -> dict[str, Any]:
    """Each config is keyed by the field of Checkpoint that holds it."""
    # diffusers' models write their own config, and transformers' have an object that does.
    config = settings_of(module if hasattr(type(module), "to_json_string") else getattr(module, "config", None))
    if "transformers_version" in config and hasattr(type(module), "save_pretrained"):
        # save_pretrained writes these two into the config, which may be from before a conversion.
        config["architectures"] = [class_name(module)]
        floats = (each.dtype for each in module.parameters() if each.is_floating_point())
        if dtype := next(floats, None):
            config["torch_dtype" if "torch_dtype" in config else "dtype"] = str(dtype).removeprefix("torch.")
    return {"config": config, "generation_config": settings_of(getattr(module, "generation_config", None))}


def class_name(module: Any) -> str:
    """FSDP gives a model a class of its own making, and TorchScript keeps the first name."""
    return str(getattr(module, "original_name", type(module).__name__)).removeprefix("FSDP")


def settings_of(config: Any) -> dict[str, Any]:
    """Returns a copy of the config in JSON's types.

    It is empty for anything that cannot be written as a JSON object.
    """
    try:
        text = config.to_json_string() if hasattr(config, "to_json_string") else _as_json(config)
        settings = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _as_json(config: Any) -> str:
    if dataclasses.is_dataclass(config) or isinstance(config, Mapping):
        return json.dumps(config, default=_plain, skipkeys=True)
    own = {key: value for key, value in vars(config).items() if not key.startswith("_")}
    return json.dumps(own, default=_plain, skipkeys=True)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return "<tensor>" if is_torch(value) else str(value)
