"""Which of a checkpoint's tensors are the model, and which are an EMA copy or the state of its training."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tensordoc.distinct import distinct
from tensordoc.model import Details
from tensordoc.reading.formats.pytorch.contents import Found, Keys
from tensordoc.reading.formats.pytorch.storages import View

Purpose = Literal["model", "ema", "optimizer", "training"]
# These keys say only that the model is inside. The likeliest comes first.
_WRAPPERS = (
    *("state_dict", "model_state_dict", "model_state", "model", "module", "params", "net", "network"),
    *("net_state_dict", "network_weights", "model_weights", "weights", "weight", "state"),
)
_EMA = r"(?i)(?:^|_)ema(?:_|$)"
_OPTIMIZER = r"(?i)(?:^|_)(?:optimi[sz]ers?|optims?|opt)(?:\d|_|$)"
_RANDOM_STATE = r"(?i)(?:^|_)(?:rng|random)_(?:states?|tracker)|_manual_seed$"
_TRAINING = (
    r"(?i)(?:^|_)(?:callbacks|loops|rng|schedulers?|scaler|amp|loss|losses|metrics|history|stats|meters"
    r"|hyper_parameters|hparams|args|config|cfg|extra_state)(?:_|$)"
)
# This matches a key such as a state dict has: `fc1.scale`, `weight` or `word_embeddings`.
_LAYERS_KEY = r"^\w+(?:\.\w+)*\.[^\W\d]\w*$|(?:weight|bias|kernel|embeddings?)$"
_RANDOM_DEVICES = {"cpu", "cuda", "xla", "npu", "mps", "mlu", "musa", "xpu", "hpu"}
_MOMENTS = {"exp_avg": "first_moment", "exp_avg_sq": "second_moment", "max_exp_avg_sq": "largest_second_moment"}
# Where torch's quantised layers keep a weight and a bias.
_PACKED_PARAMS = {"0": "weight", "1": "bias"}
# The parts of a sparse tensor, and of torchao's, are given the names that they have in safetensors.
_PARTS_OF_A_WEIGHT = {
    "values": "nonzero_weights",
    **{part: f"_weight_{part}" for part in ("qdata", "scale", "zero_point", "scale_and_zero", "per_tensor_scale")},
}


class Named(NamedTuple):
    name: str
    holder: str  # the key of the outermost mapping, where that holds a state dict
    view: View
    details: Details
    subject: Purpose


def name_tensors(found: Sequence[Found]) -> list[Named]:
    """The model's tensors come first, and lose the keys that wrap them."""
    subjects = [_subject(each) for each in found]
    if "model" not in subjects:  # A release often keeps only the EMA copy.
        subjects = ["model" if subject == "ema" else subject for subject in subjects]
    wrapper = _wrapper([each.holders for each, subject in zip(found, subjects, strict=True) if subject == "model"])
    if wrapper or "optimizer" in subjects:
        subjects = [
            "training" if subject == "model" and _is_training_state(each, wrapper) else subject
            for each, subject in zip(found, subjects, strict=True)
        ]
    extras = _extras([each for each, subject in zip(found, subjects, strict=True) if subject == "model"], wrapper)
    named = []
    for each, subject in zip(found, subjects, strict=True):
        extra = extras.get(each.holders) if subject == "model" else None
        named.append(_named(each, extra or subject, wrapper, is_extra=extra is not None))
    named = _with_flat_ema(named)
    named.sort(key=lambda each: each.subject != "model")
    names = distinct((each.name for each in named), "{} ({})")
    return [each._replace(name=name) for each, name in zip(named, names, strict=True)]


def _with_flat_ema(named: list[Named]) -> list[Named]:
    """MMDetection keeps the average of `a.weight` beside it, as `ema_a_weight`."""
    originals = {f"ema_{each.name.replace('.', '_')}": each.name for each in named if each.subject == "model"}
    return [
        each._replace(subject="ema", details=each.details._replace(alias=f"ema.{originals[each.name]}"))
        if each.name in originals and each.subject == "model"
        else each
        for each in named
    ]


def _subject(found: Found) -> Purpose:
    first = found.path[0] if found.path else ""
    is_nested = bool(found.holders)
    if found.is_optimizers or (is_nested and re.search(_OPTIMIZER, first)):
        return "optimizer"
    if found.view.type.name == "U8" and (first in _RANDOM_DEVICES or re.search(_RANDOM_STATE, first)):
        return "training"
    return "ema" if is_nested and re.search(_EMA, first) else "model"


def _wrapper(holders: Sequence[Keys]) -> Keys:
    wrapper: Keys = ()
    while True:
        keys = dict.fromkeys(path[0] for path in holders if path)
        known = [key for key in _WRAPPERS if key in keys] or [key for key in keys if re.search(_EMA, key)]
        if not known:
            return wrapper
        wrapper += (known[0],)
        holders = [path[1:] for path in holders if path[:1] == (known[0],)]


