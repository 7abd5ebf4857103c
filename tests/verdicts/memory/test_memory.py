import json

import pytest

from helpers.builders import codes, document, table_rows, write_gguf, write_layout

BASE = {"block_count": 12, "embedding_length": 128, "attention.head_count": 4, "attention.head_count_kv": 2}
WINDOW = {"attention.sliding_window": 1024}
SSM = {"ssm.conv_kernel": 4, "ssm.inner_size": 256, "ssm.state_size": 64}
HYBRID = {"attention.head_count_kv": [0, 0, 2] * 4}
RWKV = {"wkv.head_size": 32}
MLA = {"attention.head_count_kv": 1, "attention.key_length": 576, "attention.key_length_mla": 192}


# In MiB at 8,000 tokens, as llama.cpp allocates them.
@pytest.mark.parametrize(
    ("architecture", "settings", "cache", "state"),
    [
        ("llama", WINDOW, 24, 0),
        ("gemma3", WINDOW, 7.75, 0),
        ("gemma2", {}, 18.75, 0),
        ("gpt-oss", WINDOW, 14.25, 0),
        ("deci", {"attention.head_count_kv": [1, 2, 0] * 4}, 12, 0),
        ("deepseek2", MLA, 108, 0),
        ("mamba", SSM, 0, 0.79),
        ("jamba", SSM | {"attention.head_count_kv": [0, 0, 2] * 4}, 8, 0.52),
        ("bert", {}, 0, 0),
        ("nomic-bert", {}, 0, 0),
        ("llada", {}, 0, 0),
        ("gemma-embedding", WINDOW, 0, 0),
        ("granite", {}, 24, 0),
        ("starcoder2", WINDOW, 24, 0),
        ("llama4", WINDOW, 24, 0),
        ("afmoe", WINDOW, 9.375, 0),
        ("afmoe", WINDOW | {"attention.sliding_window_pattern": 3}, 11, 0),
        ("plamo3", WINDOW, 6.125, 0),
        ("smallthinker", WINDOW, 16.125, 0),
        ("exaone4", WINDOW, 24, 0),
        ("exaone4", WINDOW | {"block_count": 64}, 50, 0),
        ("exaone4", {"block_count": 64}, 86, 0),
        ("step35", WINDOW | {"attention.sliding_window_pattern": [True, False] * 6}, 14.25, 0),
        ("lfm2", HYBRID | WINDOW | {"shortconv.l_cache": 3}, 1.5, 0.01),
        ("qwen35", SSM | {"ssm.group_count": 2, "nextn_predict_layers": 1}, 4, 0.62),
        ("rwkv6qwen2", RWKV | {"token_shift_count": 1}, 0, 0.19),
        ("kimi-linear", MLA | HYBRID | {"ssm.conv_kernel": 4, "kda.head_dim": 128}, 36, 2.14),
    ],
)
def test_memory(tmp_path, architecture, settings, cache, state):
    metadata = {f"{architecture}.{key}": value for key, value in (BASE | settings).items()}
    memory = document(write_gguf(tmp_path / "m.gguf", {}, metadata, architecture), context=8000)["memory"]
    assert memory["kv_cache_bytes"] == cache * 2**20
    assert (round(memory["recurrent_bytes"] / 2**20, 2), memory["upper_bound"]) == (state, False)


def test_an_architecture_with_no_rule_gets_an_upper_bound(tmp_path, run):
    path = write_gguf(tmp_path / "m.gguf", {}, {f"novel.{k}": v for k, v in (BASE | WINDOW).items()}, "novel")
    memory = run(path, "--json", "--context", 8000, "--cache-type", "q8_0").json["memory"]
    assert (memory["kv_cache_bytes"], memory["upper_bound"]) == (24 * 2**20 * 34 // 64, True)
    assert "An upper bound" in run(path).out


def test_memory_and_architecture_from_a_config(tmp_path, run):
    text = {"num_hidden_layers": 12, "hidden_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = {"text_config": text | {"model_type": "gemma3_text", "sliding_window": 1024, "eos_token_id": 1}}
    tokenizer = {"added_tokens_decoder": {"1": {"content": "<eos>"}}}
    path = write_layout(tmp_path / "m", {"w": (16,)}, config=config, tokenizer_config=tokenizer)
    assert document(path, context=8000)["memory"]["kv_cache_bytes"] == 7.75 * 2**20
    assert "`<eos>`" in run(path).out


def memory_of(tmp_path, architecture, settings):
    metadata = {f"{architecture}.{key}": value for key, value in (BASE | settings).items()}
    return document(write_gguf(tmp_path / "m.gguf", {}, metadata, architecture), context=8000)


# A plain layer holds 2 MiB, a latent one 9, and an indexer 2.
@pytest.mark.parametrize(
    ("architecture", "settings", "cache"),
    [
        ("glm4moe", {"nextn_predict_layers": 1}, 22),
        ("minimax-01", {}, 2),
        ("minimax-01", {"attention.recurrent_layers": [True, False] * 6}, 12),
        ("nanbeige", {"num_loops": 2}, 48),
        ("deepseek32", MLA | {"attention.indexer.key_length": 128}, 132),
        ("glm-dsa", MLA | {"attention.indexer.key_length": 128, "attention.indexer.types": [True, False] * 6}, 120),
        ("laguna", WINDOW | {"block_count": 5}, 2 * 2 + 3 * 0.375),
    ],
)
def test_rules_from_the_source_of_llama_cpp(tmp_path, architecture, settings, cache):
    assert memory_of(tmp_path, architecture, settings)["memory"]["kv_cache_bytes"] == cache * 2**20


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("novel", {}),
        ("novel", WINDOW | {"num_loops": 2}),
        ("novel", WINDOW | SSM),
        ("novel", WINDOW | {"attention.indexer.key_length": 128}),
        ("deepseek4", WINDOW),
    ],
)
def test_what_is_no_bound_is_not_called_one(tmp_path, run, architecture, settings):
    report = memory_of(tmp_path, architecture, settings)
    assert (report["memory"]["accuracy"], report["memory"]["upper_bound"]) == ("rough", False)
    assert codes(report["notes"]) == ["memory_rough"]
    for output in ("--markdown", "--html", "--text"):
        text = run(tmp_path / "m.gguf", output).out
        assert "rough" in text and "upper bound" not in text and "at most" not in text


