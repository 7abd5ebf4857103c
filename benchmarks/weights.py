"""Times --stats and diff --values beside bare loops, and checks their figures against float64."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
from inputs import finish
from packed import racing_packings
from racing import BIN, TORCH_PYTHON, Job, race
from verifying import verifying

import tensordoc

LOOPS = Path(__file__).with_name("loops.py")
# 500 million weights, in the shapes of a small Llama's blocks.
SHAPES = {
    f"blk.{block}.{layer}.weight": shape
    for block in range(8)
    for layer, shape in {
        "attn_q": (2048, 2048),
        "attn_k": (2048, 2048),
        "attn_v": (2048, 2048),
        "attn_output": (2048, 2048),
        "ffn_gate": (7424, 2048),
        "ffn_up": (7424, 2048),
        "ffn_down": (2048, 7424),
    }.items()
}
TYPES = ["F16", "F32", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]


def _weights(shape: tuple[int, int], change: float) -> np.ndarray:
    base, noise = (np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in (0, 1))
    return 0.02 * (base + change * noise)


def _stored(shape: tuple[int, int], type_name: str, change: float) -> np.ndarray:
    kind = gguf.GGMLQuantizationType[type_name]
    block, size = gguf.GGML_QUANT_SIZES[kind]
    if block == 1:
        return gguf.quants.quantize(_weights(shape, change), kind)
    # gguf cannot write most quants. Bytes below 0x3c keep every half-precision scale finite.
    return np.random.default_rng(0).integers(0, 0x3C, (shape[0], shape[1] // block * size), np.uint8)


def _safetensors(path: Path, change: float) -> Path:
    data = {shape: _stored(shape, "BF16", change) for shape in set(SHAPES.values())}
    header, end = {}, 0
    for name, shape in SHAPES.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end + data[shape].nbytes]}
        end += data[shape].nbytes
    text = json.dumps(header).encode().ljust(8192)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(data[shape] for shape in SHAPES.values())
    return path


def _gguf(path: Path, type_name: str, change: float) -> Path:
    data = {shape: _stored(shape, type_name, change) for shape in set(SHAPES.values())}
    writer = gguf.GGUFWriter(path, "llama")
    for name, shape in SHAPES.items():
        writer.add_tensor(name, data[shape], raw_dtype=gguf.GGMLQuantizationType[type_name])
    return finish(writer)


def _last_in_float64(path: Path) -> np.ndarray:
    tensor = tensordoc.read(path).tensors[-1]
    data = np.fromfile(path, np.uint8, tensor.bytes, offset=tensor.data_offset).reshape(1, -1)
    return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[tensor.type]).astype(np.float64).ravel()


def _ours(name: str, before: Path, after: Path | None = None) -> Job:
    """The job, once its figures for the last tensor are shown to agree with float64."""
    last, first = list(SHAPES)[-1], _last_in_float64(before)
    command = [BIN / "tensordoc", *(["diff", before, after, "--values"] if after else [before, "--stats"])]
    answer = json.loads(subprocess.run([*command, "--json"], capture_output=True).stdout)
    if after:
        found = [answer["values"][last]["relative_error"]]
        exact = [np.linalg.norm(_last_in_float64(after) - first) / np.linalg.norm(first)]
    else:
        found = [answer["tensors"][last]["stats"][key] for key in ("mean", "std")]
        exact = [first.mean(), first.std()]
    np.testing.assert_allclose(found, exact, rtol=1e-5)
    return Job(f"tensordoc {name}", [*command, "--markdown"], "", status=int(bool(after and exact[0])))


def _loops(*paths: Path) -> list[Job]:
    return [
        Job("a bare numpy loop", [sys.executable, LOOPS, "numpy", *paths], "0.0"),
        Job("a torch loop", [TORCH_PYTHON, LOOPS, "torch", *paths], "0.0"),
    ]


def reading_weights(scratch: Path) -> None:
    base, tuned = _safetensors(scratch / "base.safetensors", 0), _safetensors(scratch / "tuned.safetensors", 0.05)
    race("1 GB of BF16: statistics", *_loops(base), _ours("--stats", base))
    race(
        "1 GB of BF16: differences",
        *_loops(base, tuned),
        _ours("diff --values", base, tuned),
        _ours("diff of equal files", base, base),
    )
    racing_packings(base, tuned, SHAPES)
    for path in (base, tuned):
        path.unlink()
    verifying(scratch)
    base = _gguf(scratch / "base.gguf", "F16", 0)
    for type_name in TYPES:
        other = _gguf(scratch / "other.gguf", type_name, 0.05)
        jobs = _ours("--stats", other), _ours("diff --values from F16", base, other)
        race(f"The same 500M weights in {type_name}", *jobs, seconds_each=0)
