"""The shape of the weight that each of an adapter's modules was made for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION, Adapter
from tensordoc.analysis.adapters.peft_config import PeftConfig
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.components import MAIN
from tensordoc.analysis.structure.groups import Module
from tensordoc.knowledge.algorithms import ALGORITHMS, adapted_shape
from tensordoc.knowledge.layer_shapes import Shape, of_weight
from tensordoc.verdicts.matching.finder import FoundLayer
from tensordoc.verdicts.matching.prefixes import Address, address_of

_TASK_HEADS = ("score", "classifier", "qa_outputs")
_PROMPTS_OF_TOKENS = ("PROMPT_TUNING", "P_TUNING", "MULTITASK_PROMPT_TUNING")


@dataclass(frozen=True, eq=False)
class AdaptedLayer(FoundLayer):
    shapes: tuple[Shape, ...]  # any one will do, where the tensors do not say which length is the inputs
    is_saved_whole: bool = False  # It replaces a layer, or brings one that the base may lack.
    copy_of: str = ""  # the name of the layer that it changes a copy of, where PEFT repeats the base's blocks

    @cached_property
    def address(self) -> Address:
        return address_of(self.copy_of or self.name)


def adapted_layers(analysis: Analysis, adapter: Adapter, can_repeat_blocks: bool) -> list[AdaptedLayer]:
    peft = PeftConfig(analysis.checkpoint.adapter_config)
    layers = [_adapted(analysis, adapted.module, adapted.rank, peft) for adapted in adapter.modules]
    layers += _whole_layers(analysis, {layer.name for layer in layers})
    return [_in_copied_block(layer, peft) for layer in layers] if can_repeat_blocks else layers


def _in_copied_block(layer: AdaptedLayer, peft: PeftConfig) -> AdaptedLayer:
    group = layer.group
    if group.number is None or group.component is not MAIN:
        return layer
    source = peft.copied_block(group.number)
    if source == group.number:
        return layer
    name = layer.name.replace(f".{group.number}.", f".{source}.", 1)
    return replace(layer, group=group._replace(number=source), copy_of=name)


def _adapted(analysis: Analysis, module: Module, rank: int | None, peft: PeftConfig) -> AdaptedLayer:
    parts = {part: analysis.checkpoint.torch_shape(tensor) for part, tensor in module.parts.items()}
    down, up, meaning = parts.get("down", ()), parts.get("up", ()), module.meaning
    shape = _llama_cpp(down, up) if analysis.has_llama_cpp_names else adapted_shape(parts)
    is_either_way = any(row.either_way in parts for row in ALGORITHMS)
    if parameter := peft.parameter(module.name):
        # PEFT stacks the experts' factors along the rank, and its versions differ on which factor is which.
        meaning, is_either_way = meaning._replace(layer=_layer_of_parameter(parameter, meaning.layer)), True
        if rank and down and meaning.layer != "router":
            shape = shape._replace(experts=down[0] // rank)
    elif "lora_embedding_" in next(iter(module.parts.values())).name:
        shape = shape.transposed()
    shapes = (shape, shape.transposed()) if is_either_way else (shape,)
    return AdaptedLayer(module.name, module.group, meaning, shapes)


def _layer_of_parameter(path: str, otherwise: str | None) -> str | None:
    holder, _, name = path.rpartition(".")
    return f"expert.{name.removesuffix('_proj')}" if holder.endswith("experts") else otherwise


def _llama_cpp(down: tuple[int, ...], up: tuple[int, ...]) -> Shape:
    if not down or len(up) < 2:
        return Shape()
    if len(down) == 2 and down[0] != up[1] and down[1] == up[1]:  # An embedding's first factor is flipped.
        return Shape(outputs=down[0], inputs=up[0])
    return Shape(outputs=up[-2], inputs=down[-1], experts=down[0] if len(down) == 3 else None)


def _whole_layers(analysis: Analysis, adapted: set[str]) -> Iterator[AdaptedLayer]:
    for module in analysis.structure.modules:
        tensor = module.parts.get("w_norm") or module.parts.get("weight")
        if tensor and module.name.removesuffix(".base_layer") not in adapted:
            shape = of_weight(analysis.checkpoint.torch_shape(tensor))
            if module.name.endswith(_TASK_HEADS):  # It has its own number of labels.
                shape = Shape(inputs=shape.inputs)
            yield AdaptedLayer(module.name, module.group, module.meaning, (shape,), "w_norm" not in module.parts)


def learned_vectors(analysis: Analysis, adapter: Adapter) -> dict[str, int]:
    """Returns the widths of vectors that stand in for tokens, by tensor name."""
    shapes = {tensor.name: analysis.checkpoint.torch_shape(tensor) for tensor in analysis.checkpoint.tensors}
    if adapter.algorithm == TEXTUAL_INVERSION:
        return {name: shape[-1] for name, shape in shapes.items()}
    if adapter.algorithm in _PROMPTS_OF_TOKENS and shapes.get("prompt_embeddings"):
        return {"prompt_embeddings": shapes["prompt_embeddings"][-1]}
    return {}
