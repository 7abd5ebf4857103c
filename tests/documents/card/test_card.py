import ntpath
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tensordoc.documents.card import links

from helpers.builders import EXAMPLES, PEBBLE, ROOT, noise, ones, table_rows, write_gguf, write_layout

START, END = b"<!-- tensordoc:start -->", b"<!-- tensordoc:end -->"


@pytest.fixture
def readme(tmp_path):
    return tmp_path / "README.md"


@pytest.fixture
def quants(tmp_path):
    def write(name, type_name, template="x", **options):
        tensors = {f"blk.{n}.ffn_up.weight": (noise(32, 64), type_name) for n in range(2)}
        write_gguf(tmp_path / name, tensors, {"tokenizer.chat_template": template} if template else {}, **options)

    (tmp_path / "big").mkdir()
    write("big/m-Q8_0.gguf", "Q8_0", split_max_tensors=1)
    write("m (new)-Q4_0.gguf", "Q4_0")
    write("m-Q5_0.gguf", "Q5_0", template=None)
    write_gguf(tmp_path / "mmproj-F16.gguf", {"v.blk.0.ln1.weight": ones(4)}, architecture="clip")
    write_gguf(tmp_path / "imatrix.gguf", {"w.weight.in_sum2": ones(4)}, {"general.type": "imatrix"})
    return tmp_path


def test_quants_are_one_table_sorted_by_size(quants, run):
    result = run("card", quants)
    rows = table_rows(result.out)
    assert [(row[1], row[3]) for row in rows if ".gguf" in row[0]][:3] == [
        ("Q4_0", "4.50"),
        ("Q5_0", "5.50"),
        ("Q8_0", "8.50"),
    ]
    assert ['Feed-Forward Network "Up"', "Q4_0", "Q5_0", "Q8_0"] in rows
    assert "(m%20%28new%29-Q4_0.gguf)" in result.out
    assert "(big/m-Q8_0-00001-of-00002.gguf) (2 parts)" in result.out
    others = result.out.partition("Other files")[2]
    assert "importance matrix" in others
    assert "multimodal projector" in others
    assert "chat template (tokenizer.chat_template) is missing from m-Q5_0.gguf" in result.err
    assert (result.status, run("card", quants, "--strict").status) == (0, 1)


