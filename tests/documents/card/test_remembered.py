import json
import re
import shutil
from pathlib import Path

import pytest

from tensordoc.documents.card.markers import END, START

from helpers.builders import PEBBLE

README = Path("repo/README.md")
UPDATE, CHECK = ("card", "repo", "--readme", README), ("card", "repo", "--readme", README, "--check")
OPTIONS = ("--repo", "jo/pebble", "--prompt-format", "--context", 512, "--cache-type", "bf16")
FILES = ("--columns", "repo/data/ppl.csv", "--diagram", "repo/diagram.svg", "--link-base", "https://a.example/-->")
pytestmark = pytest.mark.usefixtures("sandbox_in_this_process")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("repo/data").mkdir(parents=True)
    shutil.copy(PEBBLE, "repo")
    for path in ("repo/data/ppl.csv", "outside.csv", "repo/secrets.env"):
        Path(path).write_text("File,Perplexity\nQ4_0,17.9\n")
    README.write_text("# Mine\n")


def kept():
    return json.loads(re.search(r"<!-- tensordoc:options (.*?) -->", README.read_text())[1])


def test_a_plain_run_makes_the_same_card_from_any_folder(run, monkeypatch):
    assert run(*UPDATE, *OPTIONS, *FILES).status == 0
    made = README.read_bytes()
    assert all(text in made.decode() for text in ("hf download jo/pebble", "17.9", "-c 512", "(diagram.svg)"))
    assert (kept()["columns"], kept()["link-base"]) == ("data/ppl.csv", "https://a.example/-->")
    Path("repo/diagram.svg").unlink()
    assert [run(*CHECK).status, run(*UPDATE).status, run(*CHECK).status] == [1, 0, 0]
    monkeypatch.chdir("repo")
    assert (run("card", "--check").status, run("card", "--readme", "README.md").status) == (0, 0)
    assert Path("README.md").read_bytes() == made


def test_what_is_typed_wins_and_the_rest_is_kept(run):
    run(*UPDATE, *OPTIONS)
    assert run(*CHECK, "--context", 256).status == 1
    run(*UPDATE, "--context", 256, "--cache-type", "f16")
    assert kept() == {"repo": "jo/pebble", "prompt-format": True, "context": 256}


def test_a_password_in_the_repositorys_address_is_not_kept(run):
    run(*UPDATE, "--repo", "https://jo:hunter2@huggingface.co/jo/pebble")
    assert (kept(), run(*CHECK).status) == ({"repo": "https://huggingface.co/jo/pebble"}, 0)


def test_there_is_no_comment_without_options_or_without_a_card(run):
    run(*UPDATE)
    assert "tensordoc:options" not in README.read_text() + run("card", "repo", *OPTIONS).out


def test_a_card_without_the_comment_passes_as_before_and_then_gains_it(run):
    run(*UPDATE, *OPTIONS)
    made = README.read_text()
    README.write_text(re.sub(r"<!-- tensordoc:options .*\n\n", "", made))
    assert (run(*CHECK, *OPTIONS).status, run(*CHECK).status) == (0, 1)
    run(*UPDATE, *OPTIONS)
    assert README.read_text() == made


def test_a_card_that_windows_saved_still_remembers(run):
    run(*UPDATE, *OPTIONS)
    README.write_bytes(b"\xef\xbb\xbf" + README.read_bytes().replace(b"\n", b"\r\n"))
    assert run(*CHECK).status == 0


def test_a_comment_outside_the_section_is_not_ours(run):
    README.write_text('<!-- tensordoc:options {"repo": "jo/pebble"} -->\n')
    run(*UPDATE)
    assert "hf download" not in README.read_text()


def test_what_a_card_may_not_hold_is_not_written_to_it(run):
    Path("mine").mkdir()
    result = run(*UPDATE, "--columns", "outside.csv", "--no-redact", "--templates", "mine", "--context", 64)
    assert (result.status, kept()) == (0, {"context": 64})
    assert "cannot remember --columns outside.csv" in result.err


