"""What the tensors of a block say about each other. `mixer.q_proj` means nothing until its neighbours are known."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tensordoc.analysis.structure.vocabulary import Terms, Vocabulary
from tensordoc.knowledge.areas import AREAS

WeightShapes = Mapping[str, tuple[int, ...] | None]  # of each module's weight, by the module's name


class _Holder(NamedTuple):
    """A holder is a kind of module that holds others, told by the terms of what it holds."""

    spelling: str  # a name for it that the vocabulary knows
    area: str
    holds: tuple[str, ...]  # one term from each of these


# The first row that fits wins.
_HOLDERS = (
    _Holder("time_mix", "recurrent", ("decay", "receptance")),
    _Holder("linear_attn", "recurrent", ("decay", "query query_key_value")),
    _Holder("linear_attn", "recurrent", ("forget time_step", "convolution", "query query_key_value")),
    _Holder("ssm", "recurrent", ("decay time_step", "convolution")),
    _Holder("recurrent", "recurrent", ("rg_lru", "convolution")),
    _Holder("attn", "attention", ("query", "key key_value")),
    _Holder("attn", "attention", ("query_key_value",)),
    _Holder("mlp", "feed_forward", ("up_projection", "down_projection")),
    _Holder("mlp", "feed_forward", ("experts", "gate expert_router")),
)
# A holder with one of these names says nothing, or the wrong thing, so its name is replaced.
_VAGUE = {"mixer", "attention", "self_attention", "block", "layer"}
_LEAST_EXPERTS = 2


def respell(weights: WeightShapes, vocabulary: Vocabulary, area: str) -> dict[str, str]:
    """Renames the holders in each module's name for what they are. `area` is the one that the block lies in."""
    children: dict[str, set[str]] = defaultdict(set)
    for module in weights:
        segments = module.strip(".").split(".")
        for depth in range(1, len(segments)):
            # A wrapper, which has no terms, passes its children on.
            inner = next((own for own in segments[depth:] if vocabulary.read(own)), "")
            children[".".join(segments[:depth])].add(inner)
    spellings = {holder: _spelling(holder, own, vocabulary, area) for holder, own in children.items()}
    stacked = _stacked_experts(weights, vocabulary)
    borrowed = _borrows_attention(weights)

    names = {}
    for module in weights:
        segments = module.strip(".").split(".")
        spelled = [spellings.get(".".join(segments[:depth])) or own for depth, own in enumerate(segments, 1)]
        if module in stacked:
            spelled.insert(len(spelled) - 1, "experts")
        if borrowed and spelled[0].startswith("attn_") and not spelled[0].endswith("norm"):
            spelled[0] = f"linear_{spelled[0]}"
        names[module] = ".".join(spelled)
    return names


def _spelling(holder: str, children: set[str], vocabulary: Vocabulary, outer_area: str) -> str | None:
    """Returns a better spelling for the last segment of a holder's name, or None where it is right as it is."""
    held = {term for child in children if not child.isdigit() for term in vocabulary.read(child)}
    found = next((row for row in _HOLDERS if all(held.intersection(terms.split()) for terms in row.holds)), None)
    if found is None:
        return None
    entered = [outer_area, *(AREAS[term] for term in vocabulary.read(holder) if term in AREAS)]
    if found.area in entered or (found.area != "recurrent" and set(entered) - {"", "embedding", "projector"}):
        return None
    own = holder.rpartition(".")[2]
    return found.spelling if _VAGUE.issuperset(vocabulary.read(own)) else f"{own}.{found.spelling}"


def _stacked_experts(weights: WeightShapes, vocabulary: Vocabulary) -> set[str]:
    """Stacked experts have a third dimension, as long as a side of the matrix beside them that is their router."""
    stacked = set()
    for module, shape in weights.items():
        if shape and len(shape) == 3 and shape[0] >= _LEAST_EXPERTS and min(shape[1:]) > 1:
            holder = module.rpartition(".")[0]
            routers = [
                other
                for other, own in weights.items()
                if other.startswith(holder) and own and len(own) == 2 and shape[0] in own
            ]
            terms = vocabulary.read(module)
            is_routed = any(
                {"router", "expert_router", "gate_projection"} & {*vocabulary.read(other)} for other in routers
            )
            if is_routed and "feed_forward" in terms and not {"experts", "shared_expert", "convolution"} & {*terms}:
                stacked.add(module)
    return stacked


def _borrows_attention(weights: WeightShapes) -> bool:
    """llama.cpp keeps a linear attention's projections under attention's names, beside its state-space tensors."""
    modules = {module.strip(".") for module in weights}
    return "ssm_a" in modules and not {"ssm_in", "ssm_out"} <= modules


def feed_forward_pairs(undecided: WeightShapes, width: int) -> dict[str, Terms]:
    """Finds the matrices that widen the block's vector and narrow it again, among those that no name explains."""
    matrices = {module: shape for module, shape in undecided.items() if shape and len(shape) == 2}
    shapes = set(matrices.values())
    found: dict[str, Terms] = {}
    for module, (outputs, inputs) in matrices.items():
        if inputs == width and outputs > inputs and {(inputs, outputs), (inputs, outputs // 2)} & shapes:
            found[module] = ("feed_forward", "up_projection")
        elif outputs == width and inputs > outputs and {(inputs, outputs), (2 * inputs, outputs)} & shapes:
            found[module] = ("feed_forward", "down_projection")
    return found
