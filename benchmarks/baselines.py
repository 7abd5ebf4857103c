"""What someone would write by hand: python baselines.py json|folder|stats|torch|onnx FILE"""

import sys


def json_header(path: str) -> None:
    import json

    with open(path, "rb") as file:
        print(len(json.loads(file.read(int.from_bytes(file.read(8), "little")))), "entries")


def json_headers(folder: str) -> None:
    import os

    for name in os.listdir(folder):
        json_header(os.path.join(folder, name))


def stats(path: str) -> None:
    import gguf
    import numpy as np

    import tensordoc

    # gguf's own reader would spend seconds on the vocabulary, which is not the work being compared.
    with open(path, "rb") as file:
        for tensor in tensordoc.read(path).tensors:
            file.seek(tensor.data_offset)
            data = np.frombuffer(file.read(tensor.bytes), np.uint8).reshape(*tensor.shape[:0:-1], -1)
            values = gguf.quants.dequantize(data, gguf.GGMLQuantizationType[tensor.type])
            finite = values[np.isfinite(values)]
            moments = finite.mean(dtype=np.float64), finite.std(dtype=np.float64)
            counts = np.isnan(values).sum(), np.isinf(values).sum(), (values == 0).sum()
            print(tensor.name, *(f"{figure:.4g}" for figure in (finite.min(), finite.max(), *moments)), *counts)


def torch_load(path: str) -> None:
    import torch

    print(*torch.load(path, mmap=True, weights_only=True))


def onnx_load(path: str) -> None:
    import onnx

    print(*(initializer.name for initializer in onnx.load(path).graph.initializer))


if __name__ == "__main__":
    {"json": json_header, "folder": json_headers, "stats": stats, "torch": torch_load, "onnx": onnx_load}[
        sys.argv[1]
    ](sys.argv[2])
