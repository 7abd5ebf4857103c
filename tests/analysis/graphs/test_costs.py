"""The shapes in an ONNX graph, and the multiply-adds that follow from them."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from tensordoc.analysis.graphs.steps import Run

from helpers.onnx_networks import Network

# Each takes a tensor of 1 x 4 x 9 x 10.
OPERATORS = {
    "dilated": lambda n, x: n("Conv", x, n.weight(6, 2, 3, 2), group=2, dilations=[2, 1], strides=[2, 3]),
    "same": lambda n, x: n("Conv", x, n.weight(6, 4, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
    "transposed": lambda n, x: n("ConvTranspose", x, n.weight(4, 3, 3, 3), strides=[2, 2], output_padding=[1, 0]),
    "pool": lambda n, x: n("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    "resize": lambda n, x: n("Resize", x, "", n.constant(np.float32([1, 1, 2, 0.5]))),
    "slice": lambda n, x: n("Slice", x, *map(n.constant, ([-1], [-(2**62)], [3], [-3]))),
    "pad": lambda n, x: n("Pad", x, n.constant([0, 0, 1, 2, 0, 0, 3, 4])),
    "einsum": lambda n, x: n("Einsum", x, n.weight(10, 5), equation="...i,ij->...j"),
    "reshape": lambda n, x: n(
        "Reshape", x, n("Concat", n("Gather", n("Shape", x), n.constant([3])), n.constant([-1]), axis=0)
    ),
    "mean": lambda n, x: n("ReduceMean", x, n.constant([-1, 1]), keepdims=0),
    "shuffle": lambda n, x: n("DepthToSpace", x, blocksize=2),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_a_shape_is_what_the_reference_runtime_gives(tmp_path, name):
    network = Network()
    report = network.report(tmp_path, OPERATORS[name](network, network.input("x", ["batch", 4, 9, 10])))
    [result] = ReferenceEvaluator(str(tmp_path / "model.onnx")).run(None, {"x": np.ones((1, 4, 9, 10), np.float32)})
    assert Run(report.checkpoint.computation).outputs[0].known.shape == result.shape


@pytest.mark.parametrize("batch", [1, 8, "batch_size", "N", None])
def test_the_cost_is_that_of_one_sample(tmp_path, batch):
    network = Network()
    report = network.report(tmp_path, network.transformer_block(network.input("x", [batch, 10, 16])))
    assert report.to_dict()["totals"]["macs"] == 10 * 16 * (4 * 16 + 2 * 10 + 2 * 64)


@pytest.mark.parametrize(
    ("shape", "axis"), [(["batch", "words", 16], "words"), ([1, None, 16], "axis 1 of x"), (["nodes", 16], "nodes")]
)
def test_a_free_axis_leaves_the_cost_unknown_and_is_named(tmp_path, shape, axis):
    network = Network()
    report = network.report(tmp_path, network.linear(network.input("x", shape), 16, 4))
    assert report.totals.macs is None
    assert f"does not fix {axis}\n" in report.to_text()


def test_an_unknown_operator_leaves_the_cost_unknown(tmp_path):
    network = Network()
    report = network.report(
        tmp_path, network("Relu", network.linear(network.input("x", [1, 16]), 16, 4), domain="my")
    )
    assert report.totals.macs is None
    assert "worked out past Relu" in report.to_text()


def test_a_choice_between_layers_leaves_the_cost_unknown(tmp_path):
    network = Network()
    x, weight = network.input("x", [1, 16]), network.weight(16, 4)
    output = helper.make_tensor_value_info("z", TensorProto.FLOAT, None)
    branch = helper.make_graph([helper.make_node("MatMul", [x, weight], ["z"])], "b", [], [output])
    choice = network("If", network.input("which", [], TensorProto.BOOL), then_branch=branch, else_branch=branch)
    assert "which branches run" in network.report(tmp_path, choice).to_text()


def test_a_function_costs_what_its_body_does(tmp_path):
    network = Network()
    body = [helper.make_node("MatMul", ["a", "b"], ["c"])]
    function = helper.make_function("my", "Layer", ["a", "b"], ["c"], body, [helper.make_opsetid("", 17)])
    x = network.input("x", [1, 16])
    for _ in range(2):
        x = network("Layer", x, network.weight(16, 16), domain="my")
    assert network.report(tmp_path, x, functions=[function]).totals.macs == 2 * 16 * 16


def test_the_terminal_names_the_inputs_and_outputs(tmp_path):
    network = Network()
    text = network.report(tmp_path, network.linear(network.input("x", ["batch", 16]), 16, 4)).to_text()
    assert "Inputs            x (F32, batch x 16)\n  Outputs           y (F32, unknown)\n" in text
