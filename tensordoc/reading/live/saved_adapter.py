"""A module's adapter as PEFT or diffusers would save it. PEFT is asked, since each method has its own ways."""

import copy
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from tensordoc.knowledge.wrappers import PEFT_PREFIX
from tensordoc.reading.live.arrays import is_instance
from tensordoc.reading.live.state import StateEntry

# What is put before each name: by PEFT or a diffusers model, by transformers, and by a diffusers pipeline.
_PREFIXES = ("", PEFT_PREFIX, "unet.", "transformer.", "text_encoder.", "text_encoder_2.")


def ways_to_save(module: Any, adapter: str) -> Iterator[list[StateEntry]]:
    if module.peft_config[adapter].is_prompt_learning:
        yield from _prompt(module, adapter)
        return
    if any(map(_is_sharded, module.modules())):  # PEFT would wait for the other processes.
        return
    # PEFT adds the embeddings if they were resized, which it finds out by fetching the base's config.
    for has_embeddings in (False, True):
        for state in _spellings(_state(module, adapter, has_embeddings)):
            for prefix in _PREFIXES:
                yield [StateEntry(prefix + name, array) for name, array in state.items()]


def _is_sharded(layer: Any) -> bool:
    parameters = layer.parameters(recurse=False)
    return hasattr(layer, "_tp_info") or any(
        is_instance(p, "torch.distributed.tensor", "DTensor") for p in parameters
    )


def _state(module: Any, adapter: str, has_embeddings: bool) -> Mapping[str, Any]:
    config = module.peft_config[adapter]
    settings = dict(vars(config))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ask = sys.modules["peft"].get_peft_model_state_dict
            return dict(ask(module, adapter_name=adapter, save_embedding_layers=has_embeddings))
    except Exception:  # It could not be saved either, so the names that it has in memory will do.
        return {}
    finally:
        vars(config).update(settings)  # AdaLoRA rewrites its rank_pattern as it saves.


def _spellings(state: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """diffusers' training scripts rename lora_A and lora_B before they save."""
    yield state
    if convert := getattr(sys.modules.get("diffusers.utils"), "convert_state_dict_to_diffusers", None):
        try:
            yield convert(dict(state))
        except ValueError:  # It is no LoRA.
            return


def _prompt(module: Any, adapter: str) -> Iterator[list[StateEntry]]:
    """P-tuning saves the prompt that its encoder computes, and not the encoder. A copy of that is run."""
    config, encoder = module.peft_config[adapter], module.prompt_encoder[adapter]
    is_computed = any(hasattr(encoder, name) for name in ("mlp_head", "transform")) and not config.inference_mode
    if not is_computed or any(map(_is_sharded, encoder.modules())):
        return
    torch, table = sys.modules["torch"], encoder.embedding.weight
    # Gradients are left as they are, since without them an LSTM rounds otherwise than when it was saved.
    prompt = copy.deepcopy(encoder).eval()(torch.arange(len(table), device=table.device)[None])[0]
    yield [StateEntry("prompt_embeddings", prompt.detach())]
