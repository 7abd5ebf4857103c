import json

import numpy as np
import pytest

from helpers.builders import codes, document, noise, ones, write_gguf, write_layout, write_safetensors
from helpers.onnx_files import write_onnx
from helpers.torch_files import write_sparse_torch

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 3,
    "hidden_size": 16,
    "num_attention_heads": 2,
    "vocab_size": 90,
    "tie_word_embeddings": False,
}
BLOCK = {
    "input_layernorm.weight": (16,),
    "post_attention_layernorm.weight": (16,),
    **{f"self_attn.{letter}_proj.weight": (16, 16) for letter in "qkvo"},
    "mlp.up_proj.weight": (24, 16),
    "mlp.gate_proj.weight": (24, 16),
    "mlp.down_proj.weight": (16, 24),
}
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
UNKNOWN = {"model_type": "novel"}


def block(number, tensors=BLOCK):
    return {f"model.layers.{number}.{name}": shape for name, shape in tensors.items()}


def llama(blocks=3):
    shapes = {EMBEDDING: (90, 16), "model.norm.weight": (16,), HEAD: (90, 16)}
    return shapes | {name: shape for number in range(blocks) for name, shape in block(number).items()}


def without(shapes, *parts):
    return {name: shape for name, shape in shapes.items() if not any(part in name for part in parts)}


def renamed(shapes, old, new):
    return {name.replace(old, new, 1): shape for name, shape in shapes.items()}


def warnings(folder, shapes, config, name="model.safetensors", **options):
    return document(write_layout(folder / name, shapes, config=CONFIG | config), **options)["warnings"]


FAULTS = {
    "last block": (llama(2), {}, "missing_blocks", "2 blocks where config.json declares 3 (missing: 2)"),
    "inner block": (without(llama(), "layers.1."), {}, "missing_blocks", "(missing: 1)"),
    "block, unknown": (llama(2), UNKNOWN, "missing_blocks", "declares 3"),
    "projection": (without(llama(), "1.mlp.down"), {}, "missing_tensor", "model.layers.1.mlp.down_proj.weight"),
    "projection, unknown": (without(llama(), "2.self_attn.q"), UNKNOWN, "missing_tensor", "2.self_attn.q_proj"),
    "norm, of two": (without(llama(2), "0.input"), {"num_hidden_layers": 2}, "missing_tensor", "0.input_layernorm"),
    "in two blocks": (
        without(llama(4), "0.mlp.up", "2.mlp.gate"),
        {"num_hidden_layers": 4},
        "missing_tensor",
        "2 tensors",
    ),
    "head": (without(llama(), HEAD), {}, "missing_head", "90 tokens"),
    "chat model's head": (without(llama(), HEAD), {"architectures": ["AChatModel"]}, "missing_head", "90 tokens"),
    "width": (llama(), {"hidden_size": 32}, "width_mismatch", "90 x 16 where config.json declares a width of 32"),
    "width, unknown": (llama(), UNKNOWN | {"hidden_size": 32}, "width_mismatch", "width of 32"),
    "one matrix": (llama() | block(1, {"mlp.down_proj.weight": (24, 16)}), {}, "width_mismatch", "1.mlp.down_proj"),
    "added tokens": (llama(), {"vocab_size": 89}, "vocabulary_mismatch", "vocabulary of 89"),
    "short, unknown": (llama(), UNKNOWN | {"vocab_size": 100}, "vocabulary_mismatch", "90 x 16"),
    "head's rows": (llama() | {HEAD: (91, 16)}, {}, "vocabulary_mismatch", "lm_head.weight is 91 x 16"),
    "padding token": (llama(), {"pad_token_id": 90}, "special_token_outside", "pad_token_id is 90"),
    "ZeRO-3": (dict.fromkeys(llama(), (0,)), {}, "not_gathered", "zero_to_fp32"),
    "FSDP": ({EMBEDDING: (720,), "model.norm.weight": (0,), HEAD: (0,)}, {}, "not_gathered", "[720]"),
    "flat parameter": ({"_fsdp_wrapped_module._flat_param": (999,)}, {}, "not_gathered", "FSDP"),
    "nothing": ({}, {}, "no_tensors", "0 tensors"),
    "compiled": (renamed(llama(), "", "_orig_mod."), {}, "wrapped_names", "30 of 30"),
    "blocks compiled": (renamed(llama(), ".mlp", "._orig_mod.mlp"), {}, "wrapped_names", "9 of 30"),
}


@pytest.mark.parametrize(("shapes", "config", "code", "text"), FAULTS.values(), ids=FAULTS)
def test_a_model_that_contradicts_its_config_gets_one_warning(tmp_path, shapes, config, code, text):
    found = warnings(tmp_path, shapes, config)
    assert codes(found) == [code]
    assert text in found[0]["message"]


