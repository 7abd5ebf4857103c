"""Training code puts prefixes on names that say nothing of the model. They are taken off here, and nowhere else."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.structure.components import component_of
from tensordoc.knowledge.wrappers import WRAPPERS, Wrapper
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint

_MOST_WRAPPERS = 16


class Unwrapped(NamedTuple):
    checkpoint: Checkpoint  # A tensor's `path` is its name in the plain model, and its `name` is as stored.
    wrappers: list[Wrapper]  # that were taken off


def unwrap(checkpoint: Checkpoint) -> Unwrapped:
    tensors = checkpoint.tensors
    stored = [tensor.path for tensor in tensors]
    paths, inner = _without_inner_wrappers(stored)
    paths, outer = _without_outer_wrappers(paths, tensors)
    paths, around_averages = _without_outer_wrappers(_with_lone_averages_as_model(paths, tensors), tensors)
    if paths == stored:
        return Unwrapped(checkpoint, [])
    if len(set(paths)) < len(paths):  # The file holds a model both with and without a wrapper, as two networks.
        return Unwrapped(checkpoint, inner)
    renamed = (
        tensor if path == tensor.path else tensor._replace(details=tensor.details._replace(alias=path))
        for tensor, path in zip(tensors, paths, strict=True)
    )
    return Unwrapped(checkpoint._replace(tensors=tuple(renamed)), [*inner, *outer, *around_averages])


def _without_inner_wrappers(paths: list[str]) -> tuple[list[str], list[Wrapper]]:
    everything = "\n".join(paths)
    found = [wrapper for wrapper in WRAPPERS if not wrapper.is_outermost and wrapper.step in everything]
    if not found:
        return paths, []
    steps = re.compile(rf"(?<![^.])(?:{'|'.join(re.escape(wrapper.step) for wrapper in found)})")
    return [steps.sub("", path) for path in paths], found


def _without_outer_wrappers(paths: list[str], tensors: Sequence[Tensor]) -> tuple[list[str], list[Wrapper]]:
    found: list[Wrapper] = []
    while len(found) < _MOST_WRAPPERS and (wrapper := _outer_wrapper(paths, tensors)):
        paths = [path.removeprefix(wrapper.step) for path in paths]
        found.append(wrapper)
    return paths, found


def _outer_wrapper(paths: list[str], tensors: Sequence[Tensor]) -> Wrapper | None:
    """Every weight's name must begin with it. A count of steps or an optimiser's state may lie beside the model."""
    for wrapper in WRAPPERS:
        if wrapper.is_outermost and any(path.startswith(wrapper.step) for path in paths):
            outside = (each for each in zip(paths, tensors, strict=True) if not each[0].startswith(wrapper.step))
            if not any(tensor.elements > 1 and component_of(path)[0].is_in_flow for path, tensor in outside):
                return wrapper
    return None


def _with_lone_averages_as_model(paths: list[str], tensors: Sequence[Tensor]) -> list[str]:
    """Averaged weights are a copy only beside the weights themselves. Otherwise they are the model."""
    averages = {at for at, path in enumerate(paths) if "ema" in path and component_of(path)[0].category == "ema"}
    if not averages:
        return paths
    others = [at for at, path in enumerate(paths) if component_of(path)[0].is_in_flow]
    own = Counter((tensors[at].shape, tensors[at].elements) for at in averages)
    twins = own & Counter((tensors[at].shape, tensors[at].elements) for at in others)
    if 2 * _elements(twins) > _elements(own):
        return paths
    return [path[component_of(path)[1] :] if at in averages else path for at, path in enumerate(paths)]


def _elements(tensors: Counter[tuple[tuple[int, ...], int]]) -> int:
    return sum(elements * count for (_, elements), count in tensors.items())
