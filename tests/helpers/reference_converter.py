"""A converter to GGUF that shares nothing with tensordoc. It uses numpy's reshapes and gguf's table of names.

Each step takes the tensors, the config and whether to be faithful. If not, it does nothing, or mixes its parts up.
"""

import json
import re

import gguf
import numpy as np
from safetensors.numpy import load_file

from helpers.builders import write_gguf
from helpers.conversions import interleaved

VOCABULARY = 272
OTHER_TOWERS = r"vis(?:ual|ion)|audio|projector\."
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = [chr(n if n in _PRINTABLE else 256 + sum(m not in _PRINTABLE for m in range(n))) for n in range(256)]
TOKENIZER = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": [*_BYTES, "ab", *(f"[PAD{n}]" for n in range(257, VOCABULARY))],
    "tokenizer.ggml.merges": ["a b"],
    "tokenizer.ggml.token_type_count": 2,
}
_COMMON = {
    "block_count": "n_layers num_hidden_layers n_layer num_layers",
    "context_length": "max_position_embeddings n_positions",
    "embedding_length": "hidden_size n_embd dim d_model",
    "feed_forward_length": "intermediate_size n_inner hidden_dim d_ff",
    "attention.head_count": "num_attention_heads n_head n_heads num_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim d_kv",
    "attention.value_length": "head_dim d_kv",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps norm_eps",
    "attention.layer_norm_epsilon": "layer_norm_eps layer_norm_epsilon norm_epsilon",
    "expert_count": "num_local_experts num_experts",
    "expert_used_count": "num_experts_per_tok top_k_experts",
    "expert_group_count": "n_group",
    "expert_group_used_count": "topk_group",
}
_OF_ROPE = {
    "freq_base": "rope_theta",
    "scaling.factor": "factor",
    "scaling.original_context_length": "original_max_position_embeddings",
    "scaling.yarn_beta_fast": "beta_fast",
    "scaling.yarn_beta_slow": "beta_slow",
}


def convert(case, folder, path, spoiled=None, kind=None):
    """The step at the position `spoiled` is not done properly. Matrices get the type `kind`."""
    config = json.loads((folder / "config.json").read_text())
    config |= config.get("text_config", {})
    tensors = load_file(folder / "model.safetensors")
    listed = {
        f"xielu.{part}": [tensors.pop(name).item() for name in sorted(tensors) if name.endswith(f"act_fn.{part}")]
        for part in ("alpha_n", "alpha_p", "beta", "eps")
    }
    for pattern, new in {OTHER_TOWERS: None, r"language_model\.": "", **case.renames}.items():
        kept = (name for name in tensors if new is not None or not re.search(pattern, name))
        tensors = {re.sub(pattern, new or "", name): tensors[name] for name in kept}
    for position, step in enumerate(case.steps):
        tensors = step(tensors, config, position != spoiled)
    for pattern, reshape in case.reshapes.items():
        tensors |= {name: reshape(each) for name, each in tensors.items() if re.search(pattern, name)}
    tensors = {name: _stored(name, each, kind) for name, each in with_gguf_names(tensors, case.gguf).items()}
    own = {f"{case.gguf}.{key}": value for key, value in (common_metadata(config) | case.metadata).items()}
    own = {key: _typed(key, value) for key, value in (own | listed | TOKENIZER).items() if value not in (None, [])}
    return write_gguf(path, tensors, own, case.gguf)


def _stored(name, values, kind):
    values = np.ascontiguousarray(values)
    if values.dtype == np.uint8:
        return values, "MXFP4"
    return (values, kind) if kind and values.ndim > 1 and values.shape[-1] % 32 == 0 else values


def _typed(key, value):
    if type(value) is int:
        is_real = re.search("freq_base|factor|beta_|softcapping", key)
        return float(value) if is_real else (value, gguf.GGUFValueType.UINT32)
    return value


