"""Which of a block's layers make up its attention, its feed-forward network and its other sublayers."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tensordoc.analysis.blocks.layers import Layer
from tensordoc.knowledge.design_rules import WiringRule

# Every kind of sublayer, in the order in which a block runs them.
KINDS = (
    *("first_network", "token_mixing", "recurrent", "attention", "parallel"),
    *("cross_attention", "convolution", "network", "per_layer_input"),
)
_BY_AREA = dict.fromkeys(("feed_forward", "router", "expert", "shared_expert"), "network")
_CLOSING = ("attention.output", "cross_attention.output", "recurrent.output", "feed_forward.down")
_OTHER_STREAMS = ("text", "audio")
_MOST_UNEXPLAINED = 0.1  # of a block's parameters
# How a Conformer names the feed-forward network that opens its block.
FIRST_NETWORK = r"^[^.]*(?:(?:ffn?|forward)_?1|forward_in|_start|macaron)"


def holder_of(layer: Layer) -> str:
    """Returns the module, directly under the block, that the layer lies in."""
    return layer.module.partition(".")[0]


def sublayers_of(
    layers: Sequence[Layer], convention: WiringRule, mixes_by_convolution: bool
) -> dict[str, list[Layer]]:
    """Groups the layers by kind and in order, without norms and modulation.

    A block that is not understood has none.
    """
    working = [layer for layer in layers if layer.area not in ("norm", "modulation")]
    if any(layer.area == "parallel" for layer in working):  # One matrix opens both.
        return {"parallel": working}
    kinds = dict(zip((layer.module for layer in working), map(_kind_of, working), strict=True))
    if "inp_gate" in kinds:  # GGUF's short names for Gemma's per-layer input
        kinds |= dict.fromkeys(("inp_gate", "proj"), "per_layer_input")
    has_convolution = mixes_by_convolution or {"first_network", "attention"} <= set(kinds.values())
    # A module that has one sublayer's output layer is that sublayer, whatever else is in it.
    closed_by: dict[str, set[str]] = defaultdict(set)
    for layer in working:
        if layer.name.layer in _CLOSING and holder_of(layer) not in ("layer", layer.module):
            closed_by[holder_of(layer)].add(kinds[layer.module])
    found: dict[str, list[Layer]] = defaultdict(list)
    unexplained = 0
    for layer in working:
        kind, of_holder = kinds[layer.module], closed_by[holder_of(layer)]
        if stated := convention.sublayers.get(holder_of(layer)):
            found[stated].append(layer)
        elif len(of_holder) == 1 and not _is_norm(holder_of(layer)):
            found[min(of_holder)].append(layer)
        elif _stands_for_its_area(layer, kind) and (kind != "convolution" or has_convolution):
            found[kind].append(layer)
        else:
            unexplained += layer.parameters or 0
    if unexplained > _MOST_UNEXPLAINED * sum(layer.parameters or 0 for layer in layers):
        return {}
    if any(_is_repeated(members) for members in found.values()):
        return {}
    return {kind: found[kind] for kind in KINDS if kind in found}


def _kind_of(layer: Layer) -> str:
    kind = _BY_AREA.get(layer.area, layer.area)
    if "per_layer" in layer.module:
        return "per_layer_input"
    if kind != "network":
        return kind
    if re.search(FIRST_NETWORK, layer.module):
        return "first_network"
    return "token_mixing" if "token" in holder_of(layer) else kind


def _is_norm(holder: str) -> bool:
    """Some norms have a small network inside."""
    return "norm" in holder


def _stands_for_its_area(layer: Layer, kind: str) -> bool:
    """A gate on the residual path may be named for attention, and is no part of it."""
    if kind not in KINDS or _is_norm(holder_of(layer)):
        return False
    is_plain = layer.area not in ("attention", "cross_attention", "feed_forward") or kind == "per_layer_input"
    return is_plain or "." in (layer.name.layer or "") or layer.has("compression", "indexer")


def _is_repeated(members: Sequence[Layer]) -> bool:
    """Tells whether these layers make two sublayers of one kind, whose order is then unknown."""
    for layer_id in _CLOSING:
        own = [
            layer
            for layer in members
            if layer.name.layer == layer_id and not layer.has(*_OTHER_STREAMS, "relative_position")
        ]
        if len({layer.module.rpartition(".")[0] for layer in own}) > 1:
            return True
    return False
