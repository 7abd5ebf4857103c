"""Tiny models are broken in many ways, and there must be a warning exactly where the loader objects."""

import json
import re
import subprocess
from pathlib import Path

import gguf
import peft
import pytest
import transformers
from safetensors.torch import load_file, save_file

import tensordoc

from helpers.builders import document, ones, write_gguf

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 64, "head_dim": 8}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0, "tie_word_embeddings": False}
OWN_SIZES = {
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}
MODEL_TYPES = "llama mistral qwen2 qwen3 gemma gemma2 gemma3_text olmo olmo2 cohere granite arcee starcoder2 phi3"
OTHER_FIGURES = {"num_hidden_layers": 1, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 16}
OTHER_FIGURES |= {"intermediate_size": 64, "moe_intermediate_size": 24, "num_local_experts": 8, "num_experts": 8}


def kind_of(name):
    return re.sub(r"\d+\.", "N.", name)


def removals(tensors):
    """Yields the tensors without each kind of weight in turn."""
    for kind in sorted({kind_of(name) for name in tensors if name.endswith("weight")}):
        yield kind, {name: tensor for name, tensor in tensors.items() if kind_of(name) != kind}


def transformers_objects(folder):
    try:
        _, found = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    except (RuntimeError, ValueError):
        return True
    return bool(found["missing_keys"] or found["unexpected_keys"])


@pytest.mark.parametrize("model_type", [*MODEL_TYPES.split(), *OWN_SIZES])
def test_a_warning_comes_exactly_where_transformers_objects(model_type):
    config = transformers.AutoConfig.for_model(model_type, **SIZES, **OWN_SIZES.get(model_type, {}))
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("m")
    tensors, config = load_file("m/model.safetensors"), json.loads(Path("m/config.json").read_text())
    config.pop("layer_types", None)
    cases = [("sound", tensors, config), *((kind, kept, config) for kind, kept in removals(tensors))]
    cases += [(key, tensors, config | {key: value}) for key, value in OTHER_FIGURES.items() if key in config]
    disagreements = []
    for number, (name, kept, declared) in enumerate(cases):
        folder = Path(str(number))
        folder.mkdir()
        save_file(kept, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(declared))
        if bool(document(folder)["warnings"]) != transformers_objects(folder):
            disagreements.append(name)
    assert disagreements == []


TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
TOKENIZER = {"model": "llama", "tokens": TOKENS, "scores": [0.0] * len(TOKENS), "token_type": [2, 3, 3, *[6] * 256]}
FIGURES = {"block_count": 2, "context_length": 64, "embedding_length": 64, "feed_forward_length": 96}
FIGURES |= {"attention.head_count": 2, "attention.head_count_kv": 1}
ATTENTION = {
    "attn_norm": (64,),
    "attn_q": (64, 64),
    "attn_k": (32, 64),
    "attn_v": (32, 64),
    "attn_output": (64, 64),
}
LLAMA = ATTENTION | {"ffn_norm": (64,), "ffn_gate": (96, 64), "ffn_up": (96, 64), "ffn_down": (64, 96)}
EXPERTS = {f"{name}_exps": (4, *LLAMA[name]) for name in ("ffn_gate", "ffn_up", "ffn_down")}
HEAD_NORMS = {"attn_q_norm": (32,), "attn_k_norm": (32,)}
NORMS_AFTER = {"post_attention_norm": (64,), "post_ffw_norm": (64,)}
BLOCKS = {
    "llama": LLAMA,
    "qwen2": LLAMA,
    "qwen3": LLAMA | HEAD_NORMS,
    "gemma3": LLAMA | HEAD_NORMS | NORMS_AFTER,
    "granitemoe": ATTENTION | EXPERTS | {"ffn_norm": (64,), "ffn_gate_inp": (4, 64)},
}
OWN_FIGURES = {"granitemoe": {"expert_count": 4, "expert_used_count": 2, "logit_scale": 1.0}}


def llama_cpp_refuses(path):
    command = ["llama-completion", "-m", path, "-n", "1", "-p", "a", "-t", "1", "--no-warmup", "-fit", "off"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60).returncode != 0


@pytest.mark.parametrize("architecture", BLOCKS)
def test_a_warning_comes_exactly_where_llama_cpp_refuses(architecture):
    shapes = {f"blk.{number}.{name}": shape for number in range(2) for name, shape in BLOCKS[architecture].items()}
    shapes |= {"token_embd": (len(TOKENS), 64), "output_norm": (64,)}
    tensors = {f"{name}.weight": ones(*shape) for name, shape in shapes.items()}
    figures = FIGURES | OWN_FIGURES.get(architecture, {}) | {"attention.layer_norm_rms_epsilon": 1e-5}
    changes = {"block_count": 1, "feed_forward_length": 64, "attention.head_count": 4, "attention.head_count_kv": 2}
    changes |= {"attention.key_length": 64} | ({"expert_count": 8} if "expert_count" in figures else {})
    cases = [("sound", tensors, figures), *((kind, kept, figures) for kind, kept in removals(tensors))]
    cases += [(key, tensors, figures | {key: value}) for key, value in changes.items()]
    disagreements = []
    for name, kept, declared in cases:
        metadata = {f"tokenizer.ggml.{key}": value for key, value in TOKENIZER.items()}
        for key, value in declared.items():
            metadata[f"{architecture}.{key}"] = (value, gguf.GGUFValueType.UINT32) if type(value) is int else value
        path = write_gguf(Path("m.gguf"), kept, metadata, architecture)
        if bool(document(path)["warnings"]) != llama_cpp_refuses(path):
            disagreements.append(name)
    assert disagreements == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("trained_on", ["text", "pictures"])
@pytest.mark.parametrize("loaded_on", ["text", "pictures"])
def test_names_need_converting_exactly_where_peft_applies_nothing(trained_on, loaded_on):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    whole = transformers.Gemma3Config(
        text_config=SIZES, vision_config=vision | {"image_size": 32}, mm_tokens_per_image=4
    )
    classes = {"text": transformers.Gemma3ForCausalLM, "pictures": transformers.Gemma3ForConditionalGeneration}
    classes["text"](whole.text_config).save_pretrained("text")
    classes["pictures"](whole).save_pretrained("pictures")
    lora = peft.LoraConfig(target_modules=["up_proj"], init_lora_weights=False)
    peft.get_peft_model(classes[trained_on].from_pretrained(trained_on), lora).save_pretrained("adapter")
    saved = [tensor for name, tensor in load_file("adapter/adapter_model.safetensors").items() if "lora_B" in name]

    loaded = peft.PeftModel.from_pretrained(classes[loaded_on].from_pretrained(loaded_on), "adapter")
    is_applied = any(weight.equal(saved[0]) for name, weight in loaded.named_parameters() if "lora_B" in name)
    fit = document("adapter", base=tensordoc.read(loaded_on))["fit"]
    assert (fit["verdict"], fit["needs_converting"]) == (("fits", False) if is_applied else ("no", True))
