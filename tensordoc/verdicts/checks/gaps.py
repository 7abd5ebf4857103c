"""Single tensors that should be there: those that the model needs or every like block has, and a head."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.declared import layer_count
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.structure.groups import Group, runs_of
from tensordoc.analysis.structure.layer_ids import area_of
from tensordoc.analysis.structure.names import Name
from tensordoc.analysis.structure.suffixes import ADAPTER_PARTS
from tensordoc.knowledge.packings.table import DATA_PARTS, MAYBE_DATA_PARTS
from tensordoc.model import Finding
from tensordoc.verdicts.checks.needed import absent_tensors

# A block may be quantised or adapted where the others are not.
_OPTIONAL_PARTS = DATA_PARTS | MAYBE_DATA_PARTS | {suffix.part for suffix in ADAPTER_PARTS.values()}
# Blocks are alike if they have the same of these.
_AREAS = {"attention", "cross_attention", "parallel", "recurrent", "feed_forward", "expert"}
# No block that has attention or a feed-forward network does without these, whatever its architecture.
_ESSENTIAL = {
    *("attention.query", "attention.key", "attention.value", "attention.query_key_value", "attention.output"),
    *("feed_forward.up", "feed_forward.gate_up", "feed_forward.down"),
}
# These are modules that known architectures have in only some blocks.
_IN_SOME_BLOCKS = r"rel(?:ative)?_|indexer|pre_ln|ln0|rope_|rotary|nextn"
_LEAST_WITNESSES = 4  # like blocks, to speak for an architecture that is not known

_Slot = tuple[str, bool]  # a module, and whether this is its bias


class _Inventory(NamedTuple):
    """An inventory groups the blocks that hold the same tensors."""

    endings: dict[_Slot, str]
    blocks: list[Group]


def missing_tensors(analysis: Analysis) -> Iterator[Finding]:
    if analysis.checkpoint.partial or analysis.is_draft:
        return
    gaps = [gap for stack in analysis.shapes.stacks for gap in _gaps_in(analysis, stack)]
    if analysis.settings.from_config:
        effect = (
            "transformers puts untrained values there, and other loaders refuse the model. Save or merge it again"
        )
    else:
        effect = "llama.cpp refuses the file, or gives wrong results if it can run without. Convert it again"
    if gaps:
        names = wording.some([wording.shorten(name, 200) for _, name in gaps])
        count = wording.counted(len(gaps), "tensor")
        yield Finding("missing_tensor", f"The file lacks {count} that every like block has: {names}. {effect}.")
    if needed := absent_tensors(analysis, reported={block for block, _ in gaps}):
        yield Finding("missing_tensor", f"The file lacks {wording.some(needed, 4)}. {effect}.")


def _gaps_in(analysis: Analysis, stack: Stack) -> Iterator[tuple[str, str]]:
    """Yields the id of the block and the name of the tensor."""
    is_main = stack is analysis.shapes.main
    layers = (layer_count(analysis.settings) if is_main else None) or len(stack.groups)
    runs = runs_of([group for group in stack.groups if (group.number or 0) < layers])  # Drafts have their own form.
    if len(runs) < 2 or not stack.width:
        return
    for forms in _like_forms(runs, _telling_areas(analysis, stack)):
        usual = max(forms, key=lambda form: (len(form.blocks), len(form.endings)))
        for block, lacking in _lone_gaps(usual, [form for form in forms if form is not usual]):
            is_inner = 0 < (block.number or 0) < layers - 1
            is_sure = (is_main and analysis.is_regular) or (is_inner and len(usual.blocks) >= _LEAST_WITNESSES)
            own_layers = {name.layer for name in block.names.values()}
            for ending in lacking:
                name = usual.blocks[0].names[ending]
                is_needed = is_sure or name.layer in _ESSENTIAL - own_layers
                if is_needed and not _is_by_design(analysis, block, name, own_layers):
                    yield block.id, block.tensors[0].path.removesuffix(block.endings[0]) + ending


def _lone_gaps(usual: _Inventory, odd: list[_Inventory]) -> Iterator[tuple[Group, list[str]]]:
    """Yields each block that is the only one to lack some of the usual tensors, and their endings."""
    if len(odd) > len(usual.blocks):
        return
    for form in odd:
        if len(form.blocks) == 1 and form.endings.keys() < usual.endings.keys():
            lacked_by = {slot: [each for each in odd if slot not in each.endings] for slot in usual.endings}
            yield form.blocks[0], [ending for slot, ending in usual.endings.items() if lacked_by[slot] == [form]]


def _telling_areas(analysis: Analysis, stack: Stack) -> set[str]:
    """Pruning may take out a block's attention or feed-forward network, which llama.cpp allows only in hybrids."""
    is_strict = analysis.is_regular and not analysis.settings.from_config and stack is analysis.shapes.main
    if (
        is_strict
        and "recurrent" not in stack.areas
        and all(block.attention for block in analysis.design.main.blocks)
    ):
        return _AREAS - {"attention", "feed_forward"}
    return _AREAS


