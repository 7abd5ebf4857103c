"""torchao, quanto, HQQ and Nunchaku, which each store several widths under one name."""

import math

from tensordoc.analysis.metadata.embedded_json import as_object, embedded_object
from tensordoc.analysis.sizes.schemes.clues import Clues, Unpacked, block_float, by_bits, damaged
from tensordoc.model import Tensor

# The bits that a weight of each width takes up. Ten 3-bit weights fill a word, and the odd widths a byte each.
_HQQ_ROOM: dict[int, float] = {1: 1, 2: 2, 3: 3.2, 4: 4, 5: 8, 6: 8, 8: 8}


def torchao(clues: Clues, weight: Tensor) -> Unpacked:
    holder, _, field = weight.name.rpartition(".")
    parameter = field.removeprefix("_").removesuffix("_qdata")
    record = embedded_object(clues.checkpoint.text(f"{holder}.{parameter}"))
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


def nunchaku(clues: Clues, weight: Tensor) -> Unpacked:
    """Always two weights to a byte. The layers that have no low-rank branch are AWQ's."""
    scales, count = clues.module.parts["wscales"], weight.bytes * 2
    if clues.get("wzeros"):
        return Unpacked("AWQ 4-bit", count)
    if not scales.elements or count % scales.elements:
        return damaged("SVDQuant")
    return Unpacked("SVDQuant NVFP4" if scales.type == "F8_E4M3" else "SVDQuant 4-bit", count)
