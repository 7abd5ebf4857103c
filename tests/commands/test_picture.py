"""--diagram FILE.svg"""

import shutil
from pathlib import Path

import pytest

import tensordoc

from helpers.builders import LOHA, PEBBLE
from helpers.zoo import ZOO


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PEBBLE, "m.gguf")
    Path("docs").mkdir()


def text_of(path):
    return Path(path).read_text(encoding="utf-8")


def test_a_report_shows_the_picture_in_place_of_the_text(run, tmp_path):
    assert run("m.gguf", "-o", "docs/MODEL.md", "--diagram", tmp_path / "a (1).svg").status == 0
    assert "](../a%20%281%29.svg)\n\n" in text_of("docs/MODEL.md")
    assert "⊕" not in text_of("docs/MODEL.md")
    assert text_of("a (1).svg") == tensordoc.describe("m.gguf").to_svg()


def test_of_several_models_the_first_with_a_diagram_gets_the_picture(run, tmp_path):
    markdown = run(LOHA, "m.gguf", ZOO["bert"].write(tmp_path / "docs"), "--diagram", "d.svg").out
    assert markdown.count("](d.svg)") == 1
    assert "Pooler" in markdown.partition("```text")[2]


def test_a_card_is_stale_when_its_picture_is(run):
    command = ("card", "m.gguf", "--readme", "README.md", "--diagram", "docs/d.svg")
    assert run(*command, "--summary", "job.md").status == 0
    assert "](docs/d.svg)" in text_of("README.md")
    assert "⊕" in text_of("job.md")
    picture = Path("docs/d.svg")
    picture.write_bytes(picture.read_bytes().replace(b"\n", b"\r\n"))
    assert run(*command, "--check").status == 0
    for spoil in (lambda: picture.write_text(picture.read_text() + " "), picture.unlink):
        spoil()
        result = run(*command, "--check")
        assert (result.status, "docs/d.svg is stale" in result.err) == (1, True)
    assert not picture.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["m.gguf", "--diagram", "d.png"], "Name a .svg file"),
        (["m.gguf", "--diagram", ""], "Name a .svg file"),
        (["m.gguf", "--diagram", "nowhere/d.svg"], "a folder that exists"),
        (["m.gguf", "--diagram", "d.svg", "--html"], "goes with Markdown"),
        (["m.gguf", "--diagram", "d.svg", "--markdown", "-o", "d.svg"], "another name"),
        (["m.gguf", "--diagram", "d.svg", "-o", "nowhere/m.md"], "cannot write it"),
        (["m.gguf", "--diagram", "link.svg"], "never overwritten"),
        (["card", "m.gguf", "--readme", "README.md", "--diagram", "link.svg"], "never overwritten"),
        (["card", LOHA, "--readme", "README.md", "--diagram", "d.svg"], "Leave out --diagram"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(run, arguments, cause):
    Path("link.svg").symlink_to("m.gguf")
    result = run(*arguments)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
    assert sorted(path.name for path in Path().iterdir()) == ["docs", "link.svg", "m.gguf"]
