"""Times whole processes in turn, checks that each did its job, and prints medians, peak memory and ratios."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import inputs

import tensordoc
from tensordoc.wording import counted

BIN = Path(sys.executable).parent
GGUF_VIEW = BIN.parent / "node_modules" / ".bin" / "gguf-view"  # run.py installs it where Node is present
BASELINES = [sys.executable, Path(__file__).with_name("baselines.py")]
TORCH_PYTHON = os.environ.get("TORCH_PYTHON", sys.executable)  # run.py leaves torch out where this is set
LEAST_RUNS, MOST_RUNS, SECONDS_EACH = 3, 41, float(os.environ.get("BENCH_SECONDS", 20))
# Started afresh for each run: a child's peak memory counts what its parent held when it forked.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(status, time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
"""


class Job(NamedTuple):
    name: str
    command: list
    proof: str  # text that its output must hold
    is_cold: bool = False  # without tensordoc's cache of compiled templates


class Result(NamedTuple):
    seconds: float
    megabytes: float


def run_once(job: Job) -> Result:
    if job.is_cold:
        shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "tensordoc"), ignore_errors=True)
    with tempfile.TemporaryFile() as output:
        done = subprocess.run(
            [sys.executable, "-S", "-c", STOPWATCH, *job.command], stdout=output, stderr=subprocess.PIPE
        )
        output.seek(0)
        status, seconds, peak = done.stderr.split()[-3:]
        if int(status) or job.proof.encode() not in output.read():
            sys.exit(f"{job.name} did not do its job: {done.stderr.decode()[-500:]}")
    return Result(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6)


def race(title: str, *jobs: Job) -> None:
    """Ratios are to the first job."""
    runs: list[list[Result]] = [[] for _ in jobs]
    for job in jobs:
        if job.name.startswith("tensordoc"):
            run_once(job)  # Fills the template cache and the page cache.
    for turn in range(MOST_RUNS):
        for job, results in zip(jobs, runs, strict=True):
            # A slow job's few runs are spread over the turns, so that a busy spell slows every job alike.
            wanted = max(SECONDS_EACH / results[0].seconds, LEAST_RUNS) if results else 1
            if len(results) <= wanted * turn / MOST_RUNS:
                results.append(run_once(job))
    medians = [Result(*map(statistics.median, zip(*results, strict=True))) for results in runs]
    print(f"\n{title}")
    for job, (seconds, megabytes), results in zip(jobs, medians, runs, strict=True):
        ratios = f"{seconds / medians[0].seconds:7.2f}x time {megabytes / medians[0].megabytes:6.2f}x memory"
        print(f"  {job.name:34}{seconds:8.3f} s {megabytes:6.0f} MB {ratios}  ({len(results)} runs)", flush=True)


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
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        os.environ.pop("PYTHONUNBUFFERED", None)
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


if __name__ == "__main__":
    main()
