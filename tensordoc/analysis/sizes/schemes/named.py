"""The schemes that keep the name `weight`, and are told apart by its type and its neighbours."""

import math

from tensordoc.analysis.metadata.embedded_json import as_object
from tensordoc.analysis.sizes.schemes.clues import UNKNOWN_SCHEME, Clues, Unpacked, block_float, by_bits, damaged
from tensordoc.analysis.sizes.schemes.comfy import declared_format
from tensordoc.analysis.sizes.schemes.mlx_metadata import mlx_settings
from tensordoc.model import Tensor

_UNQUANTISED = ("F64", "F32", "F16", "BF16", "C64")
_SCALES = ("weight_scale", "weight_scale_inv", "scale_weight", "scales", "scale")
_SCALED_GGML_TYPES = ("F8_E4M3", "NVFP4")  # Beside any other, a `scale` is learned.
_WIDTHS = ("bits", "w_bit", "weight_bits")
_BITSANDBYTES_BLOCKS = [2**power for power in range(4, 13)]


def named_weight(clues: Clues, weight: Tensor) -> Unpacked | None:
    if clues.checkpoint.traits.has_ggml_types:
        return Unpacked("", weight.elements) if weight.type in _SCALED_GGML_TYPES else None
    if block_scales := clues.get("absmax"):
        return _bitsandbytes(clues, weight, block_scales)
    if clues.get("SCB"):
        return Unpacked("bitsandbytes 8-bit", weight.elements)
    if weight.type in _UNQUANTISED:
        return None
    if declared := declared_format(clues, weight):
        return declared
    scale = clues.get(*_SCALES)
    if weight.type.startswith("F8"):
        return block_float(weight, scale) or Unpacked("FP8", weight.elements)
    if scale is None:
        return None
    if weight.type == "F4":
        return Unpacked("FP4", weight.elements)
    rule = {"U32": _mlx, "I8": _signed_bytes, "U8": _unsigned_bytes}.get(weight.type)
    return rule(clues, weight, scale) if rule else Unpacked(clues.method or UNKNOWN_SCHEME, None)


def _bitsandbytes(clues: Clues, weight: Tensor, block_scales: Tensor) -> Unpacked:
    levels = next((name.upper() for name in ("nf4", "fp4") if clues.get(name)), "4-bit")
    scheme, count = f"bitsandbytes {levels}", weight.bytes * 2
    fits = any(math.ceil(count / block) == block_scales.elements for block in _BITSANDBYTES_BLOCKS)
    return Unpacked(scheme, count) if fits else damaged(scheme)


def _mlx(clues: Clues, weight: Tensor, scale: Tensor) -> Unpacked:
    if floats := block_float(weight, scale):
        return floats._replace(scheme=f"MLX {floats.scheme}")
    own = (
        mlx_settings(clues.checkpoint, weight) or as_object(clues.settings.get(clues.module.name)) or clues.settings
    )
    unpacked, group = by_bits("MLX", weight, own.get("bits")), own.get("group_size")
    fits = type(group) is not int or unpacked.parameters == group * scale.elements
    return unpacked if fits else Unpacked("MLX", None)


def _signed_bytes(clues: Clues, weight: Tensor, scale: Tensor) -> Unpacked:
    if scale.type == "F8_E8M0" and ".experts." in weight.name:
        is_fp4 = clues.settings.get("expert_dtype") == "fp4"
        return Unpacked("FP4 experts", weight.elements * 2) if is_fp4 else Unpacked("I8 experts", None)
    # compressed-tensors gives packed weights another name, whatever their width.
    is_narrower = clues.method != "compressed-tensors" and any(
        clues.settings.get(key) in range(1, 8) for key in _WIDTHS
    )
    if is_narrower:
        return Unpacked(clues.method or UNKNOWN_SCHEME, None)
    return Unpacked("INT8", weight.elements, is_plain_int8=True)


def _unsigned_bytes(clues: Clues, weight: Tensor, scale: Tensor) -> Unpacked:
    if floats := block_float(weight, scale):
        return floats
    if clues.method == "bitnet":
        return Unpacked("BitNet ternary", weight.elements * 4, packs_rows=True)
    if scale.elements == 1 and (clues.get("comfy_quant", "scale_weight") or "comfy_layers" in clues.settings):
        return Unpacked("FP8", weight.elements)
    return Unpacked(clues.method or UNKNOWN_SCHEME, None)
