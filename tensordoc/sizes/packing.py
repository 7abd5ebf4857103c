"""How many parameters packed and quantised tensors really hold."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.metadata.embedded_json import as_object
from tensordoc.model import Finding, Tensor, TinyValues
from tensordoc.structure.groups import Module, Structure
from tensordoc.structure.suffixes import MAYBE_QUANTISATION_DATA, PACKED_WEIGHTS, QUANTISATION_DATA, STATISTICS

_UNQUANTISED = {"F64", "F32", "F16", "BF16", "C64"}
_CONTAINERS = {"U8", "I8", "U16", "I16", "U32", "I32", "I64"}
_NEVER_PARAMETERS = {suffix.part for suffix in (QUANTISATION_DATA | STATISTICS).values()}
_NOT_BESIDE_QUANTISED = {suffix.part for suffix in MAYBE_QUANTISATION_DATA.values()}
_SIGNS_OF_PACKING = _NEVER_PARAMETERS | _NOT_BESIDE_QUANTISED | PACKED_WEIGHTS.keys()
_LOOSE_SCALES = (".k_scale", ".v_scale", ".kv_scale", ".q_scale", ".prob_scale", "_proj_scale")


class Packing(NamedTuple):
    scheme: str | None
    parameters: dict[int, int | None]  # by tensor id, where it differs from the elements; None is unknown
    notes: list[Finding]


class _Clues(NamedTuple):
    module: Module
    settings: Mapping[str, Any]  # the quantisation config
    values: TinyValues

    def get(self, *parts: str) -> Tensor | None:
        return next((self.module.parts[part] for part in parts if part in self.module.parts), None)


class _Unpacked(NamedTuple):
    scheme: str
    weight: Tensor
    parameters: int | None


def _by_bits(scheme: str, weight: Tensor, bits: Any) -> _Unpacked:
    if type(bits) is not int or not 0 < bits <= 16:
        return _Unpacked(scheme, weight, None)
    return _Unpacked(f"{scheme} {bits}-bit", weight, weight.bytes * 8 // bits)


def _gptq_or_awq(clues: _Clues, weight: Tensor) -> _Unpacked:
    zeros, scales = clues.get("qzeros"), clues.get("scales")
    bits, scheme = clues.settings.get("bits"), "GPTQ or AWQ"
    if scales and len(scales.shape) == len(weight.shape) == 2 and scales.shape[1]:
        scheme = "GPTQ" if weight.shape[1] == scales.shape[1] else "AWQ"
        if zeros and len(zeros.shape) == 2 and zeros.type == "I32" and 32 * zeros.shape[1] % scales.shape[1] == 0:
            bits = 32 * zeros.shape[1] // scales.shape[1]
    declared = str(clues.settings.get("quant_method")).upper()
    return _by_bits(declared if declared in ("GPTQ", "AWQ") else scheme, weight, bits)


def _compressed_tensors(clues: _Clues, weight: Tensor) -> _Unpacked:
    if weight.type == "U8":
        scale = clues.get("weight_scale")
        return _Unpacked("NVFP4" if scale and scale.type == "F8_E4M3" else "MXFP4", weight, weight.elements * 2)
    recorded = clues.get("weight_shape")
    shape = [length for length in clues.values.get(recorded.id, ()) if isinstance(length, int)] if recorded else []
    if len(shape) == 2 and min(shape) > 0:
        bits = round(weight.bytes * 8 / (shape[0] * shape[1]))
        return _Unpacked(f"compressed-tensors {bits}-bit", weight, shape[0] * shape[1])
    groups = as_object(clues.settings.get("config_groups")).values()
    widths = [as_object(as_object(group).get("weights")).get("num_bits") for group in groups]
    return _by_bits(
        "compressed-tensors", weight, widths[0] if widths and widths.count(widths[0]) == len(widths) else None
    )


def _exl3(clues: _Clues, weight: Tensor) -> _Unpacked:
    return _by_bits("EXL3", weight, weight.shape[-1] // 16 if len(weight.shape) == 3 else None)


def _exl2(clues: _Clues, weight: Tensor) -> _Unpacked:
    order = clues.get("q_invperm")
    return _Unpacked("EXL2", weight, order.elements * weight.shape[1] if order and len(weight.shape) == 2 else None)


def _mxfp4_blocks(clues: _Clues, weight: Tensor) -> _Unpacked | None:
    return _Unpacked("MXFP4", weight, weight.elements * 2) if weight.type == "U8" and clues.get("scales") else None


def _hqq(clues: _Clues, weight: Tensor) -> _Unpacked:
    return _Unpacked("HQQ", weight, None)


def _named_weight(clues: _Clues, weight: Tensor) -> _Unpacked | None:
    """The schemes that keep the name `weight`, and are told apart by its type and its neighbours."""
    parts = clues.module.parts
    scale = clues.get("weight_scale", "weight_scale_inv", "scale_weight", "scales", "scale")
    if "absmax" in parts:
        levels = next((name.upper() for name in ("nf4", "fp4") if name in parts), "4-bit")
        return _Unpacked(f"bitsandbytes {levels}", weight, weight.bytes * 2)
    if "SCB" in parts:
        return _Unpacked("bitsandbytes 8-bit", weight, weight.elements)
    if weight.type.startswith("F8"):
        return _Unpacked("FP8", weight, weight.elements)
    if scale is None or weight.type in _UNQUANTISED:
        return None
    if weight.type == "U32":
        own = as_object(clues.settings.get(clues.module.name)) or clues.settings
        unpacked, group = _by_bits("MLX", weight, own.get("bits")), own.get("group_size")
        fits = type(group) is not int or unpacked.parameters == group * scale.elements
        return unpacked if fits else _Unpacked("MLX", weight, None)
    if weight.type == "I8" and scale.type == "F8_E8M0" and ".experts." in weight.name:
        is_fp4 = clues.settings.get("expert_dtype") == "fp4"
        return (
            _Unpacked("FP4 experts", weight, weight.elements * 2)
            if is_fp4
            else _Unpacked("I8 experts", weight, None)
        )
    if weight.type == "U8":
        return _bytes_with_a_scale(clues, weight, scale)
    return _Unpacked({"I8": "INT8", "F4": "FP4"}.get(weight.type, ""), weight, weight.elements)


def _bytes_with_a_scale(clues: _Clues, weight: Tensor, scale: Tensor) -> _Unpacked:
    if scale.type == "F8_E4M3":
        return _Unpacked("NVFP4", weight, weight.elements * 2)
    if scale.type in ("U8", "F8_E8M0") and scale.elements * 16 == weight.elements:
        return _Unpacked("MXFP4", weight, weight.elements * 2)
    if scale.elements == 1 and (clues.get("comfy_quant", "scale_weight") or clues.settings.get("comfy")):
        return _Unpacked("FP8", weight, weight.elements)
    return _Unpacked("packed bytes", weight, None)


# By the suffix of the tensor that holds the weights.
_SCHEMES: dict[str, Callable[[_Clues, Tensor], _Unpacked | None]] = {
    "qweight": _gptq_or_awq,
    "weight_packed": _compressed_tensors,
    "trellis": _exl3,
    "q_weight": _exl2,
    "blocks": _mxfp4_blocks,
    "W_q": _hqq,
    "weight": _named_weight,
}


def unpack(checkpoint: Checkpoint, structure: Structure, values: TinyValues) -> Packing:
    settings = _settings(checkpoint)
    parameters: dict[int, int | None] = {}
    schemes: Counter[str] = Counter()
    if settings or not _SIGNS_OF_PACKING.isdisjoint(structure.parts):
        for module in structure.modules:
            held = next((part for part in _SCHEMES if part in module.parts), None)
            unpacked = _SCHEMES[held](_Clues(module, settings, values), module.parts[held]) if held else None
            for part, tensor in module.parts.items():
                if part in _NEVER_PARAMETERS or (unpacked and part in _NOT_BESIDE_QUANTISED):
                    parameters[tensor.id] = 0
            if unpacked:
                schemes[unpacked.scheme] += unpacked.weight.bytes
                if unpacked.parameters != unpacked.weight.elements:
                    parameters[unpacked.weight.id] = unpacked.parameters
    if any(series.ending.endswith("_proj_scale") for series in structure.series):  # Stacked experts have no suffix.
        schemes += Counter(FP8=sum(t.bytes for t in checkpoint.tensors if t.type[:2] == "F8" and len(t.shape) == 3))
    if schemes:
        parameters |= {tensor.id: 0 for tensor in checkpoint.tensors if tensor.name.endswith(_LOOSE_SCALES)}
    elif method := settings.get("quant_method"):
        # The config names a scheme that no rule knows, so integer matrices may hold anything.
        opaque = [t.id for t in checkpoint.tensors if t.type in _CONTAINERS and len(t.shape) > 1 and t.shape[0] > 1]
        parameters |= dict.fromkeys(opaque)
        schemes[str(method) if opaque else ""] = 1
    scheme = ", ".join(name for name, _ in schemes.most_common() if name) or None
    if scheme and settings.get("quant_method") == "compressed-tensors" and "compressed-tensors" not in scheme:
        scheme += " (compressed-tensors)"
    return Packing(scheme, parameters, _notes(checkpoint, scheme, parameters))


def _notes(checkpoint: Checkpoint, scheme: str | None, parameters: dict[int, int | None]) -> list[Finding]:
    if undecided := [
        checkpoint.tensors[tensor_id].name for tensor_id, count in parameters.items() if count is None
    ]:
        remedy = "config.json does not settle it" if checkpoint.config else "the model's config.json may settle it"
        message = (
            f"The number of parameters is unknown: the shapes do not say how many weights are packed into "
            f"{wording.some(undecided, 1)} ({scheme}), and {remedy}. Shares are of stored elements."
        )
        return [Finding("parameters_unknown", message)]
    if scheme and "EXL2" in scheme:
        return [
            Finding("parameters_estimated", "EXL2 pads its matrices, so the number of parameters is an estimate.")
        ]
    return []


def _settings(checkpoint: Checkpoint) -> dict[str, Any]:
    settings: dict[str, Any] = {"comfy": True} if "_quantization_metadata" in checkpoint.values else {}
    for config in (as_object(checkpoint.config.get("text_config")), checkpoint.config):
        settings |= {**as_object(config.get("quantization_config")), **as_object(config.get("quantization"))}
        if "expert_dtype" in config:
            settings["expert_dtype"] = config["expert_dtype"]
    return settings