@pytest.mark.parametrize(
    ("comment", "cause"),
    [
        *(
            (json.dumps({option: value}), f'"{option}" is not an option')
            for option, value in {"no-redact": True, "templates": ".", "summary": "a.md", "sources": ["/"]}.items()
        ),
        *(
            (json.dumps({"columns": path}), "inside the card's folder")
            for path in ("../outside.csv", "..\\outside.csv", "/outside.csv", "link.csv", "secrets.env", "", "a\0")
        ),
        *(
            (json.dumps({"diagram": path}), "inside the card's folder")
            for path in ("../a.svg", "up/a.svg", "link.svg", "env.svg", "setup.py", "C:a.svg")
        ),
        ('{"diagram": "logo.svg"}', "did not draw"),
        ('{"columns": "gone.csv"}', "gone.csv is not there"),
        ('{"context": true}', "a whole number"),
        ('{"context": -1}', "the context must be"),
        ('{"cache-type": "q3"}', "must be one of"),
        ('{"repo": "$(id)"}', "OWNER/NAME"),
        ('{"link-base": "\\ud800"}', "text in quotes"),
        ("--no-redact", "not JSON"),
        ("[]", "not JSON"),
    ],
)
def test_a_comment_that_asks_for_anything_else_changes_nothing(run, tmp_path, comment, cause):
    links = {"link.csv": "../outside.csv", "link.svg": "../a.svg", "env.svg": "secrets.env", "up": ".."}
    for name, target in links.items():
        Path("repo", name).symlink_to(target)
    Path("repo/logo.svg").write_text("<svg/>")
    README.write_text(f"{START}\n\n<!-- tensordoc:options {comment} -->\n\n{END}\n")

    def files():
        return {
            path: path.read_bytes() for path in [*tmp_path.glob("*"), *README.parent.glob("*")] if path.is_file()
        }

    before, result = files(), run(*UPDATE)
    assert (result.status, result.err.count("\n"), files()) == (2, 1, before)
    assert cause in result.err
    assert f"{README}: in its tensordoc:options comment" in result.err


@pytest.mark.parametrize("target", ["../outside.md", "secrets.env", ".git/notes.md", "../absent.md"])
@pytest.mark.parametrize("command", [UPDATE, CHECK])
def test_a_readme_that_leads_elsewhere_is_refused(run, command, target):
    Path("repo/.git").mkdir()
    files = [Path(name) for name in ("outside.md", "repo/secrets.env", "repo/.git/notes.md")]
    for file in files:
        file.write_text("hunter2\n")
    README.unlink()
    README.symlink_to(target)
    result = run(*command)
    assert (result.status, "it is a link" in result.err, "hunter2" in result.out) == (2, True, False)
    assert ({file.read_text() for file in files}, Path("absent.md").exists()) == ({"hunter2\n"}, False)


def test_a_readme_may_lead_to_a_card_in_its_folder(run):
    README.rename("repo/data/card.md")
    README.symlink_to("data/card.md")
    assert (run(*UPDATE).status, START in Path("repo/data/card.md").read_text()) == (0, True)


@pytest.mark.parametrize(
    "options", [{"diagram": ".git/x.svg"}, {"diagram": "open/x.svg"}, {"columns": ".git/a.csv"}]
)
def test_a_card_names_nothing_in_a_hidden_folder(run, options):
    Path("repo/.git").mkdir()
    Path("repo/open").symlink_to(".git")
    shutil.copy("outside.csv", "repo/.git/a.csv")
    README.write_text(f"{START}\n<!-- tensordoc:options {json.dumps(options)} -->\n{END}\n")
    result = run(*UPDATE)
    assert (result.status, "hidden folder" in result.err, Path("repo/.git/x.svg").exists()) == (2, True, False)


def test_no_token_of_a_link_base_reaches_the_card(run):
    assert run(*UPDATE, "--link-base", "https://jdoe:p@ss@example.org/m").status == 0
    assert (kept()["link-base"], "jdoe" in README.read_text()) == ("https://example.org/m", False)
    for address in ("https://example.org/hf_" + "Ab" * 17, "https://example.org/m?sig=AbAb12"):
        result = run(*UPDATE, "--link-base", address)
        assert (result.status, "AbAb" in result.err + README.read_text()) == (2, False)
