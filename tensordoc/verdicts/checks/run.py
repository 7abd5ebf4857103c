"""The table of checks, and the order in which they run."""

from collections.abc import Callable, Iterator, Sequence

from tensordoc.analysis.analysis import Analysis
from tensordoc.model import Finding, Kind
from tensordoc.verdicts.checks import dimensions, factors, gaps, needed, quantisation, saving, token_ids
from tensordoc.verdicts.checks.dimensions import missing_blocks

_Check = Callable[[Analysis], Iterator[Finding]]

# After one of these, every other check would only repeat it.
_FIRST: Sequence[_Check] = (saving.no_tensors, saving.ungathered, saving.unmerged)
_BY_KIND: dict[Kind, Sequence[_Check]] = {
    "model": (
        saving.wrapped_names,
        missing_blocks,
        gaps.missing_tensors,
        gaps.missing_head,
        needed.missing_towers,
        dimensions.wrong_width,
        dimensions.wrong_vocabulary,
        dimensions.contradicted_figures,
        quantisation.config_disagrees,
        quantisation.missing_scales,
        token_ids.wrong_token_count,
        token_ids.incomplete_bpe,
        token_ids.special_tokens_outside,
        token_ids.added_tokens_outside,
    ),
    "multimodal projector": (gaps.missing_tensors,),
    "adapter": (saving.wrapped_names, factors.wrong_ranks, factors.missing_factors, factors.bad_alphas),
}


def load_warnings(analysis: Analysis) -> list[Finding]:
    """Warns where a file contradicts itself or its config. An empty list is no proof that the file loads."""
    if analysis.checkpoint.traits.is_exported:
        return []
    found = [finding for check in _FIRST for finding in check(analysis)]
    if found or not analysis.checkpoint.tensors:
        return found
    return [finding for check in _BY_KIND.get(analysis.kind, ()) for finding in check(analysis)]
