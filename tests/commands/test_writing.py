import os
import pickle
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from helpers.builders import PEBBLE, command
from helpers.onnx_files import external, write_onnx
from helpers.stores import write_cached, write_ollama

WRITERS = [(PEBBLE, "-o"), ("diff", PEBBLE, PEBBLE, "-o"), ("card", PEBBLE, "--readme")]
PRECIOUS = {
    "model.pt": b"PK\x03\x04\x00\x00",
    "EPOCH.CKPT": b"",
    "text.pkl": pickle.dumps([1], 0),
    "checkpoint-9": pickle.dumps([1.0]),
    "weights.md": b"\x08\x07\x12\x07pytorch",
    "variables.data-00000-of-00001": b"\xff\xfe" + bytes(40),
    "pointer": b"version https://git-lfs.github.com/spec/v1\n",
    **dict.fromkeys(["tokenizer.json", "generation_config.json", "special_tokens_map.json", "vocab.json"], b"{}"),
    **dict.fromkeys(["pytorch_model.bin.index.json", "model_index.json", "params.json", "Config.JSON"], b"{}"),
    **dict.fromkeys(["merges.txt", "vocab.txt", "chat_template.jinja", "spiece.model", "Modelfile"], b"text"),
    "modeling_pebble.py": b"import torch",
    "never_heard_of.json": b'{\n "eps": 1}',
}


@pytest.mark.parametrize("name", PRECIOUS)
def test_nothing_of_a_model_is_replaced(tmp_path, run, name):
    shutil.copy(PEBBLE, tmp_path)
    (tmp_path / name).write_bytes(PRECIOUS[name])
    (tmp_path / "link.md").symlink_to(name)
    for writer in WRITERS:
        for spelling in (name, f"{name}/", f"absent/../{name}", "link.md"):
            result = run(*writer, f"{tmp_path}/{spelling}")
            assert (result.status, "never overwritten" in result.err) == (2, True)
    assert (tmp_path / name).read_bytes() == PRECIOUS[name]


@pytest.mark.parametrize("name", ["report.json", "diff_config.json", "tokenizer.md", "index.html", "model.txt"])
def test_an_earlier_report_is_replaced(tmp_path, run, name):
    model = shutil.copy(PEBBLE, tmp_path)
    assert [run(model, "-o", tmp_path / name, "--title", title).status for title in ("One", "Two")] == [0, 0]
    assert "Two" in (tmp_path / name).read_text("utf-8")


def test_a_report_that_powershell_saved_is_replaced(tmp_path, run):
    (tmp_path / "a.md").write_text("# Old\r\n", "utf-16")
    assert run(PEBBLE, "-o", tmp_path / "a.md").status == 0


@pytest.mark.parametrize("writer", WRITERS)
def test_a_read_only_file_is_kept(tmp_path, run, writer):
    kept = tmp_path / "kept.md"
    kept.write_text("mine")
    kept.chmod(0o444)
    result = run(*writer, kept)
    assert (result.status, "read-only" in result.err, kept.read_text()) == (2, True, "mine")
    assert run("card", PEBBLE, "--readme", kept, "--check").status == 1


def test_a_card_is_read_from_where_it_is_written(tmp_path, run):
    (tmp_path / "README.md").write_text("mine")
    assert run("card", PEBBLE, "--readme", f"{tmp_path}/absent/../README.md").status == 0
    assert (tmp_path / "README.md").read_text().startswith("mine")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/stderr", "/dev/fd/{}", "link"])
