"""Blocks that hold blocks of their own: a UNet's levels, and the stages of a ResNet or a Swin Transformer."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tensordoc import wording
from tensordoc.blocks.layers import Layer
from tensordoc.blocks.measured import measure, width_of
from tensordoc.diagram import boxes
from tensordoc.diagram.block import open_block
from tensordoc.diagram.boxes import Givens
from tensordoc.diagram.figure import Box, Tier
from tensordoc.structure.english import in_sentence_case, mid_sentence, uncapitalised
from tensordoc.structure.vocabulary import Terms

_INNER_NOUNS = ("block", "layer", "stage", "residual_block", "attention_stage", "transformer_block", "part", "unit")
_SAMPLERS = ("downsampler", "upsampler")
_CONTENTS = {"attention": "self-attention", "cross_attention": "cross-attention", "feed_forward": "feed-forward"}


class Stage(NamedTuple):
    tiers: list[Tier]
    repeats: int  # of the inner block that the tiers show; 0 where each box stands for several
    remark: str = ""


def open_stage(layers: Sequence[Layer]) -> Stage | None:
    """None for a block that is no stage."""
    units: dict[Terms, list[Layer]] = defaultdict(list)
    for layer in layers:
        units[_unit_of(layer.terms)].append(layer)
    loose = units.pop((), [])
    if not any(len(members) > 1 for members in units.values()) or len(loose) > len(layers) / 2:
        return None
    kinds: dict[Terms, list[list[Layer]]] = defaultdict(list)
    for unit, members in units.items():
        inside = [layer._replace(terms=layer.terms[len(unit) :]) for layer in members]
        kinds[_kind_of(unit, inside)].append(inside)

    samplers = [layer for layer in loose if layer.has(*_SAMPLERS)]
    rest = [layer for layer in loose if layer not in samplers]
    extras = [_sampler(samplers)] if samplers else []
    extras += [boxes.others(rest)] if rest else []
    (first_kind, first_units), *other_kinds = kinds.items()
    if not other_kinds and first_kind == ("block",):
        opened = open_block(first_units[-1], Givens(block=measure(first_units[-1])))
        # What the stage has only once would seem to be repeated if it were drawn in the block.
        once = wording.some([uncapitalised(extra.title) for extra in extras])
        return Stage(tiers=opened, repeats=len(first_units), remark=f"once in the stage: {once}" if once else "")
    summaries = [_summary(kind, kinds[kind]) for kind in sorted(kinds, key=lambda kind: "attention_stage" in kind)]
    return Stage(tiers=[Tier((each,), "") for each in (*summaries, *extras)], repeats=0)


def _unit_of(terms: Terms) -> Terms:
    """The terms that lead to an inner block."""
    for position, (noun, number) in enumerate(pairwise(terms)):
        if noun in _INNER_NOUNS and number.isdigit():
            return () if set(terms) & set(_SAMPLERS) and noun == "part" else terms[: position + 2]
        if noun in ("attention", "self_attention", "feed_forward", *_SAMPLERS):
            break
    return ()


def _kind_of(unit: Terms, layers: Sequence[Layer]) -> Terms:
    qualifiers = tuple(term for term in unit if term in ("temporal", "motion"))
    if "residual_block" in unit or any(layer.has("residual") for layer in layers):
        return (*qualifiers, "residual_block")
    if "attention_stage" in unit or ("part" in unit and any(layer.area == "attention" for layer in layers)):
        return (*qualifiers, "attention_stage")
    return ("block",)


def _summary(kind: Terms, units: list[list[Layer]]) -> Box:
    everything, last = [layer for unit in units for layer in unit], units[-1]
    title = wording.counted(len(units), mid_sentence(kind)) if units[1:] else in_sentence_case(kind)
    contents = [words for area, words in _CONTENTS.items() if any(layer.area == area for layer in last)]
    if not contents:
        return boxes.convolutions(title, last)._replace(parameters=boxes.box("", [], everything).parameters)
    depth = len({number for layer in last for noun, number in pairwise(layer.terms) if noun == "transformer_block"})
    width = width_of(last)
    size = [wording.counted(depth, "transformer block") if depth > 1 else "", f"width {width:,}" if width else ""]
    opening = "each " if units[1:] and depth > 1 else ""
    return boxes.box(
        title, [opening + " of ".join(filter(None, size)), ", ".join(contents)], everything, "attention"
    )


def _sampler(layers: list[Layer]) -> Box:
    title = "Downsampler" if layers[0].has("downsampler") else "Upsampler"
    return boxes.box(title, [], layers, "projection")
