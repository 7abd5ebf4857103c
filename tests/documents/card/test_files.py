"""The opening, the choice of a file, and the tables of files and of types."""

import math
import struct

import pytest

from tensordoc import wording
from tensordoc.analysis.identity import naming

from helpers.builders import EXAMPLES, PEBBLE, raw_gguf, table_rows, write_layout

IMATRIX = {"quantize.imatrix.dataset": "/home/jo/wiki.txt", "quantize.imatrix.chunks_count": 12}
GIB = 2**30


def labels(card):
    return [row[1] for row in table_rows(card) if ".gguf" in row[0]]


def titles(card):
    return sorted(line[3:] for line in card.splitlines() if line.startswith("## "))


def write_large(path, type_id, bytes_per_32, rows):
    """A llama of one matrix, whose weights are a hole."""
    numbers = {"block_count": 1, "context_length": 131072, "embedding_length": 4096, "attention.head_count": 32}
    entries = [(f"llama.{key}", 4, struct.pack("<I", value)) for key, value in numbers.items()]
    tensors = [("blk.0.attn_k.weight", (4096, rows), type_id, 0)]
    with open(path, "wb") as file:
        header = raw_gguf(tensors, [("general.architecture", 8, "llama"), *entries])
        file.truncate(file.write(header) + 4096 * rows // 32 * bytes_per_32)


def test_the_parts_come_in_a_readers_order(run):
    card = run("card", PEBBLE, EXAMPLES / "pebble-Q8_0.gguf", "--prompt-format").out
    headings = [line[4:] for line in card.splitlines() if line.startswith("### ")]
    assert headings == ["Files", "How to run it", "Prompt format", "Architecture", "Types by layer"]
    assert card.index("This model") < card.index("**Licence:** mit") < card.index("### Files")
    assert "Take Q8_0, the largest, since every file fits in 1 GiB of memory." in card
    assert "-m pebble-Q8_0.gguf" in card and "-m pebble-Q4_0.gguf" not in card
    assert ("<|user|>" in card, "Token embedding" in card, "| Size " in card) == (True, True, False)
    assert "Prompt format" not in run("card", PEBBLE).out


@pytest.mark.parametrize(
    ("metadata", "line"),
    [
        ({"general.source.huggingface.repository": "a/b"}, "**Original model:** [a/b](https://huggingface.co/a/b)"),
        (
            {"general.base_model.0.name": "B", "general.base_model.0.repo_url": "https://x.org/a(b)"},
            "**Base model:** [B](https://x.org/a%28b%29)",
        ),
        ({"general.base_model.0.name": "B", "general.base_model.0.repo_url": "file:///b"}, "**Base model:** B\n"),
        (
            {"general.license": "other", "general.license.name": "own", "general.license.link": "https://x.org/l"},
            "**Licence:** [own](https://x.org/l)",
        ),
    ],
)
def test_origins_are_linked(quant, run, metadata, line):
    assert line in run("card", quant("m-Q4_0.gguf", metadata=metadata)).out


@pytest.mark.parametrize(("context", "sizes"), [(2048, [4, 6, 12]), (131072, [6, 8, 12])])
def test_each_size_of_memory_gets_the_largest_file_that_fits(tmp_path, run, context, sizes):
    for label, type_id, block_bytes in (("Q4_0", 2, 18), ("Q8_0", 8, 34), ("F16", 1, 64)):
        write_large(tmp_path / f"m-{label}.gguf", type_id, block_bytes, math.floor(4.5 * GIB / 4096))
    rows = table_rows(run("card", tmp_path, "--context", context).out)
    assert f"{context:,} tokens" in rows[0][1]
    assert [row[:2] for row in rows[1:4]] == [
        [f"{size} GiB", label] for size, label in zip(sizes, ("Q4_0", "Q8_0", "F16"), strict=True)
    ]


@pytest.mark.parametrize(("rows", "size", "taken"), [(5.5, 6, "Q4_K_M"), (3, 4, "Q8_0")])
def test_a_card_recommends_what_its_commands_use_and_a_budget_takes(tmp_path, run, rows, size, taken):
    for label, type_id, block_bytes in (("Q4_0", 2, 18), ("Q4_K_M", 7, 24), ("Q8_0", 8, 34), ("F16", 1, 64)):
        write_large(tmp_path / f"m-{label}.gguf", type_id, block_bytes, math.floor(rows * GIB / 4096))
    card = run("card", tmp_path, "--context", 2048, "--repo", "jo/m").out
    assert f"Take [{taken}](m-{taken}.gguf) if you have {size} GiB of memory." in card
    assert f"hf download jo/m m-{taken}.gguf" in card
    for memory, label, _ in (row for row in table_rows(card) if len(row) == 3 and row[0].endswith("GiB")):
        assert f"Take m-{label}.gguf," in run(tmp_path, "--text", "--context", 2048, "--budget", memory).out


def test_a_file_needs_what_a_budget_says_that_it_does(run):
    budget = run(PEBBLE, "--budget", "1GB", "--json").json
    rows = table_rows(run("card", PEBBLE, EXAMPLES / "pebble-Q8_0.gguf").out)
    assert budget["memory"]["compute_bytes"] > 0
    assert rows[1][5] == wording.estimate(budget["budget"]["needed_bytes"])


def test_a_damaged_file_is_never_the_choice(quant, tmp_path, run):
    quant("m-Q4_0.gguf")
    cut = quant("m-F16.gguf", "F16")
    cut.write_bytes(cut.read_bytes()[:-64])
    card = run("card", tmp_path).out
    assert "F16" not in card.partition("### Files")[0] and "Take Q4_0, which fits" in card


def test_labels_keep_what_tells_files_apart(quant, tmp_path, run):
    for name in ("m-UD-Q4_K_XL", "m.i1-Q4_0", "m-q4_0", "m-Q4_0-v2", "m-Q4_0-imat"):
        quant(f"{name}.gguf", metadata=IMATRIX if "i" in name else {})
    card = run("card", tmp_path).out
    assert sorted(labels(card)) == ["Q4_0", "Q4_0 (v2)", "Q4_0-imat", "UD-Q4_K_XL", "i1-Q4_0"]
    assert "Q4_0-imat and i1-Q4_0 were made with an importance matrix" in card
    assert "measured on 12 chunks of wiki.txt. The other files record none." in card


def test_a_surprising_size_is_explained(quant, tmp_path, run):
    assert "bits per weight," not in run("card", quant("m-Q4_0.gguf")).out
    card = run("card", quant("m-Q2_K.gguf")).out
    assert "At 4.50 bits per weight, Q2_K is larger than its label suggests" in card
    assert "100% of the weights are in rows of 64, and such quants need rows that are a multiple of 256" in card
    assert (
        "8.50 bits per weight, because its weights are Q8_0 100%" in run("card", quant("m-Q4_1.gguf", "Q8_0")).out
    )


def test_twenty_quants_have_a_row_each(quant, tmp_path, run):
    for number in range(20):
        quant(f"m-Q4_0-v{number}.gguf")
    rows = table_rows(run("card", tmp_path).out.partition("### Types by layer")[2])
    assert (len(rows), rows[1]) == (21, ["Q4_0 (v0)", "Q4_0"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tutor-Q4_0": "", "coder-Q8_0": ""}, ["coder", "tutor"]),
        ({"tutor-Q4_0": "Base", "coder-Q8_0": "Base"}, ["Base (coder)", "Base (tutor)"]),
        ({"model-Q4_0": "Tutor", "model-Q8_0": "Coder"}, ["Coder", "Tutor"]),
        ({"a/m-Q4_0": "M", "b/m-Q4_0": "M", "a/m-Q8_0": "M", "b/m-Q8_0": "M"}, ["M (a)", "M (b)"]),
        ({"tutor": "", "coder": ""}, ["coder", "tutor"]),
        ({"My-Model.Q4_0": "My Model", "big/my_model-bf16-Q8_0": "my-model"}, ["Model details"]),
        ({"ggml-model-Q4_0": "", "m-Q8_0": "M"}, ["Model details"]),
    ],
)
def test_fine_tunes_are_kept_apart(quant, tmp_path, run, files, expected):
    for name, title in files.items():
        quant(f"{name}.gguf", "Q8_0" if "Q8" in name else "Q4_0", {"general.name": title} if title else {})
    assert titles(run("card", tmp_path).out) == expected


def test_fine_tunes_in_safetensors_are_kept_apart(tmp_path, run):
    for folder in ("tutor", "coder"):
        write_layout(tmp_path / folder / "model.safetensors", {"a.weight": (4, 4)})
    assert titles(run("card", tmp_path).out) == ["coder", "tutor"]


def test_the_work_on_names_grows_in_step_with_the_files(quant, tmp_path, run, monkeypatch):
    calls, file_stem = [], naming.file_stem
    monkeypatch.setattr(naming, "file_stem", lambda checkpoint: calls.append(checkpoint) or file_stem(checkpoint))

    def calls_for(count):
        names = [quant(f"{count}/m-Q4_0-v{number}.gguf").name for number in range(count)]
        columns = tmp_path / "columns.csv"
        columns.write_text("File,Note\n" + "".join(f"{name},good\n" for name in names))
        calls.clear()
        assert run("card", tmp_path / str(count), "--columns", columns).out.count("good") == count
        return len(calls)

    assert calls_for(20) <= 4 * calls_for(5)
