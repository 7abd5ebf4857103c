"""The schemes that keep the name `weight`, and are told apart by its type and its neighbours."""

import math

from tensordoc.embedded_json import as_object
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.knowledge.packings import comfy
from tensordoc.knowledge.packings.clues import (
    UNKNOWN_SCHEME,
    UNQUANTISED,
    WEIGHT,
    Clues,
    PackingRow,
    Unpacked,
    block_float,
    by_bits,
    by_rows,
    damaged,
    flattened,
)
from tensordoc.knowledge.tensor_parts import labelled, spelled_as
from tensordoc.model import Tensor

_SCALES = ("weight_scale", "weight_scale_inv", "scale_weight", "scales", "scale")
_SCALED_GGML_TYPES = ("F8_E4M3", "NVFP4")  # Beside any other, a `scale` is learned.
_WIDTHS = ("bits", "w_bit", "weight_bits")
_BITSANDBYTES_BLOCKS = [2**power for power in range(4, 13)]
_OLLAMA_BITS = {f"int{bits}": bits for bits in range(2, 9)}


def _scaled_ggml_type(clues: Clues, weight: Tensor) -> Unpacked | None:
    return Unpacked("", weight.elements) if weight.type in _SCALED_GGML_TYPES else None


def _bitsandbytes(clues: Clues, weight: Tensor) -> Unpacked | None:
    block_scales = clues.get("absmax")
    if block_scales is None:
        return None
    levels = next((name.upper() for name in ("nf4", "fp4") if clues.get(name)), "4-bit")
    scheme, count = f"bitsandbytes {levels}", weight.bytes * 2
    fits = any(math.ceil(count / block) == block_scales.elements for block in _BITSANDBYTES_BLOCKS)
    return Unpacked(scheme, count) if fits else damaged(scheme)


def _bitsandbytes_int8(clues: Clues, weight: Tensor) -> Unpacked | None:
    return Unpacked("bitsandbytes 8-bit", weight.elements) if clues.get("SCB") else None


def _narrow_floats(clues: Clues, weight: Tensor) -> Unpacked | None:
    scale = clues.get(*_SCALES)
    if weight.type.startswith("F8"):
        return block_float(weight, scale) or Unpacked("FP8", weight.elements)
    if scale is not None and weight.type == "F4":
        return Unpacked("FP4", weight.elements)
    return block_float(weight, scale) if weight.type == "U8" else None


def _mlx(clues: Clues, weight: Tensor) -> Unpacked | None:
    scale = clues.get(*_SCALES)
    if scale is None or weight.type != "U32":
        return None
    if floats := block_float(weight, scale):
        return floats._replace(scheme=f"MLX {floats.scheme}")
    own = _ollama_settings(clues, weight) or as_object(clues.settings.get(clues.module)) or clues.settings
    unpacked, group = by_bits("MLX", weight, own.get("bits")), own.get("group_size")
    fits = type(group) is not int or unpacked.parameters == group * scale.elements
    return unpacked if fits else Unpacked("MLX", None)


def _ollama_settings(clues: Clues, weight: Tensor) -> dict[str, int]:
    """Ollama packs weights as MLX does, and gives the width in the metadata of each tensor's own file."""
    kind, group = (
        clues.metadata(weight, f"{weight.name}.{key}") or clues.metadata(weight, key)
        for key in ("quant_type", "group_size")
    )
    bits = _OLLAMA_BITS.get(kind.lower())
    return {"bits": bits, "group_size": int(group)} if bits and group.isdecimal() and len(group) < 10 else {}


