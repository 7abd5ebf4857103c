"""A base's weights, each with the shape that it has when it is loaded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.groups import Module
from tensordoc.analysis.structure.names import Name
from tensordoc.knowledge.layer_shapes import Shape, of_weight
from tensordoc.knowledge.packings.table import WEIGHT_PARTS
from tensordoc.verdicts.matching.finder import FoundLayer

# These are the parts that may hold a module's weights. A norm's may be called scale.
_HOLDERS = (*sorted(WEIGHT_PARTS - {"weight"}), "weight", "weight_v", "scale")


@dataclass(frozen=True, eq=False)
class Weight(FoundLayer):
    shape: Shape
    is_transposed: bool = False  # in the file; `shape` has been put right


def weights_of(model: Analysis) -> list[Weight]:
    weights = [*_of_modules(model), *_of_bare_parameters(model)]
    weights = [_transposed(weight) if weight.name.endswith(model.inputs_first) else weight for weight in weights]
    widths = {weight.shape.inputs for weight in weights if weight.meaning.layer in ("router", "embedding.token")}
    return [_transposed(weight) if _has_transposed_experts(weight, widths) else weight for weight in weights]


def _of_modules(model: Analysis) -> Iterator[Weight]:
    for module in model.structure.modules:
        if holder := next((part for part in _HOLDERS if part in module.parts), None):
            shape = _loaded_shape(model, module, holder)
            yield Weight(name=module.name, group=module.group, meaning=module.meaning, shape=shape)


def _of_bare_parameters(model: Analysis) -> Iterator[Weight]:
    """Yields the weights whose names have no suffix, such as fused experts."""
    for group in model.structure.groups:
        for tensor, name in group.members():
            if not name.part:
                shape = _plain(model.checkpoint.torch_shape(tensor), name)
                yield Weight(name=tensor.path, group=group, meaning=name, shape=shape)


def _plain(dimensions: tuple[int, ...], meaning: Name) -> Shape:
    if len(dimensions) == 3 and meaning.area == "expert":
        return of_weight(dimensions[1:])._replace(experts=dimensions[0])
    return of_weight(dimensions)


def _loaded_shape(model: Analysis, module: Module, holder: str) -> Shape:
    tensor = module.parts[holder]
    count = model.packing.parameters.get(tensor.id, tensor.elements)
    if count in (0, tensor.elements):  # A tied copy counts for no parameters.
        return _plain(model.checkpoint.torch_shape(tensor), module.meaning)
    if tensor.details.packed_shape:
        return _plain(tensor.details.packed_shape, module.meaning)
    return model.packing.shapes.get(tensor.id, Shape())


def _has_transposed_experts(weight: Weight, widths: set[int | None]) -> bool:
    """gpt-oss and Llama 4 store each expert inputs first. Only the model's width tells."""
    if weight.shape.experts is None or weight.shape.elements is not None:
        return False
    reading = weight.shape.transposed() if weight.meaning.layer == "expert.down" else weight.shape
    return reading.inputs not in widths and reading.outputs in widths


def _transposed(weight: Weight) -> Weight:
    return replace(weight, shape=weight.shape.transposed(), is_transposed=True)
