"""ONNX's quantised weights are those that its own evaluator computes with."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from helpers.layers import weights

RANDOM = np.random.default_rng(0)


def saved(folder, nodes, stored, input_type=onnx.TensorProto.FLOAT):
    ports = [helper.make_tensor_value_info(name, input_type, None) for name in "xy"]
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in stored.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "graph", ports[:1], ports[1:], initializers)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("is_outputs_first", [False, True])
@pytest.mark.parametrize(
    ("scales", "axis", "block"), [((), 1, 0), ((12,), 0, 0), ((16,), 1, 0), ((3, 16), 0, 4), ((12, 2), 1, 8)]
)
def test_dequantize_linear(tmp_path, dtype, is_outputs_first, scales, axis, block):
    codes, zeros = (RANDOM.integers(-8, 8, shape).astype(dtype) for shape in ((12, 16), scales))
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "s", "z"], ["d"], axis=axis, block_size=block),
        helper.make_node("Gemm", ["x", "d"], ["y"], transB=int(is_outputs_first)),
    ]
    path = saved(tmp_path, nodes, {"w": codes, "s": np.float32(RANDOM.random(scales)), "z": zeros})
    inputs = np.eye(16 if is_outputs_first else 12, dtype=np.float32)
    (expected,) = ReferenceEvaluator(str(path)).run(None, {"x": inputs})
    np.testing.assert_allclose(weights(path, "w"), expected.T, rtol=1e-6)


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_nbits_with_a_padded_last_block(tmp_path, has_zero_points):
    runtime = pytest.importorskip("onnxruntime")
    stored = {"w": RANDOM.integers(0, 256, (6, 3, 8), np.uint8), "s": RANDOM.random(18, np.float32)}
    if has_zero_points:
        stored["z"] = RANDOM.integers(0, 256, 12, np.uint8)
    sizes = {"K": 40, "N": 6, "bits": 4, "block_size": 16}
    path = saved(
        tmp_path, [helper.make_node("MatMulNBits", ["x", *stored], ["y"], domain="com.microsoft", **sizes)], stored
    )
    (expected,) = runtime.InferenceSession(path).run(None, {"x": np.eye(40, dtype=np.float32)})
    np.testing.assert_allclose(weights(path, "w"), expected.T, rtol=1e-5)
