"""What a set of files gives, and what a drop does to the list, without a browser."""

import json
from itertools import permutations

import pytest
from safetensors.numpy import save

import tensordoc
from tensordoc.commands.viewer.dropped_models import read
from tensordoc.commands.viewer.listing import parse_listing
from tensordoc.commands.viewer.session import Session
from tensordoc.options import Options
from tensordoc.reading.sources.base import InMemory

from helpers.builders import PEBBLE, ones
from helpers.onnx_files import external, onnx_bytes
from helpers.torch_files import torch_zip

WEIGHTS = save({"w": ones(4)})
LAYERS = {
    f"model.layers.{block}.self_attn.{name}_proj.weight": ones(16, 16) for block in range(4) for name in "qkvo"
}
LLAMA = save({"model.embed_tokens.weight": ones(100, 16), "lm_head.weight": ones(100, 16), **LAYERS})
MODULE = "base_model.model.model.layers.0.self_attn.q_proj"
ADAPTER = save({f"{MODULE}.lora_A.weight": ones(4, 16), f"{MODULE}.lora_B.weight": ones(16, 4)})
ONNX = onnx_bytes(tensors={"w": external("w", [2], "onnx__MatMul_7")})


def as_json(**values):
    return json.dumps(values).encode()


def read_bytes(contents):
    return read({name: InMemory(content) for name, content in contents.items()})


def after_drops(*drops, confirm=False):
    """The state of each file and the Markdown, as the page would get them. `confirm` presses Apply at the end."""
    session, entries = Session(Options()), []

    def ask(position, ranges):
        return b"".join(entries[position]["content"][offset : offset + length] for offset, length in ranges)

    for files in [*drops, {}] if confirm else drops:
        if not files:
            entries = [entry | {"state": ""} if entry["state"] == "waiting" else entry for entry in entries]
        entries += [{"name": name, "size": len(content), "content": content} for name, content in files.items()]
        result = session.read(parse_listing(json.dumps(entries, default=len)), ask)
        entries = [entries[entry["position"]] | entry | {"earlier": True} for entry in result["list"]]
    return {entry["label"]: entry["state"] for entry in entries}, session.document(result["id"], "md")[1]


@pytest.mark.parametrize("on_screen", [[], [{"pebble.gguf": PEBBLE.read_bytes()}]])
@pytest.mark.parametrize(
    "files",
    [
        {"net.onnx": ONNX, "onnx__MatMul_7": bytes(8)},
        {"adapter_model.safetensors": ADAPTER, "adapter_config (1).json": as_json(r=4, lora_alpha=9)},
        {"otter/model.safetensors": LLAMA, "config.json": as_json(model_type="llama")},
        {
            "m-00001-of-00002.safetensors": LLAMA,
            "m-00002-of-00002 (1).safetensors": WEIGHTS,
            "config.json": as_json(model_type="llama"),
        },
    ],
)
def test_any_order_gives_the_same_result(on_screen, files):
    together = after_drops(files)
    assert together[0] == dict.fromkeys(files, "used")
    for order in permutations(files):
        assert after_drops(*on_screen, *({name: files[name]} for name in order)) == together


WHISPER = {"config.json": as_json(model_type="whisper", d_model=16)}
ALPHA_16, ALPHA_64 = ({"adapter_config.json": as_json(r=4, lora_alpha=alpha)} for alpha in (16, 64))


@pytest.mark.parametrize(
    ("other", "config", "weights"),
    [
        ({"last.ckpt": torch_zip({"fc.weight": ones(4, 4)})}, WHISPER, {"model.safetensors": LLAMA}),
        ({"last.ckpt": torch_zip({"fc.weight": ones(16, 4)})}, WHISPER, {"model.safetensors": LLAMA}),
        ({"adapter_model.safetensors": ADAPTER}, ALPHA_64, {"adapter_model.safetensors": ADAPTER}),
        ({"adapter_model.safetensors": ADAPTER} | ALPHA_16, ALPHA_64, {"adapter_model.safetensors": ADAPTER}),
    ],
    ids=["a model that refuses it", "a model that it fits", "a bare adapter", "an adapter with its own"],
)
def test_a_config_reaches_its_weights_past_another_model(other, config, weights):
    for order in ([config, other, weights], [other, config, weights], [other, weights, config]):
        assert after_drops(*order, confirm=True) == after_drops(weights | config)


def test_a_config_that_one_model_used_is_only_offered_to_the_next():
    weights = {"adapter_model.safetensors": ADAPTER}
    for first in ([weights, ALPHA_16], [ALPHA_16, weights]):
        states, text = after_drops(*first, weights)
        assert (states["adapter_config.json"], text) == ("waiting", after_drops(weights)[1])
        assert after_drops(*first, {"model.safetensors": LLAMA}) == after_drops({"model.safetensors": LLAMA})
        for second in ([weights, ALPHA_64], [ALPHA_64, weights], [weights | ALPHA_64]):
            assert after_drops(*first, *second) == after_drops(weights | ALPHA_64)