def _like_forms(runs: list[list[Group]], telling_areas: set[str]) -> list[list[_Inventory]]:
    """Returns a list for each kind of block, with an inventory for each set of tensors that such blocks hold."""
    by_endings: dict[frozenset[str], list[Group]] = defaultdict(list)
    for run in runs:  # Shards put the same names in different orders.
        by_endings[frozenset(run[0].endings)] += run
    kinds: dict[frozenset[str], dict[frozenset[_Slot], _Inventory]] = defaultdict(dict)
    for blocks in by_endings.values():
        names = blocks[0].names
        endings = {
            (name.module, name.part == "bias"): ending
            for ending, name in names.items()
            if name.part not in _OPTIONAL_PARTS and not name.buffer
        }
        areas = frozenset(telling_areas.intersection(map(area_of, {name.layer for name in names.values()})))
        kinds[areas].setdefault(frozenset(endings), _Inventory(endings=endings, blocks=[])).blocks.extend(blocks)
    return [list(forms.values()) for forms in kinds.values()]


def _is_by_design(analysis: Analysis, block: Group, name: Name, own_layers: set[str | None]) -> bool:
    architecture = analysis.design.architecture
    if re.search(_IN_SOME_BLOCKS, name.module) or (architecture and architecture.blocks_differ):
        return True
    if name.expert is not None:  # A block may have fewer experts than the others, and its router then says so.
        routers = [tensor for tensor, own in block.members() if own.layer == "router"]
        if any(tensor.shape and analysis.shapes.rows(tensor) <= name.expert for tensor in routers):
            return True
    if block.number == 0 and architecture and architecture.not_in_first_block:
        return re.search(architecture.not_in_first_block, name.module) is not None
    if name.part == "bias" and "qweight" in analysis.structure.parts:
        return True  # GPTQ gives a bias to each layer that it quantises.
    if not {"key", "value", "key_value"}.isdisjoint(name.terms):
        reuses_a_cache = own_layers.isdisjoint(("attention.key", "attention.value")) and not analysis.is_regular
        keys_are_values = analysis.settings.get("attention.keys_are_values")
        are_shared = architecture is not None and architecture.shares_keys_and_values
        return are_shared or reuses_a_cache or bool(keys_are_values)
    return False


def missing_head(analysis: Analysis) -> Iterator[Finding]:
    checkpoint, embeddings = analysis.checkpoint, analysis.shapes.embeddings
    is_untied = analysis.design.main.hyperparameters.tied_embeddings is False
    if not is_untied or "generates" not in analysis.class_traits or not embeddings:
        return
    stack, embedding = analysis.shapes.main, embeddings[0]
    if (
        checkpoint.partial
        or analysis.shapes.has_output
        or analysis.is_draft
        or not stack
        or stack.half == "encoder"
    ):
        return
    # Embedding models are saved as the bare stack, beside the config of the model that they were tuned from.
    is_bare_stack = embedding.path.count(".") == 1 and "." not in (stack.groups[0].stack or "")
    rows = analysis.shapes.rows(embedding)
    has_other_head = any(
        rows in series.tensors[0].shape or area_of(series.name.layer) == "output"
        for series in analysis.structure.series
        if series.tensors[0] is not embedding and series.name.part == "weight" and series.group.stack_id != stack.id
    )
    if not is_bare_stack and not has_other_head:
        yield Finding(
            "missing_head",
            f"config.json says that the embeddings are not tied, but there is no output head for the {rows:,} "
            "tokens. transformers gives the model a random one, so it writes nonsense. Save it again with its "
            "lm_head, or set tie_word_embeddings to true if it was trained so.",
        )