PACKED = {"mlp.up_proj.weight": ("U8", 192, 1), "mlp.down_proj.weight": ("U32", 16, 3)}
GPTQ = {"mlp.up_proj.qweight": ("I32", 2, 24), "mlp.up_proj.scales": (1, 24), "mlp.up_proj.bias": (24,)}
DRAFT = block(3, BLOCK | {"eh_proj.weight": (16, 32)})
SOUND = {
    "whole": (llama(), {}),
    "tied": (without(llama(), HEAD), {"tie_word_embeddings": True}),
    "tied by default": (without(llama(), HEAD), {"tie_word_embeddings": None}),
    "tied by the outer config": (without(llama(), HEAD), {"tie_word_embeddings": True, "text_config": CONFIG}),
    "base model": (without(llama(), HEAD), {"architectures": ["LlamaModel"]}),
    "sentence-transformers": (renamed(without(llama(), HEAD), "model.", ""), {}),
    "padded": (llama() | {EMBEDDING: (128, 16), HEAD: (128, 16)}, {}),
    "draft layer": (llama() | DRAFT, {"num_nextn_predict_layers": 1}),
    "draft layer left out": (llama(), {"num_nextn_predict_layers": 1}),
    "draft layer alone": (DRAFT | {EMBEDDING: (90, 16), HEAD: (90, 16)}, {"num_nextn_predict_layers": 1}),
    "EAGLE": (without(llama(), HEAD, "0.input") | {"fc.weight": (16, 32)}, {}),
    "attention pruned": (without(llama(), "1.self_attn", "1.input"), {"auto_map": {"AutoModel": "own.Model"}}),
    "narrower block": (llama() | block(1, {"mlp.up_proj.weight": (8, 16), "mlp.down_proj.weight": (16, 8)}), {}),
    "packed": (llama() | block(1, PACKED), {}),
    "one block unquantised": (
        without(llama(), "0.mlp.up", "1.mlp.up") | block(0, GPTQ) | block(1, GPTQ),
        {"quantization_config": {"quant_method": "gptq"}},
    ),
    "first block without a norm": (without(llama(), "0.input"), UNKNOWN),
    "shared cache": (without(llama(), "2.self_attn.k", "2.self_attn.v"), UNKNOWN),
    "blocks run twice": (llama(), UNKNOWN | {"num_hidden_layers": 6}),
    "rows of its own": (llama(), UNKNOWN | {"vocab_size": 82}),
    "stale end token": (llama(), {"eos_token_id": 50256}),
    "empty but meant": (llama() | {"register_tokens": (1, 0, 16), "dummy": (0,)}, {}),
}


@pytest.mark.parametrize(("shapes", "config"), SOUND.values(), ids=SOUND)
def test_a_sound_model_gets_none(tmp_path, shapes, config):
    assert warnings(tmp_path, shapes, config) == []


def test_what_a_missing_shard_holds_is_not_missed_twice(tmp_path):
    shapes = without(llama(2), HEAD, "1.mlp.up")
    assert codes(warnings(tmp_path, shapes, {}, "model-00001-of-00002.safetensors")) == ["missing_shard"]


def test_a_pickle_is_checked_and_a_graph_is_not(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    shapes = without(llama(), "1.mlp.down")
    write_sparse_torch(tmp_path / "pytorch_model.bin", shapes)
    write_onnx(tmp_path / "model.onnx", tensors={name: ones(*shape) for name, shape in shapes.items()})
    assert codes(document(tmp_path / "pytorch_model.bin")["warnings"]) == ["missing_tensor"]
    assert document(tmp_path / "model.onnx")["warnings"] == []


def test_match_hides_nothing_from_the_checks(tmp_path):
    assert warnings(tmp_path, llama(), {}, match="layers.0") == []


def test_a_wrapper_without_a_config_is_its_authors_business(tmp_path):
    assert document(write_layout(tmp_path / "m", renamed(llama(), "", "_orig_mod.")))["warnings"] == []


@pytest.mark.parametrize(
    ("zeroed", "expected"),
    [("model.layers.1.mlp.up_proj.weight", ["zeroed_weights"]), ("model.token_type_embeddings.weight", [])],
)
def test_stats_find_a_zeroed_matrix(tmp_path, zeroed, expected):
    tensors = {name: noise(*shape) for name, shape in llama().items()} | {zeroed: np.zeros((24, 16), np.float32)}
    path = write_safetensors(tmp_path / "m", tensors)
    assert codes(document(path, stats=True)["warnings"]) == expected
    assert document(path)["warnings"] == []


METADATA = {
    "llama.block_count": 2,
    "llama.embedding_length": 16,
    "llama.attention.head_count": 2,
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "llama-bpe",
    "tokenizer.ggml.tokens": list("abcdefghij"),
    "tokenizer.ggml.merges": ["a b"],
}
GGUF_BLOCK = {"attn_norm": (16,), "ffn_norm": (16,), "ffn_gate": (24, 16), "ffn_up": (24, 16), "ffn_down": (16, 24)}
GGUF_BLOCK |= dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (16, 16))
GGUF = {"token_embd": (10, 16), "output_norm": (16,)}
GGUF |= {f"blk.{number}.{name}": shape for number in range(2) for name, shape in GGUF_BLOCK.items()}
NO_TOKENIZER = {key: None for key in METADATA if key.startswith("tokenizer")}
ONE_DRAFT = {"llama.nextn_predict_layers": 1}


