import pytest

from tensordoc.reading.formats.table import EXTENSIONS, FORMATS, Format, without_extension
from tensordoc.reading.loading.pieces import as_piece
from tensordoc.reading.loading.shards import INDEX_NAME, is_preferred_index
from tensordoc.reading.sources.base import without_shard_number


def test_each_format_says_how_its_shapes_are_written():
    assert {name: row.shape_order for name, row in FORMATS.items()} == {
        "gguf": "as GGUF stores them, innermost dimension first",
        "safetensors": "as PyTorch does, outermost dimension first",
        "pytorch": "as PyTorch does, outermost dimension first",
        "onnx": "as ONNX stores them, outermost dimension first",
    }


def test_a_new_format_claims_nothing_of_pytorch():
    new = Format(name="npz", title="NumPy", extensions=(".npz",), sniff=None, parse=None)
    assert (new.shape_order, new.matrix_shape) == ("as NumPy stores them, outermost dimension first", "")


def test_messages_name_every_format(tmp_path, run):
    assert "holds no GGUF, safetensors, PyTorch or ONNX model" in run(tmp_path).err
    (tmp_path / "a.gguf").write_text("some other kind of file")
    assert "neither GGUF, safetensors, PyTorch nor ONNX." in run(tmp_path).err


@pytest.mark.parametrize("row", [row for row in FORMATS.values() if row.shard_pattern], ids=lambda row: row.name)
def test_the_loader_knows_each_format_s_shards_and_index(row):
    shard = row.shard_pattern.format(name="m", number=2, count=3)
    whole = without_shard_number(shard)
    assert whole in [f"m{extension}" for extension in row.extensions]
    index = f"{whole}.index.json".upper()
    assert bool(INDEX_NAME.search(index)) == (row.shard_count_key is None)
    assert is_preferred_index(index) == (row.name == "safetensors")


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_extension_is_known_wherever_names_are_read(extension):
    assert without_extension(f"m.v2{extension.upper()}") == "m.v2"
    assert [as_piece(f"m{extension}{mark}").whole for mark in (".001", ".part1")] == [f"m{extension}"] * 2
