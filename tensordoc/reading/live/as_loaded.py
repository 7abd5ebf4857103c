"""A saved model as a module's own library would load it, so that only real differences are left.

Loading fills in a config's defaults, rewrites its older keys, and passes over tensors that older versions saved.
"""

import copy
import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from tensordoc import wording
from tensordoc.reading.checkpoint import Checkpoint, noted
from tensordoc.reading.live.arrays import is_instance
from tensordoc.reading.live.live_configs import settings_of
from tensordoc.reading.live.saved_names import is_transformers_model

Config = Mapping[str, Any]
_ONCE_SAVED = (r"rotary_emb\.inv_freq$", r"(?:^|\.)position_ids$")  # These buffers are now computed.
LEFT_OUT = "left_out_by_library"  # the code of its notes


def with_configs_as_loaded(saved: Checkpoint, live: Checkpoint, module: Any, peft_config: Any) -> Checkpoint:
    fields: dict[str, Any] = {}
    if saved.adapter_config and dataclasses.is_dataclass(peft_config):
        fields["adapter_config"] = _attempt(_adapter_config, saved.adapter_config, peft_config)
    if is_transformers_model(module) and saved.config:
        own_type = live.config.get("model_type")
        if saved.config.get("model_type", own_type) == own_type:
            fields["config"] = _attempt(_config, saved.config, module, live.config)
            if getattr(module, "generation_config", None) and not (saved.generation_config or saved.unread):
                fields["generation_config"] = _attempt(_generation_config, saved.config, module)
    elif is_instance(module, "diffusers.configuration_utils", "ConfigMixin") and saved.config:
        fields["config"] = _attempt(_diffusers_config, saved.config, module)
    return saved._replace(**{field: config for field, config in fields.items() if config})


def _attempt(rewrite: Callable[..., Config], config: Config, *arguments: Any) -> Config:
    """A config that the library refuses is compared as it stands. The libraries change what they are given."""
    try:
        return rewrite(copy.deepcopy(dict(config)), *arguments)
    except Exception:
        return {}


def _config(saved: Config, module: Any, live: Config) -> Config:
    loaded = settings_of(type(module.config)(**saved))
    # Saving writes these anew from the model itself, whose tensors and their types are compared in any case.
    rewritten = ["dtype", "torch_dtype"]
    if saved.get("architectures") in (None, module.config.architectures):
        rewritten.append("architectures")
    return loaded and _taking(rewritten, loaded, live)


def _taking(keys: list[str], loaded: Config, live: Config) -> dict[str, Any]:
    """Returns the loaded config with these keys as the model in memory has them, in nested configs too."""
    kept = {
        key: _taking(keys, value, live[key])
        if isinstance(value, dict) and isinstance(live.get(key), dict)
        else value
        for key, value in loaded.items()
        if key not in keys
    }
    return kept | {key: live[key] for key in keys if key in live}


def _generation_config(saved: Config, module: Any) -> Config:
    """Without a generation_config.json, the settings for generating are taken from config.json."""
    return settings_of(type(module.generation_config).from_dict(saved, _from_model_config=True))


def _diffusers_config(saved: Config, module: Any) -> Config:
    parameters = inspect.signature(type(module).__init__).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return {key: value for key, value in settings_of(defaults).items() if key in module.config} | dict(saved)


def _adapter_config(saved: Config, peft_config: Any) -> Config:
    """Fills in PEFT's defaults, since an older PEFT wrote fewer options."""
    known = {field.name for field in dataclasses.fields(peft_config) if field.init}
    loaded = type(peft_config)(**{key: value for key, value in saved.items() if key in known})
    return settings_of(loaded.to_dict()) | dict(saved)


def without_leftovers(saved: Checkpoint, live: Checkpoint, module: Any) -> Checkpoint:
    """Leaves out the tensors that transformers passes over, in layers that the model has.

    It also passes over whole parts, such as a decoder that an encoder has no use for. Those remain a difference.
    """
    if not is_transformers_model(module):
        return saved
    patterns = [*_ONCE_SAVED, *(getattr(module, "_keys_to_ignore_on_load_unexpected", None) or ())]
    # A buffer that the model has and would not save is one that it computes.
    computed = {
        name.removeprefix(prefix)
        for name, _ in module.named_buffers()
        for prefix in ("", f"{module.base_model_prefix}.")
    }
    names = {tensor.name for tensor in live.tensors}
    layers = {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    leftovers = dict.fromkeys(
        name
        for name in (tensor.name for tensor in saved.tensors)
        if name not in names
        and layers.intersection(name.rsplit(".", up)[0] for up in (1, 2))
        and (name in computed or any(re.search(pattern, name) for pattern in patterns))
    )
    if not leftovers:
        return saved
    message = (
        f"transformers does not load these saved tensors, so they are left out: {wording.some(list(leftovers))}."
    )
    return noted(saved.without(leftovers), LEFT_OUT, message)
