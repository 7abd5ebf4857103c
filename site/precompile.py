"""Compiles, inside Pyodide, what each visitor's browser would otherwise compile: modules and templates.

It reads /work/app and /work/examples, and writes app.json, app.data and python_stdlib.zip in /work.
"""

import compileall
import importlib
import json
import py_compile
import shutil
import sys
import zipfile
from pathlib import Path

APP, WORK = Path("/app"), Path("/work")
STANDARD_LIBRARY = next(path for path in sys.path if path.endswith(".zip"))


def compile_modules() -> None:
    if not compileall.compile_dir(APP, quiet=1, legacy=True):
        raise SystemExit("a module does not compile in Pyodide")
    for source in APP.rglob("*.py"):
        source.unlink()


def compile_templates() -> None:
    """Into tensordoc's own cache of them, which XDG_CACHE_HOME puts inside the app."""
    from tensordoc.render.environment import compile_ahead

    compile_ahead("html", ("html/", "svg/"))
    compile_ahead("markdown", ("markdown/",))


def pack_app() -> None:
    """As the files end to end, and their sizes. Unpacking a tar in Pyodide takes as long as starting it."""
    contents = {str(path): path.read_bytes() for path in sorted(APP.rglob("*")) if path.is_file()}
    (WORK / "app.json").write_text(json.dumps({path: len(content) for path, content in contents.items()}))
    (WORK / "app.data").write_bytes(b"".join(contents.values()))


def import_what_reports_need() -> None:
    import tensordoc
    import tensordoc.commands.viewer.worker

    for name in (
        "markdown_it",
        "tensordoc.reading.formats.pytorch.reader",
        "tensordoc.reading.formats.onnx.reader",
    ):
        importlib.import_module(name)
    for example in (WORK / "examples").iterdir():
        tensordoc.describe(example, budget="8GB").to_html()


def pack_standard_library() -> None:
    """Bytecode is larger than source, so only the modules that have been imported are compiled."""
    imported = {getattr(module, "__file__", None) for module in sys.modules.values()}
    with zipfile.ZipFile(STANDARD_LIBRARY) as old, zipfile.ZipFile(WORK / "python_stdlib.zip", "w") as new:
        for name in old.namelist():
            content, path = old.read(name), f"{STANDARD_LIBRARY}/{name}"
            if path in imported:
                Path("module.py").write_bytes(content)
                py_compile.compile("module.py", cfile="module.pyc", dfile=path, doraise=True)
                name, content = f"{name}c", Path("module.pyc").read_bytes()
            new.writestr(name, content)


shutil.copytree(WORK / "app", APP)
importlib.invalidate_caches()
compile_modules()
compile_templates()
pack_app()
import_what_reports_need()
pack_standard_library()
