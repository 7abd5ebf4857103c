"""Small models with random weights, and their conversions to GGUF as numpy would write them."""

import json

import ml_dtypes
import numpy as np

from helpers import layouts
from helpers.builders import noise, write_gguf, write_safetensors

_IN_BLOCKS = {
    **{f"self_attn.{letter}_proj": f"attn_{letter}" for letter in "qkv"},
    **{f"mlp.{word}_proj": f"ffn_{word}" for word in ("gate", "up", "down")},
    "self_attn.o_proj": "attn_output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
}
LLAMA_NAMES = {"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output"}
LLAMA_NAMES |= {f"model.layers.{n}.{old}": f"blk.{n}.{new}" for n in range(2) for old, new in _IN_BLOCKS.items()}
LLAMA_CONFIG = layouts.config(2, rope_theta=50_000)
LLAMA_METADATA = {
    "block_count": 2,
    "embedding_length": 64,
    "feed_forward_length": 160,
    "attention.head_count": 8,
    "attention.head_count_kv": 2,
    "attention.layer_norm_rms_epsilon": 1e-5,
    "rope.freq_base": 50_000.0,
}


def weights_of(shapes):
    """They are values that bfloat16 holds, as those of most published models are."""
    values = {name: noise(*shape, seed=seed) / 32 for seed, (name, shape) in enumerate(shapes.items())}
    return {name: each.astype(ml_dtypes.bfloat16).astype(np.float32) for name, each in values.items()}


def save_model(folder, tensors, config):
    write_safetensors(
        folder / "model.safetensors", {name: np.ascontiguousarray(each) for name, each in tensors.items()}
    )
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def save_conversion(path, architecture, tensors, metadata, kind=None):
    """Matrices get the type `kind`. A setting of None is left out."""
    arrays = {name: np.ascontiguousarray(each) for name, each in tensors.items()}
    typed = {name: (each, kind) if kind and each.ndim > 1 else each for name, each in arrays.items()}
    settings = {f"{architecture}.{key}": value for key, value in metadata.items() if value is not None}
    return write_gguf(path, typed, settings, architecture)


def renamed(tensors, names):
    parts = {name: name.rpartition(".") for name in tensors}
    return {f"{names[module]}.{part}": tensors[name] for name, (module, _, part) in parts.items()}


def interleaved(matrix, heads):
    return matrix.reshape(heads, 2, -1, *matrix.shape[1:]).swapaxes(1, 2).reshape(matrix.shape)


def converted_llama(tensors):
    heads = {"attn_q": 8, "attn_k": 2}
    found = renamed(tensors, LLAMA_NAMES)
    return {
        name: interleaved(each, heads[name.split(".")[-2]]) if name.split(".")[-2] in heads else each
        for name, each in found.items()
    }


LLAMA = weights_of(layouts.language_model(2))
