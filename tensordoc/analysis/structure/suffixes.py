"""The last part of a tensor's name, which says what the tensor is to its module."""

import re
from collections.abc import Sequence

from tensordoc.knowledge.algorithms import ALGORITHMS
from tensordoc.knowledge.tensor_parts import Suffix, Suffixes, labelled, spelled
from tensordoc.knowledge.wrappers import PEFT_ROOT


def _tail(name: str) -> str:
    return name.removesuffix(".weight").rpartition(".")[2]


_ORDINARY = {
    **spelled("weight", "(W)", "weight", "kernel", "weight_orig"),
    **spelled("bias", "(B)"),
    **labelled(dim="Rank"),
    **spelled("weight_g", "Weight Magnitude", "weight_g", "parametrizations.weight.original0"),
    **spelled("weight_v", "Weight Direction", "weight_v", "parametrizations.weight.original1"),
    **labelled(running_mean="Running Mean", running_var="Running Variance", num_batches_tracked="Batch Count"),
}
# What an importance matrix records about each weight.
STATISTICS = {
    **spelled("statistic", "Importance Sums", "weight.in_sum2"),
    **spelled("statistic_count", "Importance Counts", "weight.counts"),
    **spelled("statistic_sum", "Activation Sums", "weight.in_sum"),
    **spelled("statistic_summary", "Activation Statistics", "weight.stats"),
}
PACKED_WEIGHTS = {
    **labelled(qweight="Packed (W)", weight_packed="Packed (W)", q_weight="Packed (W)", W_q="Packed (W)"),
    **labelled(blocks="Packed (W)", trellis="Trellis-Coded (W)"),
}
# The scales of quantised weights and inputs, and what stands only beside such scales.
_SCALES = {
    **labelled(weight_scale="Weight Scale", weight_scale_2="Weight Scale 2", weight_scale_inv="Weight Block Scale"),
    **labelled(scale_inv="Block Scale", weight_global_scale="Global Weight Scale", scale_weight="Weight Scale"),
    **labelled(input_scale="Input Scale", input_global_scale="Global Input Scale", scale_input="Input Scale"),
    **labelled(SCB="Row Scales", pre_quant_scale="Smoothing Scale", scaled_fp8="Scaled FP8 Marker"),
    **labelled(q_scale_max="Largest Scales", scaled_zeros="Scaled Zero Points"),
    **labelled(weight_s_rel="Group Scales", weight_s_channel="Channel Scales"),
    **spelled("weight_scale", "Weight Scale", "weight_scales"),
    **spelled("absmax", "Block Scales", "weight.absmax"),
    **spelled("nested_absmax", "Nested Block Scales", "weight.nested_absmax"),
}
SCALE_PARTS = {suffix.part for suffix in _SCALES.values()} | {"scales"}
# Never parameters.
QUANTISATION_DATA = {
    **_SCALES,
    **labelled(weight_zero_point="Zero Points", input_zero_point="Input Zero Points", qzeros="Zero Points"),
    **labelled(g_idx="Group Indices", weight_g_idx="Group Indices", weight_shape="Unpacked Shape"),
    **labelled(weight_format="Weight Format", comfy_quant="Quantization Settings"),
    **labelled(q_invperm="Inverse Permutation", q_perm="Permutation", q_groups="Quantization Groups"),
    **labelled(weight_codebook="Quantization Levels"),
    **labelled(weight_correction="Group Corrections", weight_zero="Zero Points"),
    **spelled("quant_map", "Quantization Levels", "weight.quant_map"),
    **spelled("nested_quant_map", "Nested Quantization Levels", "weight.nested_quant_map"),
    **spelled("nf4", "Quantization Settings", "weight.quant_state.bitsandbytes__nf4"),
    **spelled("fp4", "Quantization Settings", "weight.quant_state.bitsandbytes__fp4"),
}
# Parameters, unless they stand beside a quantised weight: Flux has learned norms named `scale`.
MAYBE_QUANTISATION_DATA = {
    **labelled(scale="Scale", scales="Scales", biases="Offsets", q_scale="Scales", zero="Zero Points"),
    **labelled(suh="Input Scales", svh="Output Scales", su="Input Signs", sv="Output Signs"),
    **labelled(zero_point="Zero Points"),
    **labelled(mcg="Codebook Multiplier", mul1="Codebook Multiplier 1"),
}
_QUANTO_WEIGHTS = {
    **spelled("quanto_bytes", "Quantized (W)", "weight._data"),
    **spelled("quanto_packed", "Packed (W)", "weight._data._data"),
}
_QUANTO_DATA = {
    **spelled("weight_scale", "Weight Scale", "weight._scale"),
    **spelled("weight_zero_point", "Zero Points", "weight._shift", "weight._zeropoint"),
    **labelled(output_scale="Output Scale"),
}
_OLLAMA_DATA = {
    **spelled("scales", "Scales", "weight.scale"),
    **spelled("biases", "Offsets", "weight.bias"),
    **spelled("weight_global_scale", "Global Weight Scale", "weight.global_scale"),
}
_HQQ_DATA = {
    **labelled(shape="Unpacked Shape", nbits="Bit Width", group_size="Group Size", axis="Grouped Axis"),
    **labelled(packing="Packing Method", compute_dtype="Compute Type", unpack_view_dtype="Container Type"),
    **labelled(view_as_float="Float Container Flag", channel_wise="Channel-Wise Flag", optimize="Optimized Flag"),
    **labelled(quant_scale="Quantized Scales Flag", quant_zero="Quantized Zeros Flag"),
    **labelled(round_zero="Rounded Zeros Flag", offload_meta="Offloading Flag"),
    **labelled(encoded_state_dict="Encoded Settings Flag", stores_quant_config="Stored Settings Flag"),
}
# The low-rank branch is a part of the matrix that it was split from, so it adds no parameters.
_SVDQUANT_DATA = {
    **labelled(wscales="Weight Scales", wcscales="Channel Scales", wtscale="Global Weight Scale"),
    **labelled(wzeros="Zero Points"),
    **spelled("smooth_factor", "Smoothing Scale", "smooth_factor", "smooth"),
    **spelled("smooth_factor_orig", "Original Smoothing Scale", "smooth_factor_orig", "smooth_orig"),
    **spelled("low_rank_down", "Low-Rank Branch Down", "proj_down", "lora_down"),
    **spelled("low_rank_up", "Low-Rank Branch Up", "proj_up", "lora_up"),
}
# torchao stores each field of a parameter as _<parameter>_<field>.
_TORCHAO_WEIGHTS = spelled("qdata", "Quantized (W)", "_qdata")
_TORCHAO_DATA = {
    **spelled("weight_scale", "Weight Scale", "_scale"),
    **spelled("weight_zero_point", "Zero Points", "_zero_point"),
    **spelled("scale_and_zero", "Scales and Zero Points", "_scale_and_zero"),
    **spelled("weight_global_scale", "Global Weight Scale", "_per_tensor_scale"),
    **spelled("input_global_scale", "Global Input Scale", "_act_per_tensor_scale"),
    **spelled("pre_quant_scale", "Smoothing Scale", "_act_pre_scale"),
    **spelled("input_scale", "Input Scale", "_act_quant_scale"),
    **spelled("input_zero_point", "Input Zero Points", "_act_quant_zero_point"),
}
_TORCHAO_NAME = rf"(.*\.|)_(\w{{1,64}}?)({'|'.join(_TORCHAO_WEIGHTS | _TORCHAO_DATA)})"
# The parts that are no parameters beside a quantised weight.
BESIDE_QUANTISED = {
    suffix.part
    for table in (MAYBE_QUANTISATION_DATA, _QUANTO_DATA, _HQQ_DATA, _SVDQUANT_DATA, _TORCHAO_DATA)
    for suffix in table.values()
}
ADAPTER_PARTS = {spelling: suffix for row in ALGORITHMS for spelling, suffix in row.suffixes.items()}
_RANK_FIRST_PARTS = {part for row in ALGORITHMS for part in row.widths_from if (part, 0) in row.rank_from}
_RANK_FIRST = tuple(
    f".{spelling}" for spelling, suffix in ADAPTER_PARTS.items() if suffix.part in _RANK_FIRST_PARTS
)
_T_LORA_FACTORS = {
    **spelled("q_layer", "T-LoRA Down (W)", "q_layer.weight"),
    **spelled("p_layer", "T-LoRA Up (W)", "p_layer.weight"),
}
_BARE_FACTORS = {
    **spelled("down", "LoRA Down (W)", "down", "down.weight"),
    **spelled("up", "LoRA Up (W)", "up", "up.weight"),
}
_ADAPTER_SETTINGS = labelled(alpha="Alpha", rescale="Rescale", m="Magnitude")

