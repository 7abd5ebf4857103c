"""ggml's tensor types, and GGUF's names for quantisation recipes."""

from typing import Literal, NamedTuple

Standing = Literal["mainline", "retired", "fork", "reused", "unknown"]


class GgmlType(NamedTuple):
    name: str
    block: int = 0  # elements in a block; 0 where the size must be taken from the offsets
    block_bytes: int = 0
    row_bytes: int = 0  # some of ik_llama.cpp's types store a scale with every row
    standing: Standing = "mainline"


# fmt: off
_MAINLINE = {
    0: ("F32", 1, 4), 1: ("F16", 1, 2), 2: ("Q4_0", 32, 18), 3: ("Q4_1", 32, 20), 6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24), 8: ("Q8_0", 32, 34), 9: ("Q8_1", 32, 36), 10: ("Q2_K", 256, 84), 11: ("Q3_K", 256, 110),
    12: ("Q4_K", 256, 144), 13: ("Q5_K", 256, 176), 14: ("Q6_K", 256, 210), 15: ("Q8_K", 256, 292),
    16: ("IQ2_XXS", 256, 66), 17: ("IQ2_XS", 256, 74), 18: ("IQ3_XXS", 256, 98), 19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18), 21: ("IQ3_S", 256, 110), 22: ("IQ2_S", 256, 82), 23: ("IQ4_XS", 256, 136),
    24: ("I8", 1, 1), 25: ("I16", 1, 2), 26: ("I32", 1, 4), 27: ("I64", 1, 8), 28: ("F64", 1, 8),
    29: ("IQ1_M", 256, 56), 30: ("BF16", 1, 2), 34: ("TQ1_0", 256, 54), 35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17), 40: ("NVFP4", 64, 36), 41: ("Q1_0", 128, 18), 42: ("Q2_0", 64, 18),
    43: ("F8_E4M3", 1, 1),
}
_RETIRED = {
    4: ("Q4_2", 0, 0), 5: ("Q4_3", 0, 0), 31: ("Q4_0_4_4", 32, 18), 32: ("Q4_0_4_8", 32, 18),
    33: ("Q4_0_8_8", 32, 18), 37: ("IQ4_NL_4_8", 32, 18), 38: ("IQ4_NL_8_8", 32, 18),
}
_IK_LLAMA = {
    133: ("Q6_0", 32, 26, 0), 134: ("IQ1_BN", 64, 13, 2), 135: ("IQ2_BN", 64, 16, 4), 137: ("IQ2_K", 256, 76, 0),
    138: ("IQ3_K", 256, 110, 0), 139: ("IQ4_K", 256, 144, 0), 140: ("IQ5_K", 256, 176, 0),
    141: ("IQ6_K", 256, 212, 0), 144: ("IQ4_KS", 256, 136, 4), 145: ("IQ2_KS", 256, 70, 2),
    146: ("IQ4_KSS", 256, 128, 4), 151: ("Q8_KV", 32, 32, 8), 152: ("IQ5_KS", 256, 168, 4),
    153: ("IQ2_KT", 256, 68, 4), 154: ("IQ3_KT", 256, 100, 4), 155: ("IQ4_KT", 256, 128, 4),
    156: ("IQ3_KS", 256, 102, 2), 157: ("IQ2_KL", 256, 86, 2), 158: ("IQ1_KT", 256, 56, 4),
    219: ("IQ1_S_R4", 32, 6, 2), 229: ("IQ1_M_R4", 32, 7, 2), 353: ("MXFP4_R8", 32, 17, 0),
    398: ("Q8_KV_R8", 32, 32, 4), 399: ("Q8_K_R8", 256, 258, 0),
}
# Each has the size of the type whose id is 200 lower, and its name with this suffix.
_IK_LLAMA_REPACKS = {
    "_R4": (206, 210, 211, 212, 213, 214, 216, 217, 218, 220, 221, 222, 335, 337, 338, 339, 340, 344, 352),
    "_R8": (202, 208, 223),
    "_R16": (230,),
}

RECIPES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 4: "Q4_1_SOME_F16", 5: "Q4_2", 6: "Q4_3", 7: "Q8_0", 8: "Q5_0",
    9: "Q5_1", 10: "Q2_K", 11: "Q3_K_S", 12: "Q3_K_M", 13: "Q3_K_L", 14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S",
    17: "Q5_K_M", 18: "Q6_K", 19: "IQ2_XXS", 20: "IQ2_XS", 21: "Q2_K_S", 22: "IQ3_XS", 23: "IQ3_XXS", 24: "IQ1_S",
    25: "IQ4_NL", 26: "IQ3_S", 27: "IQ3_M", 28: "IQ2_S", 29: "IQ2_M", 30: "IQ4_XS", 31: "IQ1_M", 32: "BF16",
    33: "Q4_0_4_4", 34: "Q4_0_4_8", 35: "Q4_0_8_8", 36: "TQ1_0", 37: "TQ2_0", 38: "MXFP4_MOE", 39: "NVFP4",
    40: "Q1_0", 41: "Q2_0", 42: "F8_E4M3",
}
# fmt: on

GGML_TYPES = {
    **{type_id: GgmlType(*row) for type_id, row in _MAINLINE.items()},
    **{type_id: GgmlType(*row, standing="retired") for type_id, row in _RETIRED.items()},
    **{type_id: GgmlType(*row, standing="fork") for type_id, row in _IK_LLAMA.items()},
    233: GgmlType("Q6_0_R4", 32, 26, standing="fork"),
    36: GgmlType("IQ4_NL_4_4 or I2_S", standing="reused"),
}
GGML_TYPES |= {
    type_id: GGML_TYPES[type_id - 200]._replace(name=GGML_TYPES[type_id - 200].name + suffix, standing="fork")
    for suffix, type_ids in _IK_LLAMA_REPACKS.items()
    for type_id in type_ids
}
CACHE_TYPES = {
    name.lower(): name
    for name in ("F32", "F16", "BF16", "Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "IQ4_NL", "F8_E4M3")
}
GGML_TYPES_BY_NAME = {ggml_type.name: ggml_type for ggml_type in GGML_TYPES.values()}


def ggml_type(type_id: int) -> GgmlType:
    return GGML_TYPES.get(type_id) or GgmlType(f"unknown type {type_id}", standing="unknown")
