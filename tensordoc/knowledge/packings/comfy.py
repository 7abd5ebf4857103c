"""ComfyUI's formats. A 4-bit and an 8-bit layer can have the same tensors, so each layer declares its format."""

from tensordoc.embedded_json import as_object, embedded_object
from tensordoc.knowledge.packings.clues import (
    UNQUANTISED,
    WEIGHT,
    Clues,
    PackingRow,
    Unpacked,
    damaged,
    scaled_elements,
)
from tensordoc.knowledge.packings.coding import Coding, UndecodableError
from tensordoc.knowledge.tensor_parts import labelled
from tensordoc.model import Tensor

# What we call each format, and its bits.
_FORMATS = {
    "float8_e4m3fn": ("FP8", 8),
    "float8_e5m2": ("FP8", 8),
    "mxfp8": ("MXFP8", 8),
    "int8_tensorwise": ("INT8", 8),
    "w6a8_int8": ("ComfyUI W6A8", 6),
    "nvfp4": ("NVFP4", 4),
    "int4_tensorwise": ("ComfyUI ConvRot W4A4", 4),
    "convrot_w4a4": ("ComfyUI ConvRot W4A4", 4),
    "asym_w4a8_int8": ("ComfyUI W4A8", 4),
    "awq_w4a16": ("AWQ 4-bit", 4),
    "svdquant_w4a4": ("SVDQuant 4-bit", 4),
}


def declared_format(clues: Clues, weight: Tensor) -> Unpacked | None:
    """Returns None where the layer declares nothing, and its tensors must decide."""
    if weight.type in UNQUANTISED:
        return None
    marker = clues.get("comfy_quant")
    text = bytes(value % 256 for value in clues.integers("comfy_quant")).decode(errors="replace")
    record = embedded_object(text.rstrip("\0")) or _in_metadata(clues)
    if marker and not record and weight.type == "I8":
        return Unpacked("ComfyUI", None)
    declared = record.get("format")
    if not isinstance(declared, str):
        return None
    if declared not in _FORMATS:
        return None if weight.type.startswith("F8") else Unpacked(f"ComfyUI {declared[:40]}", None)
    name, bits = _FORMATS[declared]
    count, left_over = divmod(weight.bytes * 8, bits)
    return damaged(name) if left_over else Unpacked(name, count, is_plain_int8=declared == "int8_tensorwise")


def _in_metadata(clues: Clues) -> dict[str, object]:
    """The metadata may name layers with or without the prefix that the tensors have."""
    layers = as_object(clues.settings.get("comfy_layers"))
    if not layers:
        return {}
    bare = clues.module.removeprefix("model.").removeprefix("diffusion_model.")
    names = (clues.module, bare, f"diffusion_model.{bare}", f"model.diffusion_model.{bare}")
    record = next((layers[name] for name in names if name in layers), None)
    return {"format": record} if isinstance(record, str) else as_object(record)


def _decode(clues: Clues, weight: Tensor, unpacked: Unpacked) -> Coding | None:
    if unpacked.scheme != "FP8" or not weight.type.startswith("F8"):
        raise UndecodableError
    scale = clues.get("weight_scale", "scale_weight")
    return scaled_elements(clues, weight, scale) if scale else None


ROW = PackingRow(
    "ComfyUI",
    WEIGHT,
    declared_format,
    scales=labelled(scale_weight="Weight Scale", scale_input="Input Scale", scaled_fp8="Scaled FP8 Marker")
    | labelled(weight_s_rel="Group Scales", weight_s_channel="Channel Scales"),
    data=labelled(comfy_quant="Quantization Settings", weight_codebook="Quantization Levels")
    | labelled(weight_correction="Group Corrections"),
    decode=_decode,
)
