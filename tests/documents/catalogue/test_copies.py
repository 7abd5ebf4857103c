import json
import os

import pytest

import tensordoc

from helpers.builders import ones, write_gguf, write_safetensors
from helpers.stores import write_ollama

ADAPTER, MODEL = "adapter_model.safetensors", "model.safetensors"
FACTORS = {f"base_model.model.layers.0.fc.lora_{side}.weight": ones(4, 4) for side in "AB"}
PIPELINE = {"model_index.json": {"unet": []}}
SENTENCES = {"modules.json": [{"path": "1_Pooling", "type": "Pooling"}], "config.json": {"model_type": "bert"}}


def write_model(folder, weights, files):
    write_safetensors(folder / weights, FACTORS if weights == ADAPTER else {"w": ones(4, 4)})
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.mark.parametrize(
    ("weights", "common", "file", "one", "other"),
    [
        (ADAPTER, {}, "adapter_config.json", {"r": 4, "lora_alpha": 8}, {"r": 4, "lora_alpha": 32}),
        (ADAPTER, {}, "adapter_config.json", {"use_rslora": True}, {"use_rslora": False}),
        (ADAPTER, {}, "adapter_config.json", "{", {"r": 4}),
        (MODEL, {}, "config.json", {"text_config": {"rope_theta": 1}}, {"text_config": {"rope_theta": 2}}),
        (MODEL, {}, "preprocessor_config.json", {"size": 224}, {"size": 384}),
        (MODEL, {}, "tokenizer.json", {"vocab": ["a"]}, {"vocab": ["b"]}),
        (MODEL, {}, "chat_template.jinja", "a", "b"),
        ("fox.safetensors", {}, "fox.yaml", "parameterization: v", "parameterization: eps"),
        (f"unet/{MODEL}", PIPELINE, "scheduler/scheduler_config.json", {"shift": 1}, {"shift": 3}),
        (MODEL, SENTENCES, "1_Pooling/config.json", {"pooling_mode": "cls"}, {"pooling_mode": "mean"}),
    ],
)
def test_equal_weights_are_copies_only_with_equal_configs(tmp_path, weights, common, file, one, other):
    for name, content in {"a": one, "b": other, "c": other}.items():
        write_model(tmp_path / name, weights, common | {file: content})
    found = tensordoc.list_models(tmp_path)
    a, b, c = found
    assert [(row.same_as, row.copied_bytes) for row in found] == [(None, 0), (None, 0), (b.path, c.bytes)]
    assert f"Likely has the weights of {a.name}, but their configs do not match." in found.to_markdown()


def test_how_a_config_was_saved_makes_no_difference(tmp_path):
    one = {"r": 4, "target_modules": ["fc", "q"], "peft_version": "0.18.0"}
    write_model(tmp_path / "a", ADAPTER, {"adapter_config.json": one, "trainer_state.json": {}})
    other = json.dumps({"target_modules": ["q", "fc"], "r": 4}, indent=2)
    write_model(tmp_path / "b", ADAPTER, {"adapter_config.json": other, "README.md": "Mine."})
    assert [row.same_as_name for row in tensordoc.list_models(tmp_path)] == [None, "a"]


def test_linked_weights_count_once_whatever_their_configs(tmp_path):
    for name, alpha in {"a": 8, "b": 32}.items():
        write_model(tmp_path / name, ADAPTER, {"adapter_config.json": {"lora_alpha": alpha}})
    (tmp_path / "b" / ADAPTER).unlink()
    os.link(tmp_path / "a" / ADAPTER, tmp_path / "b" / ADAPTER)
    found = tensordoc.list_models(tmp_path)
    assert found.rows[1].is_linked and found.disk_bytes == found.rows[0].bytes
    assert "Shares its weights with a, but their configs do not match." in found.to_markdown()


@pytest.mark.parametrize(("layers", "is_copy"), [({"license": b"MIT"}, True), ({"system": b"Be brief."}, False)])
def test_ollama_s_settings_are_configs(tmp_path, layers, is_copy):
    weights = write_gguf(tmp_path / "a.gguf", {"token_embd.weight": ones(4, 8)}).read_bytes()
    write_ollama(tmp_path / "store", "library/fox/latest", model=weights, **layers)
    assert bool(tensordoc.list_models(tmp_path).copied_bytes) == is_copy
