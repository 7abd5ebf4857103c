import json

import pytest

from helpers.builders import codes, document, ones, write_gguf, write_layout, write_safetensors

SECRET = "Zx81Qw83Er85Ty87Ui89Op91As93Df"
LEAKS = {
    "wandb_api_key": SECRET,
    "ss_huggingface_token": SECRET,
    "ot_config": json.dumps({"secrets": {"cloud": [{"password": SECRET}]}}),
    "twice": json.dumps({"inner": json.dumps({"apiKey": SECRET})}),
    "ss_training_comment": f"used hf_{SECRET} to upload",
    "command": f"train.py --wandb_api_key {SECRET} --steps 3",
    "toml": f'steps = 3\nhuggingface_token = "{SECRET}"',
    "yaml": f"steps: 3\npassword: {SECRET}",
    "spaces": f"{{'password': 'one {SECRET} two'}}",
    "commas": f"password=a,b&{SECRET} next",
    "nested": json.dumps({"secrets": {"hf": SECRET}}),
    "api_key_2": SECRET,
    "flag": f"upload --token {SECRET}",
    f"my_hf_{SECRET}": "as a key",
    "repr": f"{{'api_key': '{SECRET}'}}",
    "cut_short": f'{{"access_token": "{SECRET}", "more": ',
    "modelspec.description": f"https://me:{SECRET}@example.org/x",
}
HARMLESS = {
    "tokenizer.ggml.bos_token": "<s>",
    "ss_keep_tokens": "1",
    "ss_max_token_length": "225",
    "modelspec.trigger_phrase": "sk-style-portrait-of-a-woman",
    "instance_token": "ohwx",
    "wandb_api_key": "None",
    "ss_tag_frequency": json.dumps({"a": {"password": 3, "secret": 1}}),
    "ss_training_comment": "the secret: patience",
}


@pytest.fixture
def model(tmp_path):
    return lambda metadata, name="m": write_safetensors(tmp_path / name, {"w": ones(2)}, metadata)


@pytest.mark.parametrize("key", LEAKS)
def test_a_secret_is_masked_in_every_output(model, run, key):
    path, other = model({key: LEAKS[key]}), model({key: "other"}, "other")
    for arguments in (["--markdown"], ["--html"], ["--json"], ["--text"]):
        for result in (run(path, *arguments), run("diff", path, other, *arguments)):
            assert SECRET not in result.out + result.err
            assert "still holds it" in result.err
    assert SECRET in run(path, "--json", "--no-redact").out


def test_a_secret_in_a_gguf_array(tmp_path, run):
    path = write_gguf(
        tmp_path / "m.gguf", metadata={"arguments": [f"hf_{SECRET}", *"abcdefghijklmnopqrs", f"hf_{SECRET}"]}
    )
    assert SECRET not in run(path, "--json", "--json-array").out + run(path).out


def test_what_only_sounds_secret_is_left_alone(model):
    report = document(model(HARMLESS))
    assert {key: entry["value"] for key, entry in report["metadata"].items()} == HARMLESS
    assert codes(report["warnings"]) == []


@pytest.mark.parametrize(
    "value",
    [
        "/home/jo smith/base.ckpt",
        "C:\\Users\\jo smith\\base.ckpt",
        "--out C:\\Users\\Ann jo smith\\base.ckpt",
        str({"dir": "C:\\home\\base.ckpt"}),
        "model:/home/jo/a.txt:/home/jo/base.ckpt",
        "merged from /home/jo/base.ckpt and more",
        json.dumps({"/home/jo/base.ckpt": {"path": "D:/jo/base.ckpt"}}),
    ],
)
def test_absolute_paths_are_cut_in_what_gets_published(model, run, value):
    path = model({"ss_sd_model_name": value})
    for output in ("--markdown", "--html"):
        text = run(path, output).out
        assert "base.ckpt" in text
        assert not any(part in text for part in ("jo/", "jo smith", "home"))
    assert run(path, "--json").json["metadata"]["ss_sd_model_name"]["value"] == value
    assert run(path, "--no-redact").out != run(path).out


def test_urls_and_repository_names_are_not_paths(model, run):
    markdown = run(model({"a": "https://example.org/a/b", "b": "owner/name", "c": "/imagine and/or"})).out
    assert all(f"`{text}`" in markdown for text in ("https://example.org/a/b", "owner/name", "/imagine and/or"))


def test_the_title_is_never_a_path(tmp_path, run):
    assert run(write_gguf(tmp_path / "m.gguf", metadata={"general.name": "/home/jo/llama-7b/"})).out.startswith(
        "# llama-7b\n"
    )


def test_a_secret_in_a_config(tmp_path, run):
    config = {"base_model_name_or_path": f"https://me:{SECRET}@example.org/a"}
    path = write_layout(
        tmp_path / "m", {"q.lora_A.weight": (2, 8), "q.lora_B.weight": (8, 2)}, adapter_config=config
    )
    results = run(path, "--json"), run(path), run("card", path)
    assert all(SECRET not in result.out and "adapter_config.json" in result.err for result in results)
