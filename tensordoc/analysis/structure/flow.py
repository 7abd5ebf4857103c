"""The order in which a report lists components and stacks: that in which data usually flows through them.

It is told from terms alone. None means that they do not tell.
"""

import re
from collections.abc import Sequence
from enum import IntEnum, auto
from itertools import pairwise
from typing import NamedTuple

from tensordoc.analysis.structure.components import Component
from tensordoc.analysis.structure.groups import Group
from tensordoc.analysis.structure.vocabulary import Terms


class Rank(IntEnum):
    """A rank is a component's place in the flow of data."""

    TOWER = auto()
    BRIDGE = auto()
    ENCODER = auto()
    MAIN = auto()
    DECODER = auto()
    AFTER = auto()
    VAE = auto()
    VOCODER = auto()


class Phase(IntEnum):
    """A phase is a part of the flow of data within one component."""

    FEATURES = auto()
    DOWN = auto()
    BODY = auto()
    UP = auto()
    PROJECTOR = auto()
    OUTPUT = auto()


class FlowStep(NamedTuple):
    """A step is a place within a component."""

    half: int  # -1 in an encoder, 1 in a decoder
    phase: Phase
    number: int = 0  # of a stage that is a stack of its own


_BY_CATEGORY = {
    "vision": Rank.TOWER,
    "audio": Rank.TOWER,
    "text_encoder": Rank.TOWER,
    "projector": Rank.BRIDGE,
    "controlnet": Rank.BRIDGE,
    "main": Rank.MAIN,
    "vae": Rank.VAE,
    "audio_vae": Rank.VAE,
    "vocoder": Rank.VOCODER,
}
# The components that only a model's own stacks reveal are ranked by their last term.
_BY_TERM = {
    "backbone": Rank.TOWER,
    "extractor": Rank.TOWER,
    "tower": Rank.TOWER,
    "subsampler": Rank.TOWER,
    "encoder": Rank.ENCODER,
    "neck": Rank.DECODER,
    "decoder": Rank.DECODER,
    "head": Rank.AFTER,
    "classifier": Rank.AFTER,
    "predictor": Rank.AFTER,
}
_NO_TOWER = {"decoder", "tokenizer", "codec"}
_HALVES = {"encoder": -1, "decoder": 1}
# The last of a stack's terms that is here gives its phase.
_STACK_PHASES = {
    "extractor": Phase.FEATURES,
    "subsampler": Phase.FEATURES,
    "stem": Phase.FEATURES,
    "down": Phase.DOWN,
    "input": Phase.DOWN,
    "middle": Phase.BODY,
    "double_stream": Phase.BODY,
    "joint": Phase.BODY,
    "up": Phase.UP,
    "output": Phase.UP,
    "single_stream": Phase.UP,
    "merger": Phase.PROJECTOR,
    "projector": Phase.PROJECTOR,
    "head": Phase.OUTPUT,
    "classifier": Phase.OUTPUT,
}
_PLAIN_TERMS = {"block", "stage", "layer", "backbone", "transformer_block", "conformer", "convolution", "feature"}


def rank_of(component: Component) -> Rank | None:
    if component.category in ("vision", "audio") and not _NO_TOWER.isdisjoint(component.terms):
        return None
    if component.category == "part":
        return Rank.TOWER if component.terms == ("convolution", "encoder") else _BY_TERM.get(component.terms[-1])
    return _BY_CATEGORY.get(component.category)


def step_of_stack(terms: Terms) -> FlowStep | None:
    """`terms` are those of the stack that follow its component's own."""
    phases = [_STACK_PHASES[term] for term in terms if term in _STACK_PHASES]
    if phases and phases[-1] >= Phase.PROJECTOR and "position" not in terms:
        return FlowStep(half=1, phase=phases[-1])
    if not all(
        term in _STACK_PHASES or term in _PLAIN_TERMS or term in _HALVES or term.isdigit() for term in terms
    ):
        return None
    numbers = [int(term) for term in terms if re.fullmatch("[0-9]{1,9}", term)]
    phase = phases[-1] if phases else Phase.BODY
    half = -1 if phase == Phase.FEATURES else _half(terms)
    return FlowStep(half=half, phase=phase, number=numbers[0] if numbers else 0)


def is_bare(stack: Sequence[Group]) -> bool:
    """A bare stack has only numbered linear layers, as a head often does, and no blocks."""
    return all(
        not name.module and len(tensor.shape) <= 2 and name.part in ("weight", "bias")
        for group in stack
        for tensor, name in group.members()
    )


def is_stage(stack: Sequence[Group]) -> bool:
    """Tells whether the stack is one of a network's numbered stages, as ResNet's layer1 is."""
    return any(noun == "stage" and number.isdigit() for noun, number in pairwise(stack[0].terms))


def _half(terms: Terms) -> int:
    return next((_HALVES[term] for term in terms if term in _HALVES), 0)
