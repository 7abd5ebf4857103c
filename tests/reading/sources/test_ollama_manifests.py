import hashlib
import json
import platform
import shutil
import sys

import pytest
from safetensors.numpy import save

import tensordoc

from helpers.builders import ones, write_gguf
from helpers.stores import ollama_list, ollama_manifest, write_ollama, write_ollama_v2

MLX = save({"w": ones(5, 8)})


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "store"))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    return tmp_path / "store"


def gguf(store, rows):
    return write_gguf(store.parent / "m.gguf", {"token_embd.weight": ones(rows, 8)}).read_bytes()


def remove_blob(store, content):
    (store / "blobs" / f"sha256-{hashlib.sha256(content).hexdigest()}").unlink()


def sizes(store):
    """By name. What `list` shows must be what that name opens."""
    rows = {row.name: row.parameters for row in tensordoc.list_models(store)}
    assert rows == {name: tensordoc.describe(f"ollama://{name}").totals.parameters for name in rows}
    return rows


@pytest.fixture
def builds(store):
    manifests = {
        "mlx": ollama_manifest(store, tensor=MLX),
        "ggml": ollama_manifest(store, model=gguf(store, 3)),
        "llamacpp": ollama_manifest(store, model=gguf(store, 4), template=b"Hello"),
    }
    write_ollama_v2(store, "library/fox/latest", ollama_list(store, **manifests))
    return manifests


@pytest.mark.parametrize("is_link", [True, False])
@pytest.mark.parametrize(
    ("host", "path", "name"),
    [
        ("ollama.com", "library/fox/1b", "fox:1b"),
        ("hf.co", "ann/Fox/fox-Q4_0.gguf", "hf.co/ann/Fox:fox-Q4_0.gguf"),
        ("example.com%3A5000", "ann/fox/latest", "example.com:5000/ann/fox:latest"),
    ],
)
def test_a_store_may_have_only_the_new_layout(store, host, path, name, is_link):
    content = ollama_manifest(store, model=gguf(store, 4))
    link = write_ollama_v2(store, path, content, host)
    shutil.rmtree(store / "manifests")
    if not is_link:
        link.unlink()
        link.write_bytes(content)
    assert sizes(store) == {name: 32}


def test_the_new_layout_wins_unless_its_link_is_broken(store, run):
    old = write_ollama(store, "library/fox/latest", model=gguf(store, 3))
    write_ollama(store, "library/older/latest", model=gguf(store, 3))
    link = write_ollama_v2(store, "library/fox/latest", ollama_manifest(store, model=gguf(store, 4)))
    assert sizes(store) == {"fox:latest": 32, "older:latest": 24}
    link.resolve().unlink()
    remove_blob(store, gguf(store, 4))
    assert sizes(store) == {"fox:latest": 24, "older:latest": 24}
    old.unlink()
    assert "manifest is missing" in run("ollama://fox").err


def test_each_build_in_a_list_has_a_name_and_a_row(store, builds, run):
    assert sizes(store) == {"fox:latest": 32, "fox:latest+ggml": 24, "fox:latest+mlx": 40}
    for name in ("fox", "fox+llamacpp"):
        report = run(f"ollama://{name}", "--json").json
        assert report["ollama"]["template"] == "Hello"
        assert "the llamacpp build. The store also has ollama://fox:latest+ggml" in str(report["notes"])
    assert "no other build" in run("ollama://fox+other").err


def test_apple_silicon_prefers_mlx(store, builds, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    assert tensordoc.read("ollama://fox").format == "safetensors"


def test_builds_that_were_not_pulled_are_passed_over(store, builds, run):
    for content in (builds["llamacpp"], gguf(store, 4), gguf(store, 3)):
        remove_blob(store, content)
    assert sizes(store) == {"fox:latest": 40}
    remove_blob(store, MLX)
    assert "is missing" in run("ollama://fox").err
    assert [row.status for row in tensordoc.list_models(store)] == ["unreadable"]


def test_a_list_may_hold_its_manifests_whole(store):
    whole = json.loads(ollama_manifest(store, tensor=MLX)) | {"runner": "mlx"}
    listed = json.loads(ollama_list(store)) | {"manifests": [whole]}
    write_ollama_v2(store, "library/fox/latest", json.dumps(listed).encode())
    assert sizes(store) == {"fox:latest": 40}


@pytest.mark.parametrize("entries", [[], None, 3, [3], [{}], [{"runner": 3}], [{"digest": "sha256:../../m.gguf"}]])
def test_a_damaged_list_gets_one_line(store, run, entries):
    (store / "blobs").mkdir(parents=True)
    listed = json.loads(ollama_list(store)) | {"manifests": entries}
    write_ollama_v2(store, "library/fox/latest", json.dumps(listed).encode())
    assert "manifest is damaged" in run("ollama://fox").err
    assert [row.status for row in tensordoc.list_models(store)] == ["unreadable"]
