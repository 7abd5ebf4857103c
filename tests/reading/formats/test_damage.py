import builtins
import os
import re
import struct

import pytest

from helpers.builders import PEBBLE, ROOT, codes, entry, raw_gguf, raw_safetensors

F32 = 0
NESTED = struct.pack("<IQ", 9, 1) * 16 + struct.pack("<IQ", 0, 0)

WARNINGS = [
    (
        "truncated",
        "28 bytes missing from the end, starting in b",
        raw_gguf([("a", (8,), F32, 0), ("b", (8,), F32, 32)], data=bytes(36)),
    ),
    ("truncated", "starting in a", raw_safetensors({"a": entry(0, 8)}, bytes(3))),
    ("trailing_bytes", "32 bytes after the last", raw_gguf([("a", (8,), F32, 0)], data=bytes(64))),
    ("trailing_bytes", "1 byte after the last", raw_safetensors({"a": entry(0, 8)}, bytes(9))),
    ("overlap", "b overlaps a", raw_gguf([("a", (16,), F32, 0), ("b", (8,), F32, 32)], data=bytes(64))),
    ("overlap", "b overlaps a", raw_safetensors({"a": entry(0, 8), "b": entry(4, 12)}, bytes(12))),
    ("gap", "b starts 32 bytes after a", raw_gguf([("a", (8,), F32, 0), ("b", (8,), F32, 64)], data=bytes(96))),
    ("gap", "after the header", raw_safetensors({"a": entry(2, 8)}, bytes(8))),
    ("misaligned", "multiple of 32", raw_gguf([("a", (1,), F32, 0), ("b", (1,), F32, 4)], data=bytes(8))),
    ("size_mismatch", "whole Q8_0 blocks", raw_gguf([("a", (16, 2), 8, 0)], data=bytes(34))),
    ("size_mismatch", "size of a", raw_safetensors({"a": entry(0, 8, [3], "F32")}, bytes(8))),
    ("unknown_type", "F3", raw_safetensors({"a": entry(0, 8, dtype="F3")}, bytes(8))),
    ("duplicate_key", "k", raw_gguf(entries=[("k", 8, "x"), ("k", 8, "y")])),
    ("duplicate_key", "k", raw_safetensors('{"__metadata__": {"k": "x", "k": "y"}}')),
    ("duplicate_tensor", "a", raw_gguf([("a", (8,), F32, 0), ("a", (8,), F32, 32)], data=bytes(64))),
    (
        "duplicate_tensor",
        "a",
        raw_safetensors(f'{{"a": {entry(0, 1)}, "a": {entry(1, 2)}}}'.replace("'", '"'), bytes(2)),
    ),
    ("metadata_not_string", "steps", raw_safetensors({"__metadata__": {"steps": 7, "more": {"a": [1]}}})),
    ("bad_alignment", "general.alignment", raw_gguf(entries=[("general.alignment", 4, bytes(4))])),
]
SOUND = {
    "no tensors or keys": raw_gguf(),
    "no padding after the header": raw_gguf()[:24],
    "empty array": raw_gguf(entries=[("k", 9, struct.pack("<IQ", 8, 0))]),
    "token that is not UTF-8": raw_gguf(
        entries=[("tokenizer.ggml.tokens", 9, struct.pack("<IQQ", 8, 1, 1) + b"\xff")]
    ),
    "five dimensions": raw_gguf([("a", (2, 1, 2, 1, 2), F32, 0)], data=bytes(32)),
    "no last padding": raw_gguf([("a", (1,), F32, 0)], data=bytes(4)),
    "zero-size GGUF tensor": raw_gguf([("a", (0, 4), F32, 0), ("b", (8,), F32, 0)], data=bytes(32)),
    "zero-size tensor": raw_safetensors({"a": entry(0, 0, [0, 3])}),
    "null metadata": raw_safetensors({"__metadata__": None}),
    "empty header": raw_safetensors(" {}  "),
}
REFUSALS = [
    ("Git LFS pointer.*hf://", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
    ("Xet pointer", b"# xet version 0\nfilesize = 9\n"),
    ("web page", b"\xef\xbb\xbf\n<!DOCTYPE html><html></html>"),
    ("JSON error page", b'{"error": "Invalid username or password."}'),
    ("JSON file", b'{"model_type": "llama"}'),
    ("empty", b""),
    ("all zeros", bytes(5000)),
    ("ends inside its header", PEBBLE.read_bytes()[:1000]),
    ("ends inside its header", raw_safetensors({"a": entry(0, 8)})[:20]),
    ("turns to zeros", PEBBLE.read_bytes()[:4500] + bytes(9000)),
    ("zip archive", b"PK\x03\x04" + bytes(40)),
    ("pickle", b"\x80\x02\x8a\x0a" + bytes(40)),
    ("ONNX", b"\x08\x07\x12\x07pytorch" + bytes(40)),
    ("llamafile.*unzip", b"MZqFpD='\n" + bytes(40)),
    ("tar archive", b"model.pt".ljust(257, b"\0") + b"ustar"),
    ("legacy GGML", b"tjgg\x03" + bytes(40)),
    ("macOS", b"\x00\x05\x16\x07\x00\x02" + bytes(40)),
    ("version 4 is newer", raw_gguf(version=4)),
    ("neither", b"Once upon a time there was a model."),
    ("not valid JSON", raw_safetensors('{"a": nope}')),
    ("a lacks a valid", raw_safetensors({"a": {"dtype": "F32", "shape": [-1], "data_offsets": [0, 0]}})),
    ("unknown value type 13", raw_gguf(entries=[("k", 13, b"")])),
    ("limit of 100,000,000", struct.pack("<Q", 100_000_001) + b'{"a":'),
    ("limit of 1,000,000", b"GGUF" + struct.pack("<IQQ", 3, 1_000_001, 0)),
    ("limit of 100,000", b"GGUF" + struct.pack("<IQQ", 3, 0, 100_001)),
    ("limit of 10,000", raw_gguf(entries=[("split.count", 4, struct.pack("<I", 10_001))])),
    ("dimensions.*limit of 16", raw_gguf([("a", (1,) * 17, F32, 0)])),
    ("dimensions.*limit of 16", raw_safetensors({"a": entry(0, 1, [1] * 17)})),
    ("nested arrays.*limit of 16", raw_gguf(entries=[("k", 9, NESTED)])),
    ("ends inside its header", raw_gguf(entries=[("k", 9, struct.pack("<IQ", 8, 2**60))])),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize(("code", "words", "content"), WARNINGS, ids=[case[0] for case in WARNINGS])
def test_a_readable_header_gets_a_report_and_one_warning(path, run, code, words, content):
    path.write_bytes(content)
    result = run(path, "--json")
    assert (result.status, codes(result.json["warnings"])) == (0, [code])
    assert words in result.err
    assert f"(`{code}`)" in run(path).out
    assert run(path, "--strict").status == 1


def test_duplicates_are_all_kept(path, run):
    path.write_bytes(raw_gguf(entries=[("k", 8, "x"), ("k", 8, "y")]))
    metadata = run(path, "--json").json["metadata"]
    assert (metadata["k"]["value"], metadata["k (duplicate 1)"]["value"]) == ("x", "y")


@pytest.mark.parametrize("content", SOUND.values(), ids=SOUND)
@pytest.mark.parametrize("output", ["--markdown", "--html", "--json", "--text"])
def test_odd_but_sound_files_pass_strict(path, run, content, output):
    path.write_bytes(content)
    result = run(path, "--strict", output)
    assert (result.status, result.err) == (0, "")


@pytest.mark.parametrize(("cause", "content"), REFUSALS, ids=[case[0] for case in REFUSALS])
def test_an_unreadable_file_gets_one_line(path, run, cause, content):
    path.write_bytes(content)
    result = run(path)
    assert (result.status, result.out) == (2, "")
    assert re.fullmatch(f"tensordoc: {re.escape(str(path))}: .*{cause}.*\n", result.err)


def test_a_length_that_fits_the_file_but_not_the_limit(path, run):
    with open(path, "wb") as file:
        file.write(raw_gguf(entries=[("k", 8, struct.pack("<Q", 2**30))]))
        file.truncate(2**31)
    assert "limit of 536,870,912" in run(path).err


def test_too_many_tensors_are_refused_before_the_header_is_parsed(path, run):
    path.write_bytes(raw_safetensors("{" + '"data_offsets" ' * 1_000_001))
    assert "tensors, past the limit of 1,000,000" in run(path).err


def test_paths_that_hold_no_model(tmp_path, run):
    (tmp_path / "tf_model.h5").write_bytes(b"\x89HDF")
    os.mkfifo(tmp_path / "pipe")
    causes = {
        tmp_path / "absent": "no such file",
        tmp_path: "only tf_model.h5",
        tmp_path / "pipe": "pipe",
        "-": "pipe",
    }
    for given, cause in causes.items():
        result = run(given)
        assert (result.status, result.err.count("\n"), cause in result.err) == (2, 1, True)


def test_no_permission(run, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(13, "Permission denied")

    # Root may read anything, so a file's mode cannot show this.
    monkeypatch.setattr(builtins, "open", refuse)
    assert "permission denied" in run(PEBBLE).err


def test_one_bad_file_does_not_stop_the_others(path, run):
    path.write_bytes(b"")
    result = run(path, PEBBLE)
    assert (result.status, result.out.startswith("# Pebble")) == (2, True)


def test_every_finding_is_in_the_manual():
    source = "".join(file.read_text("utf-8") for file in (ROOT / "tensordoc").rglob("*.py"))
    manual = (ROOT / "docs/warnings.md").read_text("utf-8")
    found = set(re.findall(r'(?:Finding|note)\(\s*"(\w+)"', source)) | {code for code, _, _ in WARNINGS}
    assert [code for code in sorted(found) if f"`{code}`" not in manual] == []


@pytest.mark.parametrize(("length", "status"), [(4096, 0), (4097, 2)])
def test_a_name_has_a_limit(tmp_path, run, length, status):
    name = "w" * length
    for content in (raw_safetensors({name: entry(0, 4)}, bytes(4)), raw_gguf([(name, (1,), 0, 0)], data=bytes(4))):
        (tmp_path / "m").write_bytes(content)
        result = run(tmp_path / "m")
        assert (result.status, "name, past the limit of 4,096" in result.err) == (status, bool(status))
