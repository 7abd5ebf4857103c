"""A row for each operator of ONNX, onnxruntime and torch: what it is in a diagram, its shape rule and its cost."""

import re
from functools import cache
from typing import NamedTuple


class OperatorRow(NamedTuple):
    kind: str
    shape: str = ""  # the rule for its outputs' shapes. A trace records them, so torch's operators need none.
    cost: str = ""  # the rule for its multiply-adds. Without one it has none.
    operands: tuple[int, ...] = (0, 1)  # the inputs that those rules read
    title: str = ""


def _rows(kind: str, shape: str, names: str, cost: str = "", *operands: int) -> dict[str, OperatorRow]:
    """A name may be followed by a colon and a title, in which underscores stand for spaces."""
    entries = (entry.partition(":") for entry in names.split())
    return {
        name: OperatorRow(kind, shape, cost, operands or (0, 1), title.replace("_", " "))
        for name, _, title in entries
    }


# `glue` only moves or adjusts its input, and `size` reads nothing of its input but the shape.
_ONNX = {
    **_rows("convolution", "convolution", "Conv ConvInteger DeformConv FusedConv", "convolution"),
    **_rows("convolution", "convolution", "QLinearConv", "convolution", 0, 3),
    **_rows("convolution", "transposed", "ConvTranspose", "transposed"),
    **_rows("product", "matmul", "MatMul MatMulInteger DynamicQuantizeMatMul MatMulIntegerToFloat", "product"),
    **_rows("product", "matmul", "QLinearMatMul", "product", 0, 3),
    **_rows("product", "gemm", "Gemm FusedGemm FusedMatMul", "product"),
    **_rows("product", "gemm", "QGemm", "product", 0, 3),
    **_rows("product", "packed_matmul", "MatMulNBits MatMulBnb4", "product"),
    **_rows("product", "einsum", "Einsum", "einsum"),
    **_rows("recurrent", "recurrent", "LSTM:LSTM GRU:GRU RNN:RNN", "recurrent"),
    **_rows("recurrent", "recurrent", "DynamicQuantizeLSTM:LSTM", "recurrent"),
    **_rows("attention", "attention", "Attention", "attention"),
    **_rows("attention", "fused_attention", "MultiHeadAttention GroupQueryAttention", "unknown"),
    **_rows("attention", "", "QAttention com.microsoft.Attention", "unknown"),
    **_rows("experts", "same", "MoE QMoE", "unknown"),
    **_rows("lookup", "gather", "Gather"),
    **_rows("lookup", "", "EmbedLayerNormalization"),
    **_rows("lookup", "packed_gather", "GatherBlockQuantized"),
    **_rows("norm", "same", "BatchNormalization:batch_norm InstanceNormalization:instance_norm"),
    **_rows("norm", "same", "GroupNormalization:group_norm GroupNorm:group_norm LRN:local_response_norm"),
    **_rows("norm", "same", "LayerNormalization:LayerNorm RMSNormalization:RMSNorm"),
    **_rows("norm", "same", "SimplifiedLayerNormalization:RMSNorm"),
    **_rows("norm", "skip_norm", "SkipLayerNormalization:sum_and_LayerNorm"),
    **_rows("norm", "skip_norm", "SkipSimplifiedLayerNormalization:sum_and_RMSNorm"),
    **_rows("activation", "same", "Relu:ReLU LeakyRelu:leaky_ReLU PRelu:PReLU Elu:ELU Selu:SELU Celu:CELU"),
    **_rows("activation", "same", "Gelu:GELU Erf:GELU FastGelu:GELU BiasGelu:GELU QuickGelu:quick_GELU Mish:Mish"),
    **_rows("activation", "same", "Sigmoid:sigmoid Tanh:tanh HardSigmoid:hard_sigmoid HardSwish:hard_swish"),
    **_rows("activation", "same", "Swish:Swish Softplus:softplus Softsign:softsign ThresholdedRelu:ReLU"),
    **_rows("activation", "same", "Softmax:softmax LogSoftmax:log_softmax QLinearSigmoid:sigmoid"),
    **_rows("clip", "same", "Clip"),
    **_rows("resampling", "pool", "MaxPool:max_pool AveragePool:average_pool LpPool:Lp_pool"),
    **_rows("resampling", "global_pool", "GlobalAveragePool:global_average_pool GlobalMaxPool:global_max_pool"),
    **_rows("resampling", "global_pool", "QLinearGlobalAveragePool:global_average_pool GlobalLpPool:Lp_pool"),
    **_rows("resampling", "resize", "Resize:resize Upsample:resize"),
    **_rows("resampling", "depth_to_space", "DepthToSpace:pixel_shuffle"),
    **_rows("resampling", "", "SpaceToDepth:space_to_depth GridSample:grid_sample RoiAlign:RoI_align STFT:STFT"),
    **_rows("resampling", "", "NonMaxSuppression:non-maximum_suppression DFT:DFT MaxUnpool:max_unpool"),
    **_rows("mean", "reduce", "ReduceMean:mean"),
    **_rows("root", "same", "Sqrt"),
    **_rows("sum", "broadcast", "Add Sum"),
    **_rows("sum", "broadcast_pair", "QLinearAdd", "", 0, 3),
    **_rows("multiply", "broadcast", "Mul"),
    **_rows("multiply", "broadcast_pair", "QLinearMul", "", 0, 3),
    **_rows("concatenate", "concat", "Concat"),
    **_rows("size", "shape", "Shape"),
    **_rows("size", "size", "Size"),
    **_rows("size", "same", "RandomNormalLike RandomUniformLike EyeLike"),
    **_rows("glue", "broadcast", "Sub Div Pow Mod Min Max Mean Where And Or Xor Not Neg Equal Less Greater Floor"),
    **_rows("glue", "broadcast", "LessOrEqual GreaterOrEqual Ceil BitShift BitwiseAnd BitwiseOr BitwiseXor"),
    **_rows("glue", "same", "Abs Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Sign Round"),
    **_rows("glue", "same", "Reciprocal IsNaN IsInf Dropout CumSum Trilu Hardmax Shrink BitwiseNot CastLike"),
    **_rows("glue", "same", "ScatterND ScatterElements Scatter ReverseSequence Bernoulli RotaryEmbedding"),
    **_rows("glue", "same", "QuantizeLinear DequantizeLinear LpNormalization MeanVarianceNormalization"),
    **_rows("glue", "same", "TensorScatter Expm1 Log1p CumProd LogCumSumExp"),
    **_rows("glue", "reduce", "ReduceSum ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum"),
    **_rows("glue", "reduce", "ReduceLogSumExp ReduceSumSquare ArgMax ArgMin"),
    **_rows(
        "glue", "", "NonZero Compress Unique OneHot Col2Im CenterCropPad AffineGrid RandomNormal RandomUniform"
    ),
    **_rows("glue", "", "Multinomial SequenceAt SequenceConstruct SequenceEmpty SequenceInsert SequenceErase"),
    **_rows("glue", "", "SequenceLength SplitToSequence ConcatFromSequence Optional OptionalGetElement"),
    **_rows("glue", "", "OptionalHasElement HannWindow HammingWindow BlackmanWindow MelWeightMatrix ZipMap"),
    **{
        name: OperatorRow("glue", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
        for name in (
            *("Identity", "Cast", "Constant", "ConstantOfShape", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
            *("Transpose", "Slice", "Split", "Expand", "Tile", "Pad", "Range", "TopK", "GatherElements"),
            *("GatherND", "DynamicQuantizeLinear"),
        )
    },
    **_rows("choice", "either", "If"),
    **_rows("other", "", "Loop:loop Scan:scan SequenceMap:loop"),
}
_TORCH = {
    **_rows("convolution", "", "convolution _convolution", "convolution"),
    **_rows("product", "", "mm bmm mv dot matmul linear _int_mm _scaled_mm", "product"),
    **_rows("product", "", "addmm baddbmm addmv", "product", 1, 2),
    **_rows("product", "", "_grouped_mm", "grouped"),
    **_rows("attention", "", "scaled_dot_product_attention", "attention"),
    **_rows("recurrent", "", "lstm:LSTM gru:GRU rnn_tanh:RNN rnn_relu:RNN", "recurrent"),
    **_rows("lookup", "", "embedding index index_select _embedding_bag _embedding_bag_forward_only"),
    **_rows("norm", "", "batch_norm:batch_norm layer_norm:LayerNorm group_norm:group_norm rms_norm:RMSNorm"),
    **_rows("norm", "", "instance_norm:instance_norm native_layer_norm:LayerNorm native_batch_norm:batch_norm"),
    **_rows("activation", "", "relu:ReLU leaky_relu:leaky_ReLU _prelu_kernel:PReLU elu:ELU gelu:GELU erf:GELU"),
    **_rows("activation", "", "silu:SiLU mish:Mish sigmoid:sigmoid tanh:tanh hardswish:hard_swish glu:gated"),
    **_rows("activation", "", "hardsigmoid:hard_sigmoid softplus:softplus _softmax:softmax _safe_softmax:softmax"),
    **_rows("activation", "", "_log_softmax:log_softmax"),
    **_rows("clip", "", "hardtanh"),
    **_rows("resampling", "", " ".join(f"max_pool{n}d_with_indices:max_pool" for n in (2, 3))),
    **_rows("resampling", "", " ".join(f"avg_pool{n}d:average_pool" for n in (2, 3))),
    **_rows("resampling", "", " ".join(f"_adaptive_avg_pool{n}d:average_pool" for n in (2, 3))),
    **_rows("resampling", "", "adaptive_max_pool2d:max_pool interpolate:resize pixel_shuffle:pixel_shuffle"),
    **_rows("resampling", "", "grid_sampler_2d:grid_sample"),
    **_rows("mean", "", "mean:mean"),
    **_rows("root", "", "sqrt rsqrt"),
    **_rows("sum", "", "add"),
    **_rows("multiply", "", "mul"),
    **_rows("concatenate", "", "cat stack"),
    **_rows("size", "", "zeros_like ones_like empty_like full_like rand_like randn_like"),
    **_rows("size", "", "new_zeros new_ones new_empty new_full"),
}
# torch has thousands of operators. One with no row multiplies no matrices unless its name says that it may.
_MAY_MULTIPLY = r"mm(?![ai])|conv|linear(?![123]d)|attention|rnn|lstm|gru|matmul|transformer"
_DOMAINS = ("", "com.microsoft", "ai.onnx.ml")


@cache
def operator_row(domain: str, name: str) -> OperatorRow:
    """An operator that has no row is drawn under its own name, and its cost is unknown."""
    unknown = OperatorRow("other", cost="unknown")
    if domain == "aten":
        name = "scaled_dot_product_attention" if name.startswith("_scaled_dot_product") else name
        return _TORCH.get(name) or (unknown if re.search(_MAY_MULTIPLY, name) else OperatorRow("glue"))
    return _ONNX.get(f"{domain}.{name}") or _ONNX.get(name, unknown) if domain in _DOMAINS else unknown
