import pytest

from helpers.builders import ones, table_rows, write_safetensors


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
