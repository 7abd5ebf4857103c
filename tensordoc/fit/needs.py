"""The shape of the weight that each of an adapter's modules was made for."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tensordoc.adapters.adapter import TEXTUAL_INVERSION, Adapter
from tensordoc.adapters.peft import PeftConfig
from tensordoc.analysis import Analysis
from tensordoc.fit.shapes import Shape, of_weight
from tensordoc.structure.groups import Module

Parts = Mapping[str, tuple[int, ...]]  # the shapes of a module's tensors
_TASK_HEADS = ("score", "classifier", "qa_outputs")
_PROMPTS_OF_TOKENS = ("PROMPT_TUNING", "P_TUNING", "MULTITASK_PROMPT_TUNING")


class Need(NamedTuple):
    name: str  # as the adapter spells it
    module: Module
    layer: str | None
    shapes: tuple[Shape, ...]  # any one will do, where the tensors leave open which side is which
    is_saved_whole: bool = False  # It replaces a layer, or brings one that the base may lack.


def _lora(parts: Parts) -> Shape:
    kernel = math.prod(parts.get("mid", ())[2:]) * math.prod(parts["up"][2:])
    return Shape(outputs=parts["up"][0], inputs=math.prod(parts["down"][1:]) * kernel)


def _mlx(parts: Parts) -> Shape:
    down, up = parts["mlx_down"], parts["mlx_up"]
    if len(down) == 3:
        return Shape(outputs=up[1], inputs=down[2], experts=down[0])
    return Shape(outputs=up[1], inputs=down[0])


def _factored(parts: Parts, up: str, down: str, core: str = "") -> Shape:
    """Beside a Tucker core, both factors have the rank first."""
    if core in parts:
        return Shape(outputs=parts[up][1], inputs=parts[down][1] * math.prod(parts[core][2:]))
    return Shape(outputs=parts[up][0], inputs=math.prod(parts[down][1:]))


def _lokr(parts: Parts) -> Shape:
    first, second = (
        of_weight(parts[name]) if name in parts else _factored(parts, f"{name}_a", f"{name}_b", core)
        for name, core in (("lokr_w1", ""), ("lokr_w2", "lokr_t2"))
    )
    if not (first.outputs and first.inputs and second.outputs and second.inputs):
        return Shape()
    return Shape(outputs=first.outputs * second.outputs, inputs=first.inputs * second.inputs)


def _peft_ia3(parts: Parts) -> Shape:
    scales = parts["ia3_l"]
    if len(scales) != 2:
        return Shape()
    return Shape(inputs=scales[1]) if scales[0] == 1 else Shape(outputs=scales[0])


def _peft_oft(parts: Parts) -> Shape:
    blocks, above_diagonal = parts["oft_R"][0], parts["oft_R"][1]
    side = (1 + math.isqrt(1 + 8 * above_diagonal)) // 2
    return Shape(inputs=blocks * side) if blocks > 1 else Shape()  # One block may be shared by any number.


def _rotations(parts: Parts) -> Shape:
    blocks, side = parts["oft_blocks"][-3], parts["oft_blocks"][-1]
    return Shape(outputs=blocks * side) if blocks > 1 else Shape()


# The first part here that a module has says how to read it.
_READERS: dict[str, Callable[[Parts], Shape]] = {
    "down": _lora,
    "mlx_down": _mlx,
    "q_layer": lambda parts: _factored(parts, "p_layer", "q_layer"),
    "hada_w1_b": lambda parts: _factored(parts, "hada_w1_a", "hada_w1_b", "hada_t1"),
    "lokr_w1": _lokr,
    "lokr_w1_b": _lokr,
    "a2": lambda parts: Shape(outputs=parts["b1"][0]),
    "ia3_l": _peft_ia3,
    "on_input": lambda parts: of_weight(parts["weight"]) if len(parts["weight"]) == 1 else Shape(),
    "oft_R": _peft_oft,
    "oft_blocks": _rotations,
    "boft_s": lambda parts: Shape(outputs=math.prod(parts["boft_s"])),
    "vera_lambda_b": lambda parts: of_weight(parts["vera_lambda_b"]),
    "hra_u": lambda parts: Shape(inputs=parts["hra_u"][0]),
    "ln_tuning_layers.weight": lambda parts: of_weight(parts["ln_tuning_layers.weight"]),
    "diff": lambda parts: of_weight(parts["diff"]),
    "diff_b": lambda parts: of_weight(parts["diff_b"]),
    "w_norm": lambda parts: of_weight(parts["w_norm"]),
}
_ON_EITHER_SIDE = ("on_input", "oft_blocks")


def needs_of(side: Analysis, adapter: Adapter) -> list[Need]:
    peft = PeftConfig(side.checkpoint.adapter_config)
    is_llama_cpp = side.has_llama_cpp_names
    needs = [_need(side, adapted.module, adapted.rank, peft, is_llama_cpp) for adapted in adapter.modules]
    return needs + list(_whole_layers(side, {need.name for need in needs}))


def _parts(side: Analysis, module: Module) -> Parts:
    return {part: side.checkpoint.torch_shape(tensor) for part, tensor in module.parts.items()}


def _need(side: Analysis, module: Module, rank: int | None, peft: PeftConfig, is_llama_cpp: bool) -> Need:
    parts, layer = _parts(side, module), module.meaning.layer
    shape = _read(parts, is_llama_cpp)
    is_either_side = any(part in parts for part in _ON_EITHER_SIDE)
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


def _read(parts: Parts, is_llama_cpp: bool) -> Shape:
    """Unknown where a factor is absent or lacks an axis."""
    try:
        if is_llama_cpp:
            return _llama_cpp(down=parts["down"], up=parts["up"])
        return next((read(parts) for part, read in _READERS.items() if part in parts), Shape())
    except LookupError:
        return Shape()


def _llama_cpp(down: tuple[int, ...], up: tuple[int, ...]) -> Shape:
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
