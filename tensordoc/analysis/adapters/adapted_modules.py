"""Each adapted module's algorithm, rank, alpha and scale, read from its tensors."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

from tensordoc.analysis.adapters.peft_config import PeftConfig
from tensordoc.analysis.structure.groups import Module
from tensordoc.analysis.structure.suffixes import peft_type_of
from tensordoc.embedded_json import as_object, embedded_object
from tensordoc.knowledge.algorithms import INITIALISED_FROM_BASE, Algorithm, PartShapes, form_of
from tensordoc.knowledge.value_types import as_number
from tensordoc.knowledge.wrappers import PEFT_PREFIX, PEFT_ROOT
from tensordoc.model import TinyValues
from tensordoc.reading.checkpoint import Checkpoint


class AdaptedModule(NamedTuple):
    module: Module
    algorithm: str
    rank: int | None = None
    alpha: float | None = None  # only if the file or its config records it
    scale: float | None = None
    has_scale: bool = False  # False where a scale has no meaning, so that None is not "unknown"
    has_altered_base: bool = False  # Its initialisation changed the base, so its factors are not all of its update.


class AdapterSettings:
    """This reads what the config and the metadata say about alphas, under whichever names the trainer used."""

    def __init__(self, checkpoint: Checkpoint, has_alpha_tensors: bool) -> None:
        self._checkpoint = checkpoint
        self._has_alpha_tensors = has_alpha_tensors
        embedded = embedded_object(checkpoint.text("lora_adapter_metadata"))
        self.network_arguments = embedded_object(checkpoint.text("ss_network_args"))
        self.config = PeftConfig(checkpoint.adapter_config)
        if shared := {key: value for key, value in embedded.items() if "." not in key}:
            self.config = PeftConfig(shared)
        # diffusers embeds one config for each component, with the component before each key.
        own: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in embedded.items():
            component, dot, setting = key.partition(".")
            if dot:
                own[component][setting] = value
        self._by_component = {name: PeftConfig(values, prefix=f"{name}.") for name, values in own.items()}

    def peft(self, module_name: str) -> PeftConfig:
        return self._by_component.get(module_name.partition(".")[0], self.config)

    @property
    def has_refused_patterns(self) -> bool:
        return not all(config.alphas.is_complete for config in (self.config, *self._by_component.values()))

    def alpha(self, module: Module, is_convolution: bool) -> float | None:
        peft = self.peft(module.name)
        config, values = peft.values, self._checkpoint.values
        declared = [
            config.get("lora_alpha"),
            config.get("alpha"),
            as_object(config.get("lora_parameters")).get("alpha"),
        ]
        if not self._has_alpha_tensors:
            declared += [self.network_arguments.get("conv_alpha") if is_convolution else None]
            declared += [values.get(key) for key in ("adapter.lora.alpha", "ss_network_alpha", "lora_alpha")]
        return as_number(peft.alpha(module.name, default=next(filter(None, map(as_number, declared)), None)))

    def scale(self, module: Module, algorithm: str, rank: int | None, alpha: float | None) -> float | None:
        declared = as_number(as_object(self._checkpoint.adapter_config.get("lora_parameters")).get("scale"))
        if declared is not None:
            return declared
        peft, has_own_alpha = self.peft(module.name), "alpha" in module.parts
        # PEFT and MLX keep alpha in a config, so without one it is unknown. Elsewhere no alpha means the rank.
        needs_config = module.name.startswith(PEFT_ROOT) or "mlx_up" in module.parts or peft.values
        if algorithm == "LoKr" and rank is None:
            # LyCORIS and ComfyUI ignore alpha where both factors are whole. PEFT divides it by its config's r.
            if has_own_alpha or not needs_config:
                return 1.0
            rank = peft.rank(module.name)
        # AdaLoRA divides by the rank that it began with, however much was pruned.
        divisor = as_number(peft.values.get("init_r")) if algorithm == "AdaLoRA" else rank
        if alpha and divisor and divisor >= 1:
            # LyCORIS has already multiplied the stored alpha by the root of the rank, except in GLoRA.
            takes_root = self.is_rank_stabilised(module.name) and (algorithm == "GLoRA" or not has_own_alpha)
            return alpha / (math.sqrt(divisor) if takes_root else divisor)
        defaults_to_rank = alpha == 0 if has_own_alpha else not needs_config
        return 1.0 if defaults_to_rank else None

    def is_rank_stabilised(self, module_name: str) -> bool:
        return (
            self.peft(module_name).values.get("use_rslora") is True
            or str(self.network_arguments.get("rs_lora")).lower() == "true"
        )


def _rank(
    module: Module, algorithm: Algorithm, shapes: PartShapes, peft: PeftConfig, is_llama_cpp: bool
) -> int | None:
    if is_llama_cpp and len(shapes.get("up", ())) == len(shapes.get("down", ())) == 3:
        return shapes["up"][2]  # Experts come first.
    if len(shapes.get("mlx_up", ())) == 3:
        return shapes["mlx_up"][2]
    stored = next((shapes[part][axis] for part, axis in algorithm.rank_from if len(shapes.get(part, ())) > 1), None)
    # On fused experts, PEFT stacks every expert's factors along the rank, and only its config can part them.
    if stored and peft.parameter(module.name):
        declared = peft.rank(module.name)
        return declared if declared and stored % declared == 0 else None
    is_fused = module.name.replace(".base_layer", "").endswith(".experts")
    return None if is_fused and not peft.values else stored


def _by_name_alone(module: Module, peft: PeftConfig, has_known_parts: bool) -> AdaptedModule | None:
    """Describes a module of one of PEFT's other methods. Only the config says what its rank is."""
    method = next(filter(None, map(peft_type_of, module.parts)), peft.other_method if has_known_parts else None)
    if not method or not module.name.startswith(PEFT_PREFIX):  # The rest are shared by all the modules.
        return None
    rank = peft.rank(module.name) if method == peft.other_method else None
    return AdaptedModule(module, method, rank)


