"""Fewer blocks than the file declares."""

from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.declared import layer_count
from tensordoc.analysis.identity.stack import Stack
from tensordoc.model import Finding

_MOST_BLOCKS = 100_000  # A damaged count must not be counted out.


def missing_blocks(analysis: Analysis) -> Iterator[Finding]:
    declared, stack = analysis.settings.declared("block_count"), analysis.shapes.main
    if not declared or stack is None or analysis.checkpoint.partial or analysis.is_draft:
        return
    numbers = {group.number or 0 for group in stack.groups}
    missing = set(range(min(declared, _MOST_BLOCKS))) - numbers
    layers = layer_count(analysis.settings) or declared
    holds_only_drafts = min(numbers) >= layers
    if not missing or holds_only_drafts or _may_be_counted_otherwise(analysis, stack, declared):
        return

    if analysis.settings.from_config:
        effect = "transformers fills what is missing with random weights, and other loaders refuse the model"
        remedy = "Save the whole model again, or correct the count if it was pruned"
    else:
        effect = "llama.cpp refuses the file with a missing tensor"
        remedy = "Convert it again, or correct block_count if it was pruned"
        if min(missing) >= layers:
            remedy = "Convert it again with its draft blocks, or lower block_count and nextn_predict_layers"
    which = wording.shorten(wording.ranges(missing), 60)
    yield Finding(
        "missing_blocks",
        f"The file has {wording.counted(len(numbers), 'block')} where {analysis.settings.source} "
        f"declares {declared:,} (missing: {which}). {effect}. {remedy}.",
    )


def _may_be_counted_otherwise(analysis: Analysis, stack: Stack, declared: int) -> bool:
    architecture = analysis.design.architecture
    if architecture and architecture.blocks_differ:
        return True
    if analysis.is_regular and not analysis.settings.from_config:
        return False
    width = analysis.settings.declared("embedding_length")
    if analysis.is_regular:  # Beside a config, the file may hold one tower alone.
        return not analysis.shapes.embeddings and stack.width != width
    # The count may be of another stack, of several together, or of the passes through shared blocks.
    others = [len(groups) for groups in analysis.structure.stacks if groups[0].number is not None]
    alike = sum(len(each.groups) for each in analysis.shapes.stacks if each.width == stack.width)
    return (
        not stack.width
        or width not in (None, stack.width)
        or declared in others
        or alike >= declared
        or declared % len(stack.groups) == 0
    )
