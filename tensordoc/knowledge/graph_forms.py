"""The several ways in which ONNX graphs write one computation, so that two graphs can be compared."""

from typing import Any, NamedTuple


class Quantised(NamedTuple):
    """This is an operator that works on codes, and the plain one that it stands for."""

    plain: str
    operands: tuple[int, ...]  # the inputs that the plain one takes, in its order
    coded: tuple[int, ...] = ()  # those of them that are followed by their scale and zero point
    output: int | None = None  # the input with the scale of its result, which its zero point follows
    bias: int | None = None  # that a product adds
    turned: tuple[int, ...] = ()  # the operands whose last two axes are the other way round


_UNARY = ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "ReduceMean")
QUANTISED = {
    **{f"QLinear{name}": Quantised(name, (0,), (0,), 3) for name in _UNARY},
    **{f"QLinear{name}": Quantised(name, (0, 3), (0, 3), 6) for name in ("MatMul", "Add", "Mul")},
    "QLinearConv": Quantised("Conv", (0, 3, 8), (0, 3), 6),
    "QLinearWhere": Quantised("Where", (0, 1, 4), (1, 4), 7),
    "QGemm": Quantised("Gemm", (0, 3, 6), (0, 3), 7),
    "DynamicQuantizeMatMul": Quantised("MatMul", (0, 1), bias=4),
    "MatMulNBits": Quantised("MatMul", (0, 1), bias=5, turned=(1,)),
    "MatMulBnb4": Quantised("MatMul", (0, 1), turned=(1,)),
    "GatherBlockQuantized": Quantised("Gather", (0, 1)),
    "DynamicQuantizeLSTM": Quantised("LSTM", tuple(range(8)), turned=(1, 2)),
}
ON_INTEGERS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}  # A later Mul applies the scales.
OF_STORAGE = {"K", "N", "bits", "block_size", "accuracy_level", "quant_type", "quantize_axis", "opset"}
RANGES = {"U8": (0, 255), "I8": (-128, 127), "U16": (0, 65535), "I16": (-32768, 32767)}
FLOATS = {1: "F32", 10: "F16", 11: "F64", 16: "BF16"}  # by the number that a Cast gives

RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand"}
KEEP_CODES = RESHAPING | {"Transpose", "Gather", "Slice", "Split", "MaxPool", "Resize", "Pad", "Tile", "ArgMax"}
PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm"}
COMMUTATIVE = {"Add", "Mul", "And", "Or", "Equal"}
NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}  # a second operand that changes nothing
# One of these may be there for nothing, so a graph that lacks it may still give the same results.
MAY_DO_NOTHING = RESHAPING | {"Cast", "CastLike", "Slice", "Concat", "Where", "Tile", "Split"}
# An optimiser may move one of these into a neighbour's weights or attributes.
MAY_BE_FOLDED = {"BatchNormalization", "Mul", "Div", "Add", "Sub", "Pad", "Transpose"}
# One member of a set can do the work of another.
ALIKE = (
    RESHAPING | {"Transpose", "Gather", "Slice", "Split", "Tile", "Cast", "CastLike", "ConstantOfShape"},
    {"GlobalAveragePool", "AveragePool", "ReduceMean"},
    {"GlobalMaxPool", "MaxPool", "ReduceMax"},
    {"Relu", "Clip", "Max", "Min"},
    {"Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Neg"},
    {"Add", "Sum"},
    {"MatMul", "Gemm", "Einsum", "Conv"},
    {"Resize", "Upsample"},
    {"LeakyRelu", "PRelu"},
)

_REDUCTIONS = [
    f"Reduce{name}"
    for name in ["Mean", "Sum", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]
]
# Later opsets take these attributes as inputs, after the first.
AS_INPUTS = {
    **dict.fromkeys((*_REDUCTIONS, "Squeeze", "Unsqueeze"), ("axes",)),
    "Split": ("split",),
    "Clip": ("min", "max"),
}
# Every item of such a list has this value unless the list is given.
DEFAULT_ITEMS = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
_DEFAULT_ROWS: dict[str, dict[str, Any]] = {
    "Conv ConvTranspose": {"auto_pad": "NOTSET", "group": 1},
    "MaxPool AveragePool GlobalAveragePool": {"auto_pad": "NOTSET", "ceil_mode": 0, "storage_order": 0}
    | {"count_include_pad": 0, "channels_last": 0},
    "Gemm": {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0},
    " ".join(_REDUCTIONS): {"keepdims": 1, "noop_with_empty_axes": 0},
    "ArgMax ArgMin": {"axis": 0, "keepdims": 1, "select_last_index": 0},
    "Gather GatherElements ScatterElements Split": {"axis": 0},
    "Softmax LogSoftmax": {"axis": -1},
    "Flatten": {"axis": 1},
    "Reshape": {"allowzero": 0},
    "Shape": {"start": 0},
    "Mod": {"fmod": 0},
    "Cast": {"saturate": 1},
    "Pad": {"mode": "constant"},
    "Trilu": {"upper": 1},
    "CumSum": {"exclusive": 0, "reverse": 0},
    "TopK": {"axis": -1, "largest": 1, "sorted": 1},
    "Gelu": {"approximate": "none"},
    "LeakyRelu": {"alpha": 0.01},
    "Elu Celu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "DepthToSpace": {"mode": "DCR"},
    "LayerNormalization RMSNormalization": {"axis": -1, "epsilon": 1e-5},
    "BatchNormalization InstanceNormalization GroupNormalization": {"epsilon": 1e-5, "training_mode": 0},
    "LSTM GRU RNN": {"direction": "forward", "layout": 0, "linear_before_reset": 0, "input_forget": 0},
    "Resize": {"mode": "nearest", "coordinate_transformation_mode": "half_pixel", "cubic_coeff_a": -0.75}
    | {"nearest_mode": "round_prefer_floor", "antialias": 0, "exclude_outside": 0, "extrapolation_value": 0.0}
    | {"keep_aspect_ratio_policy": "stretch"},
}
DEFAULTS = {name: row for names, row in _DEFAULT_ROWS.items() for name in names.split()}
# These change no result, or only its precision. A convolution's weight has the shape of its kernel.
INERT = {("BatchNormalization", "momentum"), ("Conv", "kernel_shape"), ("ConvTranspose", "kernel_shape")}
INERT |= {("LayerNormalization", "stash_type"), ("RMSNormalization", "stash_type"), ("Split", "num_outputs")}
FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS = 13
