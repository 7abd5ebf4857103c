"""Writing a file whole or not at all, and never over a model."""

import contextlib
import os
import stat
from collections.abc import Iterable

from tensordoc.errors import TensordocError
from tensordoc.formats.recognise import holds_weights
from tensordoc.loading.shards import INDEX_NAME
from tensordoc.sources.local import LocalFile


def refuse_to_overwrite_inputs(path: str, sources: Iterable[str]) -> None:
    """Also refuses any other model, and the index and configs that belong to one."""
    if not os.path.isfile(path):
        return
    names = (os.path.basename(path), os.path.basename(os.path.realpath(path)))
    if (
        any(os.path.exists(source) and os.path.samefile(source, path) for source in sources)
        or any(INDEX_NAME.search(name) or name.endswith("config.json") for name in names)
        or any(name.lower().endswith((".gguf", ".safetensors")) for name in names)
        or (os.access(path, os.R_OK) and holds_weights(LocalFile(path)))
    ):
        raise TensordocError(
            f"{path}: this is an input or part of a model, and is never overwritten. Choose another name."
        )


def write_atomically(path: str, content: bytes) -> None:
    """Keeps the file's mode, and writes through a symlink."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # /dev/null or a pipe must not be replaced.
            with open(path, "wb") as device:
                device.write(content)
        else:
            _replace(os.path.realpath(path), content)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TensordocError(f"{path}: cannot write it: {cause}. Check the folder and its permissions.") from error


def _replace(target: str, content: bytes) -> None:
    draft = os.path.join(os.path.dirname(target), f".tensordoc-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