def _mlx_shape(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    """The stored rows are the outputs, even where the width of a weight is unknown."""
    return Shape(outputs=weight.shape[0]) if not count and len(weight.shape) == 2 else by_rows(clues, weight, count)


def _signed_bytes(clues: Clues, weight: Tensor) -> Unpacked | None:
    scale = clues.get(*_SCALES)
    if scale is None or weight.type != "I8":
        return None
    if scale.type == "F8_E8M0" and ".experts." in weight.path:
        is_fp4 = clues.settings.get("expert_dtype") == "fp4"
        return Unpacked("FP4 experts", weight.elements * 2) if is_fp4 else Unpacked("I8 experts", None)
    # compressed-tensors gives packed weights another name, whatever their width.
    is_narrower = clues.method != "compressed-tensors" and any(
        clues.settings.get(key) in range(1, 8) for key in _WIDTHS
    )
    if is_narrower:
        return Unpacked(clues.method or UNKNOWN_SCHEME, None)
    return Unpacked("INT8", weight.elements, is_plain_int8=True)


def _bitnet(clues: Clues, weight: Tensor) -> Unpacked | None:
    is_ternary = clues.method == "bitnet" and weight.type == "U8" and clues.get(*_SCALES)
    return Unpacked("BitNet ternary", weight.elements * 4) if is_ternary else None


def _otherwise_scaled(clues: Clues, weight: Tensor) -> Unpacked | None:
    scale = clues.get(*_SCALES)
    if scale is None or weight.type in UNQUANTISED:
        return None
    is_comfy = clues.get("comfy_quant", "scale_weight") or "comfy_layers" in clues.settings
    if weight.type == "U8" and scale.elements == 1 and is_comfy:  # ComfyUI once stored FP8 as bytes.
        return Unpacked("FP8", weight.elements)
    return Unpacked(clues.method or UNKNOWN_SCHEME, None)


GGUF_ROW = PackingRow("GGUF's scaled types", WEIGHT, _scaled_ggml_type)
ROWS = (
    PackingRow(
        "bitsandbytes, 4-bit",
        WEIGHT,
        _bitsandbytes,
        flattened,
        scales=spelled_as("absmax", "Block Scales", "weight.absmax")
        | spelled_as("nested_absmax", "Nested Block Scales", "weight.nested_absmax"),
        data=spelled_as("quant_map", "Quantization Levels", "weight.quant_map")
        | spelled_as("nested_quant_map", "Nested Quantization Levels", "weight.nested_quant_map")
        | spelled_as("nf4", "Quantization Settings", "weight.quant_state.bitsandbytes__nf4")
        | spelled_as("fp4", "Quantization Settings", "weight.quant_state.bitsandbytes__fp4"),
    ),
    PackingRow(
        "bitsandbytes, 8-bit",
        WEIGHT,
        _bitsandbytes_int8,
        scales=labelled(SCB="Row Scales"),
        data=labelled(weight_format="Weight Format"),
    ),
    comfy.ROW,
    PackingRow(
        "FP8, FP4 and the block floats",
        WEIGHT,
        _narrow_floats,
        scales=labelled(weight_scale_2="Weight Scale 2", pre_quant_scale="Smoothing Scale")
        | labelled(weight_scale_inv="Weight Block Scale", scale_inv="Block Scale"),
    ),
    PackingRow("MLX", WEIGHT, _mlx, _mlx_shape, maybe_data=labelled(biases="Offsets")),
    PackingRow(
        "MLX as Ollama stores it",
        WEIGHT,
        _mlx,
        _mlx_shape,
        maybe_data=spelled_as("scales", "Scales", "weight.scale")
        | spelled_as("biases", "Offsets", "weight.bias")
        | spelled_as("weight_global_scale", "Global Weight Scale", "weight.global_scale"),
        signs=("scale",),
    ),
    PackingRow("INT8", WEIGHT, _signed_bytes),
    PackingRow("BitNet", WEIGHT, _bitnet, flattened),
    # Many packings have these suffixes. Flux has learned norms that are named `scale`.
    PackingRow(
        "any other that has a scale",
        WEIGHT,
        _otherwise_scaled,
        scales=labelled(input_scale="Input Scale")
        | spelled_as("weight_scale", "Weight Scale", "weight_scale", "weight_scales"),
        data=labelled(
            weight_zero_point="Zero Points", input_zero_point="Input Zero Points", weight_zero="Zero Points"
        ),
        maybe_data=labelled(scale="Scale", scales="Scales", zero="Zero Points", zero_point="Zero Points"),
    ),
)
