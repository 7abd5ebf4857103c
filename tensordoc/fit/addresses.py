"""Where a module is, without the prefixes and spellings by which tools differ."""

import re
from typing import NamedTuple

from tensordoc.structure.components import MAIN, Component, component_of, has_tower_letter

_PEFT_PREFIX = "base_model.model."
# These come and go with the class that a model was loaded in, and with the version of its library.
_HOLDERS = r"^(?:(?:model|text_model|vision_model|language_model|backbone|net|transformer(?!_(?:1d_)?blocks))_)+"
_WRAPPED_LAYER = r"\.(?:base_layer|token_adapter|_checkpoint_wrapped_module|_fsdp_wrapped_module|_orig_mod)(?=\.|$)"
_OLD_PROCESSOR = r"\.processor\.(to_[qkv]|to_out|add_[kv]_proj)(?:_lora)?$"
_ONE_TRAINER = "lora_transformer_"
_HALVES = ("encoder", "decoder")


class ModuleAddress(NamedTuple):
    component: Component
    path: str  # flat: layers_0_self_attn_q_proj
    shorter: str  # without a first word that may be the model's own name, as in bert.encoder.layer.0


def address_of(name: str) -> ModuleAddress:
    name = re.sub(_WRAPPED_LAYER, "", name.removeprefix(_PEFT_PREFIX))
    name = re.sub(_OLD_PROCESSOR, lambda found: ".to_out.0" if found[1] == "to_out" else f".{found[1]}", name)
    component, start = component_of(name)
    if has_tower_letter(name) and not name.partition(".")[2].startswith("blk"):
        component, start = MAIN, 0
    # Whether "transformer" is the prefix's word, only the base tells.
    if name.startswith(f"{_ONE_TRAINER}blocks_"):
        return ModuleAddress(component, path=name.removeprefix(_ONE_TRAINER), shorter=name.removeprefix("lora_"))
    rest = name[start:]
    first, _, after = rest.partition(".")
    has_trunk = after and first not in _HALVES and not after[0].isdigit()
    return ModuleAddress(component, path=_flat(rest), shorter=_flat(after if has_trunk else rest))


def _flat(path: str) -> str:
    return re.sub(_HOLDERS, "", path.replace(".", "_"))