def common_metadata(config):
    found = {
        key: next((config[n] for n in names.split() if config.get(n) is not None), None)
        for key, names in _COMMON.items()
    }
    both = config.get("rope_parameters") or {}
    rope = both.get("full_attention", both)
    is_scaled = rope.get("rope_type") in ("linear", "yarn")
    found |= {f"rope.{key}": rope.get(name) for key, name in _OF_ROPE.items() if is_scaled or key == "freq_base"}
    return found | {
        "rope.scaling.type": rope["rope_type"] if is_scaled else None,
        "rope.freq_base_swa": both.get("sliding_attention", {}).get("rope_theta"),
        "rope.dimension_sections": [*rope["mrope_section"], 0] if "mrope_section" in rope else None,
    }


def with_gguf_names(tensors, architecture):
    row = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, found = gguf.get_tensor_name_map(row, 8), {}
    for name, values in tensors.items():
        new = name if name.startswith(("blk.", "rope_")) else names.get_name(name, (".weight", ".bias"))
        assert new, name
        found[new] = values
    return found


def change(pattern, function):
    def step(tensors, config, is_faithful):
        names = [name for name in tensors if re.search(pattern, name)]
        assert names, pattern
        return tensors | {name: function(tensors[name], config) for name in names if is_faithful}

    return step


def cut(pattern, replacements, function):
    """One tensor becomes several."""

    def step(tensors, config, is_faithful):
        found = {name: each for name, each in tensors.items() if not re.search(pattern, name)}
        assert len(found) < len(tensors), pattern
        for name in tensors.keys() - found.keys():
            whole = tensors[name] if is_faithful else np.flip(tensors[name])
            found |= {
                re.sub(pattern, new, name): part
                for new, part in zip(replacements, function(whole, config), strict=True)
            }
        return found

    return step


def stack(pattern):
    """The pattern's group is a tensor's place in its stack, with the dot after it."""

    def step(tensors, config, is_faithful):
        found, stacks = {}, {}
        for name in sorted(tensors, reverse=not is_faithful):
            if place := re.search(pattern, name):
                stacks.setdefault(name[: place.start(1)] + name[place.end(1) :], []).append(tensors[name])
            else:
                found[name] = tensors[name]
        assert stacks, pattern
        return found | {name: np.stack(members) for name, members in stacks.items()}

    return step


def make(name, function):
    return lambda tensors, config, is_faithful: (
        tensors | ({name: np.float32(function(config))} if is_faithful else {})
    )


def halves(values, config):
    return np.split(values, 2, axis=-2)


def turned(values, config):
    return values.swapaxes(-1, -2)


def shift(pattern, constant=1):
    return change(pattern, lambda values, config: values + np.float32(constant))


def scale(pattern, factor):
    return change(pattern, lambda values, config: values * np.float32(factor))


def tile(values, groups, heads, axis=0, start=0):
    rest = np.moveaxis(values, axis, 0)
    moved = rest[start:].reshape(groups, heads // groups, -1).swapaxes(0, 1).reshape(rest[start:].shape)
    return np.moveaxis(np.concatenate([rest[:start], moved]), 0, axis)


def in_runs(values, groups, ends):
    """Each group's rows are cut at `ends`, and the like parts of all groups are put together."""
    parts = np.split(values.reshape(groups, -1, *values.shape[1:]), ends, axis=1)
    return [part.reshape(-1, *values.shape[1:]) for part in parts]


def llama3_divisors(config):
    rope = config["rope_parameters"]
    lengths = 2 * np.pi * rope["rope_theta"] ** np.linspace(0, 1, 8, endpoint=False)
    turns = rope["original_max_position_embeddings"] / lengths
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return 1 / ((1 - kept) / rope["factor"] + kept)


INTERLEAVE = change(r"[qk]_proj\.", lambda values, config: interleaved(values, len(values) // 16))
STACK_EXPERTS = stack(r"experts\.(\d+\.)")
RAISE_NORMS = shift(r"norm\.weight$")
DECAY = change("A_log$", lambda values, config: -np.exp(values))
