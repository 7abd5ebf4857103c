"""torchao, quanto, HQQ and Nunchaku, which each store several widths under one name."""

import math

from tensordoc.embedded_json import as_object, embedded_object
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.knowledge.packings.clues import (
    Clues,
    PackingRow,
    Unpacked,
    block_float,
    by_bits,
    by_rows,
    by_scales,
    damaged,
    flattened,
)
from tensordoc.knowledge.tensor_parts import labelled, spelled_as
from tensordoc.model import Tensor

# The bits that a weight of each width takes up. Ten 3-bit weights fill a word, and the odd widths a byte each.
_HQQ_ROOM: dict[int, float] = {1: 1, 2: 2, 3: 3.2, 4: 4, 5: 8, 6: 8, 8: 8}
_QUANTO_DATA = {
    **spelled_as("weight_scale", "Weight Scale", "weight._scale"),
    **spelled_as("weight_zero_point", "Zero Points", "weight._shift", "weight._zeropoint"),
    **labelled(output_scale="Output Scale"),
}
_HQQ_DATA = {
    **labelled(shape="Unpacked Shape", nbits="Bit Width", group_size="Group Size", axis="Grouped Axis"),
    **labelled(packing="Packing Method", compute_dtype="Compute Type", unpack_view_dtype="Container Type"),
    **labelled(view_as_float="Float Container Flag", channel_wise="Channel-Wise Flag", optimize="Optimized Flag"),
    **labelled(quant_scale="Quantized Scales Flag", quant_zero="Quantized Zeros Flag"),
    **labelled(round_zero="Rounded Zeros Flag", offload_meta="Offloading Flag"),
    **labelled(encoded_state_dict="Encoded Settings Flag", stores_quant_config="Stored Settings Flag"),
}
# The low-rank branch is a part of the matrix that it was split from, so it adds no parameters.
_SVDQUANT_DATA = {
    **labelled(wscales="Weight Scales", wcscales="Channel Scales", wtscale="Global Weight Scale"),
    **labelled(wzeros="Zero Points"),
    **spelled_as("smooth_factor", "Smoothing Scale", "smooth_factor", "smooth"),
    **spelled_as("smooth_factor_orig", "Original Smoothing Scale", "smooth_factor_orig", "smooth_orig"),
    **spelled_as("low_rank_down", "Low-Rank Branch Down", "proj_down", "lora_down"),
    **spelled_as("low_rank_up", "Low-Rank Branch Up", "proj_up", "lora_up"),
}
# torchao stores each field of a parameter as _<parameter>_<field>.
_TORCHAO_WEIGHTS = spelled_as("qdata", "Quantized (W)", "_qdata")
_TORCHAO_DATA = {
    **spelled_as("weight_scale", "Weight Scale", "_scale"),
    **spelled_as("weight_zero_point", "Zero Points", "_zero_point"),
    **spelled_as("scale_and_zero", "Scales and Zero Points", "_scale_and_zero"),
    **spelled_as("weight_global_scale", "Global Weight Scale", "_per_tensor_scale"),
    **spelled_as("input_global_scale", "Global Input Scale", "_act_per_tensor_scale"),
    **spelled_as("pre_quant_scale", "Smoothing Scale", "_act_pre_scale"),
    **spelled_as("input_scale", "Input Scale", "_act_quant_scale"),
    **spelled_as("input_zero_point", "Input Zero Points", "_act_quant_zero_point"),
}
TORCHAO_NAME = rf"(.*\.|)_(\w{{1,64}}?)({'|'.join(_TORCHAO_WEIGHTS | _TORCHAO_DATA)})"


def torchao(clues: Clues, weight: Tensor) -> Unpacked:
    holder, _, field = weight.name.rpartition(".")
    parameter = field.removeprefix("_").removesuffix("_qdata")
    record = embedded_object(clues.metadata(weight, f"{holder}.{parameter}"))
    scale, zeros = clues.get("weight_scale"), clues.get("weight_zero_point")
    if floats := block_float(weight, scale):
        return floats._replace(scheme=f"torchao {floats.scheme}")
    if weight.type.startswith("F8"):
        return Unpacked("torchao FP8", weight.elements)
    if clues.get("scale_and_zero"):  # Its tiles are padded, so only the metadata has the size.
        shape = as_object(record.get("_data")).get("shape")
        if isinstance(shape, list) and len(shape) in (2, 3) and all(type(length) is int for length in shape):
            return Unpacked("torchao 4-bit", math.prod(shape))
        return Unpacked("torchao 4-bit", None)
    # Only the 4-bit layouts store their scales transposed, with the outputs last.
    is_transposed = scale is not None and len(scale.shape) > 1 and scale.shape[-1:] == weight.shape[-2:-1]
    if str(record.get("_type")).startswith("Int4") or (not record and is_transposed and zeros):
        return by_bits("torchao", weight, 4)
    if weight.type == "I8" and (not record or record.get("_type") in ("Int8Tensor", "IntxUnpackedToInt8Tensor")):
        return Unpacked("torchao INT8", weight.elements)
    return Unpacked("torchao", None)


