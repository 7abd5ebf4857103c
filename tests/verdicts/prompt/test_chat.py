"""The faults between a template and its tokenizer, and the lines that go with a prompt."""

import json

import pytest

import tensordoc
from tensordoc.verdicts.prompt.render import render_prompt

from helpers.builders import ones, write_gguf, write_layout

TOKENS = ["<s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|over|>", "a", "b"]
NORMAL, CONTROL = 1, 3
pytestmark = pytest.mark.usefixtures("sandbox_in_this_process")


def turns(start="<|im_start|>", end="<|im_end|>"):
    return "{% for m in messages %}" + start + "{{ m.role }}\n{{ m.content }}" + end + "\n{% endfor %}"


def codes(prompt):
    return [warning.code for warning in prompt.warnings], [note.code for note in prompt.notes]


@pytest.fixture
def gguf(tmp_path):
    def write(template=None, tokens=TOKENS, ordinary=(), sampling=None, **keys):
        types = [NORMAL if token in (*ordinary, "a", "b") else CONTROL for token in tokens]
        keys = {"model": "gpt2", "pre": "smollm", "bos_token_id": 0, "eos_token_id": 1, **keys}
        keys |= {"tokens": tokens, "token_type": types, "merges": ["a b"]}
        metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
        metadata |= {f"general.sampling.{key}": value for key, value in (sampling or {}).items()}
        metadata["tokenizer.chat_template"] = template or turns()
        return write_gguf(tmp_path / "m.gguf", {"w": ones(2)}, metadata)

    return write


@pytest.fixture
def folder(tmp_path):
    def write(template=None, added=TOKENS[:5], post_processor=None, **configs):
        tokenizer = {
            "added_tokens": [{"id": TOKENS.index(token), "content": token} for token in added],
            "model": {"vocab": {token: token_id for token_id, token in enumerate(TOKENS)}},
            "post_processor": post_processor,
        }
        configs = {
            "config": {"eos_token_id": 3},
            "tokenizer": tokenizer,
            "tokenizer_config": {"chat_template": template or turns(), "bos_token": "<s>"},
            **configs,
        }
        present = {name: config for name, config in configs.items() if config}
        return write_layout(tmp_path / "model.safetensors", {"w": (2, 2)}, **present)

    return write


def rendered(path):
    return render_prompt(tensordoc.read(path))


@pytest.mark.parametrize(
    ("changes", "warnings", "notes"),
    [
        ({}, [], []),  # llama.cpp stops at <|im_end|> by its text.
        ({"template": turns(end="<|over|>")}, [], ["prompt_no_stop"]),
        ({"template": turns(end="<|over|>"), "eot_token_id": 4}, [], []),
        ({"template": turns(end="<|over|><|endoftext|>")}, [], []),
        ({"template": turns(start="<|over|>", end=""), "eos_token_id": 4}, [], []),
        ({"template": turns(end="<|over|>") + "{% if not add_generation_prompt %}<|im_end|>{% endif %}"}, [], []),
        ({"template": turns(start="### ", end="")}, [], []),
        ({"template": turns("<|start_header_id|>", "<|eot_id|>")}, ["marker_missing"], []),
        ({"template": turns("<start_of_turn>", "<end_of_turn>")}, ["marker_missing"], []),
        ({"template": turns(start="<|user|>")}, [], ["prompt_plain_markers"]),
        ({"template": turns(start="[INST]")}, [], ["prompt_plain_markers"]),
        ({"ordinary": ["<|im_start|>"]}, ["marker_not_special"], []),
        ({"ordinary": ["<|im_end|>"]}, [], []),  # llama.cpp corrects its type.
        ({"template": "{{ bos_token }}" + turns(), "add_bos_token": True}, [], []),
        ({"template": "{{ ' ' ~ bos_token }}" + turns(), "add_bos_token": False}, [], []),
        ({"template": "{{ ' ' ~ bos_token }}" + turns(), "pre": "llama-bpe"}, ["start_token_doubled"], []),
        ({"template": "{{ bos_token }}" + turns(), "bos_token_id": 2}, ["start_token_doubled"], []),
        ({"template": "{% for m in messages %}"}, ["template_syntax"], []),
        ({"template": "{{ messages|from_yaml }}"}, [], ["prompt_failed"]),
    ],
)
def test_faults_of_a_gguf_file(gguf, changes, warnings, notes):
    assert codes(rendered(gguf(**changes))) == (warnings, notes)


