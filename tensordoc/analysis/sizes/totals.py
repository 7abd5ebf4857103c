"""How large a model is, and how that size is shared among types, roles and components."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.sizes.active import active_parameters
from tensordoc.analysis.sizes.packing import Packing
from tensordoc.analysis.structure.components import Component
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.groups import Structure
from tensordoc.analysis.structure.layer_ids import role_of
from tensordoc.distinct import distinct
from tensordoc.knowledge.buffers import ONLY_FOR_TRAINING
from tensordoc.model import Finding, Kind, Tensor
from tensordoc.wording import percent_of


class Amount(NamedTuple):
    tensors: int = 0
    elements: int = 0
    weights: int = 0  # parameters, or elements where the parameters are unknown
    bytes: int = 0
    buffers: int = 0


class Cell(NamedTuple):
    """A cell counts the tensors of one component, area and type. Every total is a sum of these."""

    component: str  # its title
    category: str  # of its component
    area: str
    role: str  # for display
    type: str
    amount: Amount


class Share(NamedTuple):
    name: str
    tensors: int
    weights: int
    percent: float  # of the model's weights
    bytes: int
    bytes_percent: float


class Totals(NamedTuple):
    tensors: int
    elements: int
    parameters: int | None
    active_parameters: int | None
    bytes: int
    bits_per_weight: float | None
    expert_bytes: int | None  # of the routed experts; None for a dense model
    partial: bool
    buffers: int  # elements that are stored but are no parameters
    macs: int | None = None  # multiply-adds for one sample, where the wiring was recorded


def add(amounts: Iterable[Amount]) -> Amount:
    listed = list(amounts)
    return Amount(
        tensors=sum(amount.tensors for amount in listed),
        elements=sum(amount.elements for amount in listed),
        weights=sum(amount.weights for amount in listed),
        bytes=sum(amount.bytes for amount in listed),
        buffers=sum(amount.buffers for amount in listed),
    )


def tally(structure: Structure, packing: Packing) -> list[Cell]:
    is_known = None not in packing.parameters.values()
    amounts: dict[tuple[Component, str, str], list[Amount]] = defaultdict(list)
    for series in structure.series:
        component, area = series.group.component, series.name.area
        for batch in series.batches:
            amounts[component, area, batch[0].type].append(_amount(batch, packing, is_known))
    # Shares go by title, so only components with the same terms may have the same one.
    all_terms = dict.fromkeys(group.component.terms for group in structure.groups)
    titles = dict(zip(all_terms, distinct(map(english, all_terms), "{} ({})"), strict=True))
    return [
        Cell(
            component=titles[component.terms],
            category=component.category,
            area=area,
            role=role_of(area),
            type=type_name,
            amount=add(parts),
        )
        for (component, area, type_name), parts in amounts.items()
    ]


def _amount(batch: Sequence[Tensor], packing: Packing, is_known: bool) -> Amount:
    elements = weights = batch[0].elements * len(batch)
    stored = batch[0].bytes * len(batch)
    buffers = 0
    for tensor in batch:
        if tensor.id in packing.parameters:
            count = packing.parameters[tensor.id]
            if is_known:
                weights += (count or 0) - tensor.elements
            if count == 0:
                buffers += tensor.elements
            if tensor.details.tied_to:
                stored -= tensor.bytes
    return Amount(tensors=len(batch), elements=elements, weights=weights, bytes=stored, buffers=buffers)


def shares(cells: Sequence[Cell], by: str) -> list[Share]:
    """Divides the whole by "component", "role" or "type", with the largest share first."""
    whole = add(cell.amount for cell in cells)
    amounts: dict[str, list[Amount]] = defaultdict(list)
    for cell in cells:
        amounts[getattr(cell, by)].append(cell.amount)
    parts = {name: add(members) for name, members in amounts.items()}
    rows = [
        Share(
            name=name,
            tensors=part.tensors,
            weights=part.weights,
            percent=percent_of(part.weights, whole.weights),
            bytes=part.bytes,
            bytes_percent=percent_of(part.bytes, whole.bytes),
        )
        for name, part in parts.items()
    ]
    return sorted(rows, key=lambda row: (-row.weights, -row.bytes, row.name))


def model_bytes(cells: Sequence[Cell]) -> int:
    """The size leaves out what only training needs."""
    return sum(cell.amount.bytes for cell in cells if cell.category not in ONLY_FOR_TRAINING)


def totals_of(
    cells: Sequence[Cell], structure: Structure, packing: Packing, settings: Settings, partial: bool, kind: Kind
) -> tuple[Totals, list[Finding]]:
    whole = add(cell.amount for cell in cells)
    routed = add(
        cell.amount for cell in cells if cell.area == "expert" and cell.category != "ema" and kind == "model"
    )
    parameters = None if None in packing.parameters.values() else whole.weights
    active = parameters
    notes: list[Finding] = []
    if parameters and kind == "model":
        active, notes = active_parameters(structure, packing, settings, parameters, routed.weights)
    bits = 8 * model_bytes(cells) / parameters if parameters else None
    expert_bytes = routed.bytes if routed.tensors else None
    result = Totals(
        tensors=whole.tensors,
        elements=whole.elements,
        parameters=parameters,
        active_parameters=active,
        bytes=whole.bytes,
        bits_per_weight=bits,
        expert_bytes=expert_bytes,
        partial=partial,
        buffers=whole.buffers,
    )
    return result, notes
