"""One block, opened: its layers as tiers, in their usual order as far as that is known."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from tensordoc.blocks.layers import Layer
from tensordoc.diagram import boxes
from tensordoc.diagram.boxes import Givens
from tensordoc.diagram.figure import Box, Tier
from tensordoc.structure.areas import AREAS
from tensordoc.structure.vocabulary import Terms

# The places for a norm, in order, between the layers that they are named for.
_PLACED_BY_TERM = {
    "pre_attention": ("mixer", "before"),
    "post_attention": ("mixer", "after"),
    "pre_feed_forward": ("feed_forward", "before"),
    "post_feed_forward": ("feed_forward", "after"),
}
_SUBLAYERS = {
    "attention": "mixer",
    "recurrent": "mixer",
    "cross_attention": "cross_attention",
    "feed_forward": "feed_forward",
}
_INSIDE_A_LAYER = (
    "query",
    "key",
    "value",
    "key_value",
    "inner",
    "indexer",
    "linear_attention",
    "state_space",
    "time_mixing",
)
_STREAMS = ("image", "text", "audio", "video", "vision", "language")
_MOST_CONVOLUTIONS, _MOST_SIDE_BY_SIDE = 5, 4


def open_block(layers: Sequence[Layer], givens: Givens, runs_in_parallel: bool = False) -> list[Tier]:
    by_area: dict[str, list[Layer]] = defaultdict(list)
    for layer in layers:
        by_area[layer.area].append(layer)
    norms = [layer for layer in by_area.pop("norm", ()) if not layer.has("layer_scale")]
    if by_area.keys().isdisjoint({*_SUBLAYERS, "parallel", "expert"}) and "convolution" in by_area:
        tiers = _convolutions(by_area.pop("convolution"), norms, givens)
    else:
        tiers = _sublayers(by_area, norms, givens, runs_in_parallel)
    if modulation := by_area.pop("modulation", None):
        tiers.append(Tier((boxes.box("Modulation", ["scales and shifts from the conditioning"], modulation),), ""))
    if rest := [layer for area in by_area.values() for layer in area]:
        tiers.append(Tier((boxes.others(rest),), ""))
    return [tier._replace(link="") if position == 0 else tier for position, tier in enumerate(tiers)]


def _sublayers(
    by_area: dict[str, list[Layer]], norms: list[Layer], givens: Givens, in_parallel: bool
) -> list[Tier]:
    """Takes what it draws out of `by_area`."""
    inner = [norm for norm in norms if norm.has(*_INSIDE_A_LAYER) and not norm.name.stands]
    outer = [norm for norm in norms if norm not in inner]
    first_network, networks = _feed_forward(by_area, givens)
    drawn = {
        "mixer": _mixers(by_area, inner, givens),
        "cross_attention": _cross_attention(by_area, inner, givens),
        "feed_forward": networks,
    }
    places: dict[tuple[str, str], list[Layer]] = defaultdict(list)
    present = [sublayer for sublayer, tiers in drawn.items() if tiers]
    for norm in outer:
        # The only norm of a block with one sublayer, as in Mamba, opens it.
        is_alone = len(outer) == len(present) == 1 and norm.terms == ("normalization",)
        places[(present[0], "before") if is_alone else _place(norm)].append(norm)

    # With one norm for both, as in Falcon, attention and the feed-forward network read the same input.
    shares_norm = len(outer) == 1 and ("mixer", "before") in places and len(present) == 2
    if (in_parallel or shares_norm) and len(drawn["mixer"]) == len(networks) == 1:
        drawn = {"mixer": [Tier(drawn["mixer"][0].boxes + networks[0].boxes)]}
        places = {("mixer", "before"): outer} if outer else {}
    tiers = first_network
    for sublayer, own in drawn.items():
        before, after = (places.pop((sublayer, side), None) if own else None for side in ("before", "after"))
        tiers += [Tier((boxes.norm(before, givens),))] if before else []
        tiers += own
        tiers += [Tier((boxes.norm(after, givens),))] if after else []
    if unplaced := [norm for members in places.values() for norm in members]:
        tiers.append(Tier((boxes.norm(unplaced, givens),), ""))
    return tiers


def _place(norm: Layer) -> tuple[str, str]:
    """The sublayer that a norm goes with, and its side. Either is "" if it is not known."""
    if placed := [_PLACED_BY_TERM[term] for term in norm.terms if term in _PLACED_BY_TERM]:
        return placed[0]
    if norm.terms == ("layer", "output", "normalization"):
        return "feed_forward", "after"
    named = [_SUBLAYERS[AREAS[term]] for term in norm.terms if AREAS.get(term) in _SUBLAYERS]
    side = norm.name.stands
    if norm.has("pre_normalization"):
        side = "before"
    elif named and norm.has("post_normalization", "output"):
        side = "after"
    if named:
        return named[0], side
    return ("mixer" if side == "before" else ""), side


def _mixers(by_area: dict[str, list[Layer]], inner: list[Layer], givens: Givens) -> list[Tier]:
    if joined := by_area.pop("parallel", None):
        joined += by_area.pop("attention", []) + by_area.pop("feed_forward", [])
        details = ["computed side by side", f"width {givens.block.width:,}" if givens.block.width else ""]
        return [Tier((boxes.box("Attention and feed-forward", details, joined, "attention"),))]
    found = []
    in_recurrence = [norm for norm in inner if any(AREAS.get(term) == "recurrent" for term in norm.terms)]
    if recurrent := by_area.pop("recurrent", None):
        found.append(boxes.recurrent(recurrent, in_recurrence, givens))
    if attention := by_area.pop("attention", None):
        own = [norm for norm in inner if norm not in in_recurrence and not norm.has("cross_attention")]
        found.append(boxes.attention(attention, own, givens))
    tiers = [Tier(tuple(found))] if found else []
    if givens.block.recurrent == "convolution":
        return [Tier((boxes.recurrent(by_area.pop("convolution"), [], givens),))]
    # A convolution is a mixer where there is no other, and follows attention in a Conformer.
    if "convolution" in by_area and (not found or len(by_area["convolution"]) > 1):
        tiers.append(Tier((boxes.convolutions("Convolution", by_area.pop("convolution")),)))
    return tiers


def _cross_attention(by_area: dict[str, list[Layer]], inner: list[Layer], givens: Givens) -> list[Tier]:
    layers = by_area.pop("cross_attention", None)
    norms = [norm for norm in inner if norm.has("cross_attention")]
    return [Tier((boxes.cross_attention(layers, norms, givens),))] if layers else []


def _feed_forward(by_area: dict[str, list[Layer]], givens: Givens) -> tuple[list[Tier], list[Tier]]:
    """The tiers that open a Conformer's block, and those that close any block."""
    if "parallel" in by_area:
        return [], []
    networks: dict[Terms, list[Layer]] = defaultdict(list)
    for layer in by_area.pop("feed_forward", ()):
        networks[_network_of(layer)].append(layer)
    dense = tuple(
        boxes.feed_forward(layers, tuple(term for term in terms if term in _STREAMS), givens)
        for terms, layers in networks.items()
    )[:_MOST_SIDE_BY_SIDE]
    if routed := by_area.pop("expert", None):
        return [], list(_experts(routed, dense, by_area, givens))
    if len(dense) == 2 and "convolution" in by_area and "attention" in by_area:
        return [Tier(dense[:1])], [Tier(dense[1:])]
    return [], [Tier(dense)] if dense else []


