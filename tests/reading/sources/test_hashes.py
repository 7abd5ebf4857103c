"""A report's --hash, for each kind of source."""

import hashlib
import io
import json
import sys

import pytest

import tensordoc
from tensordoc.commands import console
from tensordoc.reading.sources.local import LocalFile
from tensordoc.weights.hashes import hashes_of

from helpers.builders import PEBBLE, noise, ones, write_safetensors


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def hashes_in(report):
    return [file["sha256"] for file in report["files"]]


@pytest.fixture
def large(tmp_path):
    """It is longer than the first request, and than two of the chunks that are hashed."""
    return write_safetensors(tmp_path / "large.safetensors", {"w": noise(600_000, seed=1)})


@pytest.mark.parametrize("output", ["--text", "--markdown", "--html"])
def test_every_output_gives_the_hash_and_autov2(run, output):
    out = run(PEBBLE, "--hash", output).out
    assert sha256(PEBBLE) in out and f"AutoV2 {sha256(PEBBLE)[:10].upper()}" in " ".join(out.split())
    assert "SHA-256" not in run(PEBBLE, output).out


def test_json_has_it_only_when_asked(run, large):
    assert hashes_in(run(large, "--hash", "--json").json) == [sha256(large)]
    assert hashes_in(run(large, "--json").json) == [None]


def test_each_shard_has_its_own(tmp_path):
    paths = [write_safetensors(tmp_path / f"m-0000{n}-of-00002.safetensors", {f"w{n}": ones(4)}) for n in (1, 2)]
    report = tensordoc.describe(paths[1], hash=True)
    assert hashes_in(report.to_dict()) == list(map(sha256, paths))
    assert all(f"{path.name}: {sha256(path)}" in report.to_markdown() for path in paths)


def test_a_file_object_has_a_hash_and_arrays_have_none():
    assert hashes_in(tensordoc.describe(io.BytesIO(PEBBLE.read_bytes()), hash=True).to_dict()) == [sha256(PEBBLE)]
    report = tensordoc.describe({"w": ones(4)}, hash=True)
    assert hashes_in(report.to_dict()) == [None] and "unknown: a model in memory" in report.to_markdown()


def test_a_file_that_changes_while_it_is_read_has_no_hash(large):
    def append(_):
        with large.open("ab") as file:
            file.write(b"x")

    (found,) = hashes_of([LocalFile(str(large))], lambda *_: append)
    assert found.sha256 is None and "changed" in found.why_unknown


@pytest.mark.parametrize("command", [[], ["list"]])
@pytest.mark.parametrize("has_tqdm", [True, False])
def test_a_terminal_sees_progress(run, large, monkeypatch, command, has_tqdm):
    monkeypatch.setattr(console, "is_terminal", lambda stream: stream is sys.stderr)
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm", None)
    status, out, err = run(*command, large, "--hash")
    assert status == 0 and sha256(large) in out and "Reading weights:" in err


@pytest.mark.parametrize(("listed", "expected"), [("ab" * 32, "ab" * 32), (None, None), ("*" * 64, None)])
def test_a_hub_file_is_not_downloaded(server, on_hub, large, listed, expected):
    server.files, server.hashes = {large.name: large.read_bytes()}, {large.name: listed}
    done = on_hub("hf://owner/repo", "--hash", "--json")
    report = json.loads(done.stdout)
    (fact,) = [fact["value"] for fact in report["facts"] if fact["key"] == "sha256"]
    assert hashes_in(report) == [expected] and fact.startswith(expected or "unknown: the Hub gives none")
    assert len(server.reads(large.name)) == 1 and not done.stderr


def test_a_hub_file_that_came_whole_with_its_header_needs_no_listed_hash(server, on_hub):
    server.hashes["m.gguf"] = None
    assert hashes_in(json.loads(on_hub("hf://owner/repo", "--hash", "--json").stdout)) == [sha256(PEBBLE)]


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_another_server_s_file_is_downloaded_if_it_can_be(server, run, large, ignores_ranges):
    server.files[large.name], server.ignores_ranges = large.read_bytes(), ignores_ranges
    done = run(f"{server.url}/{large.name}", "--hash", "--json")
    assert hashes_in(done.json) == [None if ignores_ranges else sha256(large)]
    assert ("will download" in done.err) != ignores_ranges