def quanto_bytes(clues: Clues, weight: Tensor) -> Unpacked:
    name = "FP8" if weight.type.startswith("F8") else {"I8": "INT8"}.get(weight.type)
    return Unpacked(f"quanto {name}", weight.elements) if name else Unpacked("quanto", None)


def quanto_packed(clues: Clues, weight: Tensor) -> Unpacked:
    """Each row is a group with a scale of its own, and two or four rows share a row of bytes."""
    scale = clues.get("weight_scale")
    if not scale or not weight.shape or scale.shape[:1] != (scale.elements,):
        return by_bits("quanto", weight, {"int2": 2, "int4": 4}.get(str(clues.settings.get("weights"))))
    for bits in (4, 2):
        if math.ceil(scale.elements * bits / 8) == weight.shape[0]:
            return Unpacked(f"quanto {bits}-bit", scale.elements * math.prod(weight.shape[1:]))
    return damaged("quanto")


def hqq(clues: Clues, weight: Tensor) -> Unpacked:
    config = as_object(as_object(clues.settings.get("quant_config")).get("weight_quant_params"))
    bits = next(iter(clues.integers("nbits")), config.get("nbits"))
    room = _HQQ_ROOM.get(bits) if type(bits) is int else None
    shape, scale = clues.integers("shape"), clues.get("scale")
    if len(weight.shape) != 2:
        return Unpacked("HQQ", None)
    if shape:
        count = math.prod(shape)
    elif scale and scale.shape == (scale.elements, 1) and weight.type in ("U8", "I32"):
        count = scale.elements * weight.shape[1]  # Each row is a group, and rows are packed together.
    elif room and bits != 3:
        count = int(weight.bytes * 8 / room)
    else:
        return Unpacked("HQQ", None)
    if not room or not 0 <= count <= 8 * weight.bytes:
        return Unpacked("HQQ", count)
    spare_bits = round(weight.bytes * 8 - count * room)
    return Unpacked(f"HQQ {bits}-bit", count) if 0 <= spare_bits < 32 * weight.shape[1] else damaged("HQQ")


def nunchaku(clues: Clues, weight: Tensor) -> Unpacked | None:
    """Nunchaku always keeps two weights in a byte. The layers that have no low-rank branch are AWQ's."""
    scales, count = clues.get("wscales"), weight.bytes * 2
    if scales is None:
        return None
    if clues.get("wzeros"):
        return Unpacked("AWQ 4-bit", count)
    if not scales.elements or count % scales.elements:
        return damaged("SVDQuant")
    return Unpacked("SVDQuant NVFP4" if scales.type == "F8_E4M3" else "SVDQuant 4-bit", count)


def _torchao_shape(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    return (flattened if clues.get("scale_and_zero") else by_rows)(clues, weight, count)


ROWS = (
    PackingRow(
        "SVDQuant",
        labelled(qweight="Packed (W)"),
        nunchaku,
        by_scales,
        maybe_data=_SVDQUANT_DATA,
        signs=("wscales", "smooth_factor"),
    ),
    PackingRow("HQQ", labelled(W_q="Packed (W)"), hqq, flattened, maybe_data=_HQQ_DATA, signs=("W_q",)),
    PackingRow("torchao", _TORCHAO_WEIGHTS, torchao, _torchao_shape, maybe_data=_TORCHAO_DATA, signs=("_qdata",)),
    PackingRow(
        "quanto, 8-bit",
        spelled_as("quanto_bytes", "Quantized (W)", "weight._data"),
        quanto_bytes,
        maybe_data=_QUANTO_DATA,
        signs=("_data",),
    ),
    PackingRow(
        "quanto, packed",
        spelled_as("quanto_packed", "Packed (W)", "weight._data._data"),
        quanto_packed,
        flattened,
        maybe_data=_QUANTO_DATA,
        signs=("_data",),
    ),
)
