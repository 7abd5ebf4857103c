"""Races tensordoc against its peers, on made-up models or on those given."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
from racing import BIN, TORCH_PYTHON, Job, race
from weights import reading_weights

import tensordoc
from tensordoc.wording import counted

GGUF_VIEW = BIN.parent / "node_modules" / ".bin" / "gguf-view"  # run.py installs it where Node is present
BASELINES = [sys.executable, Path(__file__).with_name("baselines.py")]


def ours(path: Path, *flags: str, name: str = "") -> Job:
    elements = sum(tensor.elements for tensor in tensordoc.read(path).tensors)
    proof = f"{elements:,}" if "--html" in flags else str(elements)
    return Job(f"tensordoc {name or ' '.join(flags)}", [BIN / "tensordoc", path, *flags], proof)


def against_peers(path: Path, skipped: list[str]) -> None:
    checkpoint = tensordoc.read(path)
    last, count = checkpoint.tensors[-1].name, len(checkpoint.tensors)
    if checkpoint.format == "gguf":
        peers = [
            Job("gguf-inspect --layers", [BIN / "gguf-inspect", "--layers", path], str(count)),
            Job("gguf-dump --markdown", [BIN / "gguf-dump", "--markdown", path], last),
            Job("importing jinja2 and humanize", [sys.executable, "-c", "import argparse, jinja2, humanize"], ""),
        ]
        if GGUF_VIEW.exists():
            peers.append(Job("gguf-view --show-tensor", [GGUF_VIEW, "--show-tensor", path], last))
    elif checkpoint.format == "pytorch":
        peers = [Job("torch.load with mmap", [TORCH_PYTHON, BASELINES[1], "torch", path], "")]
    elif checkpoint.format == "onnx":
        peers = [Job("onnx.load", [*BASELINES, "onnx", path], last)]
    else:
        peers = [
            Job("json.loads of the header", [*BASELINES, "json", path], "entries"),
            Job("modelinfo-cli", [BIN / "modelinfo", path], "Param"),
        ]
    peers = [peer for peer in peers if peer.name.split()[0] not in skipped]
    race(
        f"{path.name}: {counted(count, 'tensor')}",
        *(ours(path, flag) for flag in ("--markdown", "--html", "--json")),
        *peers,
    )


def first_run(path: Path) -> None:
    race(f"{path.name}: before the templates are cached", ours(path, "--markdown")._replace(is_cold=True))


def with_stats(path: Path) -> None:
    plain = Job("a loop of dequantize and numpy", [*BASELINES, "stats", path], "")
    # The loop's figures for the last tensor are the proof for ours.
    figures = subprocess.check_output(plain.command, text=True).splitlines()[-1].split()
    race(
        f"{path.name}: statistics",
        ours(path, "--markdown", "--stats")._replace(proof=f" {figures[4]} |"),
        plain._replace(proof=figures[0]),
    )


def scaling(scratch: Path) -> None:
    makers = {
        "tensors": (inputs.experts, 61),
        "tokens": (inputs.vocabulary, 100_000),
        "shards": (inputs.shards, 500),
        "metadata": (inputs.metadata, 5000),
    }
    for name, (make, size) in makers.items():
        jobs = [ours(make(scratch / f"{name}-{n}", n * size), "--markdown", name=f"at {n}x") for n in (1, 10)]
        race(f"Ten times the {name}", *jobs)


def catalogue(scratch: Path) -> None:
    def listing(count: int) -> Job:
        command = [BIN / "tensordoc", "list", inputs.loras(scratch / f"loras-{count}", count), "--text"]
        return Job(f"tensordoc list of {count:,}", command, f"{count:,} models")

    few = listing(300)
    race("300 LoRAs", Job("json.loads of each header", [*BASELINES, "folder", few.command[2]], "entries"), few)
    race("Ten times the LoRAs", few, listing(3000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="models to time instead of the made-up ones")
    parser.add_argument(
        "--skip", action="append", default=[], metavar="PEER", help="leave out a peer, such as gguf-dump"
    )
    parser.add_argument("--weights", action="store_true", help="time only --stats and diff --values")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        os.environ.pop("PYTHONUNBUFFERED", None)
        if arguments.weights:
            reading_weights(scratch)
            return
        files = arguments.files or [
            inputs.small_model(scratch / "small-Q4_K_M.gguf"),
            inputs.vocabulary(scratch / "vocabulary.gguf", 262_144),
            inputs.experts(scratch / "experts.safetensors", 61),
            inputs.large_pytorch(scratch / "sparse-20GB.bin"),
            inputs.onnx_encoder(scratch / "encoder.onnx"),
        ]
        for path in files:
            against_peers(path, arguments.skip)
        first_run(files[0])
        if tensordoc.read(files[0]).format == "gguf":
            with_stats(files[0])
        if not arguments.files:
            scaling(scratch)
            catalogue(scratch)
            reading_weights(scratch)


if __name__ == "__main__":
    main()
