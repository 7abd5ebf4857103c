"""The few tensors that someone porting a model looks for first."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.structure.groups import Series, Structure
from tensordoc.knowledge.packings.table import DATA_PARTS, SCALE_PARTS
from tensordoc.numbering import fold_names, pattern_of

_MOST = 12
_SCALE_SAMPLES = 4
_BESIDE_WEIGHTS = {"bias", *DATA_PARTS}
# Each row has a title, and what a name must hold.
_LANDMARKS = (
    (
        "Patch and input projections",
        (
            "patchify_proj",
            "patch_emb",
            "proj_in",
            "x_embedder",
            "img_in.",
            "txt_in.",
            "conv_in.",
            "context_embedder",
        ),
    ),
    ("Shared adaptive normalization", ("adaln_single",)),
    ("Time embeddings", ("time_emb", "timestep_embedder", "time_in.", "t_embedder.", "time_text_embed")),
    (
        "Query and key norms",
        (
            "q_norm",
            "k_norm",
            "norm_q",
            "norm_k",
            "query_norm",
            "key_norm",
            "norm_added_",
            ".ln_q",
            ".ln_k",
            "q_layernorm",
            "k_layernorm",
        ),
    ),
)


class Mark(NamedTuple):
    name: str  # with ranges of numbers in braces
    tensors: int
    shape: str


class Landmark(NamedTuple):
    title: str
    tensors: int
    marks: list[Mark]
    more: int  # marks left out


def landmarks(structure: Structure) -> list[Landmark]:
    prefixes: Counter[str] = Counter()
    for series in structure.series:
        prefixes[_top_level(series)] += len(series.tensors)
    marks = [Mark(prefix, count, "") for prefix, count in prefixes.most_common()]
    found = [Landmark("Top-level prefixes", prefixes.total(), marks[:_MOST], max(len(marks) - _MOST, 0))]

    scales = [series for series in structure.series if series.name.part in SCALE_PARTS]
    found.append(
        _landmark("Quantisation scales", [(series.name.part, series) for series in scales], _SCALE_SAMPLES)
    )
    own = [
        series
        for series in structure.series
        if series.name.part not in _BESIDE_WEIGHTS and series.group.component.category != "ema"
    ]
    names = "\n".join(series.tensors[0].path for series in own)
    for title, signs in _LANDMARKS:
        if own_signs := [re.escape(sign) for sign in signs if sign in names]:
            holds = re.compile("|".join(own_signs)).search
            signed = [(sign[0], series) for series in own if (sign := holds(series.tensors[0].path))]
            found.append(_landmark(title, signed, _MOST))
    present = [landmark for landmark in found if landmark.marks]
    return present if present[1:] else []  # The prefixes alone say nothing that the groups do not.


def _top_level(series: Series) -> str:
    first, dot, rest = series.tensors[0].path.partition(".")
    if first.startswith(("lora_", "oft_", "lycoris_")):
        return "_".join(first.split("_")[:2])
    if series.group.stack and series.group.id == first:
        return series.group.stack
    # Nearly everything is under `model`, so the next level says more.
    return f"{first}{dot}{rest.partition('.')[0]}" if first == "model" and "." in rest else first


def _landmark(title: str, found: list[tuple[str, Series]], most: int) -> Landmark:
    """Each series comes with the sign that it was found by. Every sign gets a place before any gets a second."""
    patterns: dict[str, list[Series]] = defaultdict(list)
    first_of_sign: dict[str, str] = {}
    for sign, series in found:
        pattern = pattern_of(series.tensors[0].path)
        patterns[pattern].append(series)
        first_of_sign.setdefault(sign, pattern)
    shown = list(dict.fromkeys([*first_of_sign.values(), *patterns]))[:most]
    marks = []
    for members in (all_series for pattern, all_series in patterns.items() if pattern in shown):
        tensors = [tensor for series in members for tensor in series.tensors]
        shapes = {tensor.shape for tensor in tensors}
        shape = wording.shape(tensors[0].shape) if len(shapes) == 1 else f"{len(shapes)} shapes"
        marks.append(Mark(fold_names([tensor.name for tensor in tensors]), len(tensors), shape))
    return Landmark(title, sum(len(series.tensors) for _, series in found), marks, max(len(patterns) - most, 0))
