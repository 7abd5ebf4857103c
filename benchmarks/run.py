"""Installs tensordoc and its peers in an environment of their own, and runs compare.py there."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / "build" / "bench"
PEERS = ["gguf", "gguf-inspect", "modelinfo-cli", "onnx", *([] if "TORCH_PYTHON" in os.environ else ["torch"])]

if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    python = ENVIRONMENT / "bin" / "python"
    install = [python, "-m", "pip", "install", "--quiet"]
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        # Built from a copy, so that no file of an earlier build can get into the wheel.
        source = shutil.copytree(ROOT, Path(scratch, "source"), ignore=shutil.ignore_patterns(".*", "build"))
        subprocess.run([*install, f"{source}[stats]", *PEERS], check=True)
    if npm := shutil.which("npm"):
        subprocess.run([npm, "install", "--silent", "--prefix", ENVIRONMENT, "@huggingface/gguf"], check=True)
    sys.exit(subprocess.run([python, ROOT / "benchmarks" / "compare.py", *sys.argv[1:]]).returncode)
