"""Seeing past prefixes: those that tools are known to add, and any other that two models turn out to differ by."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tensordoc.analysis.structure.components import MAIN, Component, component_of, has_tower_letter
from tensordoc.knowledge.wrappers import PEFT_PREFIX
from tensordoc.model import Tensor

# These come and go with the class that a model was loaded in, and with the version of its library.
_HOLDERS = r"^(?:(?:model|text_model|vision_model|language_model|backbone|net|transformer(?!_(?:1d_)?blocks))_)+"
_WRAPPED_LAYER = r"\.(?:base_layer|token_adapter)(?=\.|$)"
_OLD_PROCESSOR = r"\.processor\.(to_[qkv]|to_out|add_[kv]_proj)(?:_lora)?$"
_ONE_TRAINER = "lora_transformer_"
_HALVES = ("encoder", "decoder")


class Address(NamedTuple):
    component: Component
    path: str  # flat: layers_0_self_attn_q_proj
    shorter: str  # without a first word that may be the model's own name, as in bert.encoder.layer.0


def address_of(name: str) -> Address:
    name = re.sub(_WRAPPED_LAYER, "", name.removeprefix(PEFT_PREFIX))
    name = re.sub(_OLD_PROCESSOR, lambda found: ".to_out.0" if found[1] == "to_out" else f".{found[1]}", name)
    component, start = component_of(name)
    if has_tower_letter(name) and not name.partition(".")[2].startswith("blk"):
        component, start = MAIN, 0
    # This is the prefix lora_transformer_ before blocks_, or lora_ before transformer_blocks_.
    if name.startswith(f"{_ONE_TRAINER}blocks_"):
        return Address(component, path=name.removeprefix(_ONE_TRAINER), shorter=name.removeprefix("lora_"))
    rest = name[start:]
    first, _, after = rest.partition(".")
    has_trunk = after and first not in _HALVES and not after[0].isdigit()
    return Address(component, path=_flat(rest), shorter=_flat(after if has_trunk else rest))


def _flat(path: str) -> str:
    return re.sub(_HOLDERS, "", path.replace(".", "_"))


def likeliest_rename(
    before: Mapping[str, Tensor], after: Mapping[str, Tensor], same_shape: Callable[[Tensor, Tensor], bool]
) -> tuple[str, str] | None:
    """Returns the change of prefix that pairs the most tensors of equal shape, if it is more than chance."""
    by_ending = defaultdict(list)
    for name in after:
        for ending in _endings(name):
            by_ending[ending].append(name)
    votes: Counter[tuple[str, str]] = Counter()
    for name in before:
        ending = next((ending for ending in _endings(name) if ending in by_ending), "")
        if ending and len(others := by_ending[ending]) == 1 and same_shape(before[name], after[others[0]]):
            votes[name.removesuffix(ending), others[0].removesuffix(ending)] += 1
    for prefixes, count in votes.most_common(1):
        is_whole_name = count == len(before) == len(after) and not all(prefixes)
        is_inside_a_block = all(re.search(r"\.[0-9]+\.", prefix) for prefix in prefixes)
        if (count > 1 and not is_inside_a_block) or is_whole_name:
            return prefixes
    return None


def _endings(name: str) -> list[str]:
    """Returns the name and what follows each of its first separators, longest first."""
    pieces = re.split(r"(?<=[._/])", name, maxsplit=10)
    return ["".join(pieces[start:]) for start in range(len(pieces))]
