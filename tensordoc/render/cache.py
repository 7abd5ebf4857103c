"""Keeping compiled templates between runs, because compiling them takes longer than reading a model."""

import binascii
import contextlib
import marshal
import os
import stat
import sys

import jinja2
from jinja2.bccache import Bucket

from tensordoc.version import VERSION


class _TemplateCache(jinja2.BytecodeCache):
    """An entry holds its template's path and whole source, and any failure is a miss.

    Jinja's own cache imports hashlib, which takes longer than loading every entry.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return f"{name}|{filename}"

    def get_source_checksum(self, source: str) -> str:
        return source

    def _path(self, bucket: Bucket) -> str:
        return f"{self._prefix}-{binascii.crc32(os.fsencode(bucket.key)):08x}"

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError), open(self._path(bucket), "rb") as file:
            check, entry = file.read(4), file.read()
            if check == _check_of(entry):  # Damaged bytecode could crash Python.
                key, source, code = marshal.loads(entry)
                if (key, source) == (bucket.key, bucket.checksum):
                    bucket.code = code

    def dump_bytecode(self, bucket: Bucket) -> None:
        # Whatever two runs that write at once leave behind fails its check, or is whole.
        entry = marshal.dumps((bucket.key, bucket.checksum, bucket.code))
        with contextlib.suppress(OSError), open(self._path(bucket), "wb") as file:
            file.write(_check_of(entry) + entry)


def _check_of(entry: bytes) -> bytes:
    return binascii.crc32(b"entry" + entry).to_bytes(4, "little")  # With a prefix, zeros do not pass.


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
    python = f"{sys.implementation.name}{sys.hexversion:x}"
    return _TemplateCache(os.path.join(folder, f"{VERSION}-{jinja2.__version__}-{python}-{language}"))
