"""A ControlNet or an IP-Adapter. Each has attention layers that must be as wide as the denoiser's."""

import re
from collections import Counter

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.knowledge.layer_shapes import Shape, of_weight
from tensordoc.verdicts.fit.adapted_layers import AdaptedLayer
from tensordoc.verdicts.fit.assignment import match_all
from tensordoc.verdicts.fit.base_components import components_of
from tensordoc.verdicts.fit.family_difference import difference_between
from tensordoc.verdicts.fit.result import NO_PROOF, Fit, plain_fit
from tensordoc.verdicts.fit.weights import weights_of

_IMAGE_KEYS = r"(?:to_k_ip(?:\.0)?|ip_adapter_double_stream_k_proj)\.weight$"
_ADDED_BY_CONTROLNET = r"controlnet_|input_hint_block|zero_convs|middle_block_out|pos_embed_input"
_TEXT_KEYS = ("cross_attention.key",)
_QUERIES = ("attention.query", "attention.query_key_value")


def is_controlnet(model: Analysis) -> bool:
    return model.kind == "model" and model.purpose is not None and model.purpose.kind == "ControlNet"


def image_keys(model: Analysis) -> list[Shape]:
    """Returns the shapes of the key projections that an IP-Adapter adds. Any other model has none."""
    checkpoint = model.checkpoint
    keys = (tensor for tensor in checkpoint.tensors if re.search(_IMAGE_KEYS, tensor.path))
    return [of_weight(checkpoint.torch_shape(tensor)) for tensor in keys]


def fit_of_controlnet(controlnet: Analysis, base: Analysis) -> Fit:
    """The text that both read counts first, since some ControlNets are narrower than their UNet."""
    read_text = all(_shapes(model, _TEXT_KEYS) for model in (controlnet, base))
    layers, what = (_TEXT_KEYS, "text of width") if read_text else (_QUERIES, "width")
    own, other = ({shape.inputs for shape in _shapes(model, layers)} for model in (controlnet, base))
    fit = _by_widths(controlnet, base, what, own, other)
    if fit.verdict == "unknown" and _is_copied_from(controlnet, base):
        return plain_fit("fits", "every layer that it copies matches one of this model", [NO_PROOF])
    return fit


def _is_copied_from(controlnet: Analysis, base: Analysis) -> bool:
    """A ControlNet may copy too few of a model's blocks for its family to be told."""
    copies = [
        AdaptedLayer(weight.name, weight.group, weight.meaning, shapes=(weight.shape,))
        for weight in weights_of(controlnet)
        if not re.search(_ADDED_BY_CONTROLNET, weight.name)
    ]
    return bool(copies) and all(match.agrees for match in match_all(controlnet, copies, components_of(base)))


def fit_of_ip_adapter(adapter: Analysis, base: Analysis) -> Fit:
    """In a UNet it has a key beside each key for text. In a transformer its keys are as wide as the blocks."""
    added = image_keys(adapter)
    if "unet" not in base.classification.traits:
        widths = {shape.inputs for shape in _shapes(base, _QUERIES)}
        return _by_widths(adapter, base, "width", {shape.outputs for shape in added}, widths)
    keys = _shapes(base, _TEXT_KEYS)
    own, other = ({shape.inputs for shape in shapes} for shapes in (added, keys))
    fit = _by_widths(adapter, base, "text of width", own, other)
    if fit.verdict == "no" or base.checkpoint.partial or not keys or None in other:
        return fit
    layers = wording.counted(len(added), "cross-attention layer")
    if Counter(added) == Counter(keys):
        return plain_fit("fits", f"it matches all {layers} of this model", [NO_PROOF])
    actual = f"{len(keys):,}" if len(keys) != len(added) else "layers of other widths"
    return plain_fit("no", f"made for {layers}, and this model has {actual}")


def _shapes(model: Analysis, layers: tuple[str, ...]) -> list[Shape]:
    """Returns shapes from the denoiser only, and not from a text encoder or a VAE in the same file."""
    return [
        weight.shape
        for weight in weights_of(model)
        if weight.meaning.layer in layers and weight.group.component.category in ("main", "part", "controlnet")
    ]


def _by_widths(guide: Analysis, base: Analysis, what: str, own: set[int | None], other: set[int | None]) -> Fit:
    if difference := difference_between(guide, base):
        return plain_fit("no", str(difference))
    if base.design.is_decoder:
        return plain_fit("no", "made for a diffusion model, and this is a language model")
    needed, actual = (sorted(filter(None, widths)) for widths in (own, other))
    if not needed or not actual:
        return plain_fit("unknown", "the two have no attention layers that can be compared")
    made_for = f"made for {what} {wording.some(list(map(str, needed)))}"
    if not set(needed) <= set(actual):
        return plain_fit("no", f"{made_for}, and this model has {wording.some(list(map(str, actual)))}")
    if not (guide.family and base.family):
        return plain_fit("unknown", f"{made_for}, as this model has, but the two are not known to be of one family")
    return plain_fit("fits", f"made for {guide.family.name} and {what} {needed[-1]}, as this model is", [NO_PROOF])
