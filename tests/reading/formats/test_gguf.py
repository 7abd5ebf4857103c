import json
import struct

import gguf
import numpy as np
import pytest
from gguf.scripts import gguf_dump

import tensordoc

from helpers.builders import PEBBLE, codes, document, ones, raw_gguf, write_gguf

TYPES = gguf.GGUFValueType
VALUES = {
    **{kind.name: (7, kind) for kind in TYPES if "INT" in kind.name},
    "f32": (0.1, TYPES.FLOAT32),
    "f64": (0.1, TYPES.FLOAT64),
    "flag": True,
    "text": "小石",
    "numbers": [1, 2, 3],
    "words": ["a", "", "b" * 300],
    "rows": [[1, 2], [3]],
}


def contains(ours, theirs):
    if isinstance(theirs, dict):
        return all(key in ours and contains(ours[key], value) for key, value in theirs.items())
    return ours == theirs


@pytest.mark.parametrize("flags", [[], ["--json-array"], ["--no-tensors"]])
@pytest.mark.parametrize("endian", gguf.GGUFEndian)
def test_json_is_a_superset_of_gguf_dumps(tmp_path, run, monkeypatch, capsysbinary, endian, flags):
    path = write_gguf(
        tmp_path / "m.gguf", {"a": ones(3, 5), "b": ones(7, dtype=np.float16)}, VALUES, endianess=endian
    )
    monkeypatch.setattr("sys.argv", ["gguf-dump", str(path), "--json", *flags])
    gguf_dump.main()
    theirs, ours = json.loads(capsysbinary.readouterr().out), run(path, "--json", *flags).json
    assert contains(ours, theirs)
    assert list(ours["metadata"]) == list(theirs["metadata"])
    assert list(ours["tensors"]) == list(theirs["tensors"])


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_every_type_agrees_with_the_official_reader(tmp_path, run, alignment):
    tensors = {
        kind.name: (np.zeros((3, 2 * size), np.uint8), kind.name)
        for kind, (_, size) in gguf.GGML_QUANT_SIZES.items()
        if kind.name != "Q8_1"  # The package has its size wrong.
    }
    path = write_gguf(tmp_path / "m.gguf", tensors, {"general.alignment": alignment})
    reader, checkpoint = gguf.GGUFReader(path), tensordoc.read(path)
    assert [(t.name, t.type, t.shape, t.bytes, t.data_offset) for t in checkpoint.tensors] == [
        (t.name, t.tensor_type.name, tuple(t.shape), t.n_bytes, t.data_offset) for t in reader.tensors
    ]
    assert checkpoint.warnings == ()
    assert run(path, "--data-offset").out == f"{reader.data_offset}\n"
    assert run(path, "--data-alignment").out == f"{alignment}\n"


@pytest.mark.parametrize(
    ("type_id", "name", "size", "warnings"),
    [
        (9, "Q8_1", 576, []),
        (42, "Q2_0", 144, []),
        (31, "Q4_0_4_4", 288, ["retired_type"]),
        (144, "IQ4_KS", 280, ["fork_type"]),
        (212, "Q4_K_R4", 288, ["fork_type"]),
        (344, "IQ4_KS_R4", 280, ["fork_type"]),
        (36, "IQ4_NL_4_4 or I2_S", 160, ["reused_type"]),
        (999, "unknown type 999", 96, ["unknown_type"]),
    ],
)
def test_types_that_the_official_reader_lacks(tmp_path, type_id, name, size, warnings):
    (tmp_path / "m").write_bytes(raw_gguf([("w", (256, 2), type_id, 0)], data=bytes(size)))
    report = document(tmp_path / "m")
    assert (report["tensors"]["w"]["type"], report["tensors"]["w"]["bytes"]) == (name, size)
    assert codes(report["warnings"]) == warnings


def test_a_known_id_with_another_block_size_is_a_reused_id(tmp_path):
    tensors = [("a", (256, 8), 41, 0), ("b", (256, 16), 41, 640), ("c", (8,), 0, 1920)]
    (tmp_path / "m").write_bytes(raw_gguf(tensors, data=bytes(1952)))
    report = document(tmp_path / "m")
    assert codes(report["warnings"]) == ["reused_type"]
    assert report["totals"]["bytes"] == 1952


@pytest.mark.parametrize(("version", "warnings"), [(1, ["gguf_v1"]), (2, []), (3, [])])
def test_versions(tmp_path, version, warnings):
    (tmp_path / "m").write_bytes(raw_gguf([("w", (4, 2), 0, 0)], [("general.name", 8, "Old")], bytes(32), version))
    report = document(tmp_path / "m")
    assert (report["title"], report["tensors"]["w"]["shape"], codes(report["warnings"])) == (
        "Old",
        [4, 2],
        warnings,
    )


@pytest.mark.parametrize("endian", gguf.GGUFEndian)
def test_a_long_vocabulary_is_walked_and_any_token_can_be_found(tmp_path, run, endian):
    tokens = [f"{n}" + "x" * (n * 7 % 40 if n % 997 else 70_000) for n in range(20_000)]
    ids = {"bos": 3, "eos": 19_999, "eot": 16, "padding": 5000, "unknown": 20_000}
    metadata = {"tokenizer.ggml.tokens": tokens, **{f"tokenizer.ggml.{k}_token_id": n for k, n in ids.items()}}
    path = write_gguf(tmp_path / "m.gguf", {"w": ones(2)}, metadata, endianess=endian)
    report = run(path, "--json").json
    assert "value" not in report["metadata"]["tokenizer.ggml.tokens"]
    assert [token["text"] for token in report["special_tokens"]] == [
        tokens[3],
        tokens[19_999],
        tokens[16],
        tokens[5000],
        None,
    ]
    assert run(path, "--json", "--json-array").json["metadata"]["tokenizer.ggml.tokens"]["value"] == tokens


def test_nested_arrays_keep_their_rows(tmp_path, run):
    path = write_gguf(tmp_path / "m.gguf", metadata={"rows": [[1, 2], [3]]})
    assert run(path, "--json", "--json-array").json["metadata"]["rows"]["nested_value"] == [[1, 2], [3]]
    assert "[ [ 1, 2 ], [ 3 ] ]" in run(path).out


def test_numbers_that_json_lacks_become_strings(tmp_path, run):
    (tmp_path / "m").write_bytes(raw_gguf(entries=[("x", 6, struct.pack("<f", float("nan")))]))
    assert run(tmp_path / "m", "--json").json["metadata"]["x"]["value"] == "NaN"


def test_a_refolded_comfyui_tensor_shows_its_true_shape(tmp_path, run):
    path = write_gguf(tmp_path / "m.gguf", {"w": ones(5, 256)}, {"comfy.gguf.orig_shape.w": [320, 4]}, "sd1")
    assert "256 x 5 x 1 x 1 (really 4 x 320)" in run(path).out


def test_a_file_is_known_by_its_content(tmp_path):
    (tmp_path / "sha256-0a1b").write_bytes(PEBBLE.read_bytes())
    assert len(tensordoc.read(tmp_path / "sha256-0a1b").tensors) == len(tensordoc.read(tmp_path).tensors) == 38
