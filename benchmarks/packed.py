"""Times diff --values on packed weights, on a transposed matrix, and on tensors that only values can pair."""

import json
import subprocess
from pathlib import Path

import numpy as np
from racing import BIN, TORCH_PYTHON, Job, race

GROUP = 128
DEQUANTISERS = Path(__file__).with_name("dequantisers.py")
Parts = dict[str, tuple[str, np.ndarray]]  # a type and the data, by name


def write(path: Path, parts: Parts) -> Path:
    header, end = {}, 0
    for name, (kind, data) in parts.items():
        header[name] = {"dtype": kind, "shape": data.shape, "data_offsets": [end, end + data.nbytes]}
        end += data.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(data for _, data in parts.values())
    return path


def _random(rows: int, columns: int, below: int, dtype: type) -> np.ndarray:
    return np.random.default_rng(0).integers(0, below, (rows, columns), dtype)


def _fp8(rows: int, columns: int) -> Parts:
    scales = np.full((rows // GROUP, columns // GROUP), 1e-4, np.float32)
    return {"weight": ("F8_E4M3", _random(rows, columns, 0x7F, np.uint8)), "weight_scale_inv": ("F32", scales)}


def _gptq(rows: int, columns: int, is_reordered: bool = False) -> Parts:
    order = np.random.default_rng(0).permutation(columns) if is_reordered else np.arange(columns)
    return {
        "qweight": ("I32", _random(columns // 8, rows, 2**32, np.uint32)),
        "qzeros": ("I32", np.full((columns // GROUP, rows // 8), 0x77777777, np.uint32)),
        "scales": ("F16", np.full((columns // GROUP, rows), 0.005, np.float16)),
        "g_idx": ("I32", (order // GROUP).astype(np.int32)),
    }


def _compressed_tensors(rows: int, columns: int) -> Parts:
    return {
        "weight_packed": ("I32", _random(rows, columns // 8, 2**32, np.uint32)),
        "weight_scale": ("F16", np.full((rows, columns // GROUP), 0.005, np.float16)),
        "weight_shape": ("I64", np.array([rows, columns], np.int64)),
    }


def _nf4(rows: int, columns: int) -> Parts:
    state = json.dumps({"shape": [rows, columns], "blocksize": 64}).encode()
    return {
        "weight": ("U8", _random(rows * columns // 2, 1, 256, np.uint8)),
        "weight.absmax": ("F32", np.full(rows * columns // 64, 0.05, np.float32)),
        "weight.quant_map": ("F32", np.linspace(-1, 1, 16, dtype=np.float32)),
        "weight.quant_state.bitsandbytes__nf4": ("U8", np.frombuffer(state, np.uint8)),
    }


# Each packing has a maker of one module, and the library whose dequantiser is timed beside it.
PACKINGS = {
    "FP8": (_fp8, "torch"),
    "GPTQ": (_gptq, ""),
    "GPTQ with desc_act": (lambda rows, columns: _gptq(rows, columns, is_reordered=True), ""),
    "compressed-tensors": (_compressed_tensors, "compressed_tensors"),
    "NF4": (_nf4, "bitsandbytes"),
}


def packed(path: Path, name: str, shapes: dict[str, tuple[int, int]]) -> Path:
    made = {shape: PACKINGS[name][0](*shape) for shape in set(shapes.values())}
    return write(
        path,
        {
            layer.removesuffix("weight") + part: stored
            for layer, shape in shapes.items()
            for part, stored in made[shape].items()
        },
    )


def _diff(name: str, before: Path, after: Path, proof: str = '"not_compared": {}') -> Job:
    return Job(
        f"tensordoc {name}", [BIN / "tensordoc", "diff", before, after, "--values", "--json"], proof, status=1
    )


def racing_packings(base: Path, tuned: Path, shapes: dict[str, tuple[int, int]]) -> None:
    for name, (_, library) in PACKINGS.items():
        path = packed(base.with_name("packed.safetensors"), name, shapes)
        jobs = [_diff("BF16 to BF16", base, tuned), _diff(f"BF16 to {name}", base, path)]
        if (
            library
            and not subprocess.run([TORCH_PYTHON, "-c", f"import {library}"], capture_output=True).returncode
        ):
            jobs.append(Job(f"{library}, only decoding", [TORCH_PYTHON, DEQUANTISERS, library, path], "decoded"))
        race(f"500M weights in {name}", *jobs, seconds_each=0)
    _transposed(base.parent)
    _pairing(base.parent)


def _transposed(scratch: Path) -> None:
    matrix = _random(8192, 32768, 0x3C00, np.uint16)
    before = write(scratch / "a.safetensors", {"w.weight": ("F16", matrix)})
    after = write(scratch / "b.safetensors", {"w.weight": ("F16", np.ascontiguousarray(matrix.T))})
    race("A transposed matrix of 512 MB", _diff("diff --values", before, after), seconds_each=0)


def _pairing(scratch: Path) -> None:
    jobs = []
    for count in (2000, 20000):
        values = np.random.default_rng(0).standard_normal((count, 8, 8), np.float32)
        paths = [
            write(
                scratch / f"{stem}{count}.safetensors",
                {f"{stem}.{n // 100}.{stem}.{n % 100}.{end}": ("F32", each) for n, each in enumerate(values)},
            )
            for stem, end in (("enc", "foo.weight"), ("net", "bar.kernel"))
        ]
        jobs.append(_diff(f"with {count:,} tensors", *paths))
    race("Pairing by values", *jobs, seconds_each=0)
