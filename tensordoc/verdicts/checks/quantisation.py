"""Weights and a quantization_config that do not go together."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.shapes import is_packed
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.needs import PACKED_METHODS
from tensordoc.model import Finding, Tensor

_KEYS = ("quantization_config", "quantization", "compression_config")
_SCALE = r"(?<!input_)scale|absmax|SCB"
# transformers reads these only if the config tells it to.
_NEED_A_CONFIG = ("qweight", "weight_packed", "absmax", "SCB", "weight_scale_inv", "weight_scale")
# ModelOpt and ComfyUI keep their settings elsewhere, and their files have these.
_DECLARED_ELSEWHERE = ("input_scale", "weight_scale_2", "comfy_quant")


def _declared(analysis: Analysis) -> Mapping[str, Any]:
    holders = (analysis.checkpoint.config, analysis.settings.config)
    return next((found for holder in holders for key in _KEYS if (found := as_object(holder.get(key)))), {})


def _packed_method(analysis: Analysis) -> str:
    """Returns the declared method, if it promises quantised weights in the file."""
    declared = _declared(analysis)
    method = str(declared.get("quant_method")).lower()
    if not analysis.checkpoint.traits.is_file or analysis.checkpoint.partial or method not in PACKED_METHODS:
        return ""
    if declared.get("dequantize"):
        return ""
    if method == "compressed-tensors":  # It may quantise only activations or the cache, or only simulate it.
        groups = as_object(declared.get("config_groups")).values()
        has_weights = any(as_object(group).get("weights") for group in groups)
        is_stored = declared.get("quantization_status") == "compressed" and declared.get("format") != "dense"
        return method if has_weights and is_stored else ""
    return "" if method == "modelopt" and not declared.get("quant_algo") else method


def _matrices(analysis: Analysis) -> Iterator[Tensor]:
    for series in analysis.structure.series:
        if series.group.number is not None and series.name.part in ("weight", "qweight", "weight_packed"):
            yield from (tensor for tensor in series.tensors if len(tensor.shape) == 2)


def _is_narrow(tensor: Tensor) -> bool:
    return tensor.type.startswith("F8") or (is_packed(tensor) and tensor.type not in ("F32", "F16", "BF16"))


def config_disagrees(analysis: Analysis) -> Iterator[Finding]:
    checkpoint, scheme, parts = analysis.checkpoint, analysis.packing.scheme, analysis.structure.parts
    method = _packed_method(analysis)
    plain = next(_matrices(analysis), None)
    if method and plain and not scheme and not any(map(_is_narrow, checkpoint.tensors)):
        yield Finding(
            "quantization_mismatch",
            f"config.json's quantization_config declares {method}, but no weight is quantised: "
            f"{wording.shorten(plain.name, 200)} is {plain.type}. A loader looks for packed weights and their "
            "scales, and fails or leaves those layers untrained. Delete the quantization_config.",
        )
    is_for_transformers = checkpoint.traits.is_file and checkpoint.config.get("architectures")
    if not scheme or not is_for_transformers or _declared(analysis) or not parts.isdisjoint(_DECLARED_ELSEWHERE):
        return
    if sign := next((series for series in analysis.structure.series if series.name.part in _NEED_A_CONFIG), None):
        yield Finding(
            "quantization_mismatch",
            f"The weights are quantised ({scheme}), as {wording.shorten(sign.tensors[0].name, 200)} shows, but "
            "config.json has no quantization_config. transformers takes them for plain weights, and fails or gives "
            "wrong results. Put the quantiser's settings into config.json.",
        )


def missing_scales(analysis: Analysis) -> Iterator[Finding]:
    """Without a config that declares scales, FP8 weights may be a plain cast."""
    method = _packed_method(analysis)
    if not method:
        return
    endings = (series for series in analysis.structure.series if re.search(_SCALE, series.ending))
    scales = (tensor.path for series in endings for tensor in series.tensors)
    scaled = {path.rpartition(".")[0].removesuffix(".weight") for path in scales}
    narrow = list(filter(_is_narrow, _matrices(analysis)))
    if bare := [tensor for tensor in narrow if tensor.path.rpartition(".")[0] not in scaled]:
        yield Finding(
            "missing_scales",
            f"config.json's quantization_config declares {method}, but {len(bare):,} of "
            f"{wording.counted(len(narrow), 'quantised weight')} lack their scale, such as "
            f"{wording.shorten(bare[0].name, 200)} ({bare[0].type}). A loader refuses the model, or makes up "
            "scales and gives wrong results. Quantise it again from the original.",
        )
