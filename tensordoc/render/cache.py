"""Keeping compiled templates between runs, because compiling them takes longer than reading a model."""

import contextlib
import os
import stat
import zlib

import jinja2
from jinja2.bccache import Bucket

from tensordoc.render.rendered import REVISION
from tensordoc.version import VERSION


class _TemplateCache(jinja2.FileSystemBytecodeCache):
    """Any failure is a miss. Entries are compressed for zlib's checksum: damaged bytecode can crash Python."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError, zlib.error), open(self._path(bucket), "rb") as file:
            bucket.bytecode_from_string(zlib.decompress(file.read()))

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError), open(self._path(bucket), "wb") as file:
            file.write(zlib.compress(bucket.bytecode_to_string()))

    def _path(self, bucket: Bucket) -> str:
        return os.path.join(self.directory, self.pattern % bucket.key)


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
    return _TemplateCache(folder, f"{VERSION}-{REVISION}-{jinja2.__version__}-{language}-%s")
