"""The table of checks, and the order in which they run."""

from collections.abc import Callable, Iterator, Sequence

from tensordoc.adapters.adapter import Adapter
from tensordoc.checkpoint import Checkpoint
from tensordoc.checks import blocks, dimensions, factors, gaps, saving, tokenizer
from tensordoc.checks.subject import CheckSubject
from tensordoc.identity.kinds import kind_of
from tensordoc.identity.shapes import Shapes
from tensordoc.identity.towers import Design
from tensordoc.metadata.settings import Settings
from tensordoc.model import Finding, Kind, TinyValues
from tensordoc.structure.groups import Structure

_Check = Callable[[CheckSubject], Iterator[Finding]]

# After one of these, every other check would only repeat it.
_FIRST: Sequence[_Check] = (saving.no_tensors, saving.ungathered)
_BY_KIND: dict[Kind, Sequence[_Check]] = {
    "model": (
        saving.wrapped_names,
        blocks.missing_blocks,
        gaps.missing_tensors,
        gaps.missing_head,
        dimensions.wrong_width,
        dimensions.wrong_vocabulary,
        tokenizer.wrong_token_count,
        tokenizer.incomplete_bpe,
        tokenizer.special_tokens_outside,
    ),
    "multimodal projector": (gaps.missing_tensors,),
    "adapter": (saving.wrapped_names, factors.wrong_ranks, factors.missing_factors, factors.bad_alphas),
}


def load_warnings(
    checkpoint: Checkpoint,
    structure: Structure,
    settings: Settings,
    design: Design,
    adapter: Adapter | None,
    tiny_values: TinyValues,
) -> list[Finding]:
    """Where a file contradicts itself or its config. None at all is no proof that it loads."""
    if checkpoint.traits.is_exported:
        return []
    subject = CheckSubject(
        checkpoint=checkpoint,
        structure=structure,
        settings=settings,
        design=design,
        shapes=Shapes(checkpoint, Structure([]) if adapter else structure),
        adapter=adapter,
        tiny_values=tiny_values,
    )
    found = [finding for check in _FIRST for finding in check(subject)]
    if found or not checkpoint.tensors:
        return found
    checks = _BY_KIND.get(kind_of(checkpoint, adapter is not None), ())
    return [finding for check in checks for finding in check(subject)]
