import os
import pty
import shutil
import subprocess
import sys

import pytest

import tensordoc
from tensordoc.commands import delivery

from helpers.builders import EXAMPLES, PEBBLE, command, mixture_of_experts, run_process, write_gguf, write_layout


def on_a_terminal(*arguments, **variables):
    screen, terminal = pty.openpty()
    subprocess.run(
        command(*arguments), stdout=terminal, env={**os.environ, "TERM": "xterm", **variables}, check=True
    )
    text = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    return text


def test_a_terminal_gets_one_screen_in_colour_unless_told_not_to():
    assert "\x1b[1mPebble" in on_a_terminal(PEBBLE)
    plain = on_a_terminal(PEBBLE, NO_COLOR="1")
    assert "\x1b" not in plain
    assert plain.count("\n") <= 24


@pytest.mark.parametrize(
    ("name", "start"), [("a.md", "# P"), ("a.HTML", "<!DOCTYPE"), ("a.json", "{"), ("a.txt", "Pebble")]
)
def test_the_extension_picks_the_format(tmp_path, run, name, start):
    assert run(PEBBLE, "-o", tmp_path / name)[:2] == (0, "")
    assert (tmp_path / name).read_text("utf-8").startswith(start)


def test_an_input_is_never_overwritten(tmp_path, run):
    model = shutil.copy(PEBBLE, tmp_path / "blob")
    (tmp_path / "link.md").symlink_to(model)
    (tmp_path / "config.json").write_text("{}")
    for target in ("blob", "link.md", "config.json"):
        assert run(tmp_path, "-o", tmp_path / target).status == 2
    assert model.read_bytes() == PEBBLE.read_bytes()


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, run, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.md").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in run(PEBBLE, "-o", tmp_path / "a.md").err
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.md": "old"}


def test_a_closed_pipe_ends_quietly(tmp_path):
    path = write_layout(tmp_path / "m", mixture_of_experts(4, 100))
    process = subprocess.Popen(command(path), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupt(sources):
        raise KeyboardInterrupt

    monkeypatch.setattr(delivery, "load_each", interrupt)
    assert run(PEBBLE) == (130, "", "")


@pytest.mark.parametrize(
    "env", [{"PYTHONIOENCODING": "cp1252"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}]
)
def test_output_is_utf8_in_any_locale(tmp_path, env):
    path = write_gguf(tmp_path / "m.gguf", metadata={"general.name": "小石"})
    assert run_process(path, env=env).stdout.startswith("# 小石".encode())


@pytest.mark.parametrize(
    "arguments", [["--bogus"], ["--json", "--html"], ["--context", "0"], ["--open", "--json"], ["diff"]]
)
def test_bad_usage_is_one_line(run, arguments):
    result = run(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("name", [[], ["card"], ["diff"], ["view"]])
def test_help_shows_examples(run, name):
    assert "examples:" in run(*name, "--help").out


def test_open_shows_the_current_folder_in_the_browser(tmp_path, run, monkeypatch):
    opened = []
    shutil.copy(PEBBLE, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert run("--open").status == 0
    (page,) = tmp_path.glob("*.html")
    assert opened == [page.as_uri()]
    assert "<h1>Pebble</h1>" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("flag", "unneeded"),
    [("--json", "jinja2"), ("--version", "jinja2"), ("--markdown", "markdown_it")],
)
def test_a_command_imports_only_what_it_needs(flag, unneeded):
    imports = run_process(PEBBLE, flag, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.decode().split()
    assert "tensordoc.errors" in imports
    assert {unneeded, "numpy", "huggingface_hub"}.isdisjoint(imports)


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [("numpy", [str(PEBBLE), "--stats"], "stats"), ("huggingface_hub", ["hf://a/b"], "hub")],
)
def test_a_missing_extra_is_named(module, arguments, extra):
    script = f"import sys; sys.modules[{module!r}] = None; from tensordoc.commands.main import run; run()"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"pip install '.[{extra}]'" in done.stderr


def test_the_python_api_gives_what_the_command_does(run):
    report = tensordoc.describe(tensordoc.read(PEBBLE), match="attn", title="Mine")
    arguments = (PEBBLE, "--match", "attn", "--title", "Mine")
    assert report.to_markdown() == report._repr_markdown_() == run(*arguments).out
    assert report.to_html() == run(*arguments, "--html").out
    assert report.to_dict() == run(*arguments, "--json").json
    assert len(tensordoc.read_all(EXAMPLES)) == 3


@pytest.mark.parametrize("name", ["--no-redact", "--help", "-o", "--"])
@pytest.mark.parametrize("before", [["--"], ["card", "--"], [PEBBLE, "--json", "--"], ["diff", "--", PEBBLE]])
def test_two_dashes_end_the_options(tmp_path, run, monkeypatch, before, name):
    monkeypatch.chdir(tmp_path)
    result = run(*before, name)
    assert (result.status, f"{name}: no such file" in result.err) == (2, True)
    shutil.copy(PEBBLE, tmp_path / name)
    result = run(*before, name)
    assert (result.status, "usage:" in result.out) == (0, False)


def test_wildcards_that_the_shell_left_alone(tmp_path, run):
    folder = tmp_path / "[XL] models"
    folder.mkdir()
    for name in ("m10.gguf", "m2.gguf"):
        shutil.copy(PEBBLE, folder / name)
    assert run(folder / "*.gguf", "--json") == run(folder / "m2.gguf", folder / "m10.gguf", "--json")
    assert run("diff", folder / "m*.gguf").status == 0
    assert "*.sft: no such file" in run(folder / "*.sft").err
    literal = shutil.copy(PEBBLE, folder / "*.gguf")
    assert run(literal, "--json").json["filename"] == str(literal)


def test_a_deleted_working_folder(tmp_path, run, monkeypatch):
    model = shutil.copy(PEBBLE, tmp_path / "m.gguf")
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    for arguments in ([], ["card", "../m.gguf"], [model, "-o", "a.md"], ["card", model, "--readme", "../a.md"]):
        result = run(*arguments)
        assert (result.status, result.err.count("\n"), "working folder" in result.err) == (2, 1, True)
    assert run("card", PEBBLE, "--readme", tmp_path / "README.md").status == 0
    with pytest.raises(tensordoc.TensordocError, match="working folder"):
        tensordoc.read("../m.gguf")


def test_describe_takes_a_source():
    expected = tensordoc.describe(tensordoc.read(PEBBLE)).to_dict()
    assert tensordoc.describe(PEBBLE).to_dict() == tensordoc.describe(str(PEBBLE)).to_dict() == expected
    with pytest.raises(tensordoc.TensordocError, match="found 3 models"):
        tensordoc.describe(EXAMPLES)
