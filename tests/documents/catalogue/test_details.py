"""What a row unfolds to."""

import os
import shlex
import shutil

import pytest

import tensordoc

from helpers.builders import PEBBLE, ones, write_layout, write_safetensors
from helpers.stores import write_cached, write_ollama


def command_of(*folders, **options):
    (details,) = tensordoc.list_models(*folders, **options).details.values()
    return details.command


def test_adapters_that_are_built_alike_have_the_summaries_of_their_own_reports(tmp_path):
    module = "lora_unet_double_blocks_0_img_attn_qkv"
    velocity = {"ss_v_parameterization": "True"}
    for number, (rank, metadata) in enumerate([(4, {}), (8, {}), (4, velocity), (4, {})]):
        shapes = {f"{module}.lora_down.weight": (rank, 3072), f"{module}.lora_up.weight": (9216, rank)}
        phrase = {"modelspec.trigger_phrase": f"word{number}"}
        write_layout(tmp_path / f"{number}.safetensors", shapes, metadata | phrase)
    shutil.copy(PEBBLE, tmp_path)
    found = tensordoc.list_models(tmp_path)
    for row in found:
        trigger = f' Its trigger phrase is "{"".join(row.trigger_words)}".'
        expected = tensordoc.describe(row.path).summary.replace(trigger, "")
        assert found.details[row.name].summaries == {"Summary": expected}


def test_a_pipeline_has_a_summary_for_each_component(tmp_path):
    for part in ("unet", "vae"):
        write_safetensors(tmp_path / f"pipe/{part}/model.safetensors", {"w": ones(4)})
    (tmp_path / "pipe/model_index.json").write_text("{}")
    assert list(tensordoc.list_models(tmp_path).details["pipe"].summaries) == ["unet", "vae"]
    assert command_of(tmp_path).line == "tensordoc ./pipe --open"
    assert command_of(tmp_path / "pipe") == ("tensordoc . --open", "pipe")


@pytest.mark.parametrize("name", ["list", "-o.gguf", "it's $(x); y.gguf"])
def test_the_command_runs_whatever_the_name(tmp_path, monkeypatch, run, name):
    shutil.copy(PEBBLE, tmp_path / name)
    program, source, _ = shlex.split(command_of(tmp_path).line)
    monkeypatch.chdir(tmp_path)
    assert program == "tensordoc" and run(source, "--json").json["files"][0]["name"] == name


def test_the_command_names_no_private_folder(tmp_path, monkeypatch):
    path = write_safetensors(tmp_path / "ann/work/models/a/m.safetensors", {"w": ones(4)})
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    inside = ("tensordoc ./a/m.safetensors --open", "models")
    monkeypatch.chdir(tmp_path)
    assert command_of(path.parents[1]) == command_of("ann/work/models") == inside
    assert command_of(path) == ("tensordoc ./m.safetensors --open", "the model's own")
    assert command_of(path, redact=False) == (f"tensordoc {path} --open", "")
    monkeypatch.chdir(tmp_path / "ann/work")
    assert command_of("../work/models") == inside
    assert command_of("models").line == "tensordoc ./models/a/m.safetensors --open"


def test_a_model_in_a_usual_store_is_reached_from_anywhere(tmp_path, monkeypatch):
    write_cached(tmp_path / "ann/hub", "org/tiny", {"m.gguf": PEBBLE.read_bytes()})
    write_ollama(tmp_path / "ann/store", "library/fox/latest", model=PEBBLE.read_bytes())
    assert command_of(tmp_path / "ann/store") == ("OLLAMA_MODELS=. tensordoc ollama://fox:latest --open", "store")
    for name, folder in {"HOME": "ann", "HF_HUB_CACHE": "ann/hub", "OLLAMA_MODELS": "ann/store"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    os.mkdir(tmp_path / "here")
    monkeypatch.chdir(tmp_path / "here")
    details = tensordoc.list_models().details
    assert details["fox:latest"].command == ("tensordoc ollama://fox:latest --open", "")
    assert (
        details["org/tiny"].command.line == f"tensordoc ~/hub/models--org--tiny/snapshots/{'a' * 40}/m.gguf --open"
    )
