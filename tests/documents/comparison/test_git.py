import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.builders import ROOT, noise, write_safetensors

SET_UP = re.search(r"## In git\s+```sh\n(.*?)```", (ROOT / "docs/diff.md").read_text(), re.DOTALL)[1]
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


@pytest.fixture
def shell(tmp_path):
    """In a new repository, set up as the manual says."""
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    environment = os.environ | {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def call(commands):
        return subprocess.run(
            ["sh", "-ec", commands], cwd=tmp_path, env=environment, text=True, capture_output=True, check=True
        )

    call(f"git init; git config user.name test; git config user.email test@example.com; {SET_UP}")
    return call


@pytest.mark.parametrize(
    "storage", ["true", pytest.param("git lfs install --local; git lfs track '*.safetensors'", marks=needs_lfs)]
)
def test_changed_added_deleted_and_renamed_models(tmp_path, shell, storage):
    shell(storage)
    for seed, name in enumerate(("-tuned [1]", "deleted", "old-name")):
        write_safetensors(tmp_path / f"{name}.safetensors", {"w": noise(64, 64, seed=seed)})
    shell("git add --all; git commit -m first; git rm deleted.*; git mv old-name.* new.safetensors")
    write_safetensors(tmp_path / "-tuned [1].safetensors", {"w": 1.5 * noise(64, 64)})
    write_safetensors(tmp_path / "added.safetensors", {"v": noise(3, 7)})
    done = shell("git add added.safetensors; git diff -M100% HEAD")
    tuned, added, deleted, renamed = re.split(r"(?m)^(?=diff --|Added:|Deleted:)", done.stdout)[1:]
    assert tuned.startswith("diff --tensordoc a/-tuned [1].safetensors b/-tuned [1].safetensors\n")
    assert "multiplied by 1.5." in tuned
    assert added.startswith("Added: added.safetensors\n") and "21" in added
    assert deleted.startswith("Deleted: deleted.safetensors\n") and "4,096" in deleted
    assert "b/new.safetensors" in renamed and "The models are the same." in renamed
    assert done.stderr == ""


def test_the_working_copy_is_read_without_its_neighbours(tmp_path, shell):
    for number in (1, 2):
        write_safetensors(tmp_path / f"m-0000{number}-of-00002.safetensors", {f"w{number}": noise(4, 4)})
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    shell("git add --all; git commit -m first")
    write_safetensors(tmp_path / "m-00002-of-00002.safetensors", {"w2": -noise(4, 4)})
    done = shell("git diff")
    assert "Not the same model: " in done.stdout
    assert "w1" not in done.stdout
    assert done.stderr == ""


def test_a_file_that_cannot_be_read_does_not_stop_git(tmp_path, shell):
    (tmp_path / "a.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "b.gguf").symlink_to("elsewhere")
    write_safetensors(tmp_path / "c.safetensors", {"w": noise(4)})
    done = shell("git add --all; git diff --cached")
    pointer, link = done.stderr.splitlines()
    assert pointer.startswith("tensordoc: b/a.gguf: this is a Git LFS pointer")
    assert link.startswith("tensordoc: b/b.gguf: it is a symbolic link")
    assert "Added: c.safetensors" in done.stdout


def test_a_model_is_titled_by_its_folder_in_the_repository_and_a_new_mode_is_shown(tmp_path, shell):
    write_safetensors(tmp_path / "pebble" / "model.safetensors", {"w": noise(4)})
    log = shell("git add --all; git commit -qm first; git log -p --ext-diff").stdout
    assert "Added: pebble/model.safetensors\npebble\n" in log
    changed = shell("chmod +x pebble/*; git diff").stdout
    assert "(mode 100644 to 100755)\n  A   a/pebble/model.safetensors " in changed


@pytest.mark.parametrize("options", [[], ["--values"]])
def test_a_second_path_may_come_without_a_message(tmp_path, run, monkeypatch, options):
    """As from git diff --no-index, for two files that differ only in their modes."""
    monkeypatch.setenv("GIT_DIFF_PATH_COUNTER", "1")
    old, new = (write_safetensors(tmp_path / f"{name}.safetensors", {"w": noise(4)}) for name in ("old", "new"))
    result = run("diff", "--git", *options, old.name, old, "0" * 40, "100644", new, "0" * 40, "100755", new.name)
    assert (result.status, result.err) == (0, "")
    assert result.out.startswith("diff --tensordoc a/old.safetensors b/new.safetensors (mode 100644 to 100755)\n")


def test_an_unmerged_path_is_only_named(run, monkeypatch):
    monkeypatch.setenv("GIT_DIFF_PATH_COUNTER", "1")
    assert tuple(run("diff", "--git", "m.gguf")) == (0, "Unmerged: m.gguf\n", "")


def test_typed_by_hand_it_says_who_should_run_it(run):
    result = run("diff", "--git", "a.gguf", "b.gguf")
    assert result.status == 2
    assert "let git diff run it" in result.err
