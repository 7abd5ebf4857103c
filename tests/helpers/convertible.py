"""A tiny model of each architecture that has a converter, with what llama.cpp's converter does to it.

Unless a case says otherwise, a model is 64 wide, and has 4 heads of 16 and 2 key-value heads.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
import transformers as hf
from safetensors.numpy import load_file

from helpers.builders import noise
from helpers.conversions import save_model
from helpers.reference_converter import (
    DECAY,
    INTERLEAVE,
    RAISE_NORMS,
    STACK_EXPERTS,
    VOCABULARY,
    change,
    cut,
    halves,
    in_runs,
    llama3_divisors,
    make,
    scale,
    shift,
    stack,
    tile,
    turned,
)


class Case(NamedTuple):
    model_type: str
    gguf: str
    config: Mapping = {}
    steps: tuple = ()
    metadata: Mapping = {}  # beyond what the converter writes for every architecture
    renames: Mapping = {}  # They come before the steps. None drops a tensor.
    reshapes: Mapping = {}  # They come after the steps, and only add or remove axes of length 1.
    whole: tuple = ()  # the model_type of a multimodal model around it, and the rest of that model's config
    model_class: str = "AutoModelForCausalLM"
    shapes: Mapping = {}  # of a model that transformers lacks
    edit: Callable | None = None  # adds what a published model has, and transformers does not save


_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 48,
    "num_experts_per_tok": 2,
    **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4),
    "pad_token_id": 1,
    "bos_token_id": 2,
    "eos_token_id": 3,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "mamba_n_heads": 8,
    "mamba_d_head": 16,
    "mamba_d_state": 16,
    "mamba_chunk_size": 8,
}


def save(case, folder):
    if case.shapes:
        tensors = {name: noise(*shape, seed=seed) / 8 for seed, (name, shape) in enumerate(case.shapes.items())}
        return save_model(folder, tensors, {"model_type": case.model_type} | case.config)
    kind = hf.CONFIG_MAPPING[case.model_type]
    fields = kind.__dataclass_fields__
    config = kind(**{key: value for key, value in _SIZES.items() if key in fields} | case.config)
    if case.whole:
        config = hf.CONFIG_MAPPING[case.whole[0]](text_config=config.to_dict(), **case.whole[1])
    torch.manual_seed(0)
    model = getattr(hf, "AutoModelForImageTextToText" if case.whole else case.model_class).from_config(config)
    for weight in model.state_dict().values():
        if weight.is_floating_point() and weight.dim():
            weight.add_(torch.randn_like(weight) / 8)
    model.save_pretrained(folder)
    if case.edit:
        saved = json.loads((folder / "config.json").read_text())
        save_model(folder, case.edit(load_file(folder / "model.safetensors")), saved)
    return folder


def _rope(**settings):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 5000.0} | settings}


def _layers(count, **settings):
    return {"num_hidden_layers": count} | settings


def _in_blocks(prefix, *blocks):
    own = {f"{prefix}.{n}.{name}": shape for n, block in enumerate(blocks) for name, shape in block.items()}
    return own | {"model.embed_tokens.weight": (VOCABULARY, 64), "model.norm.weight": (64,)}


def _with_draft(tensors):
    """Qwen3.5 has a block like its last one, with a projection and three norms around it."""
    own = {
        re.sub(r".*layers\.3", "mtp.layers.0", name): -each for name, each in tensors.items() if "layers.3." in name
    }
    vectors = ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")
    own |= {f"mtp.{name}.weight": noise(64, seed=seed) for seed, name in enumerate(vectors)}
    return tensors | own | {"mtp.fc.weight": noise(64, 128)}


def _with_last_block_again(tensors):
    own = {name.replace("layers.1.", "layers.2."): -each for name, each in tensors.items() if "layers.1." in name}
    shapes = {"eh_proj": (64, 128), "enorm": (64,), "hnorm": (64,), "shared_head.norm": (64,)}
    shapes |= dict.fromkeys(("embed_tokens", "shared_head.head"), (VOCABULARY, 64))
    return (
        tensors
        | own
        | {f"model.layers.2.{name}.weight": noise(*shape, seed=len(name)) for name, shape in shapes.items()}
    )


def _with_packed_experts(tensors):
    found, random = {}, np.random.default_rng(0)
    for name, values in tensors.items():
        if not name.endswith("_proj"):
            found[name] = values
            continue
        experts, inputs, outputs = values.shape
        found[f"{name}_blocks"] = random.integers(256, size=(experts, outputs, inputs // 32, 16), dtype=np.uint8)
        found[f"{name}_scales"] = random.integers(121, 124, size=(experts, outputs, inputs // 32), dtype=np.uint8)
    return found


def _repack(tensors, config, is_faithful):
    """A byte holds two neighbours in the source, and two codes that are 16 apart in GGUF, after the scale."""
    found = {name: each for name, each in tensors.items() if not name.endswith(("_blocks", "_scales"))}
    for name in [name.removesuffix("_blocks") for name in tensors if name.endswith("_blocks")]:
        pairs, scales = tensors[f"{name}_blocks"], tensors[f"{name}_scales"][..., None]
        codes = np.stack([pairs % 16, pairs // 16], axis=-1).reshape(*pairs.shape[:3], 32)
        blocks = np.concatenate([scales, codes[..., :16] + 16 * codes[..., 16:] if is_faithful else pairs], axis=-1)
        found[name + ".weight" * ("down" in name)] = blocks.reshape(*pairs.shape[:2], -1)
    return found


def _regrouped(groups, ends):
    return change("query_key_value", lambda values, config: np.concatenate(in_runs(values, groups, ends)))


def _rotary_rows(order):
    def reorder(values, config):
        return values.reshape(-1, 16, *values.shape[1:])[:, [*order, *range(8, 16)]].reshape(values.shape)

    return change("[qk]_proj", reorder)


def _split_latent(values, config):
    keys, rest = np.split(values.reshape(4, -1, 32), [16], axis=1)
    return keys.swapaxes(1, 2), rest


def _split_qkvz(values, config):
    *first, gates = in_runs(values, 2, [16, 32, 80])
    return np.concatenate(first), gates


def _ssm(heads, groups, inner=128):
    sizes = {
        "conv_kernel": 4,
        "inner_size": inner,
        "state_size": 16,
        "time_step_rank": heads,
        "group_count": groups,
    }
    return {f"ssm.{key}": value for key, value in sizes.items()}


def _grouped(groups):
    return change(r"(?:mixer|mamba)\.norm", lambda values, config: values.reshape(groups, -1))


ROTARY, WINDOW, PATTERN = "rope.dimension_count", "attention.sliding_window", "attention.sliding_window_pattern"
KV_HEADS, RMS, EPSILON = (
    "attention.head_count_kv",
    "attention.layer_norm_rms_epsilon",
    "attention.layer_norm_epsilon",
)
WIDE = {"feed_forward_length": 256}
LLAMA = {"vocab_size": VOCABULARY, ROTARY: 16}
EXPERTS = {"expert_feed_forward_length": 32}
SHARED = EXPERTS | {"expert_shared_feed_forward_length": 48}
ROUTED = EXPERTS | {"expert_count": 4, "expert_shared_count": 1, "leading_dense_block_count": 1}
ROUTED |= {"expert_weights_scale": 2.5, "expert_weights_norm": True, "expert_gating_func": 2}
ROUTING = {"first_k_dense_replace": 1, "routed_scaling_factor": 2.5, "n_group": 2, "topk_group": 1}
BIAS_OF_ROUTER = {"correction_bias": "correction.bias"}
LATENT = {"kv_lora_rank": 32, "q_lora_rank": 48, "qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 24}
LATENT |= ROUTING | {"num_key_value_heads": 4}
OF_LATENT = ROUTED | {"attention.kv_lora_rank": 32, "attention.q_lora_rank": 48, ROTARY: 8}
LLAMA3 = _rope(
    rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64
)
DIVISORS = make("rope_freqs.weight", llama3_divisors)
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
GRANITE = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}
OF_GRANITE = LLAMA | {"attention.scale": 0.1, "embedding_scale": 3.0, "residual_scale": 0.5, "logit_scale": 2.0}
GRANITE_EXPERTS = cut(r"block_sparse_moe\.input_linear", ("mlp.experts.gate_proj", "mlp.experts.up_proj"), halves)
GRANITE_SHARED = cut(
    r"shared_mlp\.input_linear", ("mlp.shared_expert.gate_proj", "mlp.shared_expert.up_proj"), halves
)
GEMMA = {"sliding_window": 4, "query_pre_attn_scalar": 16}
EXPERT_PARTS = ("gate_proj.weight", "up_proj.weight")
TURNED_EXPERTS = (change(r"experts\.(?:gate_up|down)_proj", turned), cut("gate_up_proj$", EXPERT_PARTS, halves))
DOWN = {"down_proj$": "down_proj.weight"}
TIME_STEP = {"dt_bias": "dt_proj.bias"}
CONVOLUTION = {r"conv1d\.weight": np.squeeze}
MAMBA2 = CONVOLUTION | {r"\.(?:A_log|D)$": lambda values: values[:, None]}
NO_ATTENTION = {
    "context_length": 2**20,
    "feed_forward_length": 0,
    "attention.head_count": 0,
    RMS: 1e-5,
    EPSILON: None,
}
NO_ATTENTION |= dict.fromkeys(("attention.key_length", "attention.value_length"))
DELTA = _ssm(6, 2, 96) | {"full_attention_interval": 4, ROTARY: 4}
DELTA_STEPS = (DECAY, shift(r"(?<!linear_attn\.)norm\.weight$"))
QWEN35_STEPS = (
    *DELTA_STEPS,
    change("in_proj_qkv|conv1d", lambda values, config: tile(values, 2, 6, start=64)),
    change(r"in_proj_[zab]\.|A_log|dt_proj", lambda values, config: tile(values, 2, 6)),
    change("out_proj", lambda values, config: tile(values, 2, 6, axis=1)),
)
QWEN35 = _layers(4, **_rope(mrope_section=[1, 1, 0], partial_rotary_factor=0.25))
DRAFT = {
    "mtp.layers.0": "model.layers.4",
    "mtp.fc": "blk.4.nextn.eh_proj",
    r"mtp\.norm": "blk.4.nextn.shared_head_norm",
}
DRAFT |= {r"mtp\.pre_fc_norm_(.)\w+": r"blk.4.nextn.\1norm"}
SIGHT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}
QWEN_SIGHT = {
    "depth": 1,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_heads": 2,
    "out_hidden_size": 64,
    "patch_size": 2,
}
DEEP_SIGHT = {"vision_config": QWEN_SIGHT | {"num_position_embeddings": 4, "deepstack_visual_indexes": [0]}}
SECTIONS = _rope(mrope_section=[4, 2, 2])
ENCODER = {"attention.causal": False}
GPT_OSS = Case(
    "gpt_oss",
    "gpt-oss",
    {"sliding_window": 4, **_rope(**YARN)},
    (
        change(r"experts\.(?:gate_up|down)_proj(?:\.weight)?$", turned),
        cut("gate_up_proj$", EXPERT_PARTS, lambda values, config: (values[:, ::2], values[:, 1::2])),
        cut(
            "gate_up_proj_bias",
            ("gate_proj.bias", "up_proj.bias"),
            lambda values, config: (values[:, ::2], values[:, 1::2]),
        ),
    ),
    {WINDOW: 4, "expert_feed_forward_length": 96},
    DOWN | {"down_proj_bias": "down_proj.bias", "sinks": "sinks.weight"},
)
NEMOTRON_H = {
    "mamba_num_heads": 8,
    "mamba_head_dim": 16,
    "ssm_state_size": 16,
    "n_groups": 2,
    "chunk_size": 8,
    "moe_shared_expert_intermediate_size": 48,
}
OF_NEMOTRON_H = _ssm(8, 2) | LLAMA | {"block_count": 3, KV_HEADS: [0, 2, 0], "rope.scaling.finetuned": False}
OWN_CODE = {key: _SIZES[key] for key in list(_SIZES)[:6]} | {"rms_norm_eps": 1e-6, "max_position_embeddings": 256}
HEAD = {"lm_head.weight": (VOCABULARY, 64)}
PLAMO_BLOCK = {f"{when}_{what}_norm.weight": (64,) for when in ("pre", "post") for what in ("mixer", "mlp")}
PLAMO_BLOCK |= {"mlp.gate_up_proj.weight": (192, 64), "mlp.down_proj.weight": (64, 96)}
PLAMO_ATTENTION = PLAMO_BLOCK | {"mixer.qkv_proj.weight": (128, 64), "mixer.o_proj.weight": (64, 64)}
PLAMO_MAMBA = {
    "in_proj.weight": (256, 64),
    "conv1d.weight": (128, 1, 4),
    "bcdt_proj.weight": (96, 128),
    "dt_proj.weight": (8, 64),
    "dt_bias": (8,),
    "A_log": (8,),
    "D": (8,),
    "out_proj.weight": (64, 128),
    "dt_norm_weight": (64,),
    "B_norm_weight": (16,),
    "C_norm_weight": (16,),
}
PLAMO_STEPS = (shift(r"(?:pre_\w+_|\.|\.[qk]_)norm\.weight"), shift("post_mixer", 0.2), shift("post_mlp", 0.2**1.5))
LING_BLOCK = {
    "attention.query_key_value": (128, 64),
    "attention.dense": (64, 64),
    "mlp.gate": (4, 64),
    "input_layernorm": (64,),
    "post_attention_layernorm": (64,),
    **{
        f"mlp.{expert}.{layer}_proj": (64, 32) if layer == "down" else (32, 64)
        for expert in ("shared_experts", *(f"experts.{n}" for n in range(4)))
        for layer in ("gate", "up", "down")
    },
}
PLAMO1_BLOCK = {
    "self_attn.q_proj": (64, 64),
    "self_attn.k_proj": (16, 64),
    "self_attn.v_proj": (16, 64),
    "self_attn.o_proj": (64, 64),
    "mlp.gate_proj": (96, 64),
    "mlp.up_proj": (96, 64),
    "mlp.down_proj": (64, 96),
    "norm": (64,),
}


def _weights(block):
    return {f"{name}.weight": shape for name, shape in block.items()}


CASES = {
    "llama": Case("llama", "llama", LLAMA3, (INTERLEAVE, DIVISORS), LLAMA),
    "mistral": Case("mistral", "llama", _rope(**YARN), (INTERLEAVE,), LLAMA),
    "mixtral": Case(
        "mixtral",
        "llama",
        {},
        (INTERLEAVE, STACK_EXPERTS),
        LLAMA,
        {r"model\.(.*)block_sparse_moe\.experts": r"\1feed_forward.experts"},
    ),
    "mistral3": Case(
        "ministral3",
        "mistral3",
        _rope(**YARN, mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.1),
        (INTERLEAVE,),
        LLAMA | {"attention.temperature_scale": 0.1, "rope.scaling.yarn_log_multiplier": 1.0},
        whole=("mistral3", {"vision_config": SIGHT | {"model_type": "pixtral"}}),
    ),
    "arcee": Case("arcee", "arcee", {}, (INTERLEAVE,), LLAMA),
    "smollm3": Case("smollm3", "smollm3", _layers(4), (INTERLEAVE,), LLAMA),
    "apertus": Case("apertus", "apertus", LLAMA3, (DIVISORS,), LLAMA),
    "granite": Case("granite", "granite", GRANITE, (INTERLEAVE,), OF_GRANITE),
    "granitemoe": Case("granitemoe", "granitemoe", GRANITE, (INTERLEAVE, GRANITE_EXPERTS), OF_GRANITE),
    "olmo": Case("olmo", "olmo", {"clip_qkv": 1.0}, (INTERLEAVE,), {EPSILON: 1e-5, "attention.clamp_kqv": 1.0}),
    "olmo2": Case("olmo2", "olmo2"),
    "olmo3": Case(
        "olmo3", "olmo2", _layers(4, sliding_window=4), (), {WINDOW: 4, PATTERN: [True, True, True, False]}
    ),
    "olmoe": Case("olmoe", "olmoe", {"num_key_value_heads": 4}, (STACK_EXPERTS,)),
    "seed_oss": Case("seed_oss", "seed_oss"),
    "qwen2": Case("qwen2", "qwen2"),
    "qwen3": Case("qwen3", "qwen3"),
    "qwen2moe": Case("qwen2_moe", "qwen2moe", {}, (STACK_EXPERTS,), SHARED),
    "qwen3moe": Case("qwen3_moe", "qwen3moe", {"norm_topk_prob": True}, (STACK_EXPERTS,), EXPERTS),
    "qwen2vl": Case(
        "qwen2_vl_text", "qwen2vl", SECTIONS, whole=("qwen2_vl", {"vision_config": QWEN_SIGHT | {"embed_dim": 32}})
    ),
    "qwen2.5vl": Case("qwen2_5_vl_text", "qwen2vl", SECTIONS, whole=("qwen2_5_vl", {"vision_config": QWEN_SIGHT})),
    "qwen3vl": Case(
        "qwen3_vl_text", "qwen3vl", SECTIONS, (), {"n_deepstack_layers": 1}, whole=("qwen3_vl", DEEP_SIGHT)
    ),
    "qwen3vlmoe": Case(
        "qwen3_vl_moe_text",
        "qwen3vlmoe",
        SECTIONS | {"moe_intermediate_size": 96},
        TURNED_EXPERTS,
        {"n_deepstack_layers": 1, "expert_feed_forward_length": 96},
        DOWN,
        whole=("qwen3_vl_moe", DEEP_SIGHT),
        edit=lambda tensors: TURNED_EXPERTS[0](tensors, {}, True),
    ),
    "qwen3vlmoe as saved": Case(
        "qwen3_vl_moe_text",
        "qwen3vlmoe",
        SECTIONS | {"moe_intermediate_size": 96},
        TURNED_EXPERTS[1:],
        {"n_deepstack_layers": 1, "expert_feed_forward_length": 96},
        DOWN,
        whole=("qwen3_vl_moe", DEEP_SIGHT),
    ),
    "gemma": Case("gemma", "gemma", {}, (RAISE_NORMS,), {"rope.freq_base": None}),
    "gemma2": Case(
        "gemma2",
        "gemma2",
        GEMMA,
        (RAISE_NORMS,),
        {WINDOW: 4, "attn_logit_softcapping": 50, "final_logit_softcapping": 30, "rope.freq_base": None},
    ),
    "gemma3": Case(
        "gemma3_text",
        "gemma3",
        _layers(6, **GEMMA, vocab_size=VOCABULARY + 8),
        (RAISE_NORMS, change("embed_tokens", lambda values, config: values[:VOCABULARY])),
        {WINDOW: 4},
        whole=("gemma3", {"vision_config": SIGHT, "mm_tokens_per_image": 4}),
    ),
    "gemma3n": Case(
        "gemma3n_text",
        "gemma3n",
        _layers(
            5,
            sliding_window=4,
            vocab_size_per_layer_input=256,
            num_kv_shared_layers=0,
            activation_sparsity_pattern=[0.95] * 5,
        ),
        (
            stack(r"projections\.(\d\.)"),
            change("tokens_per_layer", lambda values, config: np.pad(values, ((0, 16), (0, 0)))),
        ),
        {
            WINDOW: 4,
            PATTERN: [True] * 4 + [False],
            "altup.active_idx": 0,
            "altup.num_inputs": 4,
            "embedding_length_per_layer_input": 256,
            "attention.shared_kv_layers": 0,
            "final_logit_softcapping": 30,
            "activation_sparsity_scale": [1.6448535] * 5,
        },
        {"_scale$": "_scale.weight"},
    ),
    "gemma4": Case(
        "gemma4_text",
        "gemma4",
        _layers(
            4,
            sliding_window=4,
            layer_types=["sliding_attention", "full_attention"] * 2,
            global_head_dim=32,
            hidden_size_per_layer_input=8,
            vocab_size_per_layer_input=VOCABULARY,
            num_kv_shared_layers=2,
            attention_k_eq_v=True,
            num_global_key_value_heads=1,
            use_double_wide_mlp=True,
            enable_moe_block=True,
            top_k_experts=2,
        ),
        (make("rope_freqs.weight", lambda config: [1] * 4 + [1e30] * 12),),
        EXPERTS
        | {
            WINDOW: 4,
            PATTERN: [True, False] * 2,
            "embedding_length_per_layer_input": 8,
            "attention.shared_kv_layers": 2,
            KV_HEADS: [2, 1] * 2,
            "feed_forward_length": [96, 96, 192, 192],
            ROTARY: 32,
            f"{ROTARY}_swa": 16,
            **{
                f"attention.{part}_length{end}": size
                for part in ("key", "value")
                for end, size in (("", 32), ("_swa", 16))
            },
        },
        {
            r"(layer_scalar|experts\.\w+)$": r"\1.weight",
            r"model\.layers(.*)router\.scale": r"blk\1ffn_gate_inp.scale",
            r"model\.layers(.*)router\.per_expert_scale": r"blk\1ffn_down_exps.scale",
        },
    ),
    "phi2": Case(
        "phi", "phi2", {"intermediate_size": 256, "num_key_value_heads": 4}, (), {ROTARY: 8, "rope.freq_base": None}
    ),
    "phi3": Case(
        "phi3",
        "phi3",
        {
            "original_max_position_embeddings": 128,
            **_rope(rope_type="longrope", long_factor=[4.0] * 8, short_factor=[1.5] * 8),
        },
        (
            make("rope_factors_long.weight", lambda config: [4] * 8),
            make("rope_factors_short.weight", lambda config: [1.5] * 8),
        ),
        {
            ROTARY: 16,
            WINDOW: 0,
            "rope.scaling.original_context_length": 128,
            "rope.scaling.attn_factor": (8 / 7) ** 0.5,
        },
    ),
    "stablelm": Case(
        "stablelm",
        "stablelm",
        {"qk_layernorm": True},
        (stack(r"layernorm\.(norms\.\d\.)"),),
        {ROTARY: 4, "use_parallel_residual": False, "rope.freq_base": None},
    ),
    "starcoder": Case(
        "gpt_bigcode", "starcoder", {"n_embd": 64, "n_layer": 2, "n_head": 4}, (), WIDE | {KV_HEADS: 1}
    ),
    "starcoder2": Case("starcoder2", "starcoder2"),
    "gpt2": Case(
        "gpt2", "gpt2", {"n_embd": 64, "n_layer": 2, "n_head": 4}, (change(r"\.c_\w+\.weight", turned),), WIDE
    ),
    "gptneox": Case(
        "gpt_neox",
        "gptneox",
        {},
        (_regrouped(4, [16, 32]),),
        {ROTARY: 4, "use_parallel_residual": True, "rope.freq_base": None},
    ),
    "bloom": Case(
        "bloom",
        "bloom",
        {"n_head": 4},
        (_regrouped(4, [16, 32]),),
        WIDE | {"context_length": 64},
        {r"transformer\.": ""},
    ),
    "falcon": Case(
        "falcon",
        "falcon",
        {"new_decoder_architecture": True, "num_kv_heads": 2},
        (_regrouped(2, [32, 48]),),
        WIDE | {KV_HEADS: 2, "context_length": 2048, "tensor_data_layout": "jploski"},
    ),
    "cohere": Case("cohere", "command-r", {}, (), {"logit_scale": 0.0625, "rope.scaling.type": "none"}),
    "cohere2": Case(
        "cohere2",
        "cohere2",
        _layers(4, sliding_window=4),
        (),
        LLAMA | {"logit_scale": 0.0625, WINDOW: 4},
        {"bias$": None},
        edit=lambda tensors: tensors | {f"model.layers.{n}.mlp.up_proj.bias": np.zeros(96, "f4") for n in range(4)},
    ),
    "nemotron": Case(
        "nemotron", "nemotron", {}, (RAISE_NORMS,), {EPSILON: 1e-5, ROTARY: 8, "rope.scaling.type": "none"}
    ),
    "glm4": Case("glm4", "glm4", {}, (), {ROTARY: 8}),
    "glm4v": Case(
        "glm4v_text",
        "glm4",
        _rope(mrope_section=[2, 1, 1], partial_rotary_factor=0.5),
        (_rotary_rows([0, 2, 4, 6, 1, 3, 5, 7]),),
        {ROTARY: 8},
        whole=("glm4v", {"vision_config": QWEN_SIGHT | {"image_size": 4}}),
    ),
    "glm4moe": Case(
        "glm4_moe",
        "glm4moe",
        ROUTING,
        (STACK_EXPERTS,),
        ROUTED | {ROTARY: 8, "block_count": 3, "nextn_predict_layers": 1},
        BIAS_OF_ROUTER,
        edit=_with_last_block_again,
    ),
    "deepseek3": Case(
        "deepseek_v3",
        "deepseek2",
        LATENT,
        (STACK_EXPERTS, cut("kv_b_proj", ("k_b_proj", "v_b_proj"), _split_latent)),
        OF_LATENT
        | {
            KV_HEADS: 1,
            "attention.key_length": 40,
            "attention.value_length": 32,
            "attention.key_length_mla": 24,
            "attention.value_length_mla": 24,
        },
        BIAS_OF_ROUTER | {r"layers\.2\.": None},
        edit=_with_last_block_again,
    ),
    "deepseek2 by an old converter": Case(
        "deepseek_v2",
        "deepseek2",
        LATENT | {"n_shared_experts": 1, "n_group": None, "topk_group": None},
        (STACK_EXPERTS,),
        OF_LATENT
        | {
            "attention.key_length": 24,
            "attention.value_length": 24,
            "expert_weights_norm": None,
            "expert_gating_func": None,
        },
    ),
    "llama4": Case(
        "llama4_text",
        "llama4",
        _layers(
            4,
            intermediate_size=32,
            intermediate_size_mlp=96,
            interleave_moe_layer_step=2,
            num_experts_per_tok=1,
            rope_parameters=LLAMA3["rope_parameters"] | {"high_freq_factor": 1.0},
        ),
        (*TURNED_EXPERTS, DIVISORS),
        LLAMA | EXPERTS | {"feed_forward_length": 96, "interleave_moe_layer_step": 2},
        DOWN,
        whole=(
            "llama4",
            {
                "vision_config": SIGHT
                | dict.fromkeys(("vision_output_dim", "projector_input_dim", "projector_output_dim"), 32)
            },
        ),
    ),
    "gpt-oss": GPT_OSS,
    "gpt-oss packed": GPT_OSS._replace(
        config=GPT_OSS.config | {"quantization_config": {"quant_method": "mxfp4"}},
        steps=(_repack, *GPT_OSS.steps[1:]),
        edit=_with_packed_experts,
    ),
    "mamba": Case(
        "mamba",
        "mamba",
        {"intermediate_size": 128},
        (DECAY,),
        NO_ATTENTION | _ssm(4, None) | {"ssm.dt_b_c_rms": False},
        {},
        CONVOLUTION,
    ),
    "falcon_mamba": Case(
        "falcon_mamba",
        "mamba",
        {"intermediate_size": 128},
        (DECAY,),
        NO_ATTENTION | _ssm(4, None) | {"ssm.dt_b_c_rms": True},
        {},
        CONVOLUTION,
    ),
    "mamba2": Case(
        "mamba2",
        "mamba2",
        {"num_heads": 8, "state_size": 16, "n_groups": 2, "chunk_size": 8},
        (DECAY, _grouped(2)),
        NO_ATTENTION | _ssm(8, 2),
        TIME_STEP,
        MAMBA2,
    ),
    "granitehybrid": Case(
        "granitemoehybrid",
        "granitehybrid",
        GRANITE | {"layer_types": ["mamba", "attention"], "shared_intermediate_size": 48},
        (DECAY, INTERLEAVE, GRANITE_EXPERTS, GRANITE_SHARED),
        OF_GRANITE
        | _ssm(8, 1)
        | {KV_HEADS: [0, 2], "expert_shared_feed_forward_length": 48, "rope.scaling.finetuned": False},
        TIME_STEP,
        MAMBA2,
    ),
    "granitehybrid with only attention": Case(
        "granitemoehybrid",
        "granite",
        GRANITE
        | {
            "layer_types": ["attention"] * 2,
            "shared_intermediate_size": 96,
            "num_local_experts": 0,
            "num_experts_per_tok": 0,
            "position_embedding_type": "rope",
        },
        (INTERLEAVE, cut(r"shared_mlp\.input_linear", ("mlp.gate_proj", "mlp.up_proj"), halves)),
        OF_GRANITE
        | _ssm(8, 1)
        | {KV_HEADS: [2, 2], "expert_shared_feed_forward_length": 96, "rope.scaling.finetuned": True},
        {r"shared_mlp\.output_linear": "mlp.down_proj"},
    ),
    "bamba": Case(
        "bamba",
        "granitehybrid",
        {"attn_layer_indices": [1]},
        (DECAY, _rotary_rows([0, 4, 1, 5, 2, 6, 3, 7])),
        _ssm(8, 1) | {KV_HEADS: [0, 2], ROTARY: 8, "rope.scaling.finetuned": True},
        TIME_STEP,
        MAMBA2,
    ),
    "nemotron_h": Case(
        "nemotron_h",
        "nemotron_h",
        NEMOTRON_H | {"layers_block_type": ["mamba", "attention", "mlp"]},
        (DECAY, INTERLEAVE, _grouped(2)),
        OF_NEMOTRON_H
        | {RMS: 1e-5, "feed_forward_length": [0, 0, 96]}
        | dict.fromkeys(("expert_count", "expert_used_count", "expert_group_count", "expert_group_used_count")),
        TIME_STEP,
        MAMBA2,
    ),
    "nemotron_h_moe": Case(
        "nemotron_h",
        "nemotron_h_moe",
        NEMOTRON_H | {"layers_block_type": ["mamba", "attention", "moe"], "routed_scaling_factor": 2.5},
        (DECAY, INTERLEAVE, _grouped(2), STACK_EXPERTS),
        OF_NEMOTRON_H
        | ROUTED
        | SHARED
        | {
            RMS: 1e-5,
            "feed_forward_length": [0, 0, 32],
            "leading_dense_block_count": None,
            "expert_gating_func": None,
        },
        TIME_STEP | BIAS_OF_ROUTER | {r"backbone(.*)mixer\.experts": r"model\1mlp.experts"},
        MAMBA2,
    ),
    "falcon-h1": Case(
        "falcon_h1",
        "falcon-h1",
        {
            "mamba_d_ssm": 128,
            "mamba_n_groups": 2,
            "mamba_rms_norm": True,
            "mamba_norm_before_gate": False,
            "head_dim": 16,
            "mlp_multipliers": [0.7, 0.6],
            "ssm_multipliers": [0.9, 0.8, 0.7, 0.6, 0.5],
            "key_multiplier": 0.4,
            "attention_in_multiplier": 1.5,
            "attention_out_multiplier": 0.3,
            "ssm_in_multiplier": 1.25,
            "ssm_out_multiplier": 0.2,
            "embedding_multiplier": 5.0,
            "lm_head_multiplier": 0.1,
        },
        (
            DECAY,
            _grouped(2),
            scale("gate_proj", 0.7),
            scale("down_proj", 0.6),
            scale("[qkv]_proj", 1.5),
            scale("k_proj", 0.4),
            scale("o_proj", 0.3),
            scale("out_proj", 0.2),
            scale("embed_tokens", 5),
            scale("lm_head", 0.1),
            scale("in_proj", 1.25),
            scale("in_proj", np.repeat([0.9, 0.8, 0.7, 0.6, 0.5], [128, 128, 32, 32, 8])[:, None]),
        ),
        _ssm(8, 2) | {"vocab_size": VOCABULARY},
        TIME_STEP,
        MAMBA2,
    ),
    "qwen3next": Case(
        "qwen3_next",
        "qwen3next",
        _layers(4),
        (
            *DELTA_STEPS,
            STACK_EXPERTS,
            cut(r"model\.layers(.*)linear_attn\.in_proj_qkvz", (r"blk\1attn_qkv", r"blk\1attn_gate"), _split_qkvz),
        ),
        DELTA | SHARED,
        TIME_STEP | {"^mtp": None},
        CONVOLUTION,
        edit=_with_draft,
    ),
    "qwen35": Case(
        "qwen3_5_text",
        "qwen35",
        QWEN35,
        QWEN35_STEPS,
        DELTA,
        TIME_STEP | {"^mtp": None},
        CONVOLUTION,
        ("qwen3_5", DEEP_SIGHT),
        edit=_with_draft,
    ),
    "qwen35moe": Case(
        "qwen3_5_moe_text",
        "qwen35moe",
        QWEN35 | {"mtp_num_hidden_layers": 1},
        (*QWEN35_STEPS, STACK_EXPERTS),
        DELTA | SHARED | {"block_count": 5, "nextn_predict_layers": 1},
        TIME_STEP | DRAFT,
        CONVOLUTION,
        ("qwen3_5_moe", DEEP_SIGHT),
        edit=_with_draft,
    ),
    "bert": Case(
        "bert",
        "bert",
        {},
        (),
        ENCODER,
        {r"^bert\.": "", r"^(?:cls|pooler)\.": None},
        model_class="AutoModelForPreTraining",
    ),
    "distilbert": Case(
        "distilbert",
        "bert",
        {"dim": 64, "hidden_dim": 96, "n_layers": 2, "n_heads": 4, "num_labels": 3},
        (),
        ENCODER | {EPSILON: 1e-12, "classifier.output_labels": ["a", "b", "c"]},
        {r"^distilbert\.": "", "^classifier": "classifier.out_proj"},
        model_class="AutoModelForSequenceClassification",
    ),
    "roberta": Case(
        "roberta",
        "bert",
        {"num_labels": 1},
        (change("position_embeddings", lambda values, config: values[2:]),),
        ENCODER | {"context_length": 254, "classifier.output_labels": ["a"]},
        {r"^roberta\.": ""},
        model_class="AutoModelForSequenceClassification",
    ),
    "t5": Case(
        "t5",
        "t5",
        {
            "d_model": 64,
            "d_kv": 8,
            "d_ff": 96,
            "num_layers": 2,
            "num_heads": 4,
            "feed_forward_proj": "gated-gelu",
            "decoder_start_token_id": 0,
        },
        (),
        {
            "context_length": 512,
            RMS: 1e-6,
            "decoder_block_count": 2,
            "decoder_start_token_id": 0,
            "attention.relative_buckets_count": 32,
        },
        {r"coder\.embed_tokens": None},
        model_class="AutoModelForSeq2SeqLM",
        edit=lambda tensors: (
            tensors | {f"{half}.embed_tokens.weight": tensors["shared.weight"] for half in ("encoder", "decoder")}
        ),
    ),
    "bailingmoe": Case(
        "bailing_moe",
        "bailingmoe",
        OWN_CODE
        | {
            "num_experts": 4,
            "num_experts_per_tok": 2,
            "num_shared_experts": 1,
            "moe_intermediate_size": 32,
            "first_k_dense_replace": 0,
            "norm_topk_prob": True,
            "norm_head": True,
        },
        (
            cut(
                r"attention\.query_key_value",
                [f"self_attn.{each}_proj" for each in "qkv"],
                lambda values, config: np.split(values, [64, 96]),
            ),
            INTERLEAVE,
            STACK_EXPERTS,
            change("lm_head", lambda values, config: values / (np.linalg.norm(values, axis=0) + 1e-7)),
        ),
        LLAMA | ROUTED | {"leading_dense_block_count": 0, "expert_weights_scale": 1.0, "expert_gating_func": None},
        {r"attention\.dense": "self_attn.o_proj"},
        shapes=HEAD | _in_blocks("model.layers", *[_weights(LING_BLOCK)] * 2),
    ),
    "plamo": Case(
        "plamo",
        "plamo",
        OWN_CODE | {"num_attention_heads": 8, "num_key_value_heads": 8, "n_shared_head": 4},
        (
            change("q_proj", lambda values, config: tile(values, 4, 8)),
            change("o_proj", lambda values, config: tile(values, 4, 8, axis=1)),
        ),
        {KV_HEADS: 2, "context_length": 4096},
        shapes=HEAD | _in_blocks("model.layers.layers", *[_weights(PLAMO1_BLOCK)] * 2),
    ),
    "plamo2": Case(
        "plamo2",
        "plamo2",
        OWN_CODE
        | {
            "hidden_size_per_head": 16,
            "mamba_num_heads": 8,
            "mamba_d_state": 16,
            "mamba_d_conv": 4,
            "mamba_step": 2,
        },
        (DECAY, *PLAMO_STEPS),
        _ssm(8, 0)
        | {
            KV_HEADS: [0, 2],
            "attention.head_count": [0, 4],
            "attention.key_length": 16,
            "attention.value_length": 16,
            "rope.freq_base": 10_000,
        },
        TIME_STEP | {"_weight$": ".weight"},
        CONVOLUTION,
        shapes=_in_blocks(
            "model.layers.layers",
            PLAMO_BLOCK | {f"mixer.{name}": shape for name, shape in PLAMO_MAMBA.items()},
            PLAMO_ATTENTION | {"mixer.q_weight": (4, 16), "mixer.k_weight": (2, 16)},
        ),
    ),
    "plamo3": Case(
        "plamo3",
        "plamo3",
        OWN_CODE | {"head_dim": 16, "window_size": 4, "sliding_window_pattern": 2},
        PLAMO_STEPS,
        {WINDOW: 4, PATTERN: 2},
        shapes=_in_blocks(
            "model.layers.layers", *[PLAMO_ATTENTION | {f"mixer.{each}_norm.weight": (16,) for each in "qk"}] * 2
        ),
    ),
}
