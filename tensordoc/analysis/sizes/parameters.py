"""Parameters are what a model's library counts: every weight once, and no buffer."""

from collections import Counter
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.sizes.packing import Packing, Use
from tensordoc.analysis.structure.groups import Structure
from tensordoc.knowledge.buffers import ADAPTER_SETTINGS, COPY, ONLY_FOR_TRAINING
from tensordoc.model import Finding, Tensor

_ADAPTER_SETTINGS = ("alpha", "dim", "on_input")
# The keys are the words with which the note describes such tensors. All the others are buffers.
_USES: dict[str, Use] = {
    COPY: "copy",
    ONLY_FOR_TRAINING["ema"]: "copy",
    ONLY_FOR_TRAINING["optimizer"]: "optimizer",
}
_NEGLIGIBLE_SHARE = 0.01


def leave_out_buffers(packing: Packing, structure: Structure, is_adapter: bool) -> Packing:
    """Takes the buffers out of the count of parameters, and adds one note on what they are."""
    parameters = dict(packing.parameters)
    elements: Counter[str] = Counter()
    uses: dict[int, Use] = {}
    spare_bytes = 0
    for description, tensors in _buffers(structure, is_adapter):
        counted = [
            tensor
            for tensor in tensors
            if tensor.elements and parameters.get(tensor.id) != 0 and not _is_weight(tensor, packing)
        ]
        parameters.update((tensor.id, 0) for tensor in counted)
        uses.update((tensor.id, _USES.get(description, "buffer")) for tensor in counted)
        elements[description] += sum(tensor.elements for tensor in counted)
        spare_bytes += sum(tensor.bytes for tensor in counted if not tensor.details.tied_to)
    if not elements.total():
        return packing._replace(notes=[*packing.notes, *_training_notes(structure)])
    descriptions = wording.some([description for description, count in elements.most_common() if count], 6)
    message = f"Parameters leave out {wording.counted(elements.total(), 'stored element')}: {descriptions}."
    notes = [*packing.notes, Finding("buffers", message), *_training_notes(structure)]
    return packing._replace(parameters=parameters, notes=notes, uses=uses, spare_bytes=spare_bytes)


def _is_weight(tensor: Tensor, packing: Packing) -> bool:
    """A module in memory knows its parameters, though a quantiser may keep packed weights in its buffers."""
    details = tensor.details
    is_packed_buffer = bool(details.buffer) and packing.parameters.get(tensor.id, 0) != 0
    return not details.tied_to and (details.is_trainable is not None or is_packed_buffer)


def _buffers(structure: Structure, is_adapter: bool) -> Iterator[tuple[str, list[Tensor]]]:
    for series in structure.series:
        if series.group.component.category in ONLY_FOR_TRAINING:
            yield ONLY_FOR_TRAINING[series.group.component.category], series.tensors
        elif is_adapter and series.name.part in _ADAPTER_SETTINGS:
            yield ADAPTER_SETTINGS, series.tensors
        elif series.name.buffer:
            yield series.name.buffer, series.tensors
    for tensor in structure.detailed:
        if description := COPY if tensor.details.tied_to else tensor.details.buffer:
            yield description, [tensor]


def _training_notes(structure: Structure) -> list[Finding]:
    """Says how much smaller the model would be without what only training needs."""
    if not any(group.component.category in ONLY_FOR_TRAINING for group in structure.groups):
        return []
    sizes: Counter[str] = Counter()
    for group in structure.groups:
        sizes[group.component.category] += sum(each.bytes for each in group.tensors if not each.details.tied_to)
    spare = {noun: sizes[category] for category, noun in ONLY_FOR_TRAINING.items() if sizes[category]}
    whole, dropped = sizes.total(), sum(spare.values())
    if dropped <= _NEGLIGIBLE_SHARE * whole:
        return []
    held = wording.some([f"{noun} ({wording.size(size)})" for noun, size in spare.items()])
    message = (
        f"This is a training checkpoint. Without {held}, the weights alone would take "
        f"{wording.size(whole - dropped)}, which is {wording.percent(wording.percent_of(dropped, whole))} less."
    )
    return [Finding("training_checkpoint", message)]
