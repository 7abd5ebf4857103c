"""Reading the names of one stack's tensors, or of those outside any block."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tensordoc.distinct import distinct
from tensordoc.model import Tensor
from tensordoc.structure.buffers import FROZEN, as_buffer
from tensordoc.structure.english import english
from tensordoc.structure.evidence import Evidence
from tensordoc.structure.layers import layer_of, role_of
from tensordoc.structure.suffixes import Suffixes, split_suffix
from tensordoc.structure.vocabulary import Terms, Vocabulary, words_in

_EXPERT_NUMBER = re.compile(r"(?<=experts[._])[0-9]+(?=[._])")
_OLD_EXPERT = re.compile(r"ffn_(gate|up|down)\.([0-9]+)$")  # GGUF, before it stacked them
_ANY_EXPERT = "999999999"
# Before a number these only say where in a block a layer is, and the others say what it is too.
_PLACES = ("attention_stage", "transformer_block", "part", "block")
_NUMBERED = (*_PLACES, "residual_block", "expert")


class Name(NamedTuple):
    """What the end of a tensor's name says, after its block or component."""

    module: str  # mlp.experts.3.up_proj
    part: str  # weight; see suffixes.py
    terms: Terms  # feed_forward, expert, 3, up_projection
    layer: str | None  # expert.up; see layers.py
    expert: int | None  # 3
    remark: str  # (W), the English that follows the terms
    buffer: str = ""  # what it is, if it is no parameter; see buffers.py

    @property
    def role(self) -> str:
        return role_of(self.layer)

    @property
    def general_terms(self) -> Terms:
        """The same whichever inner block or expert the layer is in."""
        kept: list[str] = []
        for position, term in enumerate(self.terms):
            before = self.terms[position - 1] if position else ""
            if not (term.isdigit() and before in _NUMBERED):
                kept.append(term)
            elif before in _PLACES and position + 1 < len(self.terms):
                kept.pop()
        return tuple(kept)

    def label(self, terms: Terms | None = None) -> str:
        """Feed-Forward Network Expert 3 "Up" (W)"""
        return english(self.terms if terms is None else terms, self.remark)


def name_all(tensors: Mapping[str, Tensor], context: set[str], evidence: Evidence) -> dict[str, Name]:
    """A Name for each ending, given with a tensor that has it. No two get the same label."""
    vocabulary = Vocabulary(context | words_in(tensors))
    shared: dict[str, Name] = {}  # Experts differ only in their number, so one is read for all.
    names = {}
    for ending, tensor in tensors.items():
        expert = _EXPERT_NUMBER.search(ending)
        pattern = f"{ending[: expert.start()]}{_ANY_EXPERT}{ending[expert.end() :]}" if expert else ending
        if pattern not in shared:
            name = _read(pattern, vocabulary, evidence.suffixes, "@block" in context, len(tensor.shape))
            shared[pattern] = _as_buffer(name, tensor, tensors, evidence)
        names[ending] = _of_expert(shared[pattern], expert[0]) if expert else shared[pattern]

    labels = [name.label() for name in names.values()]
    for (ending, name), label, unique in zip(names.items(), labels, distinct(labels), strict=True):
        if unique != label:
            names[ending] = name._replace(remark=(name.remark + unique.removeprefix(label)).strip())
    return names


def _read(ending: str, vocabulary: Vocabulary, suffixes: Suffixes, in_block: bool, dimensions: int) -> Name:
    module, suffix = split_suffix(ending, suffixes)
    terms = vocabulary.read(_OLD_EXPERT.sub(r"ffn.experts.\2.\1_proj", module))
    if terms and terms[0].isdigit():
        terms = ("layer", *terms)
    old_expert = _OLD_EXPERT.search(module)
    return Name(
        module=module,
        part=suffix.part,
        terms=terms,
        layer=layer_of(terms, in_block, dimensions),
        expert=int(old_expert[2][:9]) if old_expert else None,
        remark=suffix.label,
    )


def _as_buffer(name: Name, tensor: Tensor, neighbours: Mapping[str, Tensor], evidence: Evidence) -> Name:
    if buffer := as_buffer(tensor, evidence.architecture):
        if buffer.terms:
            name = name._replace(terms=tuple(buffer.terms.split()), remark="")
        return name._replace(buffer=buffer.description)
    if evidence.has_frozen_backbone and "backbone" in tensor.name and f"{name.module}.running_mean" in neighbours:
        return name._replace(buffer=FROZEN)
    return name


def _of_expert(name: Name, number: str) -> Name:
    return name._replace(
        module=name.module.replace(_ANY_EXPERT, number),
        terms=tuple(number if term == _ANY_EXPERT else term for term in name.terms),
        expert=int(number[:9]),
    )