def test_an_open_log_is_added_to(tmp_path, name):
    (tmp_path / "log").write_text("earlier\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    with open(tmp_path / "log", "ab") as log:
        streams = {"stdout": log, "stderr": log, "pass_fds": [log.fileno()], "cwd": tmp_path}
        subprocess.run(command(PEBBLE, "-o", name.format(log.fileno())), check=True, **streams)
        assert (
            subprocess.run(command("card", PEBBLE, "--readme", name.format(log.fileno())), **streams).returncode
            == 2
        )
    assert (tmp_path / "log").read_text("utf-8").startswith("earlier\n# Pebble")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_a_card_keeps_its_owner(tmp_path, run, monkeypatch, may_give_away):
    def refuse(*arguments):
        raise PermissionError

    readme = tmp_path / "README.md"
    readme.write_text(f"<!-- tensordoc:start -->\n{'long ' * 9000}\n<!-- tensordoc:end -->\nmine")
    os.chown(readme, 1234, 5678)
    if not may_give_away:
        monkeypatch.setattr(os, "chown", refuse)
    assert run("card", PEBBLE, "--readme", readme).status == 0
    assert (readme.stat().st_uid, readme.stat().st_gid, os.listdir(tmp_path)) == (1234, 5678, ["README.md"])
    assert readme.read_text().endswith("\n\n<!-- tensordoc:end -->\nmine")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_draft(tmp_path, ending):
    (tmp_path / "a.md").write_text("old")
    script = (
        f"import os, signal; signal.signal({ending:d}, signal.SIG_DFL); "
        f"os.fsync = lambda _: signal.raise_signal({ending:d}); from tensordoc.commands.main import run; run()"
    )
    assert subprocess.run([sys.executable, "-c", script, PEBBLE, "-o", tmp_path / "a.md"]).returncode == -ending
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.md": "old"}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
@pytest.mark.parametrize("arguments", [[], ["-o", "/dev/full"], ["-o", "/dev/stdout"]])
def test_a_full_disk_is_called_one(arguments):
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command(PEBBLE, *arguments), stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "disk is full" in done.stderr, done.stderr.count("\n")) == (2, True, 1)


def test_a_card_with_pasted_terminal_output_is_still_text(tmp_path, run):
    (tmp_path / "README.md").write_text("# My model\n\nEpoch 1/2\b\b\b2/2\n")
    assert run("card", PEBBLE, "--readme", tmp_path / "README.md").status == 0


def assert_kept(run, source, path):
    before = path.read_bytes()
    writers = [(source, "-o"), ("diff", PEBBLE, source, "-o"), (PEBBLE, "--base", source, "-o")]
    for writer in [*writers, ("card", source, "--readme"), ("card", source, "--summary")]:
        result = run(*writer, path)
        assert (result.status, "never overwritten" in result.err, path.read_bytes()) == (2, True, before)