@pytest.mark.parametrize(
    ("shapes", "metadata", "expected"),
    [
        (GGUF, {}, []),
        (GGUF, {"llama.block_count": 4}, ["missing_blocks"]),
        (GGUF, ONE_DRAFT | {"llama.block_count": 3}, ["missing_blocks"]),
        (without(GGUF, "blk.0"), ONE_DRAFT, []),
        (without(GGUF, "1.attn_k"), {}, ["missing_tensor"]),
        (without(GGUF, "1.ffn"), {}, ["missing_tensor"]),
        (GGUF | {"output_norm": (20,)}, {}, ["width_mismatch"]),
        (GGUF | {"output": (12, 16)}, {}, ["vocabulary_mismatch"]),
        (GGUF, {"llama.vocab_size": 12}, []),
        (GGUF | {"token_embd": (16, 16)}, {}, ["token_count_mismatch"]),
        (GGUF, {"tokenizer.ggml.token_type": [1] * 9}, ["token_count_mismatch"]),
        (GGUF, {"tokenizer.ggml.merges": None}, ["no_merges"]),
        (GGUF, {"tokenizer.ggml.merges": None, "tokenizer.ggml.pre": "kimi-k2"}, []),
        (GGUF, {"tokenizer.ggml.pre": None}, ["no_pre_tokenizer"]),
        (GGUF, {"tokenizer.ggml.pre": None, "tokenizer.ggml.merges": None, "tokenizer.ggml.model": "llama"}, []),
        (GGUF, {"tokenizer.ggml.eos_token_id": 10}, ["special_token_outside"]),
        (GGUF, {"tokenizer.ggml.eos_token_id": 9}, []),
        ({}, {"tokenizer.ggml.pre": None}, []),
        ({}, NO_TOKENIZER | {"general.type": "model"}, ["no_tensors"]),
    ],
)
def test_gguf_rules(tmp_path, shapes, metadata, expected):
    values = {key: value for key, value in (METADATA | metadata).items() if value is not None}
    tensors = {f"{name}.weight": ones(*shape) for name, shape in shapes.items()}
    assert codes(document(write_gguf(tmp_path / "m.gguf", tensors, values))["warnings"]) == expected


@pytest.mark.parametrize(("routed", "expected"), [(2, []), (3, ["missing_tensor"])])
def test_a_block_needs_only_the_experts_that_its_router_chooses_among(tmp_path, routed, expected):
    def mixture(experts, rows):
        network = {name.removeprefix("mlp."): shape for name, shape in BLOCK.items() if "mlp" in name}
        own = {f"mlp.experts.{n}.{name}": shape for n in range(experts) for name, shape in network.items()}
        return without(BLOCK, "mlp") | own | {"mlp.gate.weight": (rows, 16)}

    shapes = llama(0) | block(0, mixture(3, 3)) | block(1, mixture(2, routed)) | block(2, mixture(3, 3))
    assert codes(warnings(tmp_path, shapes, {})) == expected


@pytest.mark.parametrize(
    ("token_id", "text", "expected"),
    [(89, "[PAD]", []), (90, "[PAD]", ["added_token_outside"]), (90, "<image_soft_token>", [])],
)
def test_an_added_token_needs_a_row_of_the_embedding(tmp_path, token_id, text, expected):
    tokenizer = {"added_tokens_decoder": {token_id: {"content": text}}}
    path = write_layout(tmp_path / "model.safetensors", llama(), config=CONFIG, tokenizer_config=tokenizer)
    assert codes(document(path)["warnings"]) == expected


def test_data_parallels_prefix_is_explained(tmp_path):
    wrapped = {f"module.{name}": shape for name, shape in llama().items()}
    assert "data_parallel" in codes(document(write_layout(tmp_path / "a.safetensors", wrapped))["notes"])
    assert "data_parallel" not in codes(document(write_layout(tmp_path / "b.safetensors", llama()))["notes"])


def test_added_tokens_are_found_where_only_the_tokenizer_lists_them(tmp_path):
    configs = {
        "tokenizer_config": {"pad_token": "[PAD]"},
        "tokenizer": {"added_tokens": [{"id": 90, "content": "[PAD]"}]},
    }
    path = write_layout(tmp_path / "model.safetensors", llama(), config=CONFIG, **configs)
    assert codes(document(path)["warnings"]) == ["added_token_outside"]