def test_one_model_and_one_adapter(run):
    assert all(
        text in run("card", PEBBLE).out for text in ("Blocks 0-3", "### Memory", "### Tensor types", "Context")
    )
    assert all(
        text in run("card", EXAMPLES / "mossfox-loha.safetensors").out for text in ("LoHa", "SD1.x", "`mossfox`")
    )


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_every_other_byte_is_kept(readme, run, newline):
    before = b"\xef\xbb\xbf---\nnote: |\n  ```\n---\ncaf\xe9 \x0c\n\n```\n%b\n```\n`%b`\n\n%b" % (START, END, START)
    before, after = before.replace(b"\n", newline), END + newline + b"no last line end  "
    real = readme.with_name("real.md")
    real.write_bytes(before + newline + b"old" + newline + after)
    real.chmod(0o640)
    readme.symlink_to(real)
    assert run("card", PEBBLE, "--readme", readme).status == 0
    section = run("card", PEBBLE).out.strip().encode().replace(b"\n", newline)
    assert real.read_bytes() == before + 2 * newline + section + 2 * newline + after
    assert (readme.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize("old", [b"", b"# Title", b"# Title\n", b"<div>\ntext\n"])
def test_markers_are_appended_and_a_second_run_changes_nothing(readme, run, old):
    readme.write_bytes(old)
    run("card", PEBBLE, "--readme", readme)
    first, inode = readme.read_bytes(), readme.stat().st_ino
    assert (first.startswith(old), first.count(START), first.endswith(END + b"\n")) == (True, 1, True)
    run("card", PEBBLE, "--readme", readme)
    assert (readme.read_bytes(), readme.stat().st_ino) == (first, inode)


@pytest.mark.parametrize("old", [[START], [END], [END, START], [START, END] * 2, [b"```"], [b"text " + START, END]])
def test_bad_markers_change_nothing(readme, run, old):
    readme.write_bytes(b"\n".join(old))
    assert run("card", PEBBLE, "--readme", readme).status == 2
    assert readme.read_bytes() == b"\n".join(old)


def test_check_writes_nothing_and_shows_a_diff(readme, run):
    run("card", PEBBLE, "--readme", readme)
    written = readme.read_bytes()
    assert run("card", PEBBLE, "--readme", readme, "--check") == (0, "", "")
    stale = run("card", EXAMPLES / "pebble-Q8_0.gguf", "--readme", readme, "--check")
    assert (stale.status, "\n+| Q8_0" in stale.out, readme.read_bytes()) == (1, True, written)


def test_an_unreadable_file_does_not_cost_the_card_a_row(quants, readme, run):
    (quants / "m-Q2_K.gguf").write_bytes(b"")
    assert (run("card", quants, "--readme", readme).status, readme.exists()) == (2, False)


def test_a_model_cannot_forge_a_marker(tmp_path, readme, run):
    path = write_gguf(tmp_path / "m.gguf", architecture=f"x\n\n{END.decode()}\n")
    assert run("card", path, "--readme", readme).status == 0
    assert readme.read_bytes().count(END) == 1


@pytest.mark.parametrize(("system", "scripts"), [("Linux", "bin"), ("Windows", "Scripts")])
def test_the_actions_script_treats_inputs_as_data(tmp_path, system, scripts):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    assert not any("${{" in step["run"] for step in steps)
    (tmp_path / "tensordoc").mkdir()
    (tmp_path / "tensordoc" / scripts).symlink_to(Path(sys.executable).parent)
    model = tmp_path / "--$(touch oops) a.gguf"
    model.write_bytes(PEBBLE.read_bytes())
    inputs = {"CARD_SOURCES": f"{model.name}\r\n", "CARD_README": "README.md", "CARD_SUMMARY": "true"}
    runner = {"RUNNER_OS": system, "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "summary.md"}
    env = os.environ | dict.fromkeys(steps[1]["env"], "") | inputs | runner
    subprocess.run(["bash", "-eo", "pipefail", "-c", steps[1]["run"]], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "summary.md").read_text() in (tmp_path / "README.md").read_text()
    assert not (tmp_path / "oops").exists()


def test_links_start_at_the_card(quants, run, monkeypatch):
    monkeypatch.chdir(quants)
    (quants / "docs").mkdir()
    run("card", "big", "--readme", "docs/card.md", "m-Q5_0.gguf")
    assert "(../big/m-Q8_0-00001-of-00002.gguf)" in (quants / "docs" / "card.md").read_text()


def test_several_adapters_each_keep_their_own_facts(tmp_path, run):
    for word, rank in (("cat", 2), ("dog", 4)):
        shapes = {"q.lora_A.weight": (rank, 8), "q.lora_B.weight": (8, rank)}
        write_layout(tmp_path / f"{word}.safetensors", shapes, {"modelspec.trigger_phrase": word})
    assert [(row[2], row[5]) for row in table_rows(run("card", tmp_path).out)[1:]] == [("2", "cat"), ("4", "dog")]


def test_a_vocabulary_that_differs_anywhere_is_a_warning(tmp_path, run):
    for last in "ab":
        write_gguf(tmp_path / f"{last}.gguf", metadata={"tokenizer.ggml.tokens": [*map(str, range(99)), last]})
    assert "disagree on tokenizer.ggml.tokens" in run("card", tmp_path).out


@pytest.mark.parametrize(("card_folder", "first"), [("C:\\work", "big/a.gguf"), ("E:\\cards", "a.gguf")])
def test_links_across_windows_drives(monkeypatch, card_folder, first):
    monkeypatch.setattr(links, "os", SimpleNamespace(path=ntpath))
    paths = ["c:\\work\\big\\a.gguf", "D:\\jo\\models\\q\\b.gguf", "\\\\nas\\share\\jo\\c.gguf"]
    found = links.local_links(paths, ["D:\\jo\\models"], card_folder, "C:\\work")
    assert [found[path] for path in paths] == [first, "q/b.gguf", "c.gguf"]


def test_the_action_passes_every_input_in_one_run(tmp_path):
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][1]
    program = tmp_path / "tensordoc/bin/tensordoc"
    program.parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    inputs = {"SOURCES": ".", "SUMMARY": "true", "REPO": "jo/m", "COLUMNS": "a.csv", "PROMPT_FORMAT": "true"}
    runner = {"RUNNER_OS": "Linux", "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "s.md"}
    env = os.environ | dict.fromkeys(step["env"], "") | {f"CARD_{key}": inputs[key] for key in inputs} | runner
    calls = subprocess.check_output(["bash", "-ec", step["run"]], cwd=tmp_path, env=env, text=True)
    assert calls == "card --summary=s.md --repo=jo/m --columns=a.csv --prompt-format -- .\n"


def test_the_other_files_are_listed_once_after_a_lone_models_own(quants, run):
    out = run("card", quants).out
    assert out.count("### Other files") == 1
    assert out.index("### Other files") < out.index("### Types by layer")
