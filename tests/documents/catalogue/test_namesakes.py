import pytest
from safetensors.numpy import save

import tensordoc
from tensordoc.reading.sources import ollama

from helpers.builders import ones, write_safetensors
from helpers.stores import write_cached, write_ollama

WEIGHTS = {"w": ones(4, 4)}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home/annabel"))


def names(*places):
    return sorted(row.name for row in tensordoc.list_models(*places))


@pytest.mark.parametrize(
    ("parents", "labels"),
    [
        (["one", "two"], ["one/models", "two/models"]),
        (["one/app", "two/app", "three"], ["one/app/models", "two/app/models", "three/models"]),
        (["home/annabel", "disk"], ["~/models", "disk/models"]),
        (["home/annabel", "backup/annabel"], ["~/models", "…/models"]),
    ],
)
def test_folders_of_one_name_are_told_apart_in_every_output(tmp_path, run, parents, labels):
    files = [write_safetensors(tmp_path / parent / "models/style.safetensors", WEIGHTS) for parent in parents]
    folders = [file.parent for file in files]
    expected = sorted(f"{label}/style.safetensors" for label in labels)
    assert names(*folders) == names(*files) == expected
    found = tensordoc.list_models(*folders)
    assert [place.label for place in found.places] == labels
    assert all(name in run("list", *folders, "--text").out for name in expected)
    for page in (found.to_markdown().replace("\\", ""), found.to_html(), found._repr_html_()):
        assert all(name in page for name in expected)
        assert "annabel" not in page and str(tmp_path) not in page


def test_one_name_in_two_stores_or_caches_is_told_apart(tmp_path):
    folders = [tmp_path / parent / "models" for parent in ("one", "two")]
    for folder in folders:
        write_ollama(folder, "library/fox/latest", tensor=save(WEIGHTS))
        write_cached(folder, "org/owl", {"model.safetensors": save(WEIGHTS)})
    models = ("fox:latest", "org/owl@aaaaaaa/model.safetensors")
    assert names(*folders) == [f"{parent}/models/{model}" for parent in ("one", "two") for model in models]


def test_two_usual_stores_of_one_program_are_numbered(tmp_path, monkeypatch):
    stores = [tmp_path / name for name in ("mine", "service")]
    for store in stores:
        write_ollama(store, "library/fox/latest", tensor=save(WEIGHTS))
    monkeypatch.setattr(ollama, "stores", lambda: list(map(str, stores)))
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    found = tensordoc.list_models(match="fox:latest")
    assert {row.name for row in found} == {"Ollama's store/fox:latest", "Ollama's store #2/fox:latest"}


def test_a_folder_that_is_given_twice_is_one_place(tmp_path):
    folder = write_safetensors(tmp_path / "models/style.safetensors", WEIGHTS).parent
    assert [place.label for place in tensordoc.list_models(folder, f"{folder}/").places] == ["models"]


def test_a_part_in_the_home_folder_is_not_named_for_the_user(tmp_path):
    file = write_safetensors(tmp_path / "home/annabel/unet/model.safetensors", WEIGHTS)
    assert names(file.parent) == ["~/unet"]


def test_the_text_gives_whole_names_where_the_cut_ones_are_alike(tmp_path):
    whole = [f"{'a' * 25}-{middle}-{'z' * 25}.safetensors" for middle in ("one", "two")]
    for name in whole:
        write_safetensors(tmp_path / name, {name: ones(4)})
    assert set(whole) <= set(tensordoc.list_models(tmp_path).to_text().split())