def adapt(
    checkpoint: Checkpoint, module: Module, settings: AdapterSettings, tiny_values: TinyValues
) -> AdaptedModule | None:
    algorithm, _ = form_of(tuple(module.parts))
    if algorithm is None or (settings.config.other_method and module.name.startswith(PEFT_PREFIX)):
        return _by_name_alone(module, settings.config, has_known_parts=algorithm is not None)
    shapes = {part: checkpoint.torch_shape(tensor) for part, tensor in module.parts.items()}
    is_llama_cpp = checkpoint.traits.naming == "llama.cpp"
    is_convolution = "mid" in shapes or (math.prod(shapes.get("down", ())[2:]) > 1 and not is_llama_cpp)
    name = _variant(algorithm, shapes, settings.is_rank_stabilised(module.name), is_convolution)
    if not algorithm.rank_from:  # OFT's alpha is a constraint, and no scale.
        return AdaptedModule(module, name)
    rank = _rank(module, algorithm, shapes, settings.peft(module.name), is_llama_cpp)
    if "alpha" in module.parts:
        stored = tiny_values.get(module.parts["alpha"].id)
        alpha = as_number(stored[0]) if stored else None
    else:
        alpha = settings.alpha(module, is_convolution)
    scale = settings.scale(module, name, rank, alpha)
    start = str(settings.peft(module.name).values.get("init_lora_weights")).lower()
    has_altered_base = start.startswith(INITIALISED_FROM_BASE)
    return AdaptedModule(
        module, name, rank, alpha or None, scale, has_scale=True, has_altered_base=has_altered_base
    )


def _variant(algorithm: Algorithm, shapes: PartShapes, is_stabilised: bool, is_convolution: bool) -> str:
    if algorithm.name == "LoRA":
        variants = {
            "DoRA": "magnitude" in shapes or "m" in shapes,
            "rsLoRA": is_stabilised,
            "LoCon": is_convolution,
        }
        return next((name for name, applies in variants.items() if applies), "LoRA")
    return "BOFT" if len(shapes.get("oft_blocks", ())) == 4 else algorithm.name