def test_a_model_with_no_cache_has_one_row(tmp_path, run):
    memory_of(tmp_path, "nomic-bert", {"context_length": 32768})
    text = run(tmp_path / "m.gguf").out
    assert "has no KV cache" in text and [row[0] for row in table_rows(text) if row[1:] == ["0 bytes"] * 3] == [
        "8,192"
    ]


CONFIG = {"num_hidden_layers": 12, "hidden_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
TYPES = {"sliding_window": 1024, "layer_types": ["sliding_attention", "full_attention"] * 6}
MAMBA = {"mamba_d_conv": 4, "mamba_d_state": 64, "mamba_expand": 2}
LATENT = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 32, "v_head_dim": 32}
KDA = {"head_dim": 128, "num_heads": 4, "short_conv_kernel_size": 4, "full_attn_layers": [3, 6, 9, 12]}
WIDER = {f"{layer:02}": {"head_dim": 64, "num_key_value_heads": 4} for layer in range(1, 12, 2)}


@pytest.mark.parametrize(
    ("model_type", "config", "cache", "state"),
    [
        ("mistral", {"sliding_window": 1024}, 24, 0),
        ("ministral", TYPES, 24, 0),
        ("gpt_oss", TYPES, 14.25, 0),
        ("gpt_bigcode", {"multi_query": True}, 12, 0),
        ("dbrx", {"num_key_value_heads": None, "attn_config": {"kv_n_heads": 1}}, 12, 0),
        ("exaone4", {"num_hidden_layers": 64, "sliding_window": 1024, "sliding_window_pattern": "LLLG"}, 50, 0),
        ("gemma4_text", TYPES | {"global_head_dim": 64, "num_global_key_value_heads": 4}, 50.25, 0),
        ("gemma4_text", TYPES | {"per_layer_config": WIDER}, 50.25, 0),
        ("gemma4_text", TYPES | {"num_kv_shared_layers": 4}, 9.5, 0),
        ("deepseek_v3", LATENT | {"num_nextn_predict_layers": 1}, 108, 0),
        ("minicpm3", LATENT, 48, 0),
        ("jamba", MAMBA | {"attn_layer_period": 3, "attn_layer_offset": 2}, 8, 0.52),
        ("bamba", MAMBA | {"attn_layer_indices": [2, 5, 8, 11]}, 8, 0.52),
        ("nemotron_h", MAMBA | {"hybrid_override_pattern": "M-*" * 4}, 8, 0.26),
        ("minimax", {"layer_types": ["linear_attention", "full_attention"] * 6}, 12, 0.09),
        ("granitemoehybrid", MAMBA | {"layer_types": ["attention"] * 12}, 24, 0),
        ("falcon_h1", MAMBA, 24, 0.79),
        ("lfm2", {"conv_L_cache": 3, "full_attn_idxs": [2, 5, 8, 11]}, 8, 0.01),
        ("kimi_linear", LATENT | {"linear_attn_config": KDA}, 36, 2.14),
    ],
)
def test_memory_from_a_config(tmp_path, model_type, config, cache, state):
    path = write_layout(tmp_path / "m", {"w": (16,)}, config=CONFIG | config | {"model_type": model_type})
    memory = document(path, context=8000)["memory"]
    assert (memory["kv_cache_bytes"] / 2**20, round(memory["recurrent_bytes"] / 2**20, 2)) == (cache, state)
    assert memory["accuracy"] == "estimate"


def test_a_hybrid_whose_config_does_not_place_its_layers(tmp_path):
    path = write_layout(tmp_path / "m", {"w": (16,)}, config=CONFIG | MAMBA | {"model_type": "jamba"})
    assert document(path)["memory"]["accuracy"] == "rough"


def test_a_partial_models_figure_says_so(tmp_path, run):
    config = CONFIG | {"model_type": "novel", "architectures": ["NovelForCausalLM"], "sliding_window": 1024}
    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    write_layout(tmp_path / shards[0], {"a": (16,)}, config=config)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": dict(zip("ab", shards, strict=True))}))
    memory = run(index, "--json").json["memory"]
    assert (memory["partial"], memory["upper_bound"]) == (True, False)
    assert "It is partial" in run(index).out and "It is partial" in run(index, "--html").out
    assert "MiB (partial) at" in run(index, "--text").out
