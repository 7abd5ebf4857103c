"""An ONNX model's graph is kept whole."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tensordoc import describe
from tensordoc.reading.computation import Stored, Unread


def computation_of(tmp_path, nodes, initializers=()):
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4])] for name in "xy"]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", *ends, initializers)), tmp_path / "m.onnx")
    return describe(tmp_path / "m.onnx").checkpoint.computation


def test_every_small_attribute_is_kept(tmp_path):
    small = {
        "alpha": 0.5,
        "axis": -1,
        "mode": "edge",
        "pads": (0, -1, 300),
        "scales": (1.0, 2.5),
        "acts": ("a", "b"),
    }
    node = helper.make_node("Made", ["x", ""], ["y"], domain="my", many=range(5000), text="x" * 500, **small)
    [operator] = computation_of(tmp_path, [node]).operators
    assert operator[:5] == ("Made", "my", "", ("x", ""), ("y",))
    assert {key: operator.attributes[key] for key in small} == small
    assert isinstance(operator.attributes["many"], Unread)
    assert isinstance(operator.attributes["text"], Unread)


def test_only_small_tensors_have_their_values_read(tmp_path):
    nodes = [helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.array([-1, 4])))]
    tensors = [
        numpy_helper.from_array(np.ones((40, 4), np.float32), "w"),
        helper.make_tensor("half", TensorProto.FLOAT16, [1], [1.5]),
        helper.make_tensor("axes", TensorProto.INT64, [2], [0, -2]),
    ]
    assert computation_of(tmp_path, nodes, tensors).stored == {
        "c": Stored("I64", (2,), (-1, 4)),
        "w": Stored("F32", (40, 4), None, "w"),
        "half": Stored("F16", (1,), (1.5,), "half"),
        "axes": Stored("I64", (2,), (0, -2), "axes"),
    }


def test_each_branch_keeps_its_own_operators_and_weights(tmp_path):
    def branch(operator):
        weight = numpy_helper.from_array(np.ones((40, 4), np.float32), "w")
        output = helper.make_tensor_value_info("z", TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(operator, ["x", "w"], ["z"])], "b", [], [output], [weight])

    node = helper.make_node("If", ["x"], ["y"], then_branch=branch("Add"), else_branch=branch("Mul"))
    _, first, second = computation_of(tmp_path, [node]).walk()
    assert [(each.operators[0].type, each.stored["w"].tensor) for each in (first, second)] == [
        ("Mul", "w"),
        ("Add", "w (2)"),
    ]
