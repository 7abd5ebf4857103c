"""How large a model is, and how that size is shared among types, roles and components."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from tensordoc.metadata.settings import Settings
from tensordoc.model import Finding, Tensor
from tensordoc.sizes.active import active_parameters
from tensordoc.sizes.packing import Packing
from tensordoc.structure.groups import Series, Structure
from tensordoc.structure.layers import ROUTED_EXPERTS
from tensordoc.wording import percent_of

_elements, _bytes, _type = attrgetter("elements"), attrgetter("bytes"), attrgetter("type")


class Amount(NamedTuple):
    tensors: int = 0
    elements: int = 0
    weights: int = 0  # parameters, or elements where the parameters are unknown
    bytes: int = 0
    buffers: int = 0


class Cell(NamedTuple):
    """The tensors of one component, role and type. Every total is a sum of these."""

    component: str
    role: str
    type: str
    amount: Amount
    category: str = ""  # of its component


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


def add(amounts: Iterable[Amount]) -> Amount:
    return Amount(*map(sum, zip(*amounts, strict=True)))


def tally(structure: Structure, packing: Packing) -> list[Cell]:
    is_known = None not in packing.parameters.values()
    amounts: dict[tuple[str, str, str], list[Amount]] = defaultdict(list)
    titles = {group.component: group.component.title for group in structure.groups}
    categories = {title: component.category for component, title in titles.items()}
    for series in structure.series:
        for type_name, tensors in _by_type(series).items():
            elements = weights = sum(map(_elements, tensors))
            recounted = [tensor for tensor in tensors if tensor.id in packing.parameters]
            if is_known:
                weights += sum((packing.parameters[tensor.id] or 0) - tensor.elements for tensor in recounted)
            buffers = sum(tensor.elements for tensor in recounted if packing.parameters[tensor.id] == 0)
            amount = Amount(
                tensors=len(tensors),
                elements=elements,
                weights=weights,
                bytes=sum(map(_bytes, tensors))
                - sum(tensor.bytes for tensor in recounted if tensor.details.tied_to),
                buffers=buffers,
            )
            amounts[titles[series.group.component], series.name.role, type_name].append(amount)
    return [
        Cell(component=component, role=role, type=type_name, amount=add(parts), category=categories[component])
        for (component, role, type_name), parts in amounts.items()
    ]


def _by_type(series: Series) -> dict[str, list[Tensor]]:
    types = dict.fromkeys(map(_type, series.tensors))
    if len(types) == 1:
        return {series.tensors[0].type: series.tensors}
    return {name: [tensor for tensor in series.tensors if tensor.type == name] for name in types}


def shares(cells: Sequence[Cell], by: str) -> list[Share]:
    """By "component", "role" or "type", largest first."""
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
    """Without what only training needs."""
    return sum(cell.amount.bytes for cell in cells if cell.category != "optimizer")


def totals(
    cells: Sequence[Cell], structure: Structure, packing: Packing, settings: Settings, partial: bool, kind: str
) -> tuple[Totals, list[Finding]]:
    whole = add(cell.amount for cell in cells)
    routed = add(cell.amount for cell in cells if cell.role == ROUTED_EXPERTS and kind == "model")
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
