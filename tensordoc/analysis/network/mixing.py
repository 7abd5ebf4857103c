"""How a stack mixes its tokens, beyond the sizes of its layers. What is not sure is left empty."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.blocks.layers import Layer, in_area
from tensordoc.analysis.identity.towers import Tower
from tensordoc.knowledge.mixers import (
    ALIBI,
    MIXERS,
    POSITION_TYPES,
    POSITIONS_BY_ARCHITECTURE,
    PREFIX_MODELS,
    ROPE,
    ROPE_SWITCHES,
)


class Mixing(NamedTuple):
    is_causal: bool = False
    positions: str = ""  # in blocks that see the whole context
    positions_in_windows: str = ""

    def positions_in(self, block: Block) -> str:
        return self.positions_in_windows if block.window else self.positions


def mixing_of(analysis: Analysis, tower: Tower | None) -> Mixing:
    if tower is None:
        return Mixing()
    positions, rope = _positions(tower), tower.hyperparameters.rope
    # Beside windows or recurrent layers, full attention often has no positions, and files do not say so.
    is_mixed = len({(block.attention, bool(block.recurrent)) for block in tower.blocks}) > 1
    is_doubtful = positions == ROPE and is_mixed and not (rope and rope.sliding_base)
    return Mixing(_is_causal(analysis, tower), "" if is_doubtful else positions, positions)


def _is_causal(analysis: Analysis, tower: Tower) -> bool:
    """A class's name is not enough, since BERT and XLNet have language heads too."""
    design, config = analysis.design, tower.settings.config
    if tower is not design.main or config.get("use_bidirectional_attention") or config.get("is_causal") is False:
        return False
    if analysis.checkpoint.config.get("model_type") in PREFIX_MODELS:
        return False
    if tower.role == "decoder":
        return "conditional" in analysis.class_traits and bool(tower.hyperparameters.vocabulary)
    return analysis.writes_text and design.architecture is not None and design.architecture.cache.has_cache


def _positions(tower: Tower) -> str:
    settings, figures = tower.settings, tower.hyperparameters
    attention = settings.config.get("attn_config")
    if settings.config.get("alibi") is True or (isinstance(attention, dict) and attention.get("alibi") is True):
        return ALIBI
    if figures.positions:
        return POSITION_TYPES.get(figures.positions, "")
    if any(re.fullmatch(ROPE_SWITCHES, key) for key in settings.config):
        return ""
    return POSITIONS_BY_ARCHITECTURE.get(settings.model_type, ROPE if figures.rope else "")


def name_of_mixer(layers: Sequence[Layer]) -> str | None:
    """Returns a name such as Mamba-2, for a recurrent layer that has the tensors of a well-known one."""
    paths = (layer.group.tensors[position].path for layer in layers for position in layer.positions)
    steps = {step for path in paths for step in path.split(".")}
    fitting = (
        name
        for name, signs in MIXERS.items()
        if all(any(re.fullmatch(sign, step) for step in steps) for sign in signs)
    )
    return next(fitting, None)


def latent_rank(layers: Sequence[Layer], term: str) -> int | None:
    """Returns the length to which latent attention compresses a "query" or a "key_value", which its norm has."""
    shapes = {layer.shape for layer in in_area(layers, "norm") if layer.has(term) and layer.has("compression")}
    return min(shapes)[0] if len(shapes) == 1 and len(min(shapes)) == 1 else None
