from pathlib import Path

import numpy as np
import pytest

import tensordoc

from helpers.builders import document
from helpers.onnx_files import external, onnx_bytes
from helpers.torch_files import torch_legacy, torch_zip

WEIGHTS = {f"layers.{n}.weight": np.full((256, 256), n, np.float32) for n in range(40)}


@pytest.mark.parametrize(
    ("write", "most_requests"),
    [(torch_zip, 8), (torch_legacy, 1), (lambda tensors: onnx_bytes(tensors=tensors), 42)],
)
def test_the_weights_are_not_fetched(server, write, most_requests):
    server.files["m"] = write(WEIGHTS)
    assert document(f"{server.url}/m")["totals"]["parameters"] == 40 * 256 * 256
    assert len(server.reads("/m")) <= most_requests
    assert sum(request.sent for request in server.requests) < len(server.files["m"]) / 5
    tensors = document(f"{server.url}/m", stats=True, match="layers.17")["tensors"]
    assert tensors["layers.17.weight"]["stats"]["mean"] == 17


def test_offsets_are_worked_out_without_a_request_for_each(server):
    path = Path(__file__).parents[1] / "formats/saved_by_torch/dtypes.pt"
    server.files["m"] = path.read_bytes()
    assert tensordoc.read(f"{server.url}/m").tensors == tensordoc.read(path).tensors


def test_external_data(server):
    server.files["m.onnx"] = onnx_bytes(tensors={"w": external("w", [1], "m.data")})
    server.files["m.data"] = np.float32([3]).tobytes()
    assert document(f"{server.url}/m.onnx")["tensors"]["w"]["values"] == [3]


def test_the_config_above_an_onnx_folder_is_fetched(server):
    server.files["onnx/model.onnx"] = onnx_bytes(tensors={"w": np.ones((4, 4), np.float32)})
    url = f"{server.url}/onnx/model.onnx"
    assert (tensordoc.describe(url).architecture_name, document(url)["warnings"]) == (None, [])
    server.files["config.json"] = b'{"model_type": "bert"}'
    assert tensordoc.describe(url).architecture_name == "bert"
