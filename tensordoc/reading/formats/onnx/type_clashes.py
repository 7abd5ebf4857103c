"""Operators whose inputs must be of one type, and are not. Only types that are certain are followed."""

from collections import Counter
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.model import Finding
from tensordoc.reading.formats.onnx.messages import GraphNode, Model

# These are the numbers that onnx.proto gives the types that a Cast commonly makes.
_CAST_TYPES = {1: "F32", 2: "U8", 3: "I8", 6: "I32", 7: "I64", 9: "BOOL", 10: "F16", 11: "F64", 16: "BF16"}
_COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual"
# Each row has the inputs that share a type, and the operators. Their first output has that type too.
_ROWS = (
    (
        slice(None),
        "Add Sub Mul Div Mod MatMul Gemm Conv ConvTranspose Concat Sum Mean Min Max PRelu Clip Einsum Range "
        f"InstanceNormalization GroupNormalization LayerNormalization {_COMPARISONS}",
    ),
    (slice(1, 3), "Where"),
    (slice(0, 4), "LSTM GRU RNN"),
    (slice(0, 3, 2), "Pad ScatterND ScatterElements"),
    (
        slice(0, 1),
        "Abs AveragePool BatchNormalization Ceil Cos CumSum DepthToSpace Dropout Elu Erf Exp Expand Flatten Floor "
        "Gather GatherElements GatherND Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity "
        "LeakyRelu Log LogSoftmax MaxPool Neg Pow Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd "
        "ReduceSum Relu Reshape Resize Round Sigmoid Sin Slice Softmax Softplus Split Sqrt Squeeze Tanh Tile "
        "Transpose Trilu Unsqueeze",
    ),
)
_SHARING = {operator: inputs for inputs, operators in _ROWS for operator in operators.split()}
_FIXED_OUTPUTS = dict.fromkeys(("Shape", "Size", "ArgMax", "ArgMin", "NonZero"), "I64")
_FIXED_OUTPUTS |= dict.fromkeys(f"{_COMPARISONS} And Or Xor Not IsNaN IsInf".split(), "BOOL")


def type_clashes(model: Model) -> Iterator[Finding]:
    if clashes := list(_clashes(model)):
        node, inputs = clashes[0]
        (first_type, first), (second_type, second), *_ = inputs.items()
        name, first, second = (wording.shorten(text, 120) for text in (node.name or node.outputs[0], first, second))
        others = f" So do {wording.counted(len(clashes) - 1, 'more operator')}." if clashes[2:] else ""
        yield Finding(
            "type_clash",
            f"The {node.operator} operator {name} needs inputs of one type, but gets {first} as {first_type} and "
            f"{second} as {second_type}.{others} onnxruntime refuses the model. Convert it again, or add a Cast.",
        )


def _clashes(model: Model) -> Iterator[tuple[GraphNode, dict[str, str]]]:
    """Yields each operator with an input of each of its types. Nodes come after those that feed them."""
    nodes = [node for node in model.nodes if not node.is_in_function and node.outputs]
    # The branches of an If may use one name for different things.
    uses = Counter(name for node in nodes if node.operator != "Constant" for name in node.outputs)
    uses.update(each.name for each in model.initializers)
    stated = [(port.name, port.type) for port in model.inputs if port.type.isupper()]
    stated += [(each.name, each.type) for each in model.initializers]
    types = {name: type_name for name, type_name in stated if uses[name] <= 1}
    for node in nodes:
        if node.domain not in ("", "ai.onnx"):
            continue
        shared = node.inputs[_SHARING.get(node.operator, slice(0))]
        inputs = {types[name]: name for name in shared if name and name in types}
        if len(inputs) > 1:
            yield node, inputs
            continue
        result = _FIXED_OUTPUTS.get(node.operator) or next(iter(inputs), None)
        if node.operator == "Cast":
            result = _CAST_TYPES.get(node.integers.get("to", 0))
        elif node.operator == "CastLike":
            result = types.get(node.inputs[-1]) if node.inputs else None
        for name in node.outputs if node.operator == "Split" else node.outputs[:1]:
            if result and uses[name] == 1:
                types[name] = result
