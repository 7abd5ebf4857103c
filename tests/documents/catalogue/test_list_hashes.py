"""list --hash."""

import hashlib
import os
import shutil

import pytest

import tensordoc
from tensordoc.errors import UnreadableError
from tensordoc.reading.sources.local import LocalFile

from helpers.builders import PEBBLE, noise, ones, write_safetensors
from helpers.stores import write_ollama


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def folder(tmp_path):
    """Of these, b differs from a only where no sample looks, c is a copy, and d is a link."""
    values = noise(1000, seed=1)
    original = write_safetensors(tmp_path / "a.safetensors", {"w": values})
    values[500] += 1
    write_safetensors(tmp_path / "b.safetensors", {"w": values})
    shutil.copy(original, tmp_path / "c.safetensors")
    os.link(original, tmp_path / "d.safetensors")
    return tmp_path


@pytest.fixture
def reads(monkeypatch):
    """Lists the files that are read whole."""
    names, read_into = [], LocalFile.read_into
    monkeypatch.setattr(
        LocalFile, "read_into", lambda file, *rest: names.append(file.path) or read_into(file, *rest)
    )
    return names


def test_only_what_is_proved_is_a_copy(folder, reads):
    likely, proved = tensordoc.list_models(folder), tensordoc.list_models(folder, hash=True)
    assert [bool(row.copied_bytes) for row in likely] == [False, True, True, False]
    assert [bool(row.copied_bytes) for row in proved] == [False, False, True, False]
    assert len(reads) == 3
    for text in (proved.to_text(), proved.to_markdown(), proved.to_html(), proved._repr_html_()):
        assert "A copy of a.safetensors" in text and "likely" not in text.lower() and "--hash" not in text
        assert sha256(folder / "b.safetensors") in text and sha256(folder / "b.safetensors")[:10].upper() in text
    assert all(
        "tensordoc list --hash" in text for text in (likely.to_text(), likely.to_markdown(), likely.to_html())
    )
    assert "hash=True" in likely._repr_html_()


def test_a_copy_stands_after_its_original(folder):
    lines = tensordoc.list_models(folder, hash=True).to_markdown().splitlines()
    assert [line[2] for line in lines if ".safetensors |" in line] == list("acdb")


def test_match_finds_a_hash_by_its_start(folder, run):
    whole = sha256(folder / "b.safetensors")
    for pattern in (whole, whole[:10].upper(), f"{whole[:6]}*"):
        assert run("list", folder, "--hash", "--match", pattern, "--json").json["name"] == "b.safetensors"
    assert not tensordoc.list_models(folder, hash=True, match=[whole[20:30], whole[:5]]).rows
    status, out, _ = run("list", folder, "--match", whole)
    assert status == 1 and "To find a model by its hash, use `tensordoc list --hash`" in out


def test_rows_that_do_not_match_are_not_read(folder, reads):
    tensordoc.list_models(folder, hash=True, match="b.safe")
    assert reads == [str(folder / "b.safetensors")]


def test_a_file_without_a_hash_is_no_copy(folder, monkeypatch):
    def refuse(*_):
        raise UnreadableError("the disk failed.")

    monkeypatch.setattr(LocalFile, "read_into", refuse)
    found = tensordoc.list_models(folder, hash=True)
    assert found.copied_bytes == 0 and found.rows[0].to_dict()["files"][0]["sha256"] is None
    assert "unknown: the disk failed." in found.to_text() and "Not hashed: 4 models" in found.to_text()


def test_equal_hashes_with_other_configs_are_no_copies(tmp_path):
    for name in "ab":
        write_safetensors(tmp_path / name / "model.safetensors", {"w": ones(4)})
        (tmp_path / name / "chat_template.jinja").write_text(name)
    found = tensordoc.list_models(tmp_path, hash=True)
    assert found.copied_bytes == 0 and "Has the weights of a, but" in found.to_text()


def test_json_names_every_file_of_a_row(tmp_path):
    paths = [write_safetensors(tmp_path / f"pipe/{n}/model.safetensors", {n: ones(4)}) for n in ("unet", "vae")]
    (tmp_path / "pipe/model_index.json").write_text("{}")
    write_ollama(tmp_path / "store", "library/fox/latest", model=PEBBLE.read_bytes())
    for name in ("empty.gguf", "void.gguf"):
        (tmp_path / name).touch()
    (tmp_path / "gone.gguf").symlink_to(tmp_path / "nowhere")
    rows = {row.name: row.to_dict() for row in tensordoc.list_models(tmp_path, hash=True)}
    assert rows["pipe"]["files"] == [
        {"name": f"{path.parent.name}/{path.name}", "bytes": path.stat().st_size, "sha256": sha256(path)}
        for path in paths
    ]
    assert rows["fox:latest"]["files"][0]["sha256"] == sha256(PEBBLE)
    assert (rows["gone.gguf"]["files"], rows["void.gguf"]["same_as"]) == (None, None)
