"""ONNX models for the tests, from the official package."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def graph(nodes=(), tensors=None, inputs=(), outputs=()):
    """A tensor is an array or a TensorProto. A port is a name and a shape."""
    initializers = [
        tensor if isinstance(tensor, TensorProto) else numpy_helper.from_array(np.asarray(tensor), name)
        for name, tensor in (tensors or {}).items()
    ]
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in side]
        for side in (inputs, outputs)
    ]
    return helper.make_graph(nodes, "graph", *ports, initializers)


def onnx_bytes(*parts, properties=None, functions=(), **named_parts):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        graph(*parts, **named_parts),
        producer_name="tests",
        producer_version="1",
        ir_version=10,
        opset_imports=opsets,
        functions=functions,
    )
    helper.set_model_props(model, properties or {})
    return model.SerializeToString()


def write_onnx(path, *parts, **named_parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(onnx_bytes(*parts, **named_parts))
    return path


def external(name, shape, location, **place):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **place}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def typed(name, type_name, values):
    """With its values in the field for their type, and not as raw bytes."""
    values = np.asarray(values)
    return helper.make_tensor(name, getattr(TensorProto, type_name), values.shape, values.ravel())
