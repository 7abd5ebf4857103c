"""Small ONNX graphs that are written a line to a node, so that a test can edit them as text."""

import ast

import numpy as np

from helpers.onnx_files import graph, node, write_onnx


def nodes_of(text, **subgraphs):
    """A line is like `y = Conv x w strides=[2,2]`. A node is named after its first output."""
    nodes = []
    for line in filter(str.strip, text.splitlines()):
        outputs, (operator, *words) = (each.split() for each in line.split(" = "))
        settings = dict(word.split("=") for word in words if "=" in word)
        attributes = {key: subgraphs.get(value) or ast.literal_eval(value) for key, value in settings.items()}
        domain, _, operator = operator.rpartition(".")
        inputs = ["" if word == "-" else word for word in words if "=" not in word]
        nodes.append(node(operator, inputs, outputs, outputs[0], domain=domain or None, **attributes))
    return nodes


def branch(text, output):
    return graph(nodes_of(text), outputs=[(output, None)])


def write_graph(path, text, tensors, shape=("batch", 4, 6, 6), functions=(), **subgraphs):
    ports = {"inputs": [("x", shape)], "outputs": [("y", None)]}
    return write_onnx(path, nodes_of(text, **subgraphs), tensors, functions=functions, **ports)


def in_int8(name, weight):
    """Returns the tensors that onnxruntime's quantiser makes of a weight."""
    scale = np.float32(np.abs(weight).max() / 127)
    codes = np.round(weight / scale).astype(np.int8)
    return {f"{name}_quantized": codes, f"{name}_scale": scale, f"{name}_zero_point": np.int8(0)}