_SUFFIXES = _ORDINARY | STATISTICS | PACKED_WEIGHTS | QUANTISATION_DATA | MAYBE_QUANTISATION_DATA | ADAPTER_PARTS
# Models have `down`, `up` and `bias` too. `default` is the adapter's name, which PEFT may leave after a factor's.
_ADAPTER_SIGNS = {*map(_tail, ADAPTER_PARTS), "default"} - {"down", "up", "bias"}
# Words that other models use for learned tensors. They are suffixes only where some name ends in one of the signs.
_IN_COMPANY = (
    ({"_data"}, _QUANTO_WEIGHTS | _QUANTO_DATA),
    ({"W_q"}, _HQQ_DATA),
    ({"scale"}, _OLLAMA_DATA),
    ({"wscales", "smooth_factor"}, _SVDQUANT_DATA),
    (_ADAPTER_SIGNS, _ADAPTER_SETTINGS),
    ({"lambda_layer"}, _T_LORA_FACTORS),
    ({"weight_orig"}, labelled(weight_mask="Pruning Mask", weight_u="Spectral Norm Vector")),
)
# These may be joined to their module by an underscore, as in in_proj_weight. Longest first.
_UNDERSCORED = (
    *("lora.down.weight", "lora.up.weight", "weight_scale_2", "weight_scale", "input_scale", "scale_inv"),
    *("weight", "bias", "blocks", "scales"),
)
_HAS_OWN_DOWN_AND_UP = r"^(?:mlp|ffn?|feed_forward|moe|\w*experts?|\w*adapter|\w*projector)$"
# PEFT's other methods put their own name before each tensor's, and it is their peft_type but for one.
_OTHER_PEFT_PART = (
    "(adamss|adaption|beft|bone|c3a|deft|delora|fourierft|frod|glora|gralora|hira|hra|lily|ln_tuning|miss|osf|paca"
    "|peanut|poly|psoft|pvera|randlora|road|shadow|shira|supertuning|tinylora|trainable_tokens|unilora|vblora|vera"
    "|waveft)_"
)
_PEFT_TYPES = {"adaption": "ADAPTION_PROMPT"}
_LONGEST_SIGN = 32
_MOST_SEGMENTS = 3
_PEFT_ADAPTER_NAME = re.compile(r"(?<=\.lora_[AB])\.[^.]+(?=\.weight$)")
NO_SUFFIX = Suffix("", "")


