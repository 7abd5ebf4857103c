"""Small ONNX networks whose every name is a number, written operator by operator."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import tensordoc


class Network:
    def __init__(self):
        self.nodes, self.initializers, self.inputs = [], [], []

    def input(self, name, shape, element=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, values):
        self.initializers.append(numpy_helper.from_array(np.asarray(values), str(100_000 + len(self.initializers))))
        return self.initializers[-1].name

    def weight(self, *shape):
        return self.constant(np.ones(shape, np.float32))

    def __call__(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [str(len(self.nodes))], **attributes))
        return self.nodes[-1].output[0]

    def convolution(self, x, taken, given, **attributes):
        return self("Conv", x, self.weight(given, taken, 3, 3), pads=[1] * 4, **attributes)

    def linear(self, x, taken, given):
        return self("Add", self("MatMul", x, self.weight(taken, given)), self.weight(given))

    def transformer_block(self, x, width=16, heads=2):
        def heads_of(stream, order):
            split = self("Reshape", self.linear(stream, width, width), self.constant([0, 0, heads, -1]))
            return self("Transpose", split, perm=order)

        normed = self("LayerNormalization", x, self.weight(width))
        query, key, value = (heads_of(normed, order) for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        mixed = self("MatMul", self("Softmax", self("MatMul", query, key)), value)
        joined = self("Reshape", self("Transpose", mixed, perm=[0, 2, 1, 3]), self.constant([0, 0, width]))
        x = self("Add", x, self.linear(joined, width, width))
        wide = self("Relu", self.linear(self("LayerNormalization", x, self.weight(width)), width, 4 * width))
        return self("Add", x, self.linear(wide, 4 * width, width))

    def model(self, output, **fields):
        self.nodes.append(helper.make_node("Identity", [output], ["y"]))
        outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
        return helper.make_model(
            helper.make_graph(self.nodes, "g", self.inputs, outputs, self.initializers), **fields
        )

    def report(self, folder, output, **fields):
        onnx.save(self.model(output, **fields), folder / "model.onnx")
        return tensordoc.describe(folder / "model.onnx")
