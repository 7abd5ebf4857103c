"""Parameters are what a model's library counts: every weight once, and no buffer."""

from collections import Counter

from tensordoc import wording
from tensordoc.model import Finding
from tensordoc.sizes.packing import Packing
from tensordoc.structure.buffers import ADAPTER_SETTINGS
from tensordoc.structure.groups import Structure

_ADAPTER_SETTINGS = ("alpha", "dim", "on_input")


def leave_out_buffers(packing: Packing, structure: Structure, is_adapter: bool) -> Packing:
    """The same count with no parameters for any buffer, and one note on what they are."""
    parameters = dict(packing.parameters)
    elements: Counter[str] = Counter()
    for series in structure.series:
        is_setting = is_adapter and series.name.part in _ADAPTER_SETTINGS
        if description := ADAPTER_SETTINGS if is_setting else series.name.buffer:
            counted = [tensor for tensor in series.tensors if tensor.elements and parameters.get(tensor.id) != 0]
            parameters.update((tensor.id, 0) for tensor in counted)
            elements[description] += sum(tensor.elements for tensor in counted)
    if not elements.total():
        return packing
    descriptions = wording.some([description for description, count in elements.most_common() if count], 6)
    message = f"Parameters leave out {wording.counted(elements.total(), 'stored element')}: {descriptions}."
    return packing._replace(parameters=parameters, notes=[*packing.notes, Finding("buffers", message)])