def _is_training_state(found: Found, wrapper: Keys) -> bool:
    if not found.path or (wrapper and found.path[0] == wrapper[0]):
        return False
    key, view = found.path[0], found.view
    if len(found.path) == 1 and math.prod(view.shape) == 1:
        return True
    is_random_state = len(found.path) == len(view.shape) == 1 and view.type.name == "U8"
    return "." not in key and (is_random_state or re.search(_TRAINING, key) is not None)


def _extras(found: Sequence[Found], wrapper: Keys) -> dict[Keys, Purpose]:
    """Finds the lists and mappings beside the model that hold no network, such as a log or a data loader's state.

    One with a matrix may be anything, so it is not called training state, though it is not counted either.
    """
    by_holder: dict[Keys, list[Found]] = defaultdict(list)
    for each in found:
        by_holder[each.holders].append(each)
    inside = {holders for holders in by_holder if wrapper and holders[: len(wrapper)] == wrapper}
    models_keys = {each.path[-1] for each in found if each.holders in inside and not each.path[-1].isdecimal()}
    networks = inside | {each.holders for each in found if _is_a_layers(each, models_keys)}
    if not networks:
        return {}
    extras: dict[Keys, Purpose] = {}
    for holders, held in by_holder.items():
        if not holders or holders in networks:
            continue
        if all(_is_count_or_score(each.view) for each in held):
            extras[holders] = "training"
        elif wrapper:  # Without one, any mapping of floats may be a part of the model.
            extras[holders] = "model" if any(len(each.view.shape) > 1 for each in held) else "training"
    return extras


def _is_a_layers(found: Found, models_keys: set[str]) -> bool:
    if found.is_networks or not found.path:
        return True
    return found.path[-1] in models_keys or any(re.search(_LAYERS_KEY, key) for key in found.path[-3:])


def _is_count_or_score(view: View) -> bool:
    """A single number qualifies, and so does a row of integers such as a random generator's state."""
    return math.prod(view.shape) == 1 or (len(view.shape) == 1 and view.type.name in ("U8", "I32", "I64", "BOOL"))


def _named(found: Found, subject: Purpose, wrapper: Keys, is_extra: bool) -> Named:
    path = found.path or ("tensor",)
    alias = ""
    if subject == "model":
        path = path[len(wrapper) :] if found.holders[: len(wrapper)] == wrapper else path
        alias = packed_alias(".".join(path))
        if len(path) == 2 and path[0].endswith("weight") and path[1] in _PARTS_OF_A_WEIGHT:
            alias = path[0].removesuffix("weight") + _PARTS_OF_A_WEIGHT[path[1]]
    elif subject == "ema":
        alias = ".".join(("ema", *path[1:]))
    elif subject == "optimizer":
        alias = _optimizer_alias(path)
    else:
        # Lightning's keys hold paths and a callback's settings, and a tensor's name is never redacted.
        path = tuple(re.split(r"[/\\]", key.partition("{")[0])[-1] for key in path)
        alias = ".".join(("training_state", *path))
    buffer = "the module's buffers" if found.is_buffer else ""
    if subject == "model" and wrapper and (is_extra or _is_loose_figure(found)):
        buffer = "tensors that were saved beside the model"
    if found.holders and path[-1] in ("indices", "compressed_indices") and found.view.type.name in ("I32", "I64"):
        buffer = "indices"
    details = Details(alias=alias, buffer=buffer, scheme=found.view.type.scheme)
    holder = "".join(found.holders[:1])
    return Named(name=".".join(path), holder=holder, view=found.view, details=details, subject=subject)


def packed_alias(name: str) -> str:
    """In a layer that torch has quantised, fc._packed_params._packed_params.0 is fc.weight. Other names give ""."""
    layer, is_packed, rest = name.partition("_packed_params")
    part = _PACKED_PARAMS.get(rest.rpartition(".")[2])
    return layer + part if is_packed and part else ""


def _is_loose_figure(found: Found) -> bool:
    """A loose figure may be class weights, a mean or a confusion matrix.

    A matrix of floats, or a layer's bias, may well be a weight.
    """
    key, *inner = found.path
    if inner or "." in key or key == "bias":
        return False
    return len(found.view.shape) < 2 or found.view.type.name == "I64"


def _optimizer_alias(path: Keys) -> str:
    """optimizer_states.0.state.7.exp_avg is optimizer_state.slot.7.first_moment."""
    ending = _MOMENTS.get(path[-1], path[-1])
    if len(path) < 3 or path[-3] != "state" or not path[-2].isdecimal():
        return ".".join(("optimizer_state", *path[1:-1], ending))
    which = re.sub(r"(?i)optimi[sz]ers?|optims?|opt|states?|dict|\b0\b", "", ".".join(path[:-3]))
    owner = "".join(f"{word}_" if word.isalpha() else f"no{word}_" for word in re.findall(r"[^\W_]+", which))
    return f"optimizer_state.{owner}slot.{path[-2]}.{ending}"
