import pytest

import tensordoc

from helpers.builders import write_layout

CONFIG = {"architectures": ["BertModel"]}


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("all-MiniLM/model.safetensors", "all-MiniLM"),
        ("my-lora/adapter_model.safetensors", "my-lora"),
        ("run-7/checkpoint-500/model.safetensors", "run-7 checkpoint-500"),
        ("sdxl/unet/diffusion_pytorch_model.fp16.safetensors", "sdxl unet"),
        ("anywhere/own-name.safetensors", "own-name"),
        ("Downloads/model.safetensors", "BertModel"),
        ("home/model.safetensors", "BertModel"),
    ],
)
def test_a_file_with_a_generic_name_is_known_by_its_folder(tmp_path, monkeypatch, path, title):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    file = write_layout(tmp_path / path, {"a.weight": (2, 2)}, config=CONFIG)
    monkeypatch.chdir(file.parent)
    assert tensordoc.describe(file).title == tensordoc.describe(file.name).title == title


def test_a_card_does_not_depend_on_where_it_is_checked_out(run, tmp_path):
    cards = []
    for folder in ("first", "second"):
        write_layout(tmp_path / folder / "model.safetensors", {"a.weight": (2, 2)}, config=CONFIG)
        write_layout(tmp_path / folder / "other.safetensors", {"b.weight": (4, 4)})
        cards.append(run("card", tmp_path / folder).out)
    assert cards[0] == cards[1]
    assert "## BertModel" in cards[0]
