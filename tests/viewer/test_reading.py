import json

import pytest
from safetensors.numpy import save

import tensordoc
from tensordoc.sources.base import InMemory
from tensordoc.viewer.reading import read

from helpers.builders import ones
from helpers.torch_files import torch_zip

WEIGHTS = InMemory(save({"w": ones(4)}))


def test_missing_files_are_to_be_dropped():
    (model,) = read({"m-00001-of-00002.safetensors": WEIGHTS}).checkpoints
    assert model.warnings[0].message.endswith("Drop the rest on the page to add them.")
    index = InMemory(json.dumps({"weight_map": {"w": "a.safetensors"}}).encode())
    (error,) = read({"m.safetensors.index.json": index}).errors
    assert error.endswith("Drop them on the page to add them.")


def test_a_name_that_reads_like_a_message_is_left_alone():
    name = "a.txt: Download them beside it..gguf"
    found = read({name: InMemory(b""), "a.txt": InMemory(b""), "m.safetensors": WEIGHTS})
    assert found.errors[0].startswith(f"{name}: the file is empty")
    assert found.notice == "Passed over a.txt."


@pytest.mark.parametrize(
    ("name", "is_model"),
    [("optimizer.pt", False), ("Optimizer.pth.tar", False), ("rng_state_0.pth", False), ("scaler_net.pt", True)],
)
def test_the_page_and_the_command_agree_on_a_trainer_s_state(tmp_path, name, is_model):
    content = torch_zip({"w": ones(4)})
    for each in ("model.pt", name):
        (tmp_path / each).write_bytes(content)
    dropped = read(dict.fromkeys(("model.pt", name), InMemory(content))).checkpoints
    assert len(dropped) == len(list(tensordoc.read_all(tmp_path))) == (2 if is_model else 1)


@pytest.mark.parametrize(
    "names",
    [
        ["a.safetensors", "b.pt", "onnx/c.onnx"],
        ["a.safetensors", "b.safetensors.part", "blob"],
        ["a.pt", "b.bin", "optimizer.pt", ".c.pt"],
        ["a.pt", "b.safetensors.crdownload"],
    ],
)
def test_a_dropped_folder_gives_the_models_that_the_command_finds_in_it(tmp_path, names):
    contents = {
        name: torch_zip({"w": ones(4)}) if name.endswith((".pt", ".bin")) else save({"w": ones(4)})
        for name in names
    }
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    dropped = read({f"top/{name}": InMemory(content) for name, content in contents.items()}).checkpoints
    assert [each.files[0].name for each in dropped] == [
        f"top/{each.files[0].name}" for each in tensordoc.read_all(tmp_path)
    ]
