"""How many parameters one token uses: all but the experts that it passes by and the draft blocks."""

import re
from collections.abc import Iterator

from tensordoc.analysis.blocks.declared import layer_count, of_layer
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.sizes.packing import Packing
from tensordoc.analysis.structure.groups import Group, Structure
from tensordoc.analysis.structure.names import Name
from tensordoc.model import Finding, Tensor

_DRAFT_MODULE = r"(?:^|\.)mtp(?:_layers|_blocks?)?\."


def active_parameters(
    structure: Structure, packing: Packing, settings: Settings, parameters: int, routed: int
) -> tuple[int | None, list[Finding]]:
    """`routed` is the parameters of all the routed experts."""
    drafts = list(_draft_tensors(structure, settings))
    active = parameters - packing.parameters_in(tensor for tensor, _ in drafts)
    routed -= packing.parameters_in(tensor for tensor, name in drafts if name.area == "expert")
    if not routed:
        return active, []

    counts, used = settings.numbers("expert_count"), settings.numbers("expert_used_count")
    if 1 < len(counts) < (layer_count(settings) or 0):  # by modality, which the tensors do not tell apart
        counts = []
    if len(set(counts)) <= 1 and len(set(used)) <= 1:
        shares = [(routed, of_layer(counts, 0), of_layer(used, 0))]
    else:
        draft_ids = {tensor.id for tensor, _ in drafts}
        shares = [
            (
                packing.parameters_in(tensor for tensor in _routed_in(group) if tensor.id not in draft_ids),
                of_layer(counts, group.number or 0),
                of_layer(used, group.number or 0),
            )
            for group in structure.groups
        ]
    for share, experts, chosen in shares:
        if share and not 0 < chosen <= experts:
            return None, [_unknown(settings, experts, chosen)]
        if share:
            active -= share * (experts - chosen) // experts
    return active, []


def _unknown(settings: Settings, experts: int, chosen: int) -> Finding:
    source = "config.json" if settings.from_config else "metadata"
    if not chosen:
        cause = f"no {source} says how many experts each token uses"
    elif not experts:
        cause = "nothing says how many experts a token chooses from"
    else:
        cause = f"each token is said to use {chosen:,} experts of {experts:,}"
    return Finding("active_parameters_unknown", f"Active parameters are unknown: {cause}.")


def _routed_in(group: Group) -> Iterator[Tensor]:
    return (tensor for tensor, name in group.members() if name.area == "expert")


def _draft_tensors(structure: Structure, settings: Settings) -> Iterator[tuple[Tensor, Name]]:
    """Yields the tensors that predict further tokens. They are a module apart, or blocks after the model's own."""
    apart = [
        series
        for series in structure.series
        if "mtp" in series.tensors[0].path and re.search(_DRAFT_MODULE, series.tensors[0].path)
    ]
    for series in apart:
        yield from ((tensor, series.name) for tensor in series.tensors)
    stacks = [stack for stack in structure.stacks if stack[0].number is not None]
    layers = layer_count(settings)
    if stacks and layers and settings.number("nextn_predict_layers") and not apart:
        for group in max(stacks, key=lambda stack: stack[-1].elements * len(stack)):
            if (group.number or 0) >= layers:
                yield from group.members()
