"""The tensors that a copy of a model can do without."""

from tensordoc.analysis.analysis import Analysis
from tensordoc.knowledge.buffers import DISPENSABLE


def dispensable(model: Analysis) -> set[int]:
    """llama.cpp makes no tensor again, so all of a GGUF model's buffers count."""
    found = set()
    for series in model.structure.series:
        is_spare = series.name.buffer in DISPENSABLE and not model.has_llama_cpp_names
        is_spare = is_spare or series.ending.endswith("num_batches_tracked")
        for tensor in series.tensors:
            if is_spare or not tensor.elements or model.use_of(tensor) in ("scale", "copy", "optimizer"):
                found.add(tensor.id)
    return found
