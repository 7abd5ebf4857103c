import re

import gguf
import pytest

from helpers.builders import EXAMPLES, LOHA, PEBBLE, noise, ones, raw_gguf, write_gguf

TENSORS = {
    "output.weight": (noise(4, 32), "Q8_0"),
    "output_norm.weight": ones(32),
    "blk.0.attn_output.weight": (noise(4, 32), "Q4_0"),
    "blk.0.attn_q.weight": ones(4, 32),
}


def test_each_matrix_has_a_line_and_nothing_else_does(tmp_path, run):
    result = run(write_gguf(tmp_path / "m.gguf", TENSORS), "--recipe")
    assert result.status == 0
    assert result.out.splitlines() == [
        r"^output\.weight$=Q8_0",
        r"^blk\.0\.attn_output\.weight$=Q4_0",
        r"^blk\.0\.attn_q\.weight$=F32",
    ]


@pytest.mark.parametrize("name", ["Enc.W", "a b=c", "a(b|.*\n", "層.weight"])
def test_a_pattern_survives_lower_case_and_matches_its_name(tmp_path, run, name):
    [line] = run(write_gguf(tmp_path / "m.gguf", {name: ones(2, 2)}), "--recipe").out.split()
    pattern, _ = line.split("=")
    assert re.search(pattern.lower().encode(), name.encode())


@pytest.mark.parametrize(
    ("file_type", "more", "ending"),
    [
        (15, {}, "ORIGINAL.gguf REBUILT.gguf Q4_K_M"),
        (1, {}, "--override-kv general.file_type=int:1 ORIGINAL.gguf REBUILT.gguf Q8_0"),
        (2, {"quantize.imatrix.file": "my im.dat"}, "--imatrix 'my im.dat' ORIGINAL.gguf REBUILT.gguf Q4_0"),
    ],
)
def test_the_command_that_goes_with_it(tmp_path, monkeypatch, run, file_type, more, ending):
    monkeypatch.chdir(tmp_path)
    write_gguf("m.gguf", TENSORS, {"general.file_type": (file_type, gguf.GGUFValueType.UINT32), **more})
    result = run("m.gguf", "--recipe", "-o", "r.txt")
    assert f"llama-quantize --tensor-type-file r.txt {ending}\n" in result.err
    assert (tmp_path / "r.txt").read_text() == run("m.gguf", "--recipe").out


def test_a_selection_is_not_said_to_rebuild_the_file(run):
    result = run(PEBBLE, "--recipe", "--match", "token_embd")
    assert (len(result.out.splitlines()), result.err) == (1, "")


def test_what_has_no_whole_recipe_is_refused(tmp_path, run):
    (tmp_path / "fork.gguf").write_bytes(raw_gguf([("w", (256, 1), 139, 0)], data=bytes(144)))
    write_gguf(tmp_path / "m.gguf", TENSORS, split_max_tensors=2)
    (tmp_path / "m-00002-of-00002.gguf").unlink()
    causes = {
        LOHA: "not a GGUF file",
        tmp_path / "fork.gguf": "does not know IQ4_K",
        tmp_path / "m-00001-of-00002.gguf": "a shard is missing",
        EXAMPLES: "models",
    }
    for source, cause in causes.items():
        result = run(source, "--recipe")
        assert (result.status, result.out, cause in result.err) == (2, "", True)
