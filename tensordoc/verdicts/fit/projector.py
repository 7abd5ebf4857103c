"""A multimodal projector, whose output must be as wide as the language model."""

import re

from tensordoc.analysis.analysis import Analysis
from tensordoc.knowledge.value_types import as_count
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.fit.result import Fit, plain_fit
from tensordoc.wording import natural_key

_TYPE_KEYS = ("clip.projector_type", "clip.vision.projector_type", "clip.audio.projector_type")
_WIDTH_KEYS = ("clip.vision.projection_dim", "clip.audio.projection_dim")
# For some types of projector, this gives its last layer and the axis of that layer's outputs, outermost first.
# llama.cpp goes by these tensors, and LLaVA's files declare the width of CLIP's own projection.
_LAST_LAYERS = {
    r"mlp|mlp_norm|pixtral|qwen.*_merger|lfm2|kimivl": (r"mm\.\d+\.weight", 0),
    r"ldp": (r"mm\.model\.mb_block\.1\.block\.2\.1\.bias", 0),
    r"ldpv2": (r"mm\.model\.peg\.0\.bias", 0),
    r"resampler": (r"resampler\.proj\.weight", 0),
    r"adapter": (r"adapter\.linear\.dense_4h_to_h\.weight", 0),
    r"gemma3": (r"mm\.input_projection\.weight", -1),
    r"idefics3|llama4": (r"mm\.model\.fc\.weight", 0),
    r"internvl": (r"mm\.model\.mlp\.3\.weight", 0),
}
_NO_PROOF = "A matching width does not prove that it was trained with this model."


def fit_of_projector(projector: Analysis, base: Analysis) -> Fit:
    outputs, width = _output_width(projector.checkpoint), base.design.main.hyperparameters.width
    if outputs is None:
        return plain_fit("unknown", "the width of its output cannot be told")
    if width is None:
        return plain_fit("unknown", f"its output has width {outputs:,}, and this model's width cannot be told")
    if outputs != width:
        return plain_fit("no", f"its output has width {outputs:,}, and this model has {width:,}")
    if not base.has_llama_cpp_names:
        remarks = ["llama.cpp needs a GGUF file of this model.", _NO_PROOF]
    elif (given := _deepstack_layers(projector.checkpoint)) not in (None, taken := _deepstack_inputs(base)):
        return plain_fit("no", f"it feeds {given} DeepStack layers, and this model has {taken}")
    else:
        remarks = [_NO_PROOF]
    return plain_fit("fits", f"its output has width {outputs:,}, as this model does", remarks)


def _type_of(projector: Checkpoint) -> str:
    return next(filter(None, map(projector.text, _TYPE_KEYS)), "mlp")


def _output_width(projector: Checkpoint) -> int | None:
    for types, (layer, axis) in _LAST_LAYERS.items():
        if re.fullmatch(types, _type_of(projector)):
            names = [tensor.name for tensor in projector.tensors if re.fullmatch(layer, tensor.name)]
            if names and (shape := projector.torch_shape(projector.tensor(max(names, key=natural_key)))):
                return shape[axis]
    return next(filter(None, (as_count(projector.values.get(key)) for key in _WIDTH_KEYS)), None)


def _deepstack_layers(projector: Checkpoint) -> int | None:
    """Qwen3-VL's projector gives one more vector for each, so a text-only Qwen3 of the same width refuses it."""
    if _type_of(projector) != "qwen3vl_merger":
        return None
    return sum(bool(re.fullmatch(r"v\.deepstack\.\d+\.fc1\.weight", tensor.name)) for tensor in projector.tensors)


def _deepstack_inputs(base: Analysis) -> int:
    architecture = base.checkpoint.text("general.architecture")
    return as_count(base.checkpoint.values.get(f"{architecture}.n_deepstack_layers")) or 0
