"""The schemes whose packed weights have a suffix of their own."""

import math

from tensordoc.embedded_json import as_object
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.knowledge.packings.clues import (
    UNKNOWN_SCHEME,
    Clues,
    PackingRow,
    Unpacked,
    block_float,
    by_bits,
    by_rows,
    by_scales,
    damaged,
)
from tensordoc.knowledge.tensor_parts import labelled
from tensordoc.model import Tensor

_EXL3_TILE = 16
_GPTQ_WIDTHS = range(2, 9)
_OVERRIDES = ("dynamic", "extra_config")  # where GPTQModel and AutoRound give some modules other widths


def gptq_or_awq(clues: Clues, weight: Tensor) -> Unpacked:
    zeros, scales, groups = clues.get("qzeros"), clues.get("scales"), clues.get("g_idx")
    declared = clues.settings.get("bits")
    is_named = clues.method in ("gptq", "awq")
    scheme = clues.method.upper() if is_named else "GPTQ or AWQ"
    if weight.type == "I16" and clues.get("scaled_zeros"):  # TinyChat's layout, which has only this width
        return by_bits("AWQ", weight, 4)
    if weight.type != "I32" and not is_named:
        return Unpacked(clues.method or UNKNOWN_SCHEME, None)
    if not scales or not len(scales.shape) == len(weight.shape) == 2 or not scales.elements:
        return by_bits(scheme, weight, declared)
    outputs = scales.shape[1]
    is_awq = clues.method == "awq" if is_named else weight.shape[1] != outputs
    scheme = "AWQ" if is_awq else "GPTQ"

    # Each of these tells the width on its own, so they must agree.
    widths: list[float] = []
    if zeros and len(zeros.shape) == 2 and zeros.type == "I32":
        widths.append(32 * zeros.shape[1] / outputs)
    if groups and groups.elements and weight.shape[1] == outputs:
        widths.append(32 * weight.shape[0] / groups.elements)
    if is_awq and weight.type == "I32" and weight.shape[0] != scales.shape[0]:
        widths.append(32 * weight.shape[1] / outputs)
    if type(declared) is int and not (widths and any(map(clues.settings.get, _OVERRIDES))):
        widths.append(declared)
    if not widths:
        return Unpacked(scheme, None)
    if len(set(widths)) > 1 or widths[0] not in _GPTQ_WIDTHS:
        return damaged(scheme)
    return by_bits(scheme, weight, int(widths[0]))


def compressed_tensors(clues: Clues, weight: Tensor) -> Unpacked:
    scheme = "compressed-tensors"
    groups = as_object(clues.settings.get("config_groups")).values()
    widths = [as_object(as_object(group).get("weights")).get("num_bits") for group in groups]
    declared = [bits for bits in range(1, 9) if bits in widths]
    if weight.type == "U8":
        return block_float(weight, clues.get("weight_scale")) or Unpacked(scheme, None)
    shape = clues.integers("weight_shape")
    if not shape:
        return by_bits(scheme, weight, declared[0] if len(declared) == 1 else None)
    if tuple(shape[:-1]) == weight.shape[:-1] and weight.shape and shape[-1] > 0:
        for bits in declared or (4, 8, 2, 3, 5, 6, 7, 1):
            # Older versions never split a weight between two words.
            if weight.shape[-1] in (math.ceil(shape[-1] * bits / 32), math.ceil(shape[-1] / (32 // bits))):
                return Unpacked(f"{scheme} {bits}-bit", math.prod(shape))
    return damaged(scheme)


def exl3(clues: Clues, weight: Tensor) -> Unpacked:
    """Each tile of 16 x 16 weights takes 16 words for each bit."""
    if len(weight.shape) != 3:
        return Unpacked("EXL3", None)
    count, bits = weight.shape[0] * weight.shape[1] * 256, weight.shape[2] / 16
    inputs, outputs = clues.get("suh"), clues.get("svh")
    if not 1 <= bits <= 8 or (inputs and outputs and inputs.elements * outputs.elements != count):
        return damaged("EXL3")
    return Unpacked(f"EXL3 {bits:g}-bit", count)


def exl2(clues: Clues, weight: Tensor) -> Unpacked:
    order = clues.get("q_invperm")
    count = order.elements * weight.shape[1] if order and len(weight.shape) == 2 else None
    return Unpacked("EXL2", count, is_estimate=True)


def mxfp4_blocks(clues: Clues, weight: Tensor) -> Unpacked | None:
    scales = clues.get("scales")
    if weight.type != "U8" or not scales:
        return None
    return block_float(weight, scales) or damaged("MXFP4")


def _exl3_shape(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    if len(weight.shape) != 3:
        return Shape()
    return Shape(outputs=weight.shape[1] * _EXL3_TILE, inputs=weight.shape[0] * _EXL3_TILE)


def _exl2_shape(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    order = clues.get("q_invperm")
    return Shape(inputs=order.elements if order else None)  # EXL2 pads its outputs.


def _blocks_shape(clues: Clues, weight: Tensor, count: int | None) -> Shape:
    """The last axis holds the bytes of one block."""
    return by_rows(clues, weight._replace(shape=weight.shape[:-1]), count)


ROWS = (
    PackingRow(
        "GPTQ and AWQ",
        labelled(qweight="Packed (W)"),
        gptq_or_awq,
        by_scales,
        scales=labelled(scaled_zeros="Scaled Zero Points"),
        data=labelled(qzeros="Zero Points", g_idx="Group Indices"),
    ),
    PackingRow(
        "compressed-tensors",
        labelled(weight_packed="Packed (W)"),
        compressed_tensors,
        scales=labelled(weight_global_scale="Global Weight Scale", input_global_scale="Global Input Scale"),
        data=labelled(weight_g_idx="Group Indices", weight_shape="Unpacked Shape"),
    ),
    PackingRow(
        "EXL3",
        labelled(trellis="Trellis-Coded (W)"),
        exl3,
        _exl3_shape,
        maybe_data=labelled(suh="Input Scales", svh="Output Scales", su="Input Signs", sv="Output Signs")
        | labelled(mcg="Codebook Multiplier", mul1="Codebook Multiplier 1"),
    ),
    PackingRow(
        "EXL2",
        labelled(q_weight="Packed (W)"),
        exl2,
        _exl2_shape,
        scales=labelled(q_scale_max="Largest Scales"),
        data=labelled(q_invperm="Inverse Permutation", q_perm="Permutation", q_groups="Quantization Groups"),
        maybe_data=labelled(q_scale="Scales"),
    ),
    PackingRow("MXFP4 in blocks", labelled(blocks="Packed (W)"), mxfp4_blocks, _blocks_shape),
)