def suffix_table(names: Sequence[str]) -> Suffixes:
    """The suffixes that hold in a model with these tensors."""
    # Thousands of names end alike, and no sign is longer than this.
    tails = set(map(_tail, {name[-_LONGEST_SIGN:] for name in names}))
    table = dict(_SUFFIXES)
    for signs, suffixes in _IN_COMPANY:
        if not tails.isdisjoint(signs):
            table |= suffixes
    if any(tail.endswith("_qdata") for tail in tails):
        table |= _TORCHAO_WEIGHTS | _TORCHAO_DATA
    if {"down", "up"} <= tails and _has_bare_factors(names):
        table |= _BARE_FACTORS | _ADAPTER_SETTINGS
    if all(name.startswith(PEFT_ROOT) for name in names):
        table |= _other_peft_suffixes(names)
    return table


def has_rank_first(name: str) -> bool:
    """Whether a tensor is an adapter's matrix of rank x inputs, as lora_A is."""
    return _PEFT_ADAPTER_NAME.sub("", name).endswith(_RANK_FIRST)


def peft_type_of(part: str) -> str | None:
    """The PEFT method that a part belongs to, among those that are known by name alone."""
    found = re.match(_OTHER_PEFT_PART, part)
    return _PEFT_TYPES.get(found[1], found[1].upper()) if found else None


def _other_peft_suffixes(names: Sequence[str]) -> Suffixes:
    endings = (re.search(rf"\.({_OTHER_PEFT_PART}\w+(?:\.\w+){{0,2}})$", name[-200:]) for name in names)
    suffixes = {}
    for spelling, method in {found.groups() for found in endings if found}:
        words = re.split(r"[._]", spelling.removeprefix(f"{method}_").removesuffix(".weight"))
        suffixes[spelling] = Suffix(
            spelling, " ".join([method.upper().replace("_", " "), *map(str.capitalize, words)])
        )
    return suffixes


def _has_bare_factors(names: Sequence[str]) -> bool:
    """Whether `down` and `up` are a LoRA's, as in XLabs' and Control-LoRA's files, and not layers of a model."""
    present = set(names)
    if "lora_controlnet" in present:
        return True
    holders = [name.rpartition(".down")[0] for name in names if name.endswith((".down", ".down.weight"))]
    factored = [
        holder
        for holder in holders
        if not re.search(_HAS_OWN_DOWN_AND_UP, _tail(holder)) and f"{holder}.down.bias" not in present
    ]
    other_layers = sum(name.endswith(".weight") and _tail(name) not in ("down", "up") for name in names)
    return len(factored) > other_layers


def split_suffix(name: str, table: Suffixes) -> tuple[str, Suffix]:
    """`mlp.up_proj.lora_A.weight` is the `down` part of the module `mlp.up_proj`."""
    if "_qdata" in table and (field := re.fullmatch(_TORCHAO_NAME, name)):
        holder, parameter, spelling = field.groups()
        return holder.rstrip(".") if parameter == "weight" else holder + parameter, table[spelling]
    plain = _PEFT_ADAPTER_NAME.sub("", name) if ".lora_" in name else name
    segments = plain.split(".")
    for start in range(max(len(segments) - _MOST_SEGMENTS, 0), len(segments)):
        ending = ".".join(segments[start:])
        if ending in table:
            return ".".join(segments[:start]), table[ending]
        if ending.endswith(_UNDERSCORED):
            for spelling in _UNDERSCORED:
                if ending.endswith(f"_{spelling}") and spelling.count(".") == ending.count("."):
                    return plain[: -len(spelling) - 1], table[spelling]
    return name, NO_SUFFIX
