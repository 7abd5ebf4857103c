"""What each module of a block is, from its neighbours, its shape and its words."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from tensordoc.analysis.structure import neighbours
from tensordoc.analysis.structure.evidence import Evidence
from tensordoc.analysis.structure.layer_ids import ModulePlace, layer_of
from tensordoc.analysis.structure.vocabulary import Terms, Vocabulary, words_in
from tensordoc.knowledge.areas import AREAS, scope_of
from tensordoc.model import Tensor

OLD_EXPERT = re.compile(r"ffn_(gate|up|down)\.([0-9]{1,8})$")  # GGUF, before it stacked them
_LEVELS = ("stage", "block", "layer", "step")
_NOUNS = {"norm": "normalization", "convolution": "convolution"}
_WEIGHTS = ("weight", "weight_v", "w_norm", "diff", "down")


class ModuleReading(NamedTuple):
    terms: Terms
    layer: str | None


def read_modules(
    parts: Mapping[str, Mapping[str, Tensor]],
    vocabulary: Vocabulary,
    context: set[str],
    place: ModulePlace,
    evidence: Evidence,
) -> dict[str, ModuleReading]:
    weights = {module: _weight_shape(module, own, evidence) for module, own in parts.items()}
    with_bare = {
        module: weights[module] or (evidence.shape_of(own[""]) if "" in own else None)
        for module, own in parts.items()
    }
    spellings = neighbours.respell(with_bare, vocabulary, place.area)
    spellings = {module: OLD_EXPERT.sub(r"ffn.experts.\2.\1_proj", name) for module, name in spellings.items()}
    vocabulary = Vocabulary(context | words_in([*parts, *spellings.values()]))
    readings = {}
    for module, spelling in spellings.items():
        terms = vocabulary.read(spelling, scope_of(place.area))
        if not terms and not place.noun:
            terms = vocabulary.read_literally(spelling)
        layer = layer_of(terms, weights[module], place)
        readings[module] = ModuleReading(terms=_completed(terms, layer, weights[module], place), layer=layer)

    if place.noun:
        undecided = {
            module: weights[module] for module, reading in readings.items() if reading.layer in (None, "projection")
        }
        norms = sorted((shape[0] for shape in weights.values() if shape and len(shape) == 1), reverse=True)
        width = max(norms, key=norms.count, default=0)
        for module, terms in neighbours.feed_forward_pairs(undecided, width).items():
            terms = _without_generic_end(readings[module].terms) + terms
            readings[module] = ModuleReading(terms, layer_of(terms, weights[module], place))
    return readings


def _weight_shape(module: str, parts: Mapping[str, Tensor], evidence: Evidence) -> tuple[int, ...] | None:
    """Returns None where the module has no weight, or its shape does not tell what the module is."""
    weight = next((parts[part] for part in _WEIGHTS if part in parts), None)
    if weight is None or "on_input" in parts:
        return None
    shape = evidence.shape_of(weight)
    if len(shape) != 1:
        return shape
    if shape == (1,):  # a PReLU's slope, say
        return None
    # llama.cpp calls any vector a weight, and so does a name that only ends in _weight.
    is_modules_own = evidence.naming != "llama.cpp" or module[-1:].isdigit()
    return shape if is_modules_own and not weight.name.endswith("_weight") else None


def _completed(terms: Terms, layer: str | None, weight: tuple[int, ...] | None, place: ModulePlace) -> Terms:
    """Adds what the shape tells and the name does not, such as that `resample.1` is a convolution."""
    if len(weight or ()) == 1 and "normalization" in terms:
        terms = _with_norm_last(terms)
    noun = _NOUNS.get(layer or "")
    if noun and layer != place.area and not any(AREAS.get(term) == layer for term in terms):
        terms += (noun,)
    elif (
        terms
        and terms[-1].isdigit()
        and len(weight or ()) == 2
        and layer in (None, "projector")
        and "linear" not in terms
    ):
        terms += ("linear",)
    return _with_levels(("layer", *terms) if terms and terms[0].isdigit() else terms, place.noun)


def _with_levels(terms: Terms, outer: str) -> Terms:
    """Each level of nesting has its own noun: a block's `block.1` is a layer, and its `layer.0` a step."""
    leveled, used = list(terms), {outer}
    for position, (noun, following) in enumerate(pairwise(terms)):
        if noun in _LEVELS and following.isdigit():
            leveled[position] = next((level for level in _LEVELS[_LEVELS.index(noun) :] if level not in used), noun)
            used.add(leveled[position])
    return tuple(leveled)


def _with_norm_last(terms: Terms) -> Terms:
    """`norm_feed_forward1` is a feed-forward network's first norm, and `norm1_context` the context's."""
    start = terms.index("normalization")
    number = tuple(term for term in terms[start:] if term.isdigit())
    others = tuple(term for term in terms[start + 1 :] if not term.isdigit())
    return terms if len(number) > 1 else (*terms[:start], *others, "normalization", *number)


def _without_generic_end(terms: Terms) -> Terms:
    while (
        terms
        and (terms[-1].isdigit() or terms[-1] in ("linear", "input", "output", "projection"))
        and terms[-2:-1] not in (("layer",), ("block",))
    ):
        terms = terms[:-1]
    return terms
