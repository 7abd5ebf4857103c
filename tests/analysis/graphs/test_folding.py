"""An ONNX graph is folded into boxes from its wiring alone."""

import random

import pytest
from onnx import TensorProto

from helpers.onnx_networks import Network


def boxes(report):
    nodes = report.diagram.to_dict()["nodes"]
    return ["; ".join([node["title"], *node["details"]]).replace("\N{MULTIPLICATION SIGN}", "x") for node in nodes]


def arrows(report):
    return {(int(edge["from"][1:]), int(edge["to"][1:])) for edge in report.diagram.to_dict()["edges"]}


@pytest.mark.parametrize("depth", [2, 200])
def test_a_stack_of_transformer_blocks_is_opened_once_in_place(tmp_path, depth):
    network = Network()
    x = network("Gather", network.weight(50, 16), network.input("ids", ["batch", 10], TensorProto.INT64))
    for _ in range(depth):
        x = network.transformer_block(x)
    report = network.report(tmp_path, x)
    assert boxes(report) == [
        *("ids: batch x 10", "Embedding; 50 rows; → 10 x 16"),
        *("LayerNorm", "Self-attention; 2 heads of 8, 13.4K MACs; → 10 x 16", "Sum"),
        *("LayerNorm", "Feed-forward; 16 → 64 → 16, ReLU; 20.5K MACs; → 10 x 16", "Sum", "y"),
    ]
    assert arrows(report) == {(number, number + 1) for number in range(1, 9)} | {(2, 5), (5, 8)}
    assert f"Transformer block \N{MULTIPLICATION SIGN} {depth}" in report.diagram.text
    assert report.diagram.caption.startswith("The wiring is read from the file's graph.")


def test_a_convolution_takes_in_its_norm_and_an_activation_that_is_written_out(tmp_path):
    network = Network()
    x = network.convolution(network.input("x", [1, 3, 8, 8]), 3, 16, strides=[2, 2])
    x = network("BatchNormalization", x, *(network.weight(16) for _ in range(4)))
    report = network.report(tmp_path, network("Mul", x, network("Sigmoid", x)))
    assert boxes(report)[1] == "3x3 convolution; stride 2, batch norm, SiLU; 6.91K MACs; → 16 x 4 x 4"


def test_operators_that_are_out_of_order_are_drawn_the_same(tmp_path):
    def report(step):
        network = Network()
        x = network.transformer_block(network.input("x", [1, 10, 16]))
        network.nodes = network.nodes[::step]
        return network.report(tmp_path, x)

    assert boxes(report(-1)) == boxes(report(1))


def test_blocks_of_different_widths_give_ranges(tmp_path):
    network = Network()
    x = network.input("x", [1, 4, 8, 8])
    for channels in range(4, 64):
        x = network("Relu", network.convolution(x, channels, channels + 1))
    assert "→ 5\N{EN DASH}64 x 8 x 8" in boxes(network.report(tmp_path, x))[1]


@pytest.mark.parametrize("seed", range(3))
def test_a_tangle_stays_small_and_keeps_every_weight(tmp_path, seed):
    network, chance = Network(), random.Random(seed)
    streams = [network.input("x", [1, 4, 8, 8])]
    for _ in range(300):
        size = chance.choice([1, 3, 5])
        x = network("Conv", streams[-1], network.weight(4, 4, size, size), pads=[size // 2] * 4)
        streams.append(network("Add", x, chance.choice(streams[-6:])) if chance.random() < 0.5 else x)
    report = network.report(tmp_path, streams[-1])
    assert 8 < len(boxes(report)) < 60
    assert all(tensor["node"] for tensor in report.to_dict()["tensors"].values())
    assert "<svg" in report.to_svg()


def test_a_secret_in_a_ports_name_is_masked(tmp_path):
    network, token = Network(), "hf_" + "aB3x" * 9
    report = network.report(tmp_path, network.linear(network.input(token, [1, f"a {token}", 16]), 16, 4))
    assert token not in report.to_markdown() + report.to_text() + report.to_svg()


def test_a_size_shows_the_axes_that_are_known(tmp_path):
    network = Network()
    x = network.convolution(network.input("x", ["batch", 3, "height", 8]), 3, 16, strides=[2, 2])
    assert boxes(network.report(tmp_path, x))[1] == "3x3 convolution; stride 2; → 16 x ? x 4"
