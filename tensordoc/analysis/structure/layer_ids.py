"""Layer ids, such as attention.query, and the role of each. They are told from terms and shapes."""

import math
from itertools import pairwise
from typing import NamedTuple

from tensordoc.analysis.structure.vocabulary import Terms
from tensordoc.knowledge.areas import AREAS

_OTHER = "Other"
# The first half of a layer id, and its role.
_ROLES = {
    "embedding": "Embeddings",
    "norm": "Normalisation",
    "modulation": "Modulation",
    "attention": "Attention",
    "cross_attention": "Attention",
    "parallel": "Attention and feed-forward",
    "feed_forward": "Feed-forward",
    "router": "Feed-forward",
    "shared_expert": "Feed-forward",
    "expert": "Experts",
    "recurrent": "Recurrent",
    "convolution": "Convolution",
    "projector": "Projection",
    "projection": "Projection",
    "output": "Output",
}
_ATTENTION = {
    name: name
    for name in ("query", "key", "value", "query_key_value", "key_value", "query_key", "output", "gate", "sinks")
}
_ATTENTION |= {"relative_position": "position", "position_embedding": "position", "causal_mask": "mask"}
_FEED_FORWARD = {"gate_projection": "gate", "up_projection": "up", "down_projection": "down"}
# The second half of an id, by the first half and a term.
_DETAILS = {
    "attention": _ATTENTION,
    "cross_attention": _ATTENTION,
    "feed_forward": _FEED_FORWARD,
    "shared_expert": _FEED_FORWARD,
    "expert": _FEED_FORWARD,
    "recurrent": {name: name for name in ("input", "output", "decay", "convolution")},
    "embedding": {
        "token_embedding": "token",
        "token_type_embedding": "token_type",
        "position_embedding": "position",
        "rotary_embedding": "rotary",
        "patch_embedding": "patch",
        "patch_projection": "patch",
        "time_embedding": "time",
        "codebook": "codebook",
    },
}
# Once a name has entered one of these, it stays there. The first one wins.
_ENCLOSING = ("modulation", "router", "shared_expert", "expert", "parallel", "recurrent")
# What a name is in when it enters no area, by any of its terms. The first row wins.
_HINTS = (
    ("feed_forward", "up_projection down_projection gate_projection"),
    ("attention", "query key value query_key_value key_value query_key causal_mask"),
)
_TABLE_TERMS = {"token", "tokens", "latents"}
_OUTPUT_TERMS = {
    "output",
    "outputs",
    "classifier",
    "head",
    "heads",
    "score",
    "logit",
    "logits",
    "pooler",
    "predictor",
    "prediction",
}
_PROJECTION_TERMS = {"projection", "downsampler", "upsampler", "subsampler", "reduction", "adapter"}
_NOT_NORMS = {"activation", "sinks", "scale", "scales"}


class ModulePlace(NamedTuple):
    """This says where a module is, as far as its own name does not say."""

    noun: str = ""  # the last term of its block's title; "" outside any block
    area: str = ""  # that its stack or component is named for


def layer_of(terms: Terms, weight: tuple[int, ...] | None, place: ModulePlace) -> str | None:
    """Returns None where nothing tells the layer.

    `weight` is the module's weight's shape, if that means anything.
    """
    area = _area(terms, weight, place)
    table = _DETAILS.get(area or "", {})
    details = [table[term] for term in terms if term in table]
    if details[-2:] == ["gate", "up"]:
        return f"{area}.gate_up"
    return f"{area}.{details[-1]}" if details else area


def _area(terms: Terms, weight: tuple[int, ...] | None, place: ModulePlace) -> str | None:
    entered = [AREAS[term] for term in terms if term in AREAS]
    if any(term == "expert" and following.isdigit() for term, following in pairwise(terms)):
        entered.insert(0, "expert")
    if place.area:
        entered.insert(0, place.area)
    dimensions = len(weight or ())
    if dimensions == 1 and _NOT_NORMS.isdisjoint(terms[-2:]):
        return "norm"
    if entered[-1:] == ["norm"] and dimensions <= 2:
        return "norm"
    if enclosing := next((area for area in _ENCLOSING if area in entered), None):
        return enclosing
    outer = [area for area in entered if area not in ("convolution", "norm")]
    if weight and dimensions > 2:
        return _area_of_kernel(terms, weight, outer[-1] if outer else "")
    if "embedding" in outer[-1:] and outer[-2:-1] in (["attention"], ["cross_attention"]):
        return outer[-2]  # Relative positions belong to their attention.
    if outer and outer[-1] not in ("projector", "output"):
        return outer[-1]
    if "convolution" in entered and not outer:
        return "convolution"
    return _area_by_hint(terms, place, around=outer[-1] if outer else "")


def _area_of_kernel(terms: Terms, shape: tuple[int, ...], around: str) -> str:
    """A kernel is a convolution, unless it does another layer's job."""
    is_depthwise, is_pointwise = shape[1] == 1, math.prod(shape[2:]) == 1
    if around in ("attention", "cross_attention", "feed_forward") and not is_depthwise:
        return around
    if around == "embedding" and not {"patch_embedding", "patch_projection", "position_embedding"}.isdisjoint(
        terms
    ):
        return around
    if is_pointwise and terms[-1:] in (("query",), ("key",), ("value",), ("query_key_value",)):
        return "attention"
    return "convolution"


def _area_by_hint(terms: Terms, place: ModulePlace, around: str) -> str | None:
    for area, hints in _HINTS:
        if any(hint in terms for hint in hints.split()):
            return area
    if around:
        return around
    if _TABLE_TERMS.intersection(terms[-1:]) or "relative_position" in terms:
        return "embedding"
    if not place.noun and not _OUTPUT_TERMS.isdisjoint(terms):
        return "output"
    return "projection" if not _PROJECTION_TERMS.isdisjoint(terms) else None


def area_of(layer: str | None) -> str:
    """The area is the first half of a layer id: attention.query gives attention."""
    return (layer or "").partition(".")[0]


def role_of(layer: str | None) -> str:
    return _ROLES.get(area_of(layer), _OTHER)
