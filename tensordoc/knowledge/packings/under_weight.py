"""The schemes that keep the name `weight`, and are told apart by its type and its neighbours."""

import math
from collections.abc import Mapping
from typing import Any

from tensordoc.embedded_json import as_object, embedded_object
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
    scaled_elements,
)
from tensordoc.knowledge.packings.coding import Coding, Term, UndecodableError, as_matrix, needed, whole
from tensordoc.knowledge.tensor_parts import labelled, spelled_as
from tensordoc.model import Tensor

_SCALES = ("weight_scale", "weight_scale_inv", "scale_weight", "scales", "scale")
_SCALED_GGML_TYPES = ("F8_E4M3", "NVFP4")  # Beside any other, a `scale` is learned.
_WIDTHS = ("bits", "w_bit", "weight_bits")
_BITSANDBYTES_BLOCKS = [2**power for power in range(4, 13)]
_OLLAMA_BITS = {f"int{bits}": bits for bits in range(2, 9)}


def _scaled_ggml_type(clues: Clues, weight: Tensor) -> Unpacked | None:
    return Unpacked("", weight.elements) if weight.type in _SCALED_GGML_TYPES else None


def _decode_ggml_type(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding | None:
    """A matrix has one scale, and so does each expert of a stack."""
    scale, shape = clues.get(*_SCALES), weight.shape[::-1]
    if scale is None:
        return None
    if scale.elements not in (1, math.prod(shape[:-2])):
        raise UndecodableError
    rows, columns = as_matrix(shape)
    term = Term("multiply", whole(scale, (scale.elements, 1)), (rows // max(scale.elements, 1), columns))
    return Coding(weight, (rows, columns), (term,), shape=shape)


def _bitsandbytes(clues: Clues, weight: Tensor) -> Unpacked | None:
    block_scales = clues.get("absmax")
    if block_scales is None:
        return None
    levels = next((name.upper() for name in ("nf4", "fp4") if clues.get(name)), "4-bit")
    scheme, count = f"bitsandbytes {levels}", weight.bytes * 2
    fits = any(math.ceil(count / block) == block_scales.elements for block in _BITSANDBYTES_BLOCKS)
    return Unpacked(scheme, count) if fits else damaged(scheme)


def _decode_bitsandbytes(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding:
    """Blocks run on from one row to the next, so the grid has a row for each block."""
    state = embedded_object(clues.read(needed(clues.get("nf4", "fp4"))).decode(errors="replace"))
    shape, block, nested = state.get("shape"), state.get("blocksize"), state.get("nested_blocksize", 1)
    offset = state.get("nested_offset", 0.0)
    if not (isinstance(shape, list) and shape and isinstance(block, int) and isinstance(offset, float)) or not all(
        type(length) is int and 0 < length < 2**40 for length in (*shape, block, nested)
    ):
        raise UndecodableError("its quantisation settings cannot be read")
    if not {block, nested} <= {1, *_BITSANDBYTES_BLOCKS}:
        raise UndecodableError
    blocks, absmax = -(-math.prod(shape) // block), needed(clues.get("absmax"))
    scales = whole(absmax, (blocks, 1))
    if absmax.type == "U8":
        runs, levels = -(-blocks // nested), needed(clues.get("nested_quant_map"))
        largest = whole(needed(clues.get("nested_absmax")), (runs, 1))
        terms = Term("multiply", largest, (1, nested)), Term("add", offset)
        scales = Coding(absmax, (runs, nested), terms, bits=8, layout="flat", levels=levels, shape=(blocks, 1))
    codes = Coding(weight, (blocks, block), bits=4, layout="flat", order=(1, 0), shape=tuple(shape))
    return codes._replace(levels=needed(clues.get("quant_map")), terms=(Term("multiply", scales, (1, block)),))


def _bitsandbytes_int8(clues: Clues, weight: Tensor) -> Unpacked | None:
    return Unpacked("bitsandbytes 8-bit", weight.elements) if clues.get("SCB") else None


def _decode_bitsandbytes_int8(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding:
    layout = clues.get("weight_format")
    if weight.type != "I8" or (layout and any(clues.read(layout))):  # Any format but 0 is tiled for one GPU.
        raise UndecodableError
    coding = scaled_elements(clues, weight, clues.parts["SCB"])
    return coding._replace(terms=(*coding.terms, Term("divide", 127)))


def _narrow_floats(clues: Clues, weight: Tensor) -> Unpacked | None:
    scale = clues.get(*_SCALES)
    if weight.type.startswith("F8"):
        return block_float(weight, scale) or Unpacked("FP8", weight.elements)
    if scale is not None and weight.type == "F4":
        return Unpacked("FP4", weight.elements)
    return block_float(weight, scale) if weight.type == "U8" else None


def _decode_fp8(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding | None:
    """Even a scale that is named as an inverse multiplies."""
    if unpacked.scheme != "FP8" or clues.get("scale_inv"):
        raise UndecodableError
    scale = clues.get(*_SCALES)
    return scaled_elements(clues, weight, scale) if scale else None


def _mlx(clues: Clues, weight: Tensor) -> Unpacked | None:
    scale = clues.get(*_SCALES)
    if scale is None or weight.type != "U32":
        return None
    if floats := block_float(weight, scale):
        return floats._replace(scheme=f"MLX {floats.scheme}")
    own = _own_settings(clues, weight)
    unpacked, group = by_bits("MLX", weight, own.get("bits")), own.get("group_size")
    fits = type(group) is not int or unpacked.parameters == group * scale.elements
    return unpacked if fits else Unpacked("MLX", None)


def _decode_mlx(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding:
    is_mxfp4, scale = unpacked.scheme == "MLX MXFP4", needed(clues.get(*_SCALES))
    own = _own_settings(clues, weight)
    bits, group = (4, 32) if is_mxfp4 else (own.get("bits"), own.get("group_size"))
    if not is_mxfp4 and scale.type not in UNQUANTISED:
        raise UndecodableError
    if type(bits) is not int or type(group) is not int or not 0 < bits <= 8 or not weight.shape:
        raise UndecodableError("no config gives the bits of its MLX packing")
    shape = (*weight.shape[:-1], weight.shape[-1] * 32 // bits)
    terms = [Term("multiply", whole(scale._replace(type="F8_E8M0") if is_mxfp4 else scale), (1, group))]
    if not is_mxfp4:
        terms.append(Term("add", whole(needed(clues.get("biases"))), (1, group)))
    return Coding(weight, as_matrix(shape), tuple(terms), bits, levels="F4" if is_mxfp4 else "", shape=shape)


def _own_settings(clues: Clues, weight: Tensor) -> Mapping[str, Any]:
    return _ollama_settings(clues, weight) or as_object(clues.settings.get(clues.module)) or clues.settings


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


def _decode_int8(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding:
    """Other libraries use these names for scales that divide, and for rotated weights."""
    scale = clues.get("weight_scale")
    if unpacked.scheme != "INT8" or clues.method not in ("compressed-tensors", "") or scale is None:
        raise UndecodableError
    return scaled_elements(clues, weight, scale)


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


GGUF_ROW = PackingRow("GGUF's scaled types", WEIGHT, _scaled_ggml_type, decode=_decode_ggml_type)
FLOATS_ROW = PackingRow(
    "FP8, FP4 and the block floats",
    WEIGHT,
    _narrow_floats,
    scales=labelled(weight_scale_2="Weight Scale 2", pre_quant_scale="Smoothing Scale")
    | labelled(weight_scale_inv="Weight Block Scale", scale_inv="Block Scale"),
    decode=_decode_fp8,
)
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
        decode=_decode_bitsandbytes,
    ),
    PackingRow(
        "bitsandbytes, 8-bit",
        WEIGHT,
        _bitsandbytes_int8,
        scales=labelled(SCB="Row Scales"),
        data=labelled(weight_format="Weight Format"),
        decode=_decode_bitsandbytes_int8,
    ),
    comfy.ROW,
    FLOATS_ROW,
    PackingRow("MLX", WEIGHT, _mlx, _mlx_shape, maybe_data=labelled(biases="Offsets"), decode=_decode_mlx),
    PackingRow(
        "MLX as Ollama stores it",
        WEIGHT,
        _mlx,
        _mlx_shape,
        maybe_data=spelled_as("scales", "Scales", "weight.scale")
        | spelled_as("biases", "Offsets", "weight.bias")
        | spelled_as("weight_global_scale", "Global Weight Scale", "weight.global_scale"),
        signs=("scale",),
        decode=_decode_mlx,
    ),
    PackingRow("INT8", WEIGHT, _signed_bytes, decode=_decode_int8),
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
