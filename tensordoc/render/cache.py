"""Keeping compiled templates between runs, because compiling them takes longer than reading a model."""

import contextlib
import os
import stat

import jinja2
from jinja2.bccache import Bucket

from tensordoc.version import VERSION


class _BestEffortCache(jinja2.FileSystemBytecodeCache):
    """Jinja checks each entry against its template's source and Python's version. Any failure is a miss."""

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except Exception:  # A damaged entry can fail in any way that unmarshalling can.
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            super().dump_bytecode(bucket)


def bytecode_cache(language: str) -> jinja2.BytecodeCache | None:
    """In the user's cache folder, provided that nobody else can write there."""
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    folder = os.path.join(home, "tensordoc")
    if not os.path.isabs(folder):
        return None
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        status = os.stat(folder)
    except OSError:
        return None
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        return None
    return _BestEffortCache(folder, f"{VERSION}-{jinja2.__version__}-{language}-%s")