def _network_of(layer: Layer) -> Terms:
    """What tells one of a block's feed-forward networks from another: its stream, or its number."""
    opening = tuple(takewhile(lambda term: not term.endswith("_projection"), layer.terms))
    numbers = [number for term, number in pairwise(opening) if term == "feed_forward" and number.isdigit()]
    is_named = len(opening) < len(layer.terms)
    return (*(term for term in opening if term in (*_STREAMS, "start", "end")), *(numbers if is_named else ()))


def _experts(
    routed: list[Layer], dense: tuple[Box, ...], by_area: dict[str, list[Layer]], givens: Givens
) -> Iterator[Tier]:
    if router := by_area.pop("router", None):
        yield Tier((boxes.router(router, givens),))
    beside = [boxes.shared_expert(by_area.pop("shared_expert"), givens)] if "shared_expert" in by_area else []
    yield Tier((boxes.experts(routed, givens), *beside, *dense))


def _convolutions(layers: list[Layer], norms: list[Layer], givens: Givens) -> list[Tier]:
    """A shortcut is left to the panel's remark, since it stands beside the others."""
    chain = [layer for layer in layers if not layer.has("shortcut")] or layers
    if len(chain) > _MOST_CONVOLUTIONS or any(len(layer.shape) < 2 for layer in chain):
        tiers = [Tier((boxes.convolutions(f"{len(chain)} convolutions" if chain[1:] else "Convolution", layers),))]
    else:
        # Their order is known where each one's channels are the next one's inputs.
        fits = all(later.shape[1] in (earlier.shape[0], 1) for earlier, later in pairwise(chain))
        tiers = [Tier((boxes.convolution(layer),), "follows" if fits else "") for layer in chain]
    if own := [norm for norm in norms if not norm.has("shortcut")]:
        tiers.append(Tier((boxes.norm(own, givens),), ""))
    return tiers
