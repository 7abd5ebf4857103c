import pytest

from helpers.builders import PEBBLE, codes, document, entry, ones, raw_safetensors, write_gguf
from helpers.torch_files import torch_zip

WHOLE = PEBBLE.read_bytes()


def cut(folder, names, first_bytes=30_000):
    for name, content in zip(names, (WHOLE[:first_bytes], WHOLE[first_bytes:]), strict=True):
        (folder / name).write_bytes(content)
    return [folder / name for name in names]


@pytest.mark.parametrize(
    "marks",
    [(".part1of2", ".part2of2"), ("-split-a", "-split-b"), (".001", ".002"), (".00", ".01"), (".aa", ".ab")],
)
def test_pieces_are_to_be_joined(tmp_path, run, marks):
    first, second = cut(tmp_path, [f"m.gguf{mark}" for mark in marks])
    command = f"cat {first.name} {second.name} > m.gguf"
    for given in (first, tmp_path):
        (warning,) = document(given)["warnings"]
        assert f"begin in {second.name}" in warning["message"] and warning["message"].endswith(command)
    result = run(second)
    assert (result.status, "later piece" in result.err, command in result.err) == (2, True, True)


def test_a_first_piece_that_ends_inside_the_header(tmp_path, run):
    first, second = cut(tmp_path, ["my m.gguf-split-a", "my m.gguf-split-b"], first_bytes=100)
    second.unlink()
    assert "goes on in my m.gguf-split-b" in run(first).err
    assert "cat 'my m.gguf-split-'* > 'my m.gguf'" in run(first).err


def test_a_whole_file_with_a_pieces_name_is_sound(tmp_path):
    (tmp_path / "m.gguf.part1of2").write_bytes(WHOLE)
    assert document(tmp_path / "m.gguf.part1of2")["warnings"] == []


@pytest.mark.parametrize(
    ("name", "content", "cause"), [("m.gguf.part2of2", b"<html>", "web page"), ("m.gguf.2", b"x" * 99, "neither")]
)
def test_a_failed_download_is_no_piece(tmp_path, run, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in run(tmp_path / name).err


def test_shards_joined_with_cat(tmp_path):
    shard = write_gguf(tmp_path / "m", {"a": ones(3)}, {"split.count": 2}).read_bytes()
    for content in (shard, raw_safetensors({"a": entry(0, 8)}, bytes(8)), torch_zip({"a": ones(3)})):
        (tmp_path / "m").write_bytes(content * 2)
        report = document(tmp_path / "m")
        assert (codes(report["warnings"]), report["totals"]["partial"]) == (["joined_files"], True)
        assert "side by side" in report["warnings"][0]["message"]
