"""The order of a block's sublayers, and the place of each of its norms."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tensordoc.analysis.blocks.block import Branch, Step, Wiring
from tensordoc.analysis.blocks.layers import Layer, in_area
from tensordoc.analysis.blocks.sublayers import FIRST_NETWORK, holder_of, sublayers_of
from tensordoc.knowledge.design_rules import NormPlace, WiringRule

_Places = dict[tuple[str, NormPlace], list[str]]  # the names of norms, by sublayer and place

# Patterns are searched for in a norm's name, in lower case, and the first that fits wins.
# The sublayer that a norm goes with. "mixer" is whichever sublayer mixes the tokens.
_SUBLAYERS = (
    (r"per_layer|^post_norm$", "per_layer_input"),
    (r"cross|encoder_(?:decoder_)?att", "cross_attention"),
    (FIRST_NETWORK, "first_network"),
    (r"conv", "convolution"),
    (r"mlp|ff[nw]?(?![a-z])|feed_?forward|intermediate|moe|channel|^norm_out$|^attn_norm_2$", "network"),
    (r"final|full_layer|layer_output|^output[._]|layernorm_after|post_norm2|^(?:layernorm|ln)$", "network"),
    (r"att|operator|temporal|lstm|ssm|time_mix|^sa_|input_|layernorm_before|post_norm1", "mixer"),
    (r"^(?:pre_|layer_|self_)?norm$", "mixer"),
)
# These give a norm's place. None marks a name that varies: BART has it after the sum, Whisper before the sublayer.
_PLACES: tuple[tuple[str, NormPlace | None], ...] = (
    (r"output[._](?:layer_?)?norm|^sa_layer_norm|full_layer|^norm_out$", "after_sum"),
    (r"before|pre_|(?<!layer_)input_|layernorm_after|(?:attention|ffn)_norm1$", "before"),
    (r"post|(?:attention|ffn)_norm2$", "after"),
    (r"layer_norm$|(?:^|\.)(?:layernorm\d?|ln)$|_ln$", None),
    (r"", "before"),
)
_NUMBERED = r"(?:layer_?norm|ln|norm|rms_norm)_?\d(?:\.norm)?|layer\.\d\.layer_norm"
# A norm in a sublayer's own module is a part of it, unless it has one of these names.
_AROUND_ITS_MODULE = (
    r"\.(?:layer_?norm\d?|ln|norm_\d|(?:\w*_attn|final)_layer_norm"
    r"|(?:pre|post)_(?!expert)\w+|\w+_before_\w+)$|output\.norm"
)
_INNER_TERMS = ("query", "key", "value", "key_value", "inner", "indexer", "state_space", "time_mixing")
# These layers show where numbered norms stand in Swin V2, and in torch.nn's block, which can have them either way.
_SIGNS: tuple[tuple[str, NormPlace | None], ...] = (
    (r"continuous_position_bias|cpb_mlp", "after"),
    (r"^self_attn\.in_proj", None),
)
# The names of a block's only norm where attention and the feed-forward network both read it, as in Falcon.
_SHARED = ("input_layernorm", "attn_norm", "ln_1", "ln")
_PARALLEL_SIGNS = ("ln_mlp", "attn_norm_2")


def wiring_of(
    layers: Sequence[Layer],
    convention: WiringRule,
    mixes_by_convolution: bool = False,
    may_be_post_norm: bool = False,
) -> Wiring | None:
    """Returns None for a block that is not understood.

    Set `may_be_post_norm` if no final norm follows the stack.
    """
    # Adapters are added to some blocks, and may stand anywhere in them.
    layers = [layer for layer in layers if "adapter" not in holder_of(layer)]
    sublayers = sublayers_of(layers, convention, mixes_by_convolution)
    if not sublayers or convention.is_parallel is None:
        return None
    outer = _outer_norms(layers, sublayers, convention)
    kinds = list(sublayers)
    if convention.cross_attention_first:
        kinds.sort(key=lambda kind: kind != "cross_attention")
    if outer == ["norm2"] and any(holder_of(layer) == "attn2" for layer in sublayers.get("cross_attention", ())):
        # In diffusers, a norm has the number of its attention. The block's other norms have no weights.
        convention = convention._replace(stated_norms={"norm2": ("cross_attention", "before")})
    places = _place_norms(outer, kinds, convention, _place_by_signs(layers, convention, may_be_post_norm))
    placed = {name for names in places.values() for name in names}
    unplaced = tuple(name for name in outer if name not in placed)
    has_two_mixers = {"attention", "recurrent"} <= set(kinds)
    if (has_two_mixers and len(outer) > 2) or (kinds == ["network"] and (unplaced or not outer)):
        return None

    is_shared = len(outer) == 1 and outer[0] in _SHARED and kinds == ["attention", "network"]
    is_parallel = convention.is_parallel or is_shared or any(name in _PARALLEL_SIGNS for name in outer)
    if is_shared:
        places, unplaced = {("attention", "before"): outer}, ()
    together = ("attention", "network") if is_parallel else ("recurrent", "attention") if has_two_mixers else ()
    groups = [[kind] for kind in kinds if kind not in together]
    if side_by_side := [kind for kind in kinds if kind in together]:
        groups.insert(0, side_by_side)
    return Wiring(tuple(_step(group, sublayers, places) for group in groups), unplaced)


def _step(kinds: list[str], sublayers: Mapping[str, list[Layer]], places: _Places) -> Step:
    def norms(kind: str, place: NormPlace) -> tuple[str, ...]:
        return tuple(places.get((kind, place), ()))

    own_norms = len(kinds) > 1 and all(norms(kind, "before") for kind in kinds)
    branches = tuple(
        Branch(
            kind=kind,
            modules=tuple(layer.module for layer in sublayers[kind]),
            before=norms(kind, "before") if own_norms else (),
            after=norms(kind, "after"),
        )
        for kind in kinds
    )
    before = () if own_norms else tuple(name for kind in kinds for name in norms(kind, "before"))
    return Step(before=before, branches=branches, after_sum=norms(kinds[-1], "after_sum"))


def _outer_norms(layers: Sequence[Layer], sublayers: dict[str, list[Layer]], convention: WiringRule) -> list[str]:
    """Returns the names of the norms on the block's own stream.

    The others, such as a query's, join their sublayers.
    """
    holders = {holder_of(layer): kind for kind, members in sublayers.items() for layer in members}
    outer = []
    for norm in in_area(layers, "norm"):
        name, kind = norm.module.lower(), holders.get(holder_of(norm))
        if norm.module in convention.stated_norms:
            outer.append(norm.module)
            continue
        if norm.has("layer_scale") or not re.search("norm|ln", name):
            continue
        is_in_module = kind is not None and (kind == "recurrent" or not re.search(_AROUND_ITS_MODULE, name))
        if not is_in_module and not norm.has(*_INNER_TERMS) and "sub_norm" not in name:
            outer.append(norm.module)
        elif kind := kind or _sublayer_named(name, list(sublayers)):
            sublayers[kind].append(norm)
    return outer


def _sublayer_named(name: str, kinds: list[str]) -> str | None:
    return _among(next((kind for pattern, kind in _SUBLAYERS if re.search(pattern, name)), None), kinds)


def _among(named: str | None, kinds: list[str]) -> str | None:
    if named == "mixer":
        return next((kind for kind in kinds if kind not in ("first_network", "cross_attention")), None)
    return named if named in kinds else None


def _place_by_signs(layers: Sequence[Layer], convention: WiringRule, may_be_post_norm: bool) -> NormPlace | None:
    """Finds the place of norms that are only numbered. They nearly always come first."""
    for pattern, place in _SIGNS:
        if any(re.search(pattern, layer.module) for layer in layers):
            return place or convention.norms
    return convention.norms or (None if may_be_post_norm else "before")


def _place_norms(norms: list[str], kinds: list[str], convention: WiringRule, usual: NormPlace | None) -> _Places:
    places: _Places = defaultdict(list)
    stated = {name: convention.stated_norms[name] for name in norms if name in convention.stated_norms}
    norms = [name for name in norms if name not in stated]
    numbered = [name for name in norms if re.fullmatch(_NUMBERED, name.lower())]
    if usual == "after":
        numbered = sorted(norms, key=lambda name: "after" in name)
    for name in (name for name in norms if name not in numbered):
        spelling = _usual_spelling(name, convention)
        kind = _sublayer_named(spelling, kinds)
        place = next(place for pattern, place in _PLACES if re.search(pattern, spelling)) or convention.norms
        if kind and place:
            places[kind, place].append(name)
    if len(numbered) == len(kinds) and usual and not any(place == "before" for _, place in places):
        for kind, name in zip(kinds, numbered, strict=True):
            places[kind, usual].append(name)
    for name, (sublayer, place) in stated.items():
        if kind := _among(sublayer, kinds):
            places[kind, place].append(name)
    _settle(places, kinds, convention)
    return places


def _usual_spelling(name: str, convention: WiringRule) -> str:
    return convention.spellings.get(name, name).lower()


def _settle(places: _Places, kinds: list[str], convention: WiringRule) -> None:
    """Some names mean one place or another, depending on the block's other norms."""
    has_before = [(kind, "before") in places for kind in kinds]
    # Llama's post_attention_layernorm opens the next sublayer. Gemma's does not, since that has its own.
    for position, kind in enumerate(kinds[:-1]):
        between = [
            name
            for name in places.get((kind, "after"), ())
            if name not in convention.stated_norms and "post_attention_" in _usual_spelling(name, convention)
        ]
        if between and not any(has_before[position + 1 : position + 2]) and any(has_before[: position + 1]):
            places[kind, "after"] = [name for name in places[kind, "after"] if name not in between]
            following = "network" if kinds[position + 1] == "attention" else kinds[position + 1]
            places[following, "before"] = between
