"""Adapter modules whose factors cannot be multiplied, or whose alpha cannot scale them."""

import json
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.groups import Module
from tensordoc.knowledge.algorithms import ALGORITHMS, Factors
from tensordoc.knowledge.value_types import as_number
from tensordoc.model import Finding

_Dimensions = tuple[int, ...]
_FUSED = ("attention.query_key_value", "attention.key_value")


def _pairs(analysis: Analysis) -> Iterator[tuple[Module, Factors]]:
    parts = analysis.structure.parts
    pairs = [pair for row in ALGORITHMS for pair in row.factors if pair.down in parts or pair.up in parts]
    for adapted in analysis.adapter.modules if analysis.adapter else ():
        yield from ((adapted.module, pair) for pair in pairs)


def wrong_ranks(analysis: Analysis) -> Iterator[Finding]:
    faults = []
    for module, pair in _pairs(analysis):
        if pair.down in module.parts and pair.up in module.parts:
            down = analysis.checkpoint.torch_shape(module.parts[pair.down])
            up = analysis.checkpoint.torch_shape(module.parts[pair.up])
            if pair.is_transposed and len(down) == len(up) == 2:
                down, up = down[::-1], up[::-1]
            if len(down) > 1 and len(up) > 1 and not _share_a_rank(module, down, up):
                ranks = f"{min(down[:2]):,} down, {min(up[:2]):,} up"
                faults.append(f"{wording.shorten(module.name, 200)} ({ranks})")
    if faults:
        yield Finding(
            "rank_mismatch",
            f"The ranks of the two factors disagree in {wording.counted(len(faults), 'module')}: "
            f"{wording.some(faults)}. They cannot be multiplied, so a loader fails or skips the module. "
            "Save, resize or merge the adapter again.",
        )


def _share_a_rank(module: Module, down: _Dimensions, up: _Dimensions) -> bool:
    if down[0] == up[1]:
        return True
    if len(down) == len(up) == 3 and (down[1] == up[2] or down[2] == up[1]):  # Experts come first.
        return True
    if min(down[:2]) == min(up[:2]) and not len(down) == len(up) == 3:  # GGUF transposes an embedding's.
        return True
    # A grouped convolution or a fused projection has a share of the down factor for each of its parts.
    is_grouped = len(up) > 2 or module.meaning.layer in _FUSED
    return is_grouped and up[1] > 0 and down[0] % up[1] == 0


def missing_factors(analysis: Analysis) -> Iterator[Finding]:
    if analysis.checkpoint.partial:
        return
    halves = [
        module.name for module, pair in _pairs(analysis) if (pair.down in module.parts) != (pair.up in module.parts)
    ]
    if not halves:
        return
    # Some methods pair one factor with several, under names such as lora_up.0 and lora_B1.
    cut_names = (tensor.name.rpartition(".lora_") for tensor in analysis.checkpoint.tensors)
    with_several = {module for module, _, factor in cut_names if any(map(str.isdigit, factor))}
    if names := [wording.shorten(name, 200) for name in dict.fromkeys(halves) if name not in with_several]:
        yield Finding(
            "adapter_incomplete",
            f"Only one of the two factors is there in {wording.counted(len(names), 'module')}: "
            f"{wording.some(names)}. A loader fails, or leaves the module as it was. "
            "Save or convert the adapter again.",
        )


def bad_alphas(analysis: Analysis) -> Iterator[Finding]:
    checkpoint = analysis.checkpoint
    alphas = {
        "lora_alpha in adapter_config.json": checkpoint.adapter_config.get("lora_alpha"),
        "adapter.lora.alpha": checkpoint.values.get("adapter.lora.alpha"),
    }
    for series in analysis.structure.series:
        if series.name.part == "alpha":
            alphas |= {
                t.name: analysis.tiny_values[t.id][0] for t in series.tensors if t.id in analysis.tiny_values
            }
    faults = [
        f"{wording.shorten(name, 200)} is {wording.shorten(json.dumps(value, default=str), 40)}"
        for name, value in alphas.items()
        if value is not None and as_number(value) is None
    ]
    if faults:
        yield Finding(
            "alpha_not_a_number",
            f"Found {wording.counted(len(faults), 'alpha')} with no finite number: {wording.some(faults)}. The "
            "update is scaled by it, so loading fails or the output is NaN. Set the alpha used in training.",
        )
