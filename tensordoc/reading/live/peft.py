"""Taking a PEFT-wrapped model apart into its base and its adapter."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensordoc.knowledge.wrappers import PEFT_PREFIX
from tensordoc.reading.live.live_configs import settings_of
from tensordoc.reading.live.state import StateEntry

_AROUND_A_BASE_LAYER = r"\.(?:base_layer|original_module)(?=\.)"
# PEFT saves these layers of the base whole, if they are adapted.
_SAVED_WITH_ADAPTER = r"\b(?:embed_tokens|lm_head)\.base_layer\."
# Each row maps a part of a name in memory, without the adapter's own name, to that part of the saved name.
_SAVED_SPELLINGS = {
    r"\.modules_to_save(?=\.)": "",
    r"(?<=lora_magnitude_vector)\.weight$": "",
    r".*prompt_encoder\.embedding\.weight$": "prompt_embeddings",
}


class Adapted(NamedTuple):
    base: Any  # the module
    whole: list[
        StateEntry
    ]  # the base under its own names, with the adapters' tensors beside the layers that they adapt
    adapter: list[StateEntry]  # the active one, under the names that it would be saved with
    adapter_config: dict[str, Any]


def take_apart(module: Any, entries: Sequence[StateEntry]) -> Adapted | None:
    """Returns None if the module has no adapter. transformers and diffusers can hold one without PEFT's wrapper."""
    configs = getattr(module, "peft_config", None)
    if not isinstance(configs, Mapping) or not configs:
        return None
    base = module.get_base_model() if hasattr(module, "get_base_model") else module
    prefix = next((f"{path}." for path, each in module.named_modules() if each is base and path), "")
    active = active_name(module)
    config = settings_of(configs[active].to_dict())
    pattern = _adapter_pattern(module, list(configs))
    saves_biases = config.get("bias", "none") != "none"

    whole, adapter = [], []
    for entry in entries:
        name = entry.name.removeprefix(prefix)
        found = pattern.search(name)
        if found and found["adapter"] == active:
            name = name[: found.end("holder")] + name[found.end() :]
            whole.append(entry._replace(name=name))
            adapter.append(entry._replace(name=_saved_name(name)))
        elif found:
            whole.append(entry._replace(name=name))
        elif entry.name.startswith(prefix):  # Outside the base, a wrapper only has second names for its tensors.
            whole.append(entry._replace(name=re.sub(_AROUND_A_BASE_LAYER, "", name)))
            is_trained_bias = saves_biases and entry.is_trainable and name.endswith("bias")
            if is_trained_bias or re.search(_SAVED_WITH_ADAPTER, name):
                adapter.append(entry._replace(name=_saved_name(name)))
    if not adapter:  # A merged model keeps the config.
        return None
    return Adapted(base, whole, adapter, _saved_config(config, base, active))


def _saved_config(config: dict[str, Any], base: Any, adapter: str) -> dict[str, Any]:
    """Adds what PEFT adds as it saves, so that a comparison does not take that for a change."""
    added: dict[str, Any] = {"inference_mode": True}
    if config.get("task_type") is None:
        added["auto_mapping"] = {"base_model_class": type(base).__name__, "parent_library": type(base).__module__}
    if config.get("peft_type") == "ADALORA" and (ranks := config.get("rank_pattern")):
        added["rank_pattern"] = {name.removesuffix(f".{adapter}"): kept for name, kept in ranks.items()}
    return config | added


def active_name(module: Any) -> str:
    """Where several adapters are active, the first is chosen."""
    names: list[str] = list(module.peft_config)
    for each in module.modules():
        if hasattr(each, "adapter_layer_names") or hasattr(each, "prompt_encoder"):
            return next((name for name in each.active_adapters if name in names), names[0])
    return names[0]


def _adapter_pattern(module: Any, names: list[str]) -> re.Pattern[str]:
    """Each adapted layer says which of its attributes hold tensors by the adapter's name, as lora_A.default."""
    holders = {"prompt_encoder"}
    for each in module.modules():
        holders.update(getattr(each, "adapter_layer_names", ()), getattr(each, "other_param_names", ()))
    any_holder, any_name = ("|".join(map(re.escape, words)) for words in (sorted(holders), names))
    return re.compile(rf"(?:^|\.)(?P<holder>{any_holder})\.(?P<adapter>{any_name})(?=\.|$)")


def _saved_name(name: str) -> str:
    name = PEFT_PREFIX + name
    for pattern, replacement in _SAVED_SPELLINGS.items():
        name = re.sub(pattern, replacement, name)
    return name
