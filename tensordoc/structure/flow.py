"""The order in which data usually flows through components, stacks and the layers outside them.

A checkpoint does not record its wiring, so this is told from terms alone. None means that they do not tell.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from tensordoc.structure.components import Component
from tensordoc.structure.groups import Group
from tensordoc.structure.layers import area_of
from tensordoc.structure.names import Name
from tensordoc.structure.vocabulary import Terms


class Rank(IntEnum):
    """Of a component."""

    TOWER = 0
    BRIDGE = 1
    BEFORE = 2  # the main component's input layers, where other components hold the stacks
    ENCODER = 3
    MAIN = 4
    DECODER = 5
    AFTER = 6
    VAE = 7
    VOCODER = 8
    ASIDE = 9  # small layers of the main component that have no known place


class Phase(IntEnum):
    """Within a component."""

    FEATURES = 0
    PROJECTED = 1
    EMBEDDINGS = 2
    INPUT_NORM = 3
    DOWN = 4
    BODY = 5
    UP = 6
    OUTPUT_NORM = 7
    PROJECTOR = 8
    OUTPUT = 9


class FlowStep(NamedTuple):
    """A place within a component. Things with equal steps stand side by side."""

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
# For the components that only a model's own stacks reveal, by their last term.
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
_FIRST = {"input", "stem", "first", "embedding", "subsampler", "patch_embedding"}
_ENTER_MIDWAY = {"latent", "query_embedding"}
_STEM = {"convolution", "backbone", "encoder"}
_LAST = {"output", "last", "final", "head"}


def rank_of(component: Component) -> Rank | None:
    if component.category in ("vision", "audio") and not _NO_TOWER.isdisjoint(component.terms):
        return None
    if component.category == "part":
        return Rank.TOWER if component.terms == ("convolution", "encoder") else _BY_TERM.get(component.terms[-1])
    return _BY_CATEGORY.get(component.category)


def step_of_stack(terms: Terms) -> FlowStep | None:
    """From the terms that follow its component's."""
    phases = [_STACK_PHASES[term] for term in terms if term in _STACK_PHASES]
    if phases and phases[-1] >= Phase.PROJECTOR and "position" not in terms:
        return FlowStep(half=1, phase=phases[-1])
    if not all(
        term in _STACK_PHASES or term in _PLAIN_TERMS or term in _HALVES or term.isdigit() for term in terms
    ):
        return None
    numbers = [int(term) for term in terms if term.isdigit()]
    phase = phases[-1] if phases else Phase.BODY
    half = -1 if phase == Phase.FEATURES else _half(terms)
    return FlowStep(half=half, phase=phase, number=numbers[0] if numbers else 0)


def step_of_layer(name: Name) -> FlowStep | None:
    """For a layer that is in no block."""
    phase = _phase_of_layer(area_of(name.layer), set(name.terms))
    if phase is None:
        return None
    return FlowStep(half=_half(name.terms) or (-1 if phase < Phase.BODY else 1), phase=phase)


def _phase_of_layer(area: str, terms: set[str]) -> Phase | None:
    if not terms.isdisjoint(_ENTER_MIDWAY):
        return None
    if {"feature", "projection"} <= terms:
        return Phase.PROJECTED
    if area == "embedding":
        return Phase.EMBEDDINGS
    if area == "projector" or terms & {"projector", "merger"}:
        return Phase.PROJECTOR
    if area == "output" or terms & {"head", "prediction", "classifier", "pooler"}:
        return Phase.OUTPUT
    if area == "norm":
        if terms & (_LAST | {"post_normalization"}):
            return Phase.OUTPUT_NORM
        is_stems = terms - _STEM == {"batch_normalization", "1"}
        return Phase.INPUT_NORM if is_stems or terms & (_FIRST | {"pre_normalization", "token_embedding"}) else None
    if area == "convolution":
        if terms & _LAST:
            return Phase.OUTPUT
        is_plain = all(term.isdigit() or term in _STEM for term in terms)
        return Phase.FEATURES if is_plain or terms & _FIRST else None
    return None


def is_bare(stack: Sequence[Group]) -> bool:
    """Whether it is only numbered linear layers, as a head often is, and no blocks."""
    return all(
        not name.module and len(tensor.shape) <= 2 and name.part in ("weight", "bias")
        for group in stack
        for tensor, name in group.members()
    )


def is_stage(stack: Sequence[Group]) -> bool:
    """Whether it is one of a network's numbered stages, as ResNet's layer1 is."""
    return any(noun == "stage" and number.isdigit() for noun, number in pairwise(stack[0].terms))


def _half(terms: Terms) -> int:
    return next((_HALVES[term] for term in terms if term in _HALVES), 0)
