"""The lines on an ONNX model's card must run it."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


def save(nodes, inputs, weights):
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.ones(shape, np.float32), name) for name, shape in weights.items()],
    )
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), "model.onnx")


def test_a_picture_of_any_size(paste):
    inputs = [('the "photo"', TensorProto.FLOAT, ["batch", 3, "height", "width"])]
    save([helper.make_node("Conv", ['the "photo"', "w"], ["y"])], inputs, {"w": (8, 3, 5, 5)})
    assert paste("model.onnx")["outputs"][0].shape == (1, 8, 220, 220)


@pytest.mark.parametrize("layers", [1, 12])
def test_a_decoder_starts_with_an_empty_cache(paste, layers):
    cache = [f"past_key_values.{layer}.key" for layer in range(layers)]
    inputs = [
        ("input_ids", TensorProto.INT64, ["batch", "sequence"]),
        ("mask", TensorProto.FLOAT, ["batch", "total", 1]),
        *((name, TensorProto.FLOAT, ["batch", "past", 8]) for name in cache),
    ]
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["new"]),
        helper.make_node("Concat", [*cache, "new"], ["all"], axis=1),
        helper.make_node("Mul", ["all", "mask"], ["y"]),
    ]
    save(nodes, inputs, {"table": (50, 8)})
    assert paste("model.onnx")["outputs"][0].shape == (1, 32, 8)
