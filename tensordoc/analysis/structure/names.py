"""Reading the names of one stack's tensors, or of those outside any block."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.evidence import Evidence
from tensordoc.analysis.structure.layer_ids import ModulePlace, area_of, role_of
from tensordoc.analysis.structure.readings import OLD_EXPERT, read_modules
from tensordoc.analysis.structure.suffixes import split_suffix
from tensordoc.analysis.structure.vocabulary import Terms, Vocabulary, words_in
from tensordoc.distinct import distinct
from tensordoc.knowledge.buffers import FROZEN, as_buffer, is_in_backbone
from tensordoc.model import Tensor

_EXPERT_NUMBER = re.compile(r"(?:(?<=experts[._])|(?<=experts.expert_))[0-9]{1,8}(?=[._])")
_ANY_EXPERT = "999999999"
# Before a number these only say where in a block a layer is, and the others say what it is too.
_PLACES = ("attention_stage", "transformer_block", "part", "block")
_NUMBERED = (*_PLACES, "residual_block", "expert")


class Name(NamedTuple):
    """This is what the end of a tensor's name says, after its block or component."""

    module: str  # mlp.experts.3.up_proj
    part: str  # weight; see suffixes.py
    terms: Terms  # feed_forward, expert, 3, up_projection
    layer: str | None  # expert.up; see layers.py
    expert: int | None  # 3
    remark: str  # (W), the English that follows the terms
    buffer: str = ""  # what it is, if it is no parameter; see buffers.py

    @property
    def area(self) -> str:
        return area_of(self.layer)

    @property
    def role(self) -> str:
        return role_of(self.layer)

    @property
    def key(self) -> tuple[Terms, str]:
        """The key tells this tensor from the others of its block."""
        return self.terms, self.part

    @property
    def general_terms(self) -> Terms:
        """These terms are the same whichever inner block or expert the layer is in."""
        kept: list[str] = []
        for position, term in enumerate(self.terms):
            before = self.terms[position - 1] if position else ""
            if not (term.isdigit() and before in _NUMBERED):
                kept.append(term)
            elif before in _PLACES and position + 1 < len(self.terms):
                kept.pop()
        return tuple(kept)

    def label(self, terms: Terms | None = None) -> str:
        """Returns the name in English, such as Feed-Forward Network Expert 3 "Up" (W)."""
        return english(self.terms if terms is None else terms, self.remark)


def name_all(
    tensors: Mapping[str, Tensor], context: set[str], place: ModulePlace, evidence: Evidence
) -> dict[str, Name]:
    """Names each ending of one block, given with a tensor that has it. No two endings get the same label."""
    # Experts differ only in their number, so one is read for all.
    patterns = {ending: _EXPERT_NUMBER.sub(_ANY_EXPERT, ending, 1) for ending in tensors}
    examples = {patterns[ending]: tensor for ending, tensor in tensors.items()}
    split = {pattern: split_suffix(pattern, evidence.suffixes) for pattern in examples}
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for pattern, (module, suffix) in split.items():
        parts[module][suffix.part] = examples[pattern]
    vocabulary = Vocabulary(context | words_in(examples))
    readings = read_modules(parts, vocabulary, context, place, evidence)

    has_layers = context.isdisjoint(("@optimizer", "@constants"))
    shared = {}
    for pattern, (module, suffix) in split.items():
        old_expert = OLD_EXPERT.search(module)
        name = Name(
            module=module,
            part=suffix.part,
            terms=readings[module].terms,
            layer=readings[module].layer if has_layers else None,
            expert=int(old_expert[2]) if old_expert else None,
            remark=suffix.label,
        )
        shared[pattern] = _as_buffer(name, examples[pattern], parts[module], evidence)
    _tell_apart(shared, vocabulary)
    return {
        ending: _of_expert(shared[pattern], ending) if pattern != ending else shared[pattern]
        for ending, pattern in patterns.items()
    }


def _tell_apart(names: dict[str, Name], vocabulary: Vocabulary) -> None:
    """Where two would mean the same, a later one is read word by word. Labels that still repeat are numbered."""
    taken = set()
    for pattern, name in names.items():
        if name.key in taken:
            literal = name._replace(terms=vocabulary.read_literally(name.module))
            names[pattern] = name if literal.key in taken else literal
        taken.add(names[pattern].key)
    labels = [name.label() for name in names.values()]
    for (pattern, name), label, unique in zip(names.items(), labels, distinct(labels, "{} ({})"), strict=True):
        if unique != label:
            names[pattern] = name._replace(remark=(name.remark + unique.removeprefix(label)).strip())


def _as_buffer(name: Name, tensor: Tensor, parts: Mapping[str, Tensor], evidence: Evidence) -> Name:
    if tensor.details.is_trainable is not None:  # A parameter, whatever it is called.
        return name
    if buffer := as_buffer(tensor, parts.values(), evidence.architecture_name):
        if buffer.terms:
            name = name._replace(terms=tuple(buffer.terms.split()), layer="attention.mask", remark="")
        return name._replace(buffer=buffer.description)
    if evidence.has_frozen_backbone and is_in_backbone(tensor.name) and "running_mean" in parts:
        return name._replace(buffer=FROZEN)
    return name


def _of_expert(name: Name, ending: str) -> Name:
    number = _EXPERT_NUMBER.findall(ending)[0]
    return name._replace(
        module=name.module.replace(_ANY_EXPERT, number),
        terms=tuple(number if term == _ANY_EXPERT else term for term in name.terms),
        expert=int(number),
    )
