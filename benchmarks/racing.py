"""Times whole processes in turn, checks that each did its job, and prints medians, peak memory and ratios."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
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
    status: int = 0  # the exit code that it must give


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
        if os.waitstatus_to_exitcode(int(status)) != job.status or job.proof.encode() not in output.read():
            sys.exit(f"{job.name} did not do its job: {done.stderr.decode()[-500:]}")
    return Result(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6)


def race(title: str, *jobs: Job, seconds_each: float = SECONDS_EACH) -> None:
    """Ratios are to the first job."""
    runs: list[list[Result]] = [[] for _ in jobs]
    for job in jobs:
        if job.name.startswith("tensordoc"):
            run_once(job)  # Fills the template cache and the page cache.
    for turn in range(MOST_RUNS):
        for job, results in zip(jobs, runs, strict=True):
            # A slow job's few runs are spread over the turns, so that a busy spell slows every job alike.
            wanted = max(seconds_each / results[0].seconds, LEAST_RUNS) if results else 1
            if len(results) <= wanted * turn / MOST_RUNS:
                results.append(run_once(job))
    medians = [Result(*map(statistics.median, zip(*results, strict=True))) for results in runs]
    print(f"\n{title}")
    for job, (seconds, megabytes), results in zip(jobs, medians, runs, strict=True):
        ratios = f"{seconds / medians[0].seconds:7.2f}x time {megabytes / medians[0].megabytes:6.2f}x memory"
        print(f"  {job.name:34}{seconds:8.3f} s {megabytes:6.0f} MB {ratios}  ({len(results)} runs)", flush=True)
