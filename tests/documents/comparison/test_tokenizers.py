import json

import pytest

from helpers.builders import noise, write_gguf, write_safetensors

TOKENS = ["<s>", "<stop>", "<turn>", "a"]
TEMPLATE = "{% for m in messages %}\n<turn>{{ m.content }}<stop>\n{% endfor %}"
CONFIG = {
    "chat_template": TEMPLATE,
    "eos_token": {"content": "<stop>"},
    "added_tokens_decoder": {str(n): {"content": text} for n, text in enumerate(TOKENS[:3])},
}
CONVERTED = {
    "tokenizer.chat_template": TEMPLATE,
    "tokenizer.ggml.tokens": TOKENS,
    "tokenizer.ggml.token_type": [3, 3, 3, 1],
    "tokenizer.ggml.bos_token_id": 0,
    "tokenizer.ggml.eos_token_id": 1,
}


@pytest.fixture
def pair(tmp_path):
    def write(doctored, tokenizer=CONFIG):
        original = write_safetensors(tmp_path / "hf" / "model.safetensors", {"model.norm.weight": noise(4)})
        files = {
            "config": {"bos_token_id": 0, "eos_token_id": 1},
            "tokenizer_config": tokenizer,
            "tokenizer": {"model": {"vocab": {"a": 3}}},
        }
        for name, content in files.items() if tokenizer else ():
            (tmp_path / "hf" / f"{name}.json").write_text(json.dumps(content))
        metadata = {key: value for key, value in (CONVERTED | doctored).items() if value is not None}
        return original, write_gguf(tmp_path / "m.gguf", {"output_norm.weight": noise(4)}, metadata)

    return write


@pytest.mark.parametrize(
    ("doctored", "keys"),
    [
        ({}, []),
        ({"tokenizer.chat_template": None}, ["chat_template"]),
        ({"tokenizer.chat_template.tool_use": "x"}, ["chat_template.tool_use"]),
        ({"tokenizer.ggml.bos_token_id": 2}, ["bos_token"]),
        ({"tokenizer.ggml.eos_token_id": 2}, ["eos_token", "stop_tokens"]),
        ({"tokenizer.ggml.add_bos_token": True}, ["add_bos_token"]),
        ({"tokenizer.ggml.token_type": [3, 3, 1, 1]}, ["special_tokens"]),
        ({"tokenizer.ggml.tokens": ["<s>", "<stop>", "[PAD2]", "a"]}, ["special_tokens"]),
        ({"tokenizer.ggml.tokens": [*TOKENS[:3], "b"]}, ["tokenizer.ggml.tokens"]),
        ({"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.merges": ["a a"]}, ["tokenizer.ggml.merges"]),
        ({"tokenizer.ggml.model": "bert", "tokenizer.ggml.add_bos_token": False}, ["tokenizer.ggml.model"]),
    ],
)
def test_what_a_conversion_did_to_the_tokenizer(run, pair, doctored, keys):
    paths = pair(doctored)
    for step in (1, -1):
        found = run("diff", *paths[::step], "--json").json
        assert [key for listed in found["metadata"].values() for key in listed] == keys
        assert all(f"`{key}`" in found["answer"] for key in keys)


def test_a_chat_template_gets_a_line_diff(run, pair):
    out = run("diff", *pair({"tokenizer.chat_template": TEMPLATE.replace("<stop>", "")})).out
    assert "\n-<turn>{{ m.content }}<stop>\n+<turn>{{ m.content }}\n" in out


def test_weights_with_no_tokenizer_beside_them_have_lost_nothing(run, pair):
    found = run("diff", *pair({}, tokenizer={}), "--json").json
    assert not any(found["metadata"].values())
    assert "Metadata is not compared" in found["notes"][0]["message"]


def test_an_encoders_class_token_is_its_start_token(run, pair):
    found = run("diff", *pair({"tokenizer.ggml.bos_token_id": 2}, CONFIG | {"cls_token": "<turn>"}), "--json").json
    assert not any(found["metadata"].values())


@pytest.mark.parametrize(
    ("named", "doctored", "is_cause"),
    [
        ({}, {"tokenizer.ggml.unknown_token_id": 1}, False),
        ({"pad_token": "<s>"}, {}, False),
        ({"unk_token": "<s>"}, {"tokenizer.ggml.model": "gpt2"}, False),
        ({"unk_token": "<s>"}, {}, True),
        (
            {"pad_token": "<s>", "chat_template": "{{ pad_token }}"},
            {"tokenizer.chat_template": "{{ pad_token }}"},
            True,
        ),
    ],
)
def test_a_token_that_only_one_names_is_a_cause_if_it_is_used(run, pair, named, doctored, is_cause):
    found = run("diff", *pair(doctored, CONFIG | named), "--verify", "--json").json
    assert any(found["metadata"].values())
    assert any(cause["code"] == "tokenizer" for cause in found["causes"]) == is_cause


@pytest.mark.parametrize(("rows", "keys"), [(4, []), (5, ["special_tokens"])])
def test_gemmas_tab_and_a_token_without_a_row_are_not_lost(run, pair, rows, keys):
    added = CONFIG["added_tokens_decoder"] | {"4": {"content": "<image>"}}
    paths = pair({"tokenizer.ggml.tokens": [*TOKENS[:3], "<0x09>"]}, CONFIG | {"added_tokens_decoder": added})
    for name, content in {
        "config": {"vocab_size": rows, "bos_token_id": 0},
        "tokenizer": {"model": {"vocab": {"\t": 3}}},
    }.items():
        (paths[0].parent / f"{name}.json").write_text(json.dumps(content))
    found = run("diff", *paths, "--json").json
    assert [key for listed in found["metadata"].values() for key in listed] == keys
