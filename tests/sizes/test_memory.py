import pytest

from helpers.builders import document, write_gguf, write_layout

BASE = {"block_count": 12, "embedding_length": 128, "attention.head_count": 4, "attention.head_count_kv": 2}
WINDOW = {"attention.sliding_window": 1024}
SSM = {"ssm.conv_kernel": 4, "ssm.inner_size": 256, "ssm.state_size": 64}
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
