"""Plain names for the tensors of one stack, or of one component's base."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tensordoc.distinct import distinct
from tensordoc.structure.roles import role_of
from tensordoc.structure.suffixes import split_suffix
from tensordoc.structure.vocabulary import Vocabulary, join, words_in

_EXPERT_NUMBER = re.compile(r"(?<=experts[._])[0-9]+(?=[._])")
_INNER_NUMBER = (
    r"(?:Attention Stage|Transformer Block|Part|(?<!Residual )Block) [0-9]+ |(?:(?<=Expert)|(?<=Block)) [0-9]+"
)
_OLD_EXPERT = re.compile(r"ffn_(gate|up|down)\.([0-9]+)$")  # GGUF, before it stacked them
_ANY_EXPERT = "999999999"


class Name(NamedTuple):
    """What the end of a tensor's name says, after its block or component."""

    module: str  # mlp.up_proj
    part: str  # weight; see suffixes.py
    layer: str  # Feed-Forward Network "Up"
    label: str  # Feed-Forward Network "Up" (W)
    role: str


def name_all(dimensions: Mapping[str, int], context: set[str], aliases: Mapping[str, str]) -> dict[str, Name]:
    """A Name for each ending, given with its tensor's number of dimensions. No two get the same label."""
    vocabulary = Vocabulary(context | words_in(dimensions))
    shared: dict[str, Name] = {}  # Experts differ only in their number, so one is named for all.
    names = {}
    for ending, count in dimensions.items():
        expert = _EXPERT_NUMBER.search(ending)
        pattern = f"{ending[: expert.start()]}{_ANY_EXPERT}{ending[expert.end() :]}" if expert else ending
        if pattern not in shared:
            module, suffix = split_suffix(pattern)
            layer = aliases.get(ending) or vocabulary.translate(_OLD_EXPERT.sub(r"ffn.experts.\2.\1_proj", module))
            layer = f"Layer {layer}" if layer.partition(" ")[0].isdigit() else layer
            label = layer if ending in aliases else join((layer, suffix.label))
            shared[pattern] = Name(module, suffix.part, layer, label, role_of(layer, "@block" in context, count))
        name = shared[pattern]
        names[ending] = Name(*(text.replace(_ANY_EXPERT, expert[0]) for text in name)) if expert else name

    for (ending, name), label in zip(names.items(), distinct(name.label for name in names.values()), strict=True):
        if label != name.label:
            names[ending] = name._replace(label=label)
    return names


def without_inner_numbers(label: str) -> str:
    """The kind of layer: Cross-Attention Key, whichever inner block or expert it is in."""
    return re.sub(_INNER_NUMBER, "", label) or label
