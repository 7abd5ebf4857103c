"""The least work that gives the figures of --stats or diff --values: python loops.py numpy|torch A [B]

Each file is safetensors in BF16, and both have one layout. Nothing is checked, and NaN is not looked for.
"""

import json
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor

CHUNK, THREADS = 2**18, 2  # 512 KB


def tensors(path: str) -> list[tuple[int, int]]:
    """The offset and the number of elements of each."""
    with open(path, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        offsets = [entry["data_offsets"] for entry in json.loads(file.read(length)).values()]
    return [(8 + length + start, (end - start) // 2) for start, end in offsets]


def with_numpy(paths: list[str]) -> list[float]:
    import numpy as np

    ones = np.ones(CHUNK, np.float32)

    def chunks(path: str, offset: int, elements: int):
        stored, bits = np.empty(CHUNK, np.uint16), np.empty(CHUNK, np.uint32)
        with open(path, "rb", buffering=0) as file:
            file.seek(offset)
            for start in range(0, elements, CHUNK):
                count = min(CHUNK, elements - start)
                file.readinto(stored[:count])
                yield np.left_shift(stored[:count], 16, out=bits[:count], dtype=np.uint32).view(np.float32)

    def deviation(tensor: tuple[int, int]) -> float:
        low, high, zeros, total, squares = math.inf, -math.inf, 0, 0.0, 0.0
        for values in chunks(paths[0], *tensor):
            low, high = min(low, values.min()), max(high, values.max())
            zeros += np.count_nonzero(values == 0)
            total += float(values.dot(ones[: values.size]))
            squares += float(values.dot(values))
        return math.sqrt(squares / tensor[1] - (total / tensor[1]) ** 2)

    def error(tensor: tuple[int, int]) -> float:
        sums = np.zeros(4)
        for before, after in zip(chunks(paths[0], *tensor), chunks(paths[1], *tensor), strict=True):
            sums[:3] += before.dot(before), after.dot(after), before.dot(after)
            after -= before
            sums[3] += after.dot(after)
        return math.sqrt(sums[3] / sums[0])

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(error if paths[1:] else deviation, tensors(paths[0])))


def with_torch(paths: list[str]) -> list[float]:
    import torch

    files = [torch.from_file(path, size=os.path.getsize(path) // 2, dtype=torch.bfloat16) for path in paths]
    figures = []
    for offset, elements in tensors(paths[0]):
        before, *others = (file[offset // 2 :][:elements].float() for file in files)
        if others:
            torch.dot(before, others[0]) / others[0].norm()
            figures.append(float((others[0] - before).norm() / before.norm()))
        else:
            torch.aminmax(before), torch.count_nonzero(before)
            figures.append(float(torch.std_mean(before, correction=0)[0]))
    return figures


if __name__ == "__main__":
    print(*{"numpy": with_numpy, "torch": with_torch}[sys.argv[1]](sys.argv[2:]), sep="\n")
