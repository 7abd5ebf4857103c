"""A card is written from everything that describes a model, or not at all."""

import builtins
import os

import pytest

from helpers.builders import codes, write_layout
from helpers.hub_server import Server

SHARDS = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
INDEX = "model.safetensors.index.json"


@pytest.fixture
def readme(tmp_path):
    (tmp_path / "README.md").write_text("mine\n")
    return tmp_path / "README.md"


@pytest.fixture
def models(tmp_path):
    for folder in "ab":
        for name, shard in zip("xy", SHARDS, strict=True):
            write_layout(tmp_path / folder / shard, {name: (16,)}, config={"model_type": "llama"})
    return tmp_path


@pytest.fixture
def server(models, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with Server() as server:
        server.files = {file.name: file.read_bytes() for file in (models / "a").iterdir()}
        yield server
        server.shutdown()


@pytest.fixture
def forbid(monkeypatch):
    """As chmod 000 would, if the tests never ran as root."""

    def guard(function, forbidden):
        def guarded(path, *arguments, **options):
            if not isinstance(path, int) and os.path.normpath(path) == str(forbidden):
                raise PermissionError(13, "Permission denied")
            return function(path, *arguments, **options)

        return guarded

    def apply(forbidden):
        monkeypatch.setattr(os, "scandir", guard(os.scandir, forbidden))
        monkeypatch.setattr(builtins, "open", guard(builtins.open, forbidden))

    return apply


@pytest.mark.parametrize("status", [400, 403, 408, 429, 500, 503])
@pytest.mark.parametrize("name", ["config.json", "adapter_config.json", INDEX, SHARDS[1]])
def test_only_not_found_means_absent(server, readme, run, name, status):
    server.statuses[name] = status
    result = run("card", f"{server.url}/{SHARDS[0]}", "--readme", readme)
    assert (result.status, readme.read_text(), name in result.err) == (2, "mine\n", True)
    server.statuses[name] = 404
    assert run("card", f"{server.url}/{SHARDS[0]}", "--readme", readme).status == 0


def test_a_report_stops_for_a_failing_server_but_not_for_a_signed_link(server, run):
    server.statuses["config.json"] = 503
    result = run(f"{server.url}/{SHARDS[0]}")
    assert (result.status, result.out, "config.json: the server answered HTTP 503" in result.err) == (2, "", True)
    server.statuses["config.json"] = 403
    result = run(f"{server.url}/{SHARDS[0]}", "--json", "--strict")
    assert (result.status, codes(result.json["notes"])) == (0, ["config_not_used"])


@pytest.mark.parametrize("name", ["b", "b/config.json", f"b/{SHARDS[1]}", "b/blob"])
def test_what_may_not_be_read_changes_no_card(models, readme, run, forbid, name):
    (models / "b/blob").write_text("anything")
    forbid(models / name)
    result = run("card", models, "--readme", readme)
    assert (result.status, readme.read_text()) == (2, "mine\n")
    assert f"{name}" in result.err
    assert "permission denied" in result.err


@pytest.mark.parametrize("name", ["config.json", INDEX, SHARDS[1]])
def test_a_damaged_part_changes_no_card(models, readme, run, name):
    (models / "a" / name).write_text('{"weight_map": ')
    assert (run("card", models / "a" / SHARDS[0], "--readme", readme).status, readme.read_text()) == (2, "mine\n")


def test_the_other_folders_still_get_their_reports(models, run, forbid):
    forbid(models / "b")
    result = run(models, "--json")
    assert (result.status, result.json["totals"]["tensors"], result.err.count("\n")) == (2, 2, 1)


def test_a_disks_own_folders_are_no_fault(models, run, forbid):
    (models / "lost+found").mkdir()
    (models / "loop").symlink_to("loop")
    forbid(models / "lost+found")
    assert run("card", models).status == 0
