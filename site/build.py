"""Builds the drop page as static files: build.py NODE_MODULES OUTPUT. `make site` runs it."""

import gzip
import hashlib
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import requires
from pathlib import Path

from licences import licences

from tensordoc.reading.formats import table
from tensordoc.render.documents import render_document

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = ROOT / "examples/pebble-Q4_0.gguf"
FROM_PYODIDE = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json")
# MarkupSafe's compiled module is optional, and is not for WebAssembly.
NOT_FOR_THE_BROWSER = shutil.ignore_patterns(
    "__pycache__", "bin", "locale", "*.dist-info", "*.so", "*.pyd", "*.c", "*.pyi"
)


def install_dependencies(folder: Path) -> None:
    """The core's, without the one that only reaches the network."""
    wanted = [each for each in requires("tensordoc") or () if "extra ==" not in each and "urllib3" not in each]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder]
    subprocess.run([*pip, *wanted], check=True)


def precompile(work: Path, dependencies: Path, pyodide: Path) -> list[Path]:
    sources = {"": dependencies, "tensordoc": ROOT / "tensordoc", "tensordoc/templates": ROOT / "templates"}
    for place, source in sources.items():
        shutil.copytree(source, work / "app" / place, ignore=NOT_FOR_THE_BROWSER, dirs_exist_ok=True)
    (work / "examples").mkdir()
    for example in (EXAMPLE, ROOT / "examples/mossfox-loha.safetensors"):
        shutil.copy(example, work / "examples")
    subprocess.run(["node", ROOT / "site/precompile.mjs", pyodide, work], check=True)
    return [work / name for name in ("app.json", "app.data", "python_stdlib.zip")]


def write_part(name: str, content: bytes, output: Path) -> dict[str, object]:
    """Named by its content, so that no cache mixes two builds. As a .gz file, some hosts would unpack it."""
    packed = gzip.compress(content, mtime=0)
    path = f"parts/{name}-{hashlib.sha256(content).hexdigest()[:12]}.bin"
    (output / path).write_bytes(packed)
    return {"name": name, "path": path, "size": len(packed)}


def build(node_modules: Path, output: Path) -> None:
    pyodide = node_modules / "pyodide"
    with tempfile.TemporaryDirectory() as scratch:
        dependencies = Path(scratch, "dependencies")
        install_dependencies(dependencies)
        compiled = precompile(Path(scratch), dependencies, pyodide)
        files = [*(pyodide / name for name in FROM_PYODIDE), *compiled, ROOT / "templates/view/worker.mjs", EXAMPLE]
        shutil.rmtree(output / "parts", ignore_errors=True)
        (output / "parts").mkdir(parents=True)
        parts = [write_part(file.name, file.read_bytes(), output) for file in files]
        # With a byte order mark, a browser knows the encoding of a text file whatever the host says.
        (output / "licences.txt").write_text(licences(ROOT / "LICENSE", dependencies, node_modules), "utf-8-sig")
    variables = {"shown": "", "formats": table.titles(), "site": {"parts": parts, "example": EXAMPLE.name}}
    (output / "index.html").write_text(render_document("html", "page", variables, folder="view"), "utf-8")
    print(f"The site is in {output}. To try it: {sys.executable} -m http.server --bind 127.0.0.1 -d {output}")


if __name__ == "__main__":
    build(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
