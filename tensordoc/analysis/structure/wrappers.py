"""Training code puts prefixes on names that say nothing of the model. They are taken off here, and nowhere else."""

from collections import Counter

from tensordoc.analysis.structure.components import OUTSIDE_THE_FLOW, component_of
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint


def unwrapped(checkpoint: Checkpoint) -> Checkpoint:
    """Each tensor's `path` becomes the name that the plain model gives it. Its `name` stays as stored."""
    paths = _paths_of_lone_averages(checkpoint.tensors)
    if not paths:
        return checkpoint
    tensors = (
        each._replace(details=each.details._replace(alias=paths[each.id])) if each.id in paths else each
        for each in checkpoint.tensors
    )
    return checkpoint._replace(tensors=tuple(tensors))


def _paths_of_lone_averages(tensors: tuple[Tensor, ...]) -> dict[int, str]:
    """Averaged weights are a copy only beside the weights themselves. Otherwise they are the model."""
    candidates = (tensor for tensor in tensors if "ema" in tensor.path)
    averages = {tensor.id: tensor for tensor in candidates if component_of(tensor.path)[0].category == "ema"}
    if not averages:
        return {}
    others = [tensor for tensor in tensors if component_of(tensor.path)[0].category not in OUTSIDE_THE_FLOW]
    own = Counter((tensor.shape, tensor.elements) for tensor in averages.values())
    twins = own & Counter((tensor.shape, tensor.elements) for tensor in others)
    if 2 * _elements(twins) > _elements(own):
        return {}
    taken = {tensor.path for tensor in others}
    paths = {tensor.id: tensor.path[component_of(tensor.path)[1] :] for tensor in averages.values()}
    return {tensor_id: path for tensor_id, path in paths.items() if path not in taken}


def _elements(tensors: Counter[tuple[tuple[int, ...], int]]) -> int:
    return sum(elements * count for (_, elements), count in tensors.items())
