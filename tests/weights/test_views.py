import numpy as np

from helpers.builders import noise, write_safetensors
from helpers.torch_files import Storage, View, write_torch


def test_a_view_is_compared_in_the_order_of_its_elements(tmp_path, run):
    matrix = noise(700, 800)
    views = {
        "turned": View(Storage(matrix), 0, (800, 700), (1, 800)),
        "part": View(Storage(matrix), 3, (700, 5), (800, 2)),
    }
    saved = write_torch(tmp_path / "a.pt", views)
    converted = {"turned": np.ascontiguousarray(matrix.T), "part": np.ascontiguousarray(matrix[:, 3:13:2])}
    assert run("diff", saved, write_safetensors(tmp_path / "b.safetensors", converted), "--values").status == 0
    converted["turned"] = matrix.reshape(800, 700)
    result = run("diff", saved, write_safetensors(tmp_path / "b.safetensors", converted), "--values", "--markdown")
    assert "only `turned` changed" in result.out
