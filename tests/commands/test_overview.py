import os
import shutil

import pytest

from tensordoc.model import Finding

from helpers.builders import EXAMPLES, noise, ones, table_rows, write_gguf, write_safetensors


@pytest.fixture
def mixed(tmp_path):
    whole = write_safetensors(tmp_path / "good.safetensors", {"w": ones(64)}).read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(whole[:-8])
    (tmp_path / "empty.gguf").touch()
    return tmp_path


def test_the_overview_marks_damaged_and_unreadable_files(mixed, run):
    status = {row[0]: row[-1] for row in table_rows(run(mixed, "--markdown").out)[1:4]}
    assert status["good.safetensors"] == "ok" and "truncated" in status["cut.safetensors"]
    assert "the file is empty" in status["empty.gguf"]


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_an_unreadable_file_beside_one_model_does_not_vanish(mixed, run, output):
    (mixed / "cut.safetensors").unlink()
    status, out, _ = run(mixed, output)
    assert status == 2 and "empty.gguf" in out and "unreadable" in out.lower() and str(mixed) not in out


@pytest.mark.parametrize("output", ["--markdown", "--html"])
def test_only_models_that_could_be_copies_are_called_so(tmp_path, run, output):
    def shown():
        return run(tmp_path, output).out

    write_safetensors(tmp_path / "a.safetensors", {"w": ones(64)}, {"modelspec.title": "One"})
    write_safetensors(tmp_path / "b.safetensors", {"w": ones(32)})
    write_safetensors(tmp_path / "c.safetensors", {"w": ones(64)}, {"modelspec.title": "Other"})
    assert "copies of one another" not in shown()
    write_gguf(tmp_path / "d.gguf", {"w": (noise(1, 32), "Q8_0")})
    assert "b.safetensors and d.gguf may be copies of one another." in shown()
    for name in "ac":
        (tmp_path / f"{name}.safetensors").unlink()
    assert "They may be copies of one another" in shown()


@pytest.fixture
def quants(tmp_path):
    for label in ("Q4_0", "Q8_0"):
        shutil.copy(EXAMPLES / f"pebble-{label}.gguf", tmp_path)
    return tmp_path


def test_a_budget_gives_one_table_the_file_to_take_and_its_command(quants, run):
    out = run(quants, "--text", "--budget", "1GB").out
    assert "Take pebble-Q8_0.gguf," in out.splitlines()[1]
    assert out.count("llama-server") == 1 and f"llama-server -m {quants / 'pebble-Q8_0.gguf'} " in out
    assert "This model" not in out and len(out.splitlines()) < 20
    assert run(quants, "--text", "--budget", "1GB", "--match", "blk.0").out.count("This model") == 2
    assert "Take " not in run(quants, "--text").out


@pytest.mark.parametrize("output", ["--markdown", "--html"])
def test_a_document_leads_with_the_file_to_take_and_names_no_folder(quants, run, output):
    out = run(quants, output, "--budget", "1GB").out
    assert out.index("Take pebble-Q8_0") < out.index("llama-server -m pebble-Q8_0.gguf") < out.index("This model")
    assert str(quants) not in out


def test_where_nothing_fits_the_smallest_is_named(quants, run):
    out = " ".join(run(quants, "--text", "--budget", "2MB").out.split())
    assert "Take " not in out and "The nearest is pebble-Q4_0.gguf" in out and "does not fit" in out


def test_a_file_that_only_just_fits_is_taken_with_a_word_of_caution(quants, run):
    needed = run(quants / "pebble-Q4_0.gguf", "--json", "--budget", "1GB").json["budget"]["needed_bytes"]
    out = " ".join(run(quants, "--text", "--budget", f"{needed // 1024 + 1}KB").out.split())
    assert "Take pebble-Q4_0.gguf, the smallest file." in out and "little to spare" in out


def test_a_file_that_may_not_load_is_never_taken(quants, run, monkeypatch):
    def warnings(analysis):
        return [Finding("doubt", "It is in doubt.")] if analysis.quantisation.name in doubted else []

    monkeypatch.setattr("tensordoc.verdicts.examination.load_warnings", warnings)
    monkeypatch.setattr("tensordoc.commands.console.is_terminal", lambda stream: True)
    monkeypatch.setattr("os.get_terminal_size", lambda *_: os.terminal_size((100, 40)))
    doubted = ["Q8_0"]
    _, out, err = run(quants, "--text", "--budget", "1GB")
    assert "Take pebble-Q4_0.gguf," in out and "leaves out pebble-Q8_0.gguf" in " ".join(out.split())
    assert "It is in doubt." in err
    assert "Take Q4_0," in run("card", quants).out
    doubted.append("Q4_0")
    out = run(quants, "--text", "--budget", "1GB").out
    assert "Take none" in out and "llama-server" not in out
    assert "Take " not in run("card", quants).out
