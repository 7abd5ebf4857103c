import pytest

from helpers.builders import write_layout


@pytest.mark.parametrize(
    ("model", "working_folder", "typed", "title"),
    [
        ("home/jdoe/merged", "home/jdoe/merged", ".", "merged"),
        ("home/jdoe/merged", ".", "home/jdoe/merged", "merged"),
        ("mnt/c/Users/jdoe", "mnt/c/Users/jdoe", ".", "model"),
        ("scratch/me/final", "scratch", "me/final", "final"),
        ("acme/final", "acme", "final", "final"),
        ("acme/final", "acme/final", "../final/model.safetensors", "final"),
        ("acme/final", ".", "acme/final/", "acme final"),
        ("acme/tutor", "acme/tutor", "model.safetensors", "model"),
        ("acme/tutor/onnx", "acme/tutor", ".", "tutor onnx"),
    ],
)
def test_a_title_takes_only_typed_folders_below_home(
    tmp_path, monkeypatch, run, model, working_folder, typed, title
):
    write_layout(tmp_path / model / "model.safetensors", {"a": (2,)})
    monkeypatch.setenv("HOME", "/elsewhere/me")
    monkeypatch.chdir(tmp_path / working_folder)
    assert run(typed, "--json").json["title"] == title