@pytest.mark.parametrize(
    ("changes", "warnings", "notes"),
    [
        ({}, [], []),
        ({"config": {"eos_token_id": 1}}, [], ["prompt_no_stop"]),
        ({"config": {"eos_token_id": 1}, "generation_config": {"eos_token_id": [1, 3]}}, [], []),
        ({"generation_config": {"eos_token_id": 1}}, [], ["prompt_no_stop"]),
        ({"added": ["<|im_end|>"]}, ["marker_not_special"], []),
        ({"template": turns(start="<|turn>")}, ["marker_missing"], []),
        ({"template": turns(start="<|turn>"), "tokenizer": None}, [], []),
        ({"tokenizer": {"added_tokens": [7, {"id": []}], "model": {"vocab": [["a", 0.5]]}}}, [], []),
    ],
)
def test_faults_of_a_folder(folder, changes, warnings, notes):
    assert codes(rendered(folder(**changes))) == (warnings, notes)


def test_a_damaged_tokenizer_is_named(folder):
    path = folder()
    path.with_name("tokenizer.json").write_text("{")
    assert "tokenizer.json was not used to check the template: it is not valid" in rendered(path).notes[0].message


def test_a_remedy_names_the_token(gguf, folder):
    assert "set tokenizer.ggml.eos_token_id to 4" in rendered(gguf(turns(end="<|over|>"))).notes[0].message
    assert "add 3 to eos_token_id" in rendered(folder(config={"eos_token_id": 1})).notes[0].message


def test_a_warning_fails_strict_only_with_the_flag(gguf, run):
    path = gguf("\n{% if %}")
    assert run(path, "--strict").status == 0
    result = run(path, "--strict", "--prompt-format", "--json")
    assert result.status == 1
    assert "(line 2)" in result.err


@pytest.mark.parametrize(
    ("tokens", "stops"),
    [
        (["<|end|>", "<|file_sep|>", "<|user|>"], ["<|end|>", "<|file_sep|>"]),
        (["<|end|>", "<|return|>", "<|call|>"], ["<|return|>", "<|call|>"]),
    ],
)
def test_the_stops_of_llama_cpp(gguf, tokens, stops):
    chat = rendered(gguf(tokens=[*TOKENS, *tokens])).chat
    assert [stop.text for stop in chat.stop_tokens] == ["<|endoftext|>", "<|im_end|>", *stops]


@pytest.mark.parametrize(
    ("template", "line"),
    [
        (turns(), "Supports a system message. Does not support tools or thinking. Adds no system prompt"),
        (
            "{{ tools|tojson if tools }}" + turns(),
            "Supports tools and a system message. Does not support thinking.",
        ),
        (turns() + "{{ '/no' if enable_thinking is false }}", "Supports thinking and a system message."),
        (turns() + "<think>", "Supports thinking and"),
        (turns() + "{{ messages[0].tools }}", "May or may not support tools."),
        ("{{ 'You are Pebble.' if messages[0].role != 'system' }}" + turns(), "Adds a system prompt of its own."),
        ("{{ raise_exception('no') if messages[0].role == 'system' }}" + turns(), "thinking or a system message."),
    ],
)
def test_what_a_template_supports(gguf, template, line):
    assert line in rendered(gguf(template)).chat.lines["Template"]


def test_a_start_token_that_both_write_is_only_mentioned(folder):
    steps = {"processors": [{"type": "ByteLevel"}, {"single": [{"SpecialToken": {"id": "<s>"}}]}]}
    prompt = rendered(folder("{{ bos_token }}" + turns(), post_processor=steps))
    assert "raw prompt" in prompt.chat.lines["Start token"]
    assert codes(prompt) == ([], [])
    assert "Start token" not in rendered(folder("{{ bos_token }}" + turns())).chat.lines


@pytest.mark.parametrize("output", ["--text", "--markdown", "--html"])
def test_every_output_has_the_lines(gguf, run, output):
    out = run(gguf(sampling={"temp": 0.6, "top_k": 20}), "--prompt-format", output).out
    assert "temperature 0.6, top_k 20" in out.replace("\\_", "_")
    assert "Stop tokens" in out
    assert "Supports a system message." in out


def test_json_has_the_generation_configs_stops_and_settings(folder, run):
    path = folder(generation_config={"eos_token_id": [3, 4], "top_p": 0.9, "top_k": None, "min_p": "x"})
    report = json.loads(run(path, "--prompt-format", "--json").out)
    assert report["chat"] == {
        "template": {"tools": False, "thinking": False, "system_message": True, "own_system_prompt": False},
        "stop_tokens": [{"id": 3, "text": "<|im_end|>"}, {"id": 4, "text": "<|over|>"}],
        "sampling": {"top_p": 0.9},
        "repeats_start_token": False,
    }
    plain = json.loads(run(path, "--json").out)
    assert plain["chat"] is None
    assert [token["id"] for token in plain["special_tokens"] if token["name"] == "Stop"] == ["4"]


def test_a_stop_token_is_redacted(gguf):
    secret = "hf_" + "a1B2" * 8 + "cd"
    assert "a1B2" not in repr(rendered(gguf(tokens=[*TOKENS, secret], eos_token_id=len(TOKENS))))