def test_an_index_joins_shards_of_any_name():
    index = {"m.safetensors.index.json": as_json(weight_map={"w": "a.safetensors", "v": "b.safetensors"})}
    states, text = after_drops(index, {"a.safetensors": WEIGHTS}, {"b.safetensors": save({"v": ones(4)})})
    assert list(states.values()) == ["used"] * 3 and "Missing" not in text


def test_a_shard_of_the_same_name_begins_another_model_unless_the_first_was_damaged():
    first, second = "m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors"
    assert after_drops({first: LLAMA, second: WEIGHTS}, {second: WEIGHTS})[0] == {second: "used"}
    for damaged in (WEIGHTS[:-4], b""):
        assert after_drops({first: LLAMA, second: damaged})[0] == {first: "used", second: "damaged"}
        assert after_drops({first: LLAMA, second: damaged}, {second: WEIGHTS})[0] == {first: "used", second: "used"}


@pytest.mark.parametrize(
    ("weights", "name", "config", "cause"),
    [
        (LLAMA, "config.json", {"model_type": "llama", "hidden_size": 32}, "width"),
        (LLAMA, "config.json", {"model_type": "llama", "vocab_size": 500}, "vocabulary"),
        (LLAMA, "config.json", {"model_type": "llama", "num_hidden_layers": 8}, "more blocks"),
        (LLAMA, "config.json", {"model_type": "llama", "num_hidden_layers": 2}, "the tensors have 4"),
        (LLAMA, "config.json", {"_class_name": "AutoencoderKL"}, "diffusion model"),
        (WEIGHTS, "config.json", {"d_model": 4, "num_layers": 6, "num_heads": 2}, "attention"),
        (LLAMA, "adapter_config.json", {"r": 4}, "not an adapter's"),
        (ADAPTER, "adapter_config.json", {"r": 8}, "the tensors have rank 4"),
        (ADAPTER, "adapter_config.json", {"r": 4, "target_modules": ["to_k"]}, "target_modules"),
        (WEIGHTS, "tokenizer_config.json", {"chat_template": "Hello"}, "no tensor is a token embedding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_config_that_the_tensors_rule_out_changes_nothing(weights, name, config, cause):
    alone = {"model.safetensors": weights}
    verdict = read_bytes(alone | {name: as_json(**config)})[1][name]
    assert verdict.state == "refused" and cause in verdict.note
    assert after_drops(alone, {name: as_json(**config)})[1] == after_drops(alone)[1]


def test_the_right_config_takes_the_place_of_a_refused_one():
    wrong, right = ({"adapter_config.json": as_json(r=rank, lora_alpha=777)} for rank in (8, 4))
    states, text = after_drops({"adapter_model.safetensors": ADAPTER}, wrong, right)
    assert list(states.values()) == ["used", "used"] and "777" in text


def test_one_config_is_not_shared_by_two_downloads():
    downloads = dict.fromkeys(("adapter_model.safetensors", "adapter_model (1).safetensors"), ADAPTER)
    models, verdicts = read_bytes(downloads | {"adapter_config.json": as_json(r=4)})
    assert [model.adapter_config for model in models] == [{}, {}]
    assert "cannot be told" in verdicts["adapter_config.json"].note


def test_missing_files_are_to_be_dropped():
    (model,), _ = read_bytes({"m-00001-of-00002.safetensors": WEIGHTS})
    assert model.warnings[0].message.endswith("Drop the rest on the page to add them.")
    _, verdicts = read_bytes({"m.safetensors.index.json": as_json(weight_map={"w": "a.safetensors"})})
    assert verdicts["m.safetensors.index.json"].note.endswith("Drop them on the page to add them.")


@pytest.mark.parametrize(
    ("name", "is_model"),
    [("optimizer.pt", False), ("Optimizer.pth.tar", False), ("rng_state_0.pth", False), ("scaler_net.pt", True)],
)
def test_the_page_and_the_command_agree_on_a_trainer_s_state(tmp_path, name, is_model):
    content = torch_zip({"w": ones(4)})
    for each in ("model.pt", name):
        (tmp_path / each).write_bytes(content)
    dropped = read(dict.fromkeys(("model.pt", name), InMemory(content)))[0]
    assert len(dropped) == len(list(tensordoc.read_all(tmp_path))) == (2 if is_model else 1)


def test_only_a_folders_weights_are_tried_but_every_loose_file_is():
    contents = {"a.safetensors": WEIGHTS, "b.safetensors": b"", "voice.bin": b"la la la la", "notes.xyz": b"Words."}
    in_folder = read_bytes({f"top/{name}": content for name, content in contents.items()})[1]
    assert [verdict.state for verdict in in_folder.values()] == ["used", "refused", "unused", "unused"]
    assert [verdict.state for verdict in read_bytes(contents)[1].values()] == ["used", *["refused"] * 3]
