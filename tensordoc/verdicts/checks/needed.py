"""What a language model needs, by general rules and by its architecture's row, and does not have."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.declared import layer_count
from tensordoc.analysis.identity.contradictions import follows_llama
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.structure.groups import Group, runs_of
from tensordoc.analysis.structure.layer_ids import area_of
from tensordoc.knowledge import needs
from tensordoc.knowledge.needs import Need
from tensordoc.model import Finding

# A block that has any of these layers needs those tensors, whatever its architecture.
_GO_TOGETHER = (
    (("attention.query", "attention.key", "attention.query_key_value"), (needs.OUTPUT,)),
    (("attention.key", "attention.value"), (needs.QUERY,)),
    (("attention.value",), (needs.KEY,)),
    (("feed_forward.up", "feed_forward.gate_up"), (needs.DOWN,)),
    (("feed_forward.down",), (needs.UP,)),
    (("expert.up", "expert.gate_up"), (needs.EXPERT_DOWN,)),
    (("expert.down",), (needs.EXPERT_UP, needs.ROUTER)),
)
_NEIGHBOURS = {
    needs.OUTPUT: (needs.QUERY.transformers, "self_attn.kv_b_proj.weight"),
    needs.DOWN: (needs.UP.transformers,),
}
_SENSES = ("vision", "audio")


def absent_tensors(analysis: Analysis, reported: Collection[str]) -> list[str]:
    """Returns a phrase for each. `reported` has the ids of the blocks whose gaps are known already."""
    stack, settings = analysis.shapes.main, analysis.design.stated
    if stack is None or analysis.kind != "model" or settings.row.blocks_differ or settings.row.is_irregular:
        return []
    if not (settings.from_config or analysis.has_llama_cpp_names):
        return []
    if not (analysis.is_regular or follows_llama(settings, stack)):
        return []
    # Beside a config, the file may hold one tower alone.
    if settings.from_config and stack.category in _SENSES:
        return []
    layers = layer_count(settings) or len(stack.groups)
    groups = [group for group in stack.groups if (group.number or 0) < layers]  # Drafts have their own form.
    return [*_outside_blocks(analysis, stack), *_in_blocks(analysis, stack, groups, reported)] if groups else []


def _outside_blocks(analysis: Analysis, stack: Stack) -> Iterator[str]:
    settings, shapes = analysis.design.stated, analysis.shapes
    loose = [series for series in shapes.loose if series.name.part != "bias"]
    loose = [series for series in loose if series.group.component.category not in _SENSES]
    trunk = stack.path.rpartition(".")[0] + "." if "." in stack.path else ""
    is_usual = not settings.from_config or stack.path.endswith("layers")
    tables = [
        series
        for series in loose
        if "per_layer" not in series.ending
        and len(series.tensors[0].shape) > 1
        and (
            series.name.layer == "embedding.token"
            or (series.name.area != "output" and settings.number("vocab_size") in series.tensors[0].shape)
        )
    ]
    # transformers ties in either direction.
    is_in_head = settings.from_config and shapes.has_output and settings.declares_tie is not False
    if not tables and not is_in_head:
        name = f"{trunk}embed_tokens.weight" if settings.from_config else "token_embd.weight"
        yield f"the token embedding ({name})" if is_usual else "the token embedding"

    has_norm = any(series.name.area == "norm" and not re.search("emb|per_layer", series.ending) for series in loose)
    is_causal = settings.row.cache.has_cache and analysis.design.is_decoder
    has_norms = analysis.is_regular or any("_layernorm." in each.ending for each in stack.series)
    if not has_norm and is_causal and has_norms and settings.row.needs.has_final_norm:
        name = f"{trunk}norm.weight" if settings.from_config else "output_norm.weight"
        yield f"the final norm ({name})" if is_usual else "the final norm"


def _in_blocks(analysis: Analysis, stack: Stack, groups: list[Group], reported: Collection[str]) -> Iterator[str]:
    settings = analysis.design.stated
    # The row's names are those of llama.cpp and transformers, and other programs have their own.
    has_usual_names = analysis.has_llama_cpp_names or any(
        ".self_attn." in f".{each.ending}" for each in stack.series
    )
    lacking: dict[Need, list[Group]] = defaultdict(list)
    for run in runs_of(groups):
        for need in _unmet(analysis, run[0], has_usual_names):
            lacking[need] += [group for group in run if group.id not in reported]
    for need, blocks in lacking.items():
        if blocks and (len(blocks) == len(groups) or not settings.has_own_code):
            ending = need.transformers if settings.from_config else need.gguf
            numbers = wording.shorten(wording.ranges(group.number or 0 for group in blocks), 60)
            where = "every block" if len(blocks) == len(groups) else f"block{'s' * (len(blocks) > 1)} {numbers}"
            name = f"{wording.shorten(stack.path, 100)}.N.{ending}"
            yield f"{name if has_usual_names else f'the layer that does the job of {ending}'} in {where}"


def _unmet(analysis: Analysis, block: Group, has_usual_names: bool) -> Iterator[Need]:
    settings = analysis.design.stated
    names = [name for name in block.names.values() if name.part != "bias" and "indexer" not in name.module]
    present = {name.layer for name in names} | {name.area for name in names}
    wanted = [need for signs, implied in _GO_TOGETHER if not present.isdisjoint(signs) for need in implied]
    if "recurrent" in present and "attention.query" not in present:  # llama.cpp calls its input attn_qkv.
        wanted = [need for need in wanted if need != needs.OUTPUT]
    is_latent = settings.get("attention.kv_lora_rank")
    if analysis.is_regular and "attention.query" in present and not is_latent:
        wanted += [] if settings.row.shares_keys_and_values else [needs.KEY, needs.VALUE]
    wanted += settings.row.needs.in_blocks if has_usual_names else ()
    wanted += settings.row.needs.with_experts if has_usual_names and "expert" in present else ()
    endings = {ending.lstrip(".") for ending in block.names}
    for need in dict.fromkeys(wanted):
        ending = need.transformers if settings.from_config else need.gguf
        if not ending or ending in endings or not present.isdisjoint(need.met_by):
            continue
        # Under unusual names, any other layer of the same area may be the one that is looked for.
        area = area_of(next(iter(need.met_by), None))
        modules = {name.module for name in names if name.area == area}
        has_usual_neighbour = not endings.isdisjoint(_NEIGHBOURS.get(need, ()))
        is_alone = len(modules) == 1 and area != "expert"
        if (has_usual_names and (analysis.is_regular or not modules)) or has_usual_neighbour or is_alone:
            yield need


def missing_towers(analysis: Analysis) -> Iterator[Finding]:
    """A class that only writes text passes over the other towers in its config, and so does MLX's."""
    checkpoint, main = analysis.checkpoint, analysis.shapes.main
    if "conditional" not in analysis.class_traits or checkpoint.partial or checkpoint.text("format") == "mlx":
        return
    if main is None or not analysis.shapes.vocabulary:
        return
    others = {stack.category for stack in analysis.shapes.by_id.values() if stack is not main and stack.path}
    others |= {series.group.component.category for series in analysis.shapes.loose} & set(_SENSES)
    for tower in analysis.design.towers:
        layers = tower.settings.declared("block_count")
        if tower.role in _SENSES and layers and others <= set(_SENSES) - {tower.role} and not tower.stack:
            section = wording.shorten(".".join(tower.settings.section.path), 100)
            yield Finding(
                "missing_tower",
                f"config.json's {section} declares {wording.counted(layers, f'{tower.role} block')}, and the file "
                "has none. transformers puts untrained values there, and other loaders refuse the model. Save the "
                "whole model again, or give it the config of the text model alone.",
            )
