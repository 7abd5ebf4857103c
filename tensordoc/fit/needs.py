"""The shape of the weight that each of an adapter's modules was made for."""

from collections.abc import Iterator
from typing import NamedTuple

from tensordoc.adapters.adapter import TEXTUAL_INVERSION, Adapter
from tensordoc.adapters.peft import PeftConfig
from tensordoc.analysis import Analysis
from tensordoc.structure.algorithms import ALGORITHMS, PartShapes, adapted_shape
from tensordoc.structure.groups import Module
from tensordoc.structure.layer_shapes import Shape, of_weight

_TASK_HEADS = ("score", "classifier", "qa_outputs")
_PROMPTS_OF_TOKENS = ("PROMPT_TUNING", "P_TUNING", "MULTITASK_PROMPT_TUNING")


class Need(NamedTuple):
    name: str  # as the adapter spells it
    module: Module
    layer: str | None
    shapes: tuple[Shape, ...]  # any one will do, where the tensors leave open which side is which
    is_saved_whole: bool = False  # It replaces a layer, or brings one that the base may lack.


def needs_of(side: Analysis, adapter: Adapter) -> list[Need]:
    peft = PeftConfig(side.checkpoint.adapter_config)
    is_llama_cpp = side.has_llama_cpp_names
    needs = [_need(side, adapted.module, adapted.rank, peft, is_llama_cpp) for adapted in adapter.modules]
    return needs + list(_whole_layers(side, {need.name for need in needs}))


def _parts(side: Analysis, module: Module) -> PartShapes:
    return {part: side.checkpoint.torch_shape(tensor) for part, tensor in module.parts.items()}


def _need(side: Analysis, module: Module, rank: int | None, peft: PeftConfig, is_llama_cpp: bool) -> Need:
    parts, layer = _parts(side, module), module.meaning.layer
    shape = _llama_cpp(parts.get("down", ()), parts.get("up", ())) if is_llama_cpp else adapted_shape(parts)
    is_either_side = any(row.either_way in parts for row in ALGORITHMS)
    if parameter := peft.parameter(module.name):
        # PEFT stacks the experts' factors along the rank, and its versions differ on which factor is which.
        layer, is_either_side = _layer_of_parameter(parameter, layer), True
        if rank and parts.get("down") and layer != "router":
            shape = shape._replace(experts=parts["down"][0] // rank)
    elif "lora_embedding_" in next(iter(module.parts.values())).name:
        shape = shape.transposed()
    shapes = (shape, shape.transposed()) if is_either_side else (shape,)
    return Need(name=module.name, module=module, layer=layer, shapes=shapes)


def _layer_of_parameter(path: str, otherwise: str | None) -> str | None:
    holder, _, name = path.rpartition(".")
    return f"expert.{name.removesuffix('_proj')}" if holder.endswith("experts") else otherwise


def _llama_cpp(down: tuple[int, ...], up: tuple[int, ...]) -> Shape:
    if not down or len(up) < 2:
        return Shape()
    if len(down) == 2 and down[0] != up[1] and down[1] == up[1]:  # An embedding's first factor is flipped.
        return Shape(outputs=down[0], inputs=up[0])
    return Shape(outputs=up[-2], inputs=down[-1], experts=down[0] if len(down) == 3 else None)


def _whole_layers(side: Analysis, adapted: set[str]) -> Iterator[Need]:
    for module in side.structure.modules:
        if module.name.removesuffix(".base_layer") in adapted:
            continue
        parts, layer = _parts(side, module), module.meaning.layer
        if "w_norm" in parts:
            yield Need(name=module.name, module=module, layer=layer, shapes=(of_weight(parts["w_norm"]),))
        elif "weight" in parts:
            shape = of_weight(parts["weight"])
            if module.name.endswith(_TASK_HEADS):  # It has its own number of labels.
                shape = Shape(inputs=shape.inputs)
            yield Need(name=module.name, module=module, layer=layer, shapes=(shape,), is_saved_whole=True)


def learned_vectors(side: Analysis, adapter: Adapter) -> dict[str, int]:
    """The widths of vectors that stand in for tokens, by tensor name."""
    shapes = {tensor.name: side.checkpoint.torch_shape(tensor) for tensor in side.checkpoint.tensors}
    if adapter.algorithm == TEXTUAL_INVERSION:
        return {name: shape[-1] for name, shape in shapes.items()}
    if adapter.algorithm in _PROMPTS_OF_TOKENS and shapes.get("prompt_embeddings"):
        return {"prompt_embeddings": shapes["prompt_embeddings"][-1]}
    return {}
