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
    declared_blocks,
)
from tensordoc.knowledge.packings.coding import (
    Coding,
    Term,
    UndecodableError,
    as_matrix,
    mismatch,
    needed,
    spread,
    whole,
)
from tensordoc.knowledge.tensor_parts import labelled
from tensordoc.model import Tensor

_EXL3_TILE = 16
_GPTQ_WIDTHS = range(2, 9)
_AWQ_ORDER = (0, 4, 1, 5, 2, 6, 3, 7)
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


def _decode_gptq_or_awq(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding:
    """Both store every part transposed. GPTQ packs its inputs into words, and AWQ its outputs."""
    is_awq = unpacked.scheme.startswith("AWQ")
    form = str(next(filter(None, map(clues.settings.get, ("checkpoint_format", "format"))), "")).lower()
    is_known = form in ("", "gemm", "gptq", "gptq_v2") and clues.method in ("gptq", "awq", "")
    if not is_known or weight.type != "I32" or len(weight.shape) != 2 or not unpacked.parameters:
        raise UndecodableError
    scales, zeros, groups = needed(clues.get("scales")), needed(clues.get("qzeros")), clues.get("g_idx")
    bits = weight.bytes * 8 // unpacked.parameters
    if is_awq and (bits != 4 or str(clues.settings.get("version") or "gemm").lower() != "gemm"):
        raise UndecodableError
    outputs = weight.shape[1] * (8 if is_awq else 1)
    grid = outputs, unpacked.parameters // outputs
    if len(scales.shape) != 2 or not scales.elements:
        raise mismatch(scales, grid)
    size, group = (outputs, scales.shape[0]), clues.settings.get("group_size")
    if type(group) is not int or group < 1 or any(map(clues.settings.get, _OVERRIDES)):
        if grid[1] % size[1] and not groups:
            raise UndecodableError("no config gives the size of its groups")
        group = -(-grid[1] // size[1])
    order = _AWQ_ORDER if is_awq else ()
    stored_less_one = () if is_awq or form == "gptq_v2" else (Term("add", 1),)
    points = Coding(zeros, size, stored_less_one, bits, "down", is_transposed=True, order=order)
    factors = Coding(scales, size, is_transposed=True)
    terms = Term("subtract", points, (1, group), groups), Term("multiply", factors, (1, group), groups)
    return Coding(weight, grid, terms, bits, "down" if is_awq else "along", is_transposed=True, order=order)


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


def _decode_compressed_tensors(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding:
    """Codes and zero points are unsigned, with the same offset."""
    scale = needed(clues.get("weight_scale"))
    if weight.type == "U8" and weight.shape and scale.type == "F8_E4M3":
        shape = (*weight.shape[:-1], 2 * weight.shape[-1])
        overall = Term("divide", whole(needed(clues.get("weight_global_scale")), (1, 1)), as_matrix(scale.shape))
        scales = Coding(scale, as_matrix(scale.shape), (overall,))
        return Coding(weight, as_matrix(shape), (Term("multiply", scales, (1, 16)),), 4, levels="F4", shape=shape)
    if weight.type != "I32" or not unpacked.parameters or not unpacked.scheme.endswith("-bit"):
        raise UndecodableError
    bits = int(unpacked.scheme.removesuffix("-bit").rpartition(" ")[2])
    shape = (*weight.shape[:-1], unpacked.parameters // math.prod(weight.shape[:-1]))
    zeros, groups = clues.get("weight_zero_point"), clues.get("weight_g_idx")
    is_a_stream = weight.shape[-1:] == (math.ceil(shape[-1] * bits / 32),)
    if bits > 8 or not is_a_stream or (zeros and len(shape) > 2):
        raise UndecodableError
    scales, block = spread(scale, shape, declared_blocks(clues))
    zero: Coding | float = 2 ** (bits - 1)
    if zeros and zeros.type == "I32":
        zero = Coding(zeros, scales.grid, bits=bits, layout="down")
    elif zeros:
        zero = Coding(zeros, scales.grid, (Term("add", zero),))
    terms = Term("subtract", zero, block, groups), Term("multiply", scales, block, groups)
    return Coding(weight, as_matrix(shape), terms, bits, shape=shape)


def exl3(clues: Clues, weight: Tensor) -> Unpacked:
    """Each tile of 16 x 16 weights takes 16 words for each bit."""
    if len(weight.shape) != 3:
        return Unpacked("EXL3", None)
    count, bits = weight.shape[0] * weight.shape[1] * 256, weight.shape[2] / 16
    inputs, outputs = clues.get("suh"), clues.get("svh")
    if not 1 <= bits <= 8 or (inputs and outputs and inputs.elements * outputs.elements != count):
        return damaged("EXL3")
    return Unpacked(f"EXL3 {bits:g}-bit", count)


def exl2(clues: Clues, weight: Tensor) -> Unpacked | None:
    if weight.type != "I32":  # PLaMo 2 has a plain norm of this name.
        return None
    order = clues.get("q_invperm")
    count = order.elements * weight.shape[1] if order and len(weight.shape) == 2 else None
    return Unpacked("EXL2", count, is_estimate=True)


def mxfp4_blocks(clues: Clues, weight: Tensor) -> Unpacked | None:
    scales = clues.get("scales")
    if weight.type != "U8" or not scales:
        return None
    return block_float(weight, scales) or damaged("MXFP4")


def _decode_mxfp4_blocks(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding:
    if unpacked.scheme != "MXFP4" or len(weight.shape) < 3:
        raise UndecodableError
    shape = (*weight.shape[:-2], 2 * math.prod(weight.shape[-2:]))
    scales = whole(clues.parts["scales"]._replace(type="F8_E8M0"))
    return Coding(weight, as_matrix(shape), (Term("multiply", scales, (1, 32)),), 4, levels="F4", shape=shape)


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
        decode=_decode_gptq_or_awq,
    ),
    PackingRow(
        "compressed-tensors",
        labelled(weight_packed="Packed (W)"),
        compressed_tensors,
        scales=labelled(weight_global_scale="Global Weight Scale", input_global_scale="Global Input Scale"),
        data=labelled(weight_g_idx="Group Indices", weight_shape="Unpacked Shape"),
        decode=_decode_compressed_tensors,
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
    PackingRow(
        "MXFP4 in blocks", labelled(blocks="Packed (W)"), mxfp4_blocks, _blocks_shape, decode=_decode_mxfp4_blocks
    ),
)
