"""The licences and copyright notices of everything that the site bundles, as one text."""

import json
import re
import zipfile
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

NOTICES = Path(__file__).with_name("notices")
CHECKED_PYODIDE = "314.0.8"
# Pyodide's package has no licence file. These are what it is built from: name, project, and its file in NOTICES.
IN_PYODIDE = (
    ("Pyodide and hiwire", "https://github.com/pyodide/pyodide and https://github.com/pyodide/hiwire", "mpl-2.0"),
    ("stackframe", "https://github.com/stacktracejs/stackframe", "stackframe"),
    ("error-stack-parser", "https://github.com/stacktracejs/error-stack-parser", "error-stack-parser"),
    ("CPython", "https://github.com/python/cpython", "cpython"),
    ("Software that CPython incorporates", "https://docs.python.org/3/license.html", "cpython-incorporated"),
    ("The Unicode Character Database", "https://www.unicode.org/ucd", "unicode"),
    ("Emscripten", "https://github.com/emscripten-core/emscripten", "emscripten"),
    ("MiniLZ4", "https://github.com/emscripten-core/emscripten", "minilz4"),
    ("musl", "https://musl.libc.org", "musl"),
    ("LLVM's runtime libraries", "https://llvm.org", "llvm"),
    ("libffi", "https://github.com/libffi/libffi", "libffi"),
    ("Expat", "https://libexpat.github.io", "expat"),
    ("HACL*", "https://github.com/hacl-star/hacl-star", "hacl"),
    ("KaRaMeL, whose licence is printed with LLVM's", "https://github.com/FStarLang/karamel", "karamel"),
    ("mimalloc", "https://github.com/microsoft/mimalloc", "mimalloc"),
    ("mpdecimal", "https://www.bytereef.org/mpdecimal", "mpdecimal"),
    ("zlib", "https://zlib.net", "zlib"),
    ("bzip2", "https://sourceware.org/bzip2", "bzip2"),
    ("liblzma", "https://tukaani.org/xz", None),  # Pyodide has 5.2.2, and the 0BSD licence came later.
    ("Zstandard", "https://github.com/facebook/zstd", "zstandard"),
    ("SQLite", "https://sqlite.org", None),
)


def licences(own_licence: Path, python_packages: Path, node_modules: Path) -> str:
    sections = {"tensordoc": own_licence.read_text("utf-8")}
    for package in sorted(distributions(path=[str(python_packages)]), key=lambda package: package.name.lower()):
        files = [file for file in package.files or () if file.name.startswith(("LICEN", "COPYING", "NOTICE"))]
        if not files:
            raise SystemExit(f"{package.name} has no licence file, so it cannot be bundled.")
        sections[f"{package.name} {package.version}"] = "\n".join(file.read_text("utf-8") for file in files)

    version = json.loads((node_modules / "pyodide/package.json").read_text("utf-8"))["version"]
    if version != CHECKED_PYODIDE:
        raise SystemExit(f"Check site/notices against what Pyodide {version} bundles, then set CHECKED_PYODIDE.")
    sections[f"Pyodide {version}"] = (
        "Its standard library is partly precompiled. It is built from all that follows."
    )
    for name, project, notice in IN_PYODIDE:
        text = (NOTICES / f"{notice}.txt").read_text("utf-8") if notice else "It is in the public domain."
        sections[name] = f"Source: {project}\n\n{text}"
    sections["Modules of the standard library"] = "\n".join(_in_modules(node_modules / "pyodide/python_stdlib.zip"))
    return "\n\n".join(f"{title}\n{'=' * len(title)}\n\n{text.strip()}\n" for title, text in sections.items())


def _in_modules(standard_library: Path) -> Iterator[str]:
    """The comments that give a copyright, since a module that is precompiled loses them."""
    with zipfile.ZipFile(standard_library) as archive:
        for name in archive.namelist():
            for comment in re.findall(r"(?m)(?:^#.*\n)+", archive.read(name).decode(errors="replace")):
                if re.search(r"(?i)copyright|\(c\) \d{4}", comment):
                    yield f"{name}\n{comment}"
