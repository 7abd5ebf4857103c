"""A base's weights, each with the shape that it has when it is loaded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.groups import Module
from tensordoc.analysis.structure.names import Name
from tensordoc.knowledge.layer_shapes import Shape, of_weight
from tensordoc.model import Tensor
from tensordoc.verdicts.matching.finder import FoundLayer

# The parts that may hold a module's weights. A norm's may be called scale.
_HOLDERS = (
    *("qweight", "weight_packed", "trellis", "q_weight", "blocks", "W_q", "qdata", "quanto_bytes", "quanto_packed"),
    *("weight", "weight_v", "scale"),
)
_NEVER_PACKED = ("weight_v", "scale", "quanto_bytes")
_FLATTENING = ("absmax", "W_q", "quanto_packed", "scale_and_zero")  # signs of a scheme that keeps neither axis
_EXL3_TILE = 16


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
    """Such as fused experts, whose names have no suffix."""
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
    stored = model.checkpoint.torch_shape(tensor)
    count = model.packing.parameters.get(tensor.id, tensor.elements)
    # A tied copy counts for no parameters.
    if holder in _NEVER_PACKED or (holder in ("weight", "qdata") and count in (0, tensor.elements)):
        return _plain(stored, module.meaning)
    if holder == "trellis" and len(stored) == 3:
        return Shape(outputs=stored[1] * _EXL3_TILE, inputs=stored[0] * _EXL3_TILE)
    if holder == "q_weight":
        order = module.parts.get("q_invperm")
        return Shape(inputs=order.elements if order else None)  # EXL2 pads its outputs.
    if not count:
        return Shape(outputs=stored[0]) if tensor.type == "U32" and len(stored) == 2 else Shape()
    if holder == "blocks":
        stored = stored[:-1]
    outputs = _packed_outputs(model, module, tensor, stored)
    experts = stored[0] if len(stored) == 3 and module.meaning.area == "expert" and stored[0] else None
    count //= experts or 1
    if not outputs or count % outputs:
        return Shape(elements=count, experts=experts)
    return Shape(outputs=outputs, inputs=count // outputs, experts=experts)


def _packed_outputs(model: Analysis, module: Module, tensor: Tensor, stored: tuple[int, ...]) -> int | None:
    if (
        len(stored) < 2
        or tensor.id in model.packing.packed_by_row
        or any(part in module.parts for part in _FLATTENING)
    ):
        return None
    if "qweight" not in module.parts:
        return stored[-2]
    scales = module.parts.get("scales") or module.parts.get("wscales")
    if scales is None or len(scales.shape) != 2:
        return None
    is_outputs_first = scales.shape[0] == tensor.shape[0] and scales.shape[1] != tensor.shape[1]  # AWQ's GEMV
    return scales.shape[0] if is_outputs_first else scales.shape[1]


def _has_transposed_experts(weight: Weight, widths: set[int | None]) -> bool:
    """gpt-oss and Llama 4 store each expert inputs first. Only the model's width tells."""
    if weight.shape.experts is None or weight.shape.elements is not None:
        return False
    reading = weight.shape.transposed() if weight.meaning.layer == "expert.down" else weight.shape
    return reading.inputs not in widths and reading.outputs in widths


def _transposed(weight: Weight) -> Weight:
    return replace(weight, shape=weight.shape.transposed(), is_transposed=True)
