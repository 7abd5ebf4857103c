"""Decodes every module of a packed file with its own library. The arguments are the library and the file."""

import json
import sys

import torch
from safetensors import safe_open

GROUP = 128


def fp8(file, module):
    codes, scales = file.get_tensor(f"{module}.weight"), file.get_tensor(f"{module}.weight_scale_inv")
    return codes.float().view(len(scales), GROUP, -1, GROUP) * scales[:, None, :, None]


def packed_integers(file, module):
    from compressed_tensors.compressors import unpack_from_int32
    from compressed_tensors.quantization import QuantizationArgs, dequantize

    words, scales, shape = (file.get_tensor(f"{module}.weight_{part}") for part in ("packed", "scale", "shape"))
    codes = unpack_from_int32(words, 4, torch.Size(shape.tolist()))
    return dequantize(codes, scales.float(), args=QuantizationArgs(num_bits=4, group_size=GROUP))


def nf4(file, module):
    from bitsandbytes.functional import QuantState, dequantize_4bit

    parts = ("", ".absmax", ".quant_state.bitsandbytes__nf4")
    codes, absmax, state = (file.get_tensor(f"{module}.weight{part}") for part in parts)
    shape = torch.Size(json.loads(bytes(state.tolist()))["shape"])
    return dequantize_4bit(codes, QuantState(absmax, shape, blocksize=64, quant_type="nf4", dtype=torch.float32))


if __name__ == "__main__":
    decode = {"torch": fp8, "compressed_tensors": packed_integers, "bitsandbytes": nf4}[sys.argv[1]]
    with safe_open(sys.argv[2], "pt") as opened:
        modules = {name.partition(".weight")[0] for name in opened.offset_keys()}
        print("decoded", sum(decode(opened, module).numel() for module in modules))