def test_nothing_in_a_store_is_replaced(tmp_path, run, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    write_ollama(tmp_path / "ollama", "library/m/latest", model=PEBBLE.read_bytes(), template=b"{{ .Prompt }}")
    cached = write_cached(tmp_path / "hub", "org/m", {"README.md": b"Theirs"})
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == 6
    for path in files:
        assert_kept(run, "ollama://m", path)
        assert run(PEBBLE, "-o", path).status == run("list", tmp_path, "-o", path).status == 2


def test_a_manifest_that_is_kept_elsewhere_is_not_replaced(tmp_path, run, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    manifest = write_ollama(tmp_path / "ollama", "library/m/latest", model=PEBBLE.read_bytes())
    manifest.symlink_to(manifest.rename(tmp_path / "moved"))
    assert_kept(run, "ollama://m", tmp_path / "moved")


@pytest.mark.parametrize("name", ["fc.weight", "data/w.md"])
def test_external_data_is_not_replaced(tmp_path, run, name):
    model = write_onnx(tmp_path / "model.onnx", tensors={"w": external("w", [2], name)})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("all text")
    for source in (model, tmp_path, PEBBLE):
        assert_kept(run, source, tmp_path / name)
    assert run("list", tmp_path, "-o", tmp_path / name).status == 2
    assert [run(model, "-o", tmp_path / "report.md").status for _ in range(2)] == [0, 0]


def test_what_a_model_s_file_links_to_is_not_replaced(tmp_path, run):
    (tmp_path / "model").mkdir()
    (tmp_path / "shared.txt").write_text("{{ messages }}")
    (tmp_path / "model/chat_template.jinja").symlink_to("../shared.txt")
    assert_kept(run, shutil.copy(PEBBLE, tmp_path / "model"), tmp_path / "shared.txt")


def test_a_template_of_the_user_s_is_not_replaced(tmp_path, run):
    (tmp_path / "markdown").mkdir()
    (tmp_path / "markdown/document.md").write_text("Mine")
    assert "never overwritten" in run(PEBBLE, "--templates", tmp_path, "-o", tmp_path / "markdown/document.md").err
    assert [run(PEBBLE, "--templates", tmp_path, "-o", tmp_path / "out.md").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["x.pdf", "x.PNG", "x.docx", "x.tsv", "x.yaml", "x.md.gz", "x.gguf"])
def test_a_format_that_is_not_written_is_refused(tmp_path, run, name):
    for writer in [*WRITERS, ("list", tmp_path, "-o")]:
        result = run(*writer, tmp_path / name)
        assert (result.status, "Markdown" in result.err, os.listdir(tmp_path)) == (2, True, [])
    assert run(PEBBLE, "--markdown", "-o", tmp_path / name).status == 0


@pytest.mark.parametrize("name", ["REPORT", "llama-3.1", "x.Q4_K_M", "x.markdown", "x.log"])
def test_any_other_name_gets_markdown(tmp_path, run, name):
    assert run(PEBBLE, "-o", tmp_path / name).status == 0
    assert (tmp_path / name).read_text("utf-8").startswith("# Pebble")


CARDS = [
    "---\nlicense: mit\n---\n# Mine\n",
    "\ufeff---\r\nlicense: mit\r\n---\r\n",
    "# Mine\n\n<!-- tensordoc:start -->\n<!-- tensordoc:end -->\n",
    "My words <!-- TENSORDOC:START --> go on.\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize(
    "arguments", [(PEBBLE,), (PEBBLE, "--json"), ("diff", PEBBLE, PEBBLE), ("list", PEBBLE.parent)]
)
def test_a_report_does_not_replace_a_model_card(tmp_path, run, arguments, card, encoding):
    (readme := tmp_path / "README.md").write_bytes(stored := card.encode(encoding))
    result = run(*arguments, "-o", readme)
    assert (result.status, readme.read_bytes(), "card --readme" in result.err) == (2, stored, True)


def test_a_report_that_has_front_matter_replaces_one_that_has_it(tmp_path, run):
    (tmp_path / "markdown").mkdir()
    (tmp_path / "markdown/document.md").write_text("---\ntitle: {{ title }}\n---\n")
    (page := tmp_path / "page.md").write_text(CARDS[0])
    assert run(PEBBLE, "--templates", tmp_path, "-o", page).status == 0
    assert "Mine" not in page.read_text()


@pytest.mark.parametrize("name", ["a.md", "a.html", "a.json", "a.svg"])
def test_a_report_replaces_an_earlier_one(tmp_path, run, name):
    model = shutil.copy(PEBBLE, tmp_path)
    assert run(model, "-o", tmp_path / name, "--title", "<!-- tensordoc:start -->").status == 0
    assert run(model, "-o", tmp_path / name, "--title", "Second").status == 0
    assert "Second" in (tmp_path / name).read_text()


@pytest.mark.parametrize("arguments", [("diff", PEBBLE, PEBBLE), ("list", PEBBLE.parent)])
def test_our_other_json_is_replaced_beside_weights(tmp_path, run, arguments):
    shutil.copy(PEBBLE, tmp_path)
    assert [run(*arguments, "-o", tmp_path / "out.json").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("labels.json", text) for text in ('["cat", "dog"]', "[]", "{}", "42", '{"schema": 1, "labels": []}')),
        ("labels.jsonl", '// mine\n"cat"\n'),
        ("labels", "[[0.5, 1]]"),
    ],
)
def test_no_other_json_is_replaced_beside_weights(tmp_path, run, name, text):
    model = shutil.copy(PEBBLE, tmp_path)
    (tmp_path / name).write_text(text)
    assert (run(model, "--json", "-o", tmp_path / name).status, (tmp_path / name).read_text()) == (2, text)


@pytest.mark.parametrize("arguments", [(PEBBLE, "--diagram"), (PEBBLE, "-o"), ("card", PEBBLE, "--diagram")])
def test_no_other_picture_is_replaced(tmp_path, run, arguments):
    (logo := tmp_path / "logo.svg").write_text(mine := '<svg xmlns="http://www.w3.org/2000/svg"/>')
    result = run(*arguments, logo)
    assert (result.status, result.out, logo.read_text(), "did not draw" in result.err) == (2, "", mine, True)


def test_a_picture_from_the_users_template_is_ours(tmp_path, run):
    (tmp_path / "svg").mkdir()
    (tmp_path / "svg/document.svg").write_text('<?xml version="1.0"?><svg>{{ report.title }}</svg>')
    for title in ("First", "Second"):
        assert run(PEBBLE, "--templates", tmp_path, "--title", title, "-o", tmp_path / "a.svg").status == 0
    assert ElementTree.parse(tmp_path / "a.svg").getroot().text == "Second"


def test_a_name_in_ollamas_newer_layout_is_not_replaced(tmp_path, run):
    (tmp_path / "blobs").mkdir()
    (name := tmp_path / "manifests-v2/ollama.com/library/pebble/latest").parent.mkdir(parents=True)
    name.write_text("{}")
    assert (run(PEBBLE, "-o", name).status, name.read_text()) == (2, "{}")
