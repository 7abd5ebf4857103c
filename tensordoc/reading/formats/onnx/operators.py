"""What operators take at each of their inputs, where that may be stored in the file."""

# Each row says what part each input is to its layer, in order. A dash is an activation.
_INPUT_ROWS = {
    "MatMul FusedMatMul": "weight weight",
    "Gemm FusedGemm Conv FusedConv ConvTranspose Attention": "- weight bias",
    "LayerNormalization SimplifiedLayerNormalization RMSNormalization": "- weight bias",
    "InstanceNormalization GroupNormalization GroupNorm PRelu": "- weight bias",
    "SkipLayerNormalization SkipSimplifiedLayerNormalization": "- - weight bias input_bias",
    "BatchNormalization": "- weight bias running_mean running_var",
    "Gather": "weight",
    "LSTM GRU RNN": "- input_weight recurrent_weight bias - initial_state initial_state",
    "BiasGelu FastGelu": "- bias",
    "QuantizeLinear DequantizeLinear": "- input_scale input_zero_point",
    "MatMulInteger ConvInteger": "- weight input_zero_point weight_zero_point",
    "DynamicQuantizeMatMul": "- weight weight_scale weight_zero_point bias",
    "MatMulIntegerToFloat": "- weight input_scale weight_scale input_zero_point weight_zero_point bias",
    "QAttention": "- weight bias input_scale weight_scale - input_zero_point weight_zero_point",
    "QLinearMatMul QLinearConv": "- input_scale input_zero_point weight weight_scale weight_zero_point "
    "output_scale output_zero_point bias",
    "QGemm": "- input_scale input_zero_point weight weight_scale weight_zero_point bias "
    "output_scale output_zero_point",
    "QLinearAdd QLinearMul": "- input_scale input_zero_point - input_scale input_zero_point "
    "output_scale output_zero_point",
    "DynamicQuantizeLSTM": "- input_weight recurrent_weight bias - initial_state initial_state - "
    "weight_scale weight_zero_point weight_scale weight_zero_point",
    "MatMulNBits": "- weight weight_scale weight_zero_point weight_g_idx bias",
    "MatMulBnb4": "- weight weight_scale",
    "MoE": "- - experts.fc1.weight experts.fc1.bias experts.fc2.weight experts.fc2.bias "
    "experts.fc3.weight experts.fc3.bias",
    "QMoE": "- - experts.fc1.weight experts.fc1.weight_scale experts.fc1.bias "
    "experts.fc2.weight experts.fc2.weight_scale experts.fc2.bias "
    "experts.fc3.weight experts.fc3.weight_scale experts.fc3.bias "
    "experts.fc1.weight_zero_point experts.fc2.weight_zero_point experts.fc3.weight_zero_point - "
    "experts.fc1.weight_global_scale experts.fc2.weight_global_scale "
    "experts.fc1.input_scale experts.fc2.input_scale experts.fc1.input_scale experts.fc2.input_scale",
    "GatherBlockQuantized": "weight - weight_scale weight_zero_point",
}
_INPUTS = {operator: parts.split() for operators, parts in _INPUT_ROWS.items() for operator in operators.split()}
# These hand their first input on, so what reads their output says what it is.
PASSING = {"DequantizeLinear", "QuantizeLinear", "Cast", "Identity", "Transpose"}
# Their matrix has a row for each input, where PyTorch's has one for each output.
INPUTS_FIRST = {"MatMul", "FusedMatMul", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
INPUTS_FIRST |= {"QLinearMatMul", "Gemm", "FusedGemm", "QGemm", "Attention", "QAttention"}
# What these say of their weights that their module's name may not.
OWN_WORDS = {"Attention": "qkv", "QAttention": "qkv", "LSTM": "lstm", "DynamicQuantizeLSTM": "lstm", "GRU": "gru"}
# These take one scale for their weight, or one for each of its outputs.
SCALED_BY_OUTPUT = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QAttention", "QLinearMatMul", "QLinearConv"}
SCALED_BY_OUTPUT |= {"QGemm"}
SCALED_BY_TWO_INPUTS_AFTER = {"QLinearAdd", "QLinearMul"}  # Each operand is followed by its scale and zero point.
QUANTISATION_PARTS = ("_scale", "_zero_point", "_g_idx")  # how they end


def part_at(operator: str, position: int) -> str:
    parts = _INPUTS.get(operator, ())
    return parts[position] if position < len(parts) and parts[position] != "-" else ""
