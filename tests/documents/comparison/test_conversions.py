import numpy as np

from helpers.builders import noise, write_safetensors
from helpers.onnx_files import node, write_onnx
from helpers.torch_files import Storage, row_by_row, write_torch


def test_a_pickle_is_the_same_as_its_safetensors_conversion(tmp_path, run):
    table = noise(10, 4)
    tied = dict.fromkeys(["model.embed_tokens.weight", "lm_head.weight"], row_by_row(Storage(table), table.shape))
    saved = write_torch(tmp_path / "a.bin", {"state_dict": tied, "epoch": 1})
    for kept in tied:
        converted = write_safetensors(tmp_path / "b.safetensors", {kept: table}, {"format": "pt"})
        assert "The models are the same." in run("diff", saved, converted, "--values", "--markdown").out


def test_an_onnx_matrix_is_compared_as_pytorch_holds_it(tmp_path, run):
    matrix = noise(6, 4)
    reader = node("MatMul", ["x", "onnx::MatMul_1"], ["y"], "/fc/MatMul")
    exported = write_onnx(tmp_path / "a.onnx", [reader], {"onnx::MatMul_1": np.ascontiguousarray(matrix.T)})
    original = write_safetensors(tmp_path / "b.safetensors", {"fc.weight": matrix})
    assert (
        "A faithful export, with every weight exact."
        in run("diff", exported, original, "--values", "--markdown").out
    )
