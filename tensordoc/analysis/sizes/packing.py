"""How many parameters packed and quantised tensors really hold."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from tensordoc import wording
from tensordoc.analysis.sizes.unrecognised import unrecognised
from tensordoc.analysis.structure.groups import Structure
from tensordoc.analysis.structure.suffixes import STATISTICS
from tensordoc.embedded_json import as_object, embedded_object
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.knowledge.packings.clues import UNKNOWN_SCHEME, Clues, PackingRow, Unpacked, damaged
from tensordoc.knowledge.packings.coding import Coding, MismatchError, UndecodableError
from tensordoc.knowledge.packings.table import DATA_PARTS, MAYBE_DATA_PARTS, PACKINGS, WEIGHT_PARTS
from tensordoc.knowledge.packings.under_weight import FLOATS_ROW, GGUF_ROW
from tensordoc.model import QUANTISATION_DATA, Finding, Tensor, TinyValues
from tensordoc.reading.checkpoint import Checkpoint

_STATISTICS = {suffix.part for suffix in STATISTICS.values()}
_DATA_IF_PACKED = DATA_PARTS | MAYBE_DATA_PARTS
_SIGNS_OF_PACKING = _STATISTICS | _DATA_IF_PACKED | (WEIGHT_PARTS - {"weight"})
_STACKED_SCALES = ("_proj_scale", "_proj_scale_inv")
_LOOSE_SCALES = (".k_scale", ".v_scale", ".kv_scale", ".q_scale", ".prob_scale", *_STACKED_SCALES)


# A "scale" is anything that a packing stores beside its weights, and a "copy" is a tied or an averaged one.
Use = Literal["weight", "scale", "buffer", "copy", "optimizer"]


class Packed(NamedTuple):
    """This says how a packed tensor decodes. The work is put off until its weights or its true shape are wanted."""

    scheme: str
    decode: Callable[[Callable[[Tensor], bytes]], Coding | None]  # given a way to read a part that holds settings
    parts: tuple[int, ...] = ()  # the ids of the scales and settings that are known to go with it


class Packing(NamedTuple):
    scheme: str | None
    parameters: dict[int, int | None]  # by tensor id, where it differs from the elements; None is unknown
    notes: list[Finding]
    shapes: Mapping[int, Shape] = {}  # by the id of each packed tensor, the layer that it holds
    uses: Mapping[int, Use] = {}  # by tensor id, for those that are neither weights nor scales
    spare_bytes: int = 0  # of the buffers, the copies and the state of training, which are no weights
    packed: Mapping[int, Packed] = {}  # by the id of each quantised tensor
    scales: frozenset[int] = frozenset()  # the ids of all that packings store beside their weights

    def use_of(self, tensor_id: int) -> Use:
        return self.uses.get(tensor_id, "scale" if self.parameters.get(tensor_id) == 0 else "weight")

    def parameters_in(self, tensors: Iterable[Tensor]) -> int:
        """A tensor whose number of parameters is unknown adds nothing."""
        return sum(self.parameters.get(tensor.id, tensor.elements) or 0 for tensor in tensors)


def unpack(checkpoint: Checkpoint, structure: Structure, tiny_values: TinyValues) -> Packing:
    if checkpoint.traits.declares_packing:
        return _packing(checkpoint, _declared(checkpoint), set(), {}, {})
    settings = _settings(checkpoint)
    found, scales, statistics = _apply_rules(checkpoint, structure, settings, tiny_values)
    found |= _stacked_fp8_experts(checkpoint, structure, settings)
    outcomes = {weight: each.unpacked for weight, each in found.items()}
    if outcomes:
        scales |= {tensor.id for tensor in checkpoint.tensors if tensor.path.endswith(_LOOSE_SCALES)}
    if checkpoint.traits.has_details:
        outcomes |= _declared(checkpoint)
    method = wording.shorten(str(settings.get("quant_method") or ""), 40)
    opaque = list(unrecognised(checkpoint, structure, outcomes, scales | statistics, method))
    outcomes |= dict.fromkeys(opaque, Unpacked(method or UNKNOWN_SCHEME, None))
    found = {weight: each for weight, each in found.items() if outcomes[weight] is each.unpacked}
    packing = _packing(checkpoint, outcomes, scales, settings, found)
    return packing._replace(parameters=dict.fromkeys(statistics, 0) | packing.parameters)


class _Found(NamedTuple):
    row: PackingRow
    clues: Clues
    unpacked: Unpacked


def _apply_rules(
    checkpoint: Checkpoint, structure: Structure, settings: Mapping[str, Any], tiny_values: TinyValues
) -> tuple[dict[Tensor, _Found], set[int], set[int]]:
    """Returns the row of each packed weight, the ids of packings' other parts, and those of norms' statistics."""
    outcomes: dict[Tensor, _Found] = {}
    scales: set[int] = set()
    statistics: set[int] = set()
    may_be_packed = settings or not _SIGNS_OF_PACKING.isdisjoint(structure.parts)
    rows = [GGUF_ROW] if checkpoint.traits.has_ggml_types else PACKINGS
    holders = [(row, part) for row in rows for part in {suffix.part for suffix in row.weights.values()}]
    metadata = partial(_own_metadata, checkpoint)
    for module in structure.modules if may_be_packed else ():
        clues = Clues(module.name, module.parts, module.meaning.area == "expert", metadata, settings, tiny_values)
        found = _first_that_fits(holders, clues)
        outcomes.update(found)
        left_out = _DATA_IF_PACKED if found else DATA_PARTS
        scales.update(tensor.id for part, tensor in module.parts.items() if part in left_out)
        statistics.update(tensor.id for part, tensor in module.parts.items() if part in _STATISTICS)
    return outcomes, scales, statistics


def _first_that_fits(holders: Sequence[tuple[PackingRow, str]], clues: Clues) -> dict[Tensor, _Found]:
    """Each row comes with the part that holds its weights."""
    for row, part in holders:
        weight = clues.parts.get(part)
        if weight and (unpacked := row.unpack(clues, weight)):
            checked = _checked(unpacked, weight)
            shape = row.true_shape(clues, weight, checked.parameters)
            return {weight: _Found(row, clues, checked._replace(shape=shape))}
    return {}


def _own_metadata(checkpoint: Checkpoint, tensor: Tensor, key: str) -> str:
    own = (str(entry.value) for entry in checkpoint.files[tensor.file].own_metadata if entry.key == key)
    return next(own, "") or checkpoint.text(key)


def _stacked_fp8_experts(
    checkpoint: Checkpoint, structure: Structure, settings: Mapping[str, Any]
) -> dict[Tensor, _Found]:
    """No rule finds these, because `experts.down_proj` has no suffix such as `weight`."""
    if not any(series.ending.endswith(_STACKED_SCALES) for series in structure.series):
        return {}
    scales = {t.name.rpartition("_scale")[0]: t for t in checkpoint.tensors if t.name.endswith(_STACKED_SCALES)}
    found = {}
    for tensor in checkpoint.tensors:
        if tensor.type[:2] == "F8" and len(tensor.shape) == 3 and tensor.name in scales:
            parts = {"weight": tensor, "weight_scale": scales[tensor.name]}
            clues = Clues(tensor.name, parts, True, partial(_own_metadata, checkpoint), settings, {})
            found[tensor] = _Found(FLOATS_ROW, clues, Unpacked("FP8", tensor.elements))
    return found


def _decode(
    checkpoint: Checkpoint, weight: Tensor, found: _Found | None, read: Callable[[Tensor], bytes]
) -> Coding | None:
    if found and found.unpacked.is_damaged:
        raise MismatchError(f"the shapes and settings of {wording.shorten(found.clues.module, 200)} do not fit")
    if found:
        return found.row.decode(found.clues._replace(read=read), weight, found.unpacked)
    if not weight.details.dequantisation:
        raise UndecodableError
    from tensordoc.knowledge.packings import onnx

    return onnx.decode(weight, weight.details.dequantisation, partial(_named, checkpoint))


def _named(checkpoint: Checkpoint, name: str) -> Tensor | None:
    try:
        return checkpoint.tensor(name)
    except KeyError:
        return None


def _packed(checkpoint: Checkpoint, weight: Tensor, scheme: str, found: _Found | None) -> Packed:
    parts = [tensor for part, tensor in found.clues.parts.items() if part in _DATA_IF_PACKED] if found else []
    if how := weight.details.dequantisation:
        parts += filter(None, (_named(checkpoint, name) for name in (*how.scales, how.zero_point, how.groups)))
    return Packed(scheme, partial(_decode, checkpoint, weight, found), tuple(part.id for part in parts))


def _declared(checkpoint: Checkpoint) -> dict[Tensor, Unpacked]:
    """Describes the tensors that the file itself says are quantised."""
    outcomes = {}
    for tensor in checkpoint.tensors:
        if scheme := tensor.details.scheme:
            count = math.prod(checkpoint.torch_shape(tensor)) if tensor.details.packed_shape else tensor.elements
            # Padding can make a thin matrix hold fewer weights than bytes.
            outcomes[tensor] = Unpacked(scheme, count) if count <= 8 * tensor.bytes else damaged(scheme)
    return outcomes


def _packing(
    checkpoint: Checkpoint,
    outcomes: Mapping[Tensor, Unpacked],
    scales: set[int],
    settings: Mapping[str, Any],
    found: Mapping[Tensor, _Found],
) -> Packing:
    counts = {weight.id: each.parameters for weight, each in outcomes.items() if each.parameters != weight.elements}
    scheme = _scheme(outcomes, settings)
    schemes = {weight: each.scheme for weight, each in outcomes.items()}
    stated: set[int] = set()
    for tensor in checkpoint.tensors if checkpoint.traits.has_details else ():
        if tensor.details.dequantisation:  # A bias in integers has one too, though it names no scheme.
            schemes.setdefault(tensor, tensor.type)
        elif tensor.details.buffer == QUANTISATION_DATA:
            stated.add(tensor.id)
    return Packing(
        scheme=scheme,
        parameters=dict.fromkeys(scales, 0) | counts,
        notes=_notes(checkpoint, scheme, outcomes),
        shapes={weight.id: unpacked.shape for weight, unpacked in outcomes.items() if unpacked.shape is not None},
        packed={each.id: _packed(checkpoint, each, name, found.get(each)) for each, name in schemes.items()},
        scales=frozenset(scales | stated),
    )


def _checked(unpacked: Unpacked, weight: Tensor) -> Unpacked:
    """No scheme stores a weight in less than a bit, or in more than its container."""
    if unpacked.parameters is None or weight.elements <= unpacked.parameters <= 8 * weight.bytes:
        return unpacked
    return damaged(unpacked.scheme)


def _scheme(outcomes: Mapping[Tensor, Unpacked], settings: Mapping[str, Any]) -> str | None:
    """Names the schemes in use, starting with the one that has the most bytes."""
    sizes: Counter[str] = Counter()
    for weight, unpacked in outcomes.items():
        sizes[unpacked.scheme] += weight.bytes
    scheme = ", ".join(name for name, _ in sizes.most_common() if name)
    if scheme and settings.get("quant_method") == "compressed-tensors" and "compressed-tensors" not in scheme:
        scheme += " (compressed-tensors)"
    return scheme or None


def _notes(checkpoint: Checkpoint, scheme: str | None, outcomes: Mapping[Tensor, Unpacked]) -> list[Finding]:
    if broken := [weight.name for weight, unpacked in outcomes.items() if unpacked.is_damaged]:
        cause = (
            f"the shapes and settings that go with {wording.some(broken, 1)} ({scheme}) contradict each other, "
            "so the file may be damaged or have another model's config"
        )
    elif undecided := [weight.name for weight, unpacked in outcomes.items() if unpacked.parameters is None]:
        remedy = "config.json does not settle it" if checkpoint.config else "the model's config.json may settle it"
        cause = (
            f"the shapes do not say how many weights are packed into {wording.some(undecided, 1)} ({scheme}), "
            f"and {remedy}"
        )
    elif padded := [unpacked.scheme for unpacked in outcomes.values() if unpacked.is_estimate]:
        message = f"{padded[0]} pads its matrices, so the number of parameters is an estimate."
        return [Finding("parameters_estimated", message)]
    else:
        return []
    message = f"The number of parameters is unknown: {cause}. Shares are of stored elements."
    return [Finding("parameters_unknown", message)]


def _settings(checkpoint: Checkpoint) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if declared := checkpoint.text("_quantization_metadata"):
        settings["comfy_layers"] = embedded_object(declared).get("layers")
    for config in (as_object(checkpoint.config.get("text_config")), checkpoint.config):
        settings |= {**as_object(config.get("quantization_config")), **as_object(config.get("quantization"))}
        if "expert_dtype" in config:
            settings["expert_dtype"] = config["expert_dtype"]
    return settings
