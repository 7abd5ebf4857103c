"""What a set of files gives, and what a drop does to the list, without a browser."""

import json
from itertools import permutations

import pytest
from safetensors.numpy import save

import tensordoc
from tensordoc.commands.viewer.dropped_models import read
from tensordoc.commands.viewer.listing import parse_request
from tensordoc.commands.viewer.session import Session
from tensordoc.options import Options
from tensordoc.reading.sources.base import InMemory

from helpers.builders import ones, write_layout
from helpers.onnx_files import external, onnx_bytes
from helpers.torch_files import torch_zip

WEIGHTS = save({"w": ones(4)})
LAYERS = {
    f"model.layers.{block}.self_attn.{name}_proj.weight": ones(16, 16) for block in range(4) for name in "qkvo"
}
LLAMA = save({"model.embed_tokens.weight": ones(100, 16), "lm_head.weight": ones(100, 16), **LAYERS})
CONVOLUTIONS = save({"conv1.weight": ones(8, 3, 7, 7), "conv2.weight": ones(8, 8, 3, 3)})
MODULE = "base_model.model.model.layers.0.self_attn.q_proj"
ADAPTER = save({f"{MODULE}.lora_A.weight": ones(4, 16), f"{MODULE}.lora_B.weight": ones(16, 4)})
ONNX = onnx_bytes(tensors={"w": external("w", [2], "onnx__MatMul_7")})


def as_json(**values):
    return json.dumps(values).encode()


def read_bytes(contents):
    return read({name: InMemory(content) for name, content in contents.items()})


class Page:
    """It keeps the list between requests, as the page does."""

    def __init__(self):
        self.session, self.entries = Session(Options()), []

    def drop(self, files, side=0, budget=""):
        new = [{"name": name, "size": len(data), "content": data, "side": side} for name, data in files.items()]
        sent = self.entries + new

        def ask(position, ranges):
            return b"".join(sent[position]["content"][offset : offset + length] for offset, length in ranges)

        result = self.session.read(parse_request(json.dumps({"list": sent, "budget": budget}, default=len)), ask)
        self.entries = [sent[entry["position"]] | entry for entry in result["list"]]
        self.errors = "\n".join(result["errors"])
        self.text = result["report"] and self.session.document(result["report"], "md")[1]
        return self


def after_drops(*drops):
    """The state of each file and the Markdown, as the page would get them."""
    page = Page()
    for files in drops:
        page.drop(files)
    return {entry["name"]: entry["state"] for entry in page.entries}, page.text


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
def test_any_order_gives_the_same_result(files):
    together = after_drops(files)
    assert together[0] == dict.fromkeys(files, "used")
    for order in permutations(files):
        assert after_drops(*({name: files[name]} for name in order)) == together


ALPHA_16, ALPHA_64 = ({"adapter_config.json": as_json(r=4, lora_alpha=alpha)} for alpha in (16, 64))
LORA, MODEL = {"adapter_model.safetensors": ADAPTER}, {"model.safetensors": LLAMA}


@pytest.mark.parametrize("first", [[LORA | ALPHA_16], [LORA, ALPHA_16], [ALPHA_16, LORA]])
def test_a_config_goes_with_its_model(first):
    assert after_drops(*first) != after_drops(LORA)
    assert after_drops(*first, LORA) == after_drops(LORA)


def test_a_config_stays_on_its_own_side():
    page = Page().drop(ALPHA_64, side=1).drop(LORA)
    assert page.text == after_drops(LORA)[1]
    assert [(entry["side"], entry["state"]) for entry in page.entries] == [(0, "used"), (1, "unused")]


@pytest.mark.parametrize("name", ["adapter_config.json", "adapter_config (1).json"])
def test_a_later_config_replaces_an_earlier_one(name):
    later = {name: ALPHA_64["adapter_config.json"]}
    assert after_drops(LORA | ALPHA_16, later) == after_drops(ALPHA_16, later, LORA) == after_drops(LORA | later)


def test_a_refused_config_replaces_nothing():
    page = Page().drop(LORA | ALPHA_16).drop({"adapter_config.json": as_json(r=8)})
    assert "the tensors have rank 4" in page.errors
    assert page.text == page.drop({}).text == after_drops(LORA | ALPHA_16)[1]


def test_two_configs_of_one_name_that_come_together_are_both_refused():
    both = ALPHA_16 | {"adapter_config (1).json": ALPHA_64["adapter_config.json"]}
    page = Page().drop(LORA | both)
    assert page.errors.count("two files came with this name") == 2 and page.text == after_drops(LORA)[1]


@pytest.mark.parametrize("name", ["adapter_model.safetensors", "tf_model.h5"])
def test_the_config_of_unreadable_weights_reaches_no_other_model(name):
    broken = {name: b"version https://git-lfs.github.com/spec/v1\n"} | ALPHA_64
    assert "Git LFS" in Page().drop(broken).errors
    assert after_drops(LORA, broken) == after_drops(broken, LORA) == after_drops(LORA)


def test_an_adapter_is_checked_against_its_base_on_either_side():
    base = {"model.safetensors": save({"model.layers.0.self_attn.q_proj.weight": ones(16, 16)})}
    text = Page().drop(LORA).drop(base, side=1).text
    assert "Fits" in text and text == Page().drop(base).drop(LORA, side=1).text


def test_two_adapters_are_compared():
    text = Page().drop(LORA | ALPHA_16).drop(LORA | ALPHA_64, side=1).text
    assert "against" in text.splitlines()[0] and "lora_alpha" in text


def test_a_model_alone_on_the_second_side_gets_its_report():
    assert Page().drop(MODEL, side=1).text == after_drops(MODEL)[1]


def test_several_models_on_one_side_are_not_compared():
    page = Page().drop(MODEL).drop({"a.safetensors": WEIGHTS, "b.safetensors": WEIGHTS}, side=1)
    assert page.errors.startswith("B holds 2 models.") and page.text == after_drops(MODEL)[1]


def test_a_budget_leaves_the_command_lines_model_as_it_was_read(tmp_path, run):
    folder = write_layout(tmp_path / "otter/model.safetensors", {"w": (4, 4)}, config={"hidden_size": 32}).parent
    session = Session(Options())
    session.start_with([tensordoc.read(folder)])
    request = parse_request(json.dumps({"list": session.result(session.first)["list"], "budget": "8GB"}))
    text = session.document(session.read(request, ask=None)["report"], "md")[1]
    assert text == run(folder, "--markdown", "--budget", "8GB").out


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
        (LLAMA, "config.json", {"model_type": "resnet", "num_channels": 3}, "read only text"),
        (CONVOLUTIONS, "config.json", {"model_type": "bert", "vocab_size": 100}, "read only images"),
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
    loose = read_bytes(contents)[1]
    assert loose["notes.xyz"].note != in_folder["top/notes.xyz"].note
    assert [verdict.state for verdict in loose.values()] == ["used", "refused", "unused", "unused"]
