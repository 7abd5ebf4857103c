from tensordoc.formats.table import FORMATS, Format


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
